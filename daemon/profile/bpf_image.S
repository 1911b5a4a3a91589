/* The BPF program's object file, so that an installed racefuzz is one file. */
    .section .rodata
    .balign 16
    .globl bpf_image, bpf_image_end
bpf_image:
    .incbin AGENT_IMAGE_PATH
bpf_image_end:

    .section .note.GNU-stack, "", @progbits
