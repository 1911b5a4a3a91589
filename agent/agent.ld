#include "agent/layout.h"

ENTRY(entry_start)
shared = RF_SHARED;

SECTIONS {
    . = RF_BASE;
    .text : {
        KEEP(*(.entries))
        *(.text .text.*)
        *(.rodata .rodata.* .data.rel.ro .data.rel.ro.* .got .got.plt)
    }
    .data : { *(.data .data.*) }
    ASSERT(SIZEOF(.data) == 0, "the agent's variables start as zero")
    . = RF_KEPT;
    .kept (NOLOAD) : { *(.bss.kept) }
    ASSERT(. <= RF_REWOUND, "too many kept variables")
    /* Small variables first and together: each page that a run touches is a page to copy back. */
    . = RF_REWOUND;
    .bss (NOLOAD) : { *(.bss) *(.bss.table) }
    rewound_end = ALIGN(RF_PAGE);
    ASSERT(. <= RF_COMMON, "too many rewound variables")
    . = RF_COMMON;
    .common (NOLOAD) : { run_variables = .; *(.bss.run) run_variables_end = .; *(.bss.common) }
    ASSERT(run_variables_end - run_variables <= RF_PAGE, "too many RUN variables")
    ASSERT(. <= RF_SHARED, "too many COMMON variables")
    /DISCARD/ : { *(.eh_frame .note.* .comment) }
}
