/* Where things are in a target's address space. Every run of every kind has this same layout,
 * whether or not the kernel randomises addresses. The range is one that the kernel's own placement
 * (stack, program, mmap base, with up to 32 bits of entropy) and AddressSanitizer both leave alone.
 * Plain numbers only: assembly and the linker script include this. */
#pragma once

#define RF_PAGE 0x1000

/* Everything from RF_BASE to RF_MIRROR_END is within reach of a 32-bit displacement. */
#define RF_BASE 0x680000000000    /* the agent's code */
#define RF_KEPT 0x680000100000    /* its variables that outlive a rewind */
#define RF_REWOUND 0x680001800000 /* its variables that are rewound with the target */
#define RF_COMMON 0x680003800000  /* its variables that all the processes of a run share */
#define RF_SHARED 0x680004000000  /* struct rf_shared */
#define RF_CACHE 0x680010000000   /* relocated code */
#define RF_MODULES 0x680020000000 /* the program, the loader and libraries */
#define RF_MODULES_END 0x68004f000000
#define RF_MIRROR_END 0x68007f000000

/* A patch is always `jmp +0x2f2f2f2f`, to a pad in a mirror image of the code. 0x2f is not a valid
 * opcode, so a branch to any instruction that the patch overwrote traps. */
#define RF_TRAP_BYTE 0x2f
#define RF_MIRROR_SHIFT 0x2f2f2f2f
/* A program at a fixed low address is out of the cache's reach; its pads go through long jumps
 * in this much room after its mirror. */
#define RF_VENEER_SIZE 0x1000000

#define RF_SCRATCH 0x680080000000 /* never rewound: fibers, arrival counts */
#define RF_BULK 0x680200000000    /* struct rf_bulk, then the pristine pages */
#define RF_PRISTINE 0x680300000000
#define RF_BULK_END 0x681300000000

#define RF_HEAP 0x690000000000
#define RF_HEAP_END 0x694000000000
#define RF_BRK 0x694000000000
#define RF_STACKS 0x698000000000
#define RF_MAPPINGS 0x6a8000000000
#define RF_MAPPINGS_END 0x6f7000000000
#define RF_FAR_MODULES 0x6f7000000000 /* those that RF_MODULES has no room for */
#define RF_FAR_MODULES_END 0x6f8000000000
/* The first thread starts with its stack pointer here, whatever the size of its environment. */
#define RF_FIRST_SP 0x6fc000000000

/* One memfd holds the agent's code and all that is shared, each part at (address - RF_BASE). */
#define RF_SHARED_FD 1000
#define RF_HIDDEN_FD_MIN 960
#define RF_HIDDEN_FD_END 1024

/* Offsets in struct rf_slots. */
#define RF_SLOT_RCX 0
#define RF_SLOT_SCRATCH 8
#define RF_SLOT_TARGET 16
#define RF_SLOT_SITE 24
#define RF_SLOT_RESUME 28
#define RF_SLOT_CALLER 32
#define RF_SLOT_LOOKUP_MASK 40
#define RF_SHARED_LOOKUP 0x1000 /* the offset of rf_shared.lookup */

/* Values of rf_slots.site that name no site. */
#define RF_ENTER_MISS 0xffffffff   /* no relocated code is known for rf_slots.target */
#define RF_ENTER_FAULT 0xfffffffe  /* the instruction at rf_slots.target raised rf_shared.fault */
#define RF_ENTER_PASSED 0xfffffffd /* a site's `step` code has run */
#define RF_ENTER_DEBUG 0xfffffffc  /* at any rf_slots.target; goes on at rf_debug.going_to */
