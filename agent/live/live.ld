#include "agent/layout.h"

ENTRY(entry_probe)

SECTIONS {
    . = RF_BASE;
    .text : {
        KEEP(*(.entries))
        *(.text .text.*)
        *(.rodata .rodata.*)
    }
    .data : { *(.data .data.* .bss .bss.*) }
    ASSERT(SIZEOF(.data) == 0, "the live agent's variables belong in struct rf_live")
    /DISCARD/ : { *(.eh_frame .note.* .comment) }
}
