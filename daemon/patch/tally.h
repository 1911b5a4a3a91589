/* Code that counts on real threads. Each thread has a sheet of its own, which %gs points at, so no
 * count is lost and no cache line is fought over. */
#pragma once

#include "daemon/patch/relocate.h"

#define TALLY_COUNTERS (1 << 22)
#define TALLY_SITE_BITS 17
#define TALLY_HASH_BITS 17
/* Probing runs on past the hashed part. The very last pair takes what finds no room. */
#define TALLY_PAIRS ((1 << TALLY_HASH_BITS) + (1 << 14))

/* How often one indirect jump or call went to one address. */
struct tally_pair {
    uint64_t key; /* the address, above the number of the site */
    uint64_t count;
};

struct tally_sheet {
    uint64_t rcx, scratch, target, address; /* as in struct rf_live_thread */
    uint64_t flags;
    uint64_t counters[TALLY_COUNTERS]; /* number 0 is never used */
    struct tally_pair pairs[TALLY_PAIRS] __attribute__((aligned(RF_PAGE)));
};

void tally_emit_count(struct cache *cache, uint32_t counter, bool are_flags_live);
/* Counts the address in %rcx for `site`. Overwrites %rcx, %rax and the flags. */
void tally_emit_pair(struct cache *cache, uint32_t site, remote_addr original);
/* These overwrite %rax. */
void tally_emit_save_flags(struct cache *cache);
void tally_emit_restore_flags(struct cache *cache);
