/* The BPF sampler on a live run. It tells the search where threads really run and wait, and keeps
 * a timeline for a finding. Where BPF is not allowed it does nothing, and that is no error. */
#pragma once

#include "daemon/live/blocks.h"
#include "daemon/live/timeline.h"
#include "daemon/profile/kernel_watch.h"

/* All zero is ready. */
struct lookout {
    bool has_tried_loading;
    struct kernel_watch watch;
    struct recorder *recorder;
    struct blocks *blocks;
    struct timeline timeline;
    uint64_t concurrent_since_ns, last_news_ns;
    uint32_t unwinds_left;
};

void lookout_free(struct lookout *lookout);

/* For a live order; it may be all zero. `blocks` learns from the samples, unless it is NULL. The
 * first call loads the BPF program. */
struct observer lookout_begin(struct lookout *lookout, struct blocks *blocks);
/* Call after the run. If there is a `finding`, it gets the run's timeline. */
void lookout_end(struct lookout *lookout, struct finding *finding);
