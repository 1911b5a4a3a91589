/* The memory that the daemon shares with one target: a sparse memfd that holds the agent's code and
 * every shared part of agent/layout.h, mapped whole on the daemon's side. */
#pragma once

#include "agent/abi.h"
#include "schedules/base/error.h"

struct arena {
    int fd;
    uint8_t *base; /* NULL until it is opened */
    struct rf_shared *shared;
    uint8_t *cache;
    struct rf_bulk *bulk;
    uint8_t *pristine;
};

MUST_USE bool arena_open(struct arena *arena, struct error *err);
/* Back to the agent's code and zeros, for a new program. */
MUST_USE bool arena_reset(struct arena *arena, struct error *err);
void arena_close(struct arena *arena);

const struct rf_entries *arena_agent_entries(void);
size_t arena_agent_size(void);
