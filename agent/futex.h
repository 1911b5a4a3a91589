/* Futexes, served without the kernel. Waiters on a word wake in the order that they came. */
#pragma once

#include "agent/fiber.h"

long on_futex(struct call *call);
long futex_wake(uint64_t word, long count);
/* Marks the robust locks that the ending thread still holds, as futex(2) describes. */
void futex_abandon_robust_locks(void);

/* The thread that a parked one is waiting for, where the word tells: the owner of a glibc mutex, a
 * write-locked rwlock or a lock that holds its owner's id, or the thread being joined. */
const struct fiber *futex_blocker(const struct fiber *waiter);
/* Whether some threads wait for each other in a ring, with no timeout. */
bool futex_has_cycle(void);
