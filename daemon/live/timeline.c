#include "daemon/live/timeline.h"

void timeline_free(struct timeline *timeline)
{
    VEC_FREE(&timeline->lanes);
    VEC_FREE(&timeline->spans);
    *timeline = (struct timeline){ 0 };
}

void timeline_add_thread(struct timeline *timeline, uint32_t tid, thread_id thread, uint64_t now_ns)
{
    bool is_first = !timeline->began_ns;
    if (is_first)
        timeline->began_ns = now_ns;
    VEC_PUSH(&timeline->lanes, (struct lane){ tid, thread, is_first ? now_ns : 0 });
}

const struct lane *timeline_lane(const struct timeline *timeline, uint32_t tid)
{
    VEC_EACH(lane, &timeline->lanes)
        if (lane->tid == tid)
            return lane;
    return NULL;
}

static void extend(struct timeline *timeline, struct lane *lane, enum span_state state,
                   uint64_t until_ns)
{
    if (!lane->known_until_ns || until_ns <= lane->known_until_ns)
        return;
    struct thread_span span = { lane->thread, state, lane->known_until_ns - timeline->began_ns,
                                until_ns - timeline->began_ns };
    lane->known_until_ns = until_ns;
    VEC_RESERVE(&timeline->spans, FINDING_MAX_SPANS);
    struct thread_span *latest =
        timeline->spans.len ? &timeline->spans.items[(timeline->added - 1) % FINDING_MAX_SPANS]
                            : NULL;
    if (latest && latest->thread == span.thread && latest->state == state) {
        latest->end_ns = span.end_ns;
        return;
    }
    if (timeline->spans.len < FINDING_MAX_SPANS)
        VEC_PUSH(&timeline->spans, span);
    else
        timeline->spans.items[timeline->added % FINDING_MAX_SPANS] = span;
    timeline->added++;
}

void timeline_end_thread(struct timeline *timeline, uint32_t tid, uint64_t now_ns)
{
    struct lane *lane = (struct lane *)timeline_lane(timeline, tid);
    if (!lane)
        return;
    extend(timeline, lane, SPAN_RUNNING, now_ns);
    *lane = timeline->lanes.items[--timeline->lanes.len];
}

void timeline_add_absence(struct timeline *timeline, uint32_t tid, enum span_state state,
                          uint64_t start_ns, uint64_t end_ns)
{
    struct lane *lane = (struct lane *)timeline_lane(timeline, tid);
    if (!lane)
        return;
    if (!lane->known_until_ns)
        lane->known_until_ns = MAX(start_ns, timeline->began_ns);
    extend(timeline, lane, SPAN_RUNNING, start_ns);
    extend(timeline, lane, state, end_ns);
}

void timeline_finish(struct timeline *timeline, uint64_t end_ns, struct finding *finding)
{
    VEC_EACH(lane, &timeline->lanes)
        extend(timeline, lane, SPAN_RUNNING, end_ns);
    uint64_t last_ns = end_ns - MIN(end_ns, timeline->began_ns);
    finding->spans.len = 0;
    VEC_EACH(span, &timeline->spans)
        if (span->start_ns < last_ns)
            VEC_PUSH(&finding->spans, *span)->end_ns = MIN(span->end_ns, last_ns);
}
