/* The agent's code, so that an installed racefuzz is one file. */
    .section .rodata
    .balign 16
    .globl agent_image, agent_image_end
agent_image:
    .incbin AGENT_IMAGE_PATH
agent_image_end:

    .section .note.GNU-stack, "", @progbits
