/* The memory that the daemon shares with all the processes of one live run: a sparse memfd with the
 * live agent's code, its struct rf_live, and after them one code cache for each exec. */
#pragma once

#include "agent/live/abi.h"
#include "daemon/os.h"
#include "schedules/finding.h"

#define COMMONS_NAME "racefuzz-live"
#define COMMONS_PATH "/memfd:" COMMONS_NAME
#define COMMONS_SIZE (RF_LIVE_SITES - RF_BASE)
#define COMMONS_CACHE_SIZE (RF_MODULES - RF_LIVE_SITES) /* with its table of sites */

struct commons {
    int fd;
    uint8_t *base; /* NULL until it is opened */
    struct rf_live *live;
    uint64_t size;
    uint32_t records; /* ever used */
    VEC(uint32_t) free_records;
};

MUST_USE bool commons_open(struct commons *commons, struct error *err);
void commons_close(struct commons *commons);
const struct rf_live_entries *commons_agent_entries(void);
bool commons_is_agent_code(remote_addr address);

/* Makes room for `size` more bytes, at `offset` in `fd`. */
MUST_USE bool commons_grow(struct commons *commons, uint64_t size, uint64_t *offset,
                           struct error *err);
/* Maps a part on the daemon's side, for the caller to unmap. */
MUST_USE uint8_t *commons_map(const struct commons *commons, uint64_t offset, size_t size,
                              struct error *err);
/* Maps a new cache on the daemon's side, for the caller to unmap. `offset` is its place in `fd`. */
MUST_USE uint8_t *commons_add_cache(struct commons *commons, uint64_t *offset, struct error *err);

/* Slowdowns past RF_LIVE_MAX_SLOWDOWNS are left out. Threads may be running. */
void commons_set_plan(struct commons *commons, const struct plan *plan);

/* NULL if there are too many threads. */
struct rf_live_thread *commons_take_record(struct commons *commons, thread_id id);
void commons_return_record(struct commons *commons, struct rf_live_thread *record);
remote_addr commons_record_address(const struct commons *commons,
                                   const struct rf_live_thread *record);
/* Ends the thread's wait in the agent. */
void commons_release(struct rf_live_thread *record);
