/* Probes in the original code. A wanted site always holds a jump or a trap, and so does every
 * instruction that a jump overwrites. Where five bytes of straight-line code around the site allow
 * it, they become a jump to a relocated copy, and nothing traps. Elsewhere the trap stays, and the
 * supervisor sends each thread that hits it to the copy. */
#pragma once

#include "daemon/patch/code_pages.h"

struct patcher;

struct patcher *patcher_new(struct space *space);
void patcher_free(struct patcher *patcher);
struct code_pages *patcher_pages(struct patcher *patcher);

/* These take effect at patcher_apply(), and again whenever the site's module is loaded.
 * `is_stepped`: the agent will need to execute just that instruction. Returns the site's index. */
uint32_t patcher_want(struct patcher *patcher, site_id site, bool is_stepped, bool *was_wanted);
/* A pinned site is never dropped. */
void patcher_pin(struct patcher *patcher, site_id site);
void patcher_drop(struct patcher *patcher, site_id site);
/* Brings the code pages up to date. False if the cache is full. */
MUST_USE bool patcher_apply(struct patcher *patcher, struct error *err);
/* Whether arriving at this wanted site stops for the supervisor. */
bool patcher_traps_at(const struct patcher *patcher, site_id site);

void patcher_note_loaded(struct patcher *patcher, const struct loaded *loaded);

/* A breakpoint that goes away when it is hit. */
void patcher_set_tripwire(struct patcher *patcher, remote_addr address);
/* False if there was none. */
bool patcher_clear_tripwire(struct patcher *patcher, remote_addr address);
