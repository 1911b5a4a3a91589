/* The target's address space. The agent places every mapping, so that addresses repeat, and keeps
 * two views of it: what the target has asked for, which is rewound, and what the kernel really has.
 * Plain anonymous mappings, thread stacks above all, stay in the kernel between runs as *spares*,
 * which rewind fills with zeros; asking for the same one again then costs no system call. */
#pragma once

#include "agent/sys.h"

/* Memory that only grows, and stays mapped between runs. Must be KEPT. */
struct growing_area {
    uint64_t mapped_end;
};

/* Makes [base, end) usable. */
bool memory_grow(struct growing_area *area, uint64_t base, uint64_t end);
/* Notes a mapping that is already there. */
void memory_claim(uint64_t start, uint64_t end);

/* Where this process's program and loader are. */
void memory_note_program(const struct rf_launch *launch);
bool memory_is_library(uint64_t address);

/* A name for the byte at `address` that is the same in every process that can reach it, and in no
 * other. What is not memory keeps its name. */
uint64_t memory_location(uint64_t address);
/* Whether another thread, process or signal handler could reach it. */
bool memory_may_conflict(uint64_t address);

void memory_note_snapshot(void);
/* Undoes the run's mappings. True if the kernel's have changed since the last rewind. */
bool memory_rewind(void);

long on_mmap(struct call *call);
long on_munmap(struct call *call);
long on_mprotect(struct call *call);
long on_mremap(struct call *call);
long on_madvise(struct call *call);
long on_brk(struct call *call);
