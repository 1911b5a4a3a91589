/* The agent's footing: raw system calls, the target's memory, and asking the daemon. */
#pragma once

#include <asm/unistd.h>
#include <linux/errno.h>
#include <stdbool.h>

#include "agent/abi.h"

#pragma GCC visibility push(hidden)

/* A variable belongs to one process and is rewound with it, unless marked:
 *   TABLE   the same, but large, so kept out of the way
 *   KEPT    one process's, and not rewound
 *   RUN     shared by all the run's processes, and rewound; these must stay few
 *   COMMON  shared, and not rewound */
#define RUN __attribute__((section(".bss.run")))
#define COMMON __attribute__((section(".bss.common")))
#define KEPT __attribute__((section(".bss.kept")))
#define TABLE __attribute__((section(".bss.table")))

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define ROUND_UP(value, unit) (((value) + (unit)-1) & ~(uint64_t)((unit)-1))
#define PAGE_UP(value) ROUND_UP(value, RF_PAGE)
#define PAGE_DOWN(value) ((value) & ~(uint64_t)(RF_PAGE - 1))

#define NEVER UINT64_MAX
#define NS_PER_S 1000000000ULL

extern struct rf_shared shared;
#define BULK ((struct rf_bulk *)RF_BULK)

/* A system call of the target's. Handlers return what the kernel would. */
struct call {
    long number;
    uint64_t arg[6];
};

/* Returned by a handler that a signal interrupted, where SA_RESTART asks for the call again. */
#define ERESTARTSYS 512

long sys_raw(uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e, uint64_t f, long number);
#define SYS_PADDED(number, a, b, c, d, e, f, ...)                                      \
    sys_raw((uint64_t)(a), (uint64_t)(b), (uint64_t)(c), (uint64_t)(d), (uint64_t)(e), \
            (uint64_t)(f), number)
#define SYS(name, ...) SYS_PADDED(__NR_##name, __VA_ARGS__, 0, 0, 0, 0, 0, 0)

static inline long sys_forward(struct call *call)
{
    const uint64_t *arg = call->arg;
    return sys_raw(arg[0], arg[1], arg[2], arg[3], arg[4], arg[5], call->number);
}

static inline bool sys_failed(long result)
{
    return result < 0 && result > -4096;
}

bool sys_copy(void *to, const void *from, size_t len);
/* The target's pointers may be bad; these are false if so. */
#define PEEK(to, address) sys_copy(to, (const void *)(address), sizeof *(to))
#define POKE(address, from) sys_copy((void *)(address), from, sizeof *(from))

void sys_stop(void);
uint64_t sys_ask(enum rf_ask ask, uint64_t a, uint64_t b, uint64_t c);
_Noreturn void sys_broken(enum rf_breakage what, long result);
/* Maps private zeros at exactly `address`, where nothing may be yet. */
long sys_map_zeros(uint64_t address, uint64_t size, int protection);

void *memcpy(void *to, const void *from, size_t len);
void *memmove(void *to, const void *from, size_t len);
void *memset(void *to, int byte, size_t len);
size_t strlen(const char *text);
/* What follows `prefix` in `text`, or NULL if it does not start so. */
const char *text_after(const char *text, const char *prefix);
