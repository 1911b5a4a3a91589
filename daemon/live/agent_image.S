/* The live agent's code, so that an installed racefuzz is one file. */
    .section .rodata
    .balign 16
    .globl live_agent_image, live_agent_image_end
live_agent_image:
    .incbin AGENT_IMAGE_PATH
live_agent_image_end:

    .section .note.GNU-stack, "", @progbits
