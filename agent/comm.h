/* Threads' names, by prctl and by /proc/self/task/ID/comm. */
#pragma once

#include "agent/fiber.h"

/* From at most `len` bytes of the target's. Returns 0 or a negative errno. */
long comm_set(struct fiber *thread, uint64_t from, uint64_t len);
long comm_open(const struct fiber *thread, uint64_t open_flags);
/* A write to a descriptor that the above gave. */
long comm_write(uint64_t fd, uint64_t from, uint64_t len);
