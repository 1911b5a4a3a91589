/* The goroutine of a thread that stands at a site in Go code. Only the first words of runtime.g are
 * read: compiled code and cgo depend on them, so they are the same in every version. */
#pragma once

#include "agent/fiber.h"

struct goroutine {
    uint64_t stack_low, stack_high;
    uint64_t go_limit, c_limit;
};

static inline uint64_t goroutine_address(void)
{
    return self->regs.r[RF_R14];
}

static inline bool goroutine_has_on_stack(uint64_t address)
{
    struct goroutine goroutine;
    return PEEK(&goroutine, goroutine_address()) && address >= goroutine.stack_low &&
           address < goroutine.stack_high;
}

/* Whether it is the thread's own, on which the scheduler runs. Only that has a limit for C code. */
static inline bool goroutine_is_system(void)
{
    struct goroutine goroutine;
    return !PEEK(&goroutine, goroutine_address()) || goroutine.c_limit != UINT64_MAX;
}
