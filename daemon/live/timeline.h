/* When each thread of a run was running, waiting or held, pieced together from the times that it
 * was away from its processor. It keeps only the latest spans. All zero is empty. */
#pragma once

#include "schedules/finding.h"

struct lane {
    uint32_t tid;
    thread_id thread;
    uint64_t known_until_ns; /* 0 before its first span */
};

struct timeline {
    uint64_t began_ns;
    VEC(struct lane) lanes;
    VEC(struct thread_span) spans; /* a ring, once it is full */
    size_t added;
};

void timeline_free(struct timeline *timeline);

/* Times are by os_now_ns(). The first thread begins the run. */
void timeline_add_thread(struct timeline *timeline, uint32_t tid, thread_id thread,
                         uint64_t now_ns);
void timeline_end_thread(struct timeline *timeline, uint32_t tid, uint64_t now_ns);
/* NULL if it has no such thread. */
const struct lane *timeline_lane(const struct timeline *timeline, uint32_t tid);
/* One thread's must come in order. It was running between them. */
void timeline_add_absence(struct timeline *timeline, uint32_t tid, enum span_state state,
                          uint64_t start_ns, uint64_t end_ns);
/* Replaces the finding's spans by those up to `end_ns`. */
void timeline_finish(struct timeline *timeline, uint64_t end_ns, struct finding *finding);
