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

/* Whether an access that may be on the program's behalf is the runtime's own business after all.
 * Channels are in Go's heap, and the runtime's locks are nearly all among the static data. */
static inline bool goroutine_works_for_runtime(const struct rf_site *site, uint64_t address)
{
    bool is_static = address <= UINT32_MAX || (address >= RF_MODULES && address < RF_MODULES_END);
    return site->go && (((site->go & RF_GO_LOCKS) && is_static) || goroutine_is_system());
}
