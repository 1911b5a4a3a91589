/* Directed holds, after WAFFLE and RaceFuzzer. Each run aims to make a conflict that an
 * analysis saw go the other way. A run that does something new becomes the base for further holds,
 * which rank lower the more holds they build on, unless their conflict has not been seen before.
 * A shard has the aims whose key falls to it, and all that build on those, so no two share a plan.
 */
#include "schedules/strategy/aims.h"
#include "schedules/strategy/strategy.h"

#define MAX_QUEUED 20000
#define MAX_TRIED 500000
#define MAX_DEPTH 6
#define COST_PER_HOLD 6
#define COST_COVERED 15    /* it would only undo a hold: its pair has been seen both ways */
#define COST_KNOWN_IDEA 22 /* tried or queued already, on another base */
#define COST_PER_REPEAT 1
#define BONUS_IN_FOCUS 40
/* Aims of this rank come before other strategies' runs, for at most this many runs. */
#define URGENT_RANK 35
#define URGENT_RUNS 200

struct queued {
    int rank;
    uint32_t order;
    struct plan plan;
};

struct directed {
    VEC(struct queued) heap; /* best first */
    struct map ideas;        /* an aim's key: how often it has been queued */
    aim_list aims;
    uint32_t queued, proposed;
};

static void directed_free(void *state)
{
    struct directed *directed = state;
    VEC_EACH(entry, &directed->heap)
        plan_free(&entry->plan);
    VEC_FREE(&directed->heap);
    VEC_FREE(&directed->aims);
    map_free(&directed->ideas);
}

static int compare_queued(const void *left, const void *right)
{
    const struct queued *a = left, *b = right;
    return COMPARE(b->rank, a->rank) ?: COMPARE(a->order, b->order);
}

static void push(struct directed *directed, struct queued entry)
{
    /* A sorted array is a heap too. */
    if (directed->heap.len == MAX_QUEUED) {
        VEC_SORT(&directed->heap, compare_queued);
        while (directed->heap.len > MAX_QUEUED / 2)
            plan_free(&directed->heap.items[--directed->heap.len].plan);
    }
    VEC_PUSH(&directed->heap, entry);
    struct queued *heap = directed->heap.items;
    size_t at = directed->heap.len - 1;
    for (; at > 0 && compare_queued(&entry, &heap[(at - 1) / 2]) < 0; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = entry;
}

static struct queued pop(struct directed *directed)
{
    struct queued *heap = directed->heap.items, best = heap[0], last = heap[--directed->heap.len];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < directed->heap.len; at = child) {
        child +=
            child + 1 < directed->heap.len && compare_queued(&heap[child + 1], &heap[child]) < 0;
        if (compare_queued(&last, &heap[child]) <= 0)
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return best;
}

static bool propose(void *state, struct knowledge *knowledge, struct job *job)
{
    struct directed *directed = state;
    const struct memory_of_plans *earlier = &knowledge->earlier;
    do {
        if (!directed->heap.len)
            return false;
        struct queued best = pop(directed);
        plan_copy(&job->plan, &best.plan);
        plan_free(&best.plan);
    } while (earlier->was_tried && earlier->was_tried(earlier->context, &job->plan));
    job->wants_analysis = true;
    directed->proposed++;
    return true;
}

static bool holds_there(const struct plan *plan, const struct aim *aim)
{
    VEC_EACH(slowdown, &plan->slowdowns) {
        const struct point *a = &slowdown->at, *b = &aim->slowdowns[0].at;
        if (a->site == b->site && a->arrival == b->arrival &&
            (a->thread == b->thread || !a->thread || !b->thread))
            return true;
    }
    return false;
}

static void queue_aim(struct directed *directed, const struct knowledge *knowledge,
                      const struct base *base, const struct aim *aim, bool builds_on_it)
{
    size_t depth = base->plan.slowdowns.len;
    uint64_t *idea = map_slot(&directed->ideas, aim->key | 1);
    /* A hold before the base's last would only undo what made that run new. */
    if ((*idea && (!builds_on_it || aim->step < base->survey.after_holds)) ||
        holds_there(&base->plan, aim))
        return;
    int cost = COST_PER_HOLD * (int)MIN(depth, MAX_DEPTH) +
               (*idea ? COST_KNOWN_IDEA + COST_PER_REPEAT * (int)MIN(*idea, 100) : 0);
    if (depth && aim->conflict.later && !aim->in_window &&
        knowledge_has_both_orders(knowledge, &base->survey, aim->conflict))
        cost += COST_COVERED;
    if (knowledge_is_in_focus(knowledge, aim->slowdowns[0].at.site))
        cost -= BONUS_IN_FOCUS;
    ++*idea;
    if (knowledge->shards && !builds_on_it &&
        mix64(aim->key) % knowledge->shards + 1 != knowledge->shard)
        return;
    struct queued entry = { .rank = aim->rank - cost, .order = directed->queued++ };
    VEC_RESERVE(&entry.plan.slowdowns, depth + aim->count);
    plan_copy(&entry.plan, &base->plan);
    for (uint32_t i = 0; i < aim->count; i++)
        VEC_PUSH(&entry.plan.slowdowns, aim->slowdowns[i]);
    push(directed, entry);
}

static bool learn(void *state, struct knowledge *knowledge, const struct lesson *lesson)
{
    struct directed *directed = state;
    const struct base *base = lesson->base;
    bool builds_on_it = base && lesson->is_own && base->plan.slowdowns.len < MAX_DEPTH;
    if (!base || (!builds_on_it && lesson->novelty != NOVELTY_COVERAGE && knowledge->bases.len > 1))
        return false;
    if (directed->ideas.len > MAX_TRIED)
        map_clear(&directed->ideas);
    aims_find(&directed->aims, knowledge, &base->survey);
    VEC_EACH(aim, &directed->aims)
        queue_aim(directed, knowledge, base, aim, builds_on_it);
    return false;
}

static bool is_urgent(const void *state)
{
    const struct directed *directed = state;
    return directed->heap.len && directed->heap.items[0].rank >= URGENT_RANK &&
           directed->proposed < URGENT_RUNS;
}

const struct strategy directed_strategy = { .name = "directed",
                                            .is_in_mix = true,
                                            .state_size = sizeof(struct directed),
                                            .propose = propose,
                                            .learn = learn,
                                            .is_urgent = is_urgent,
                                            .free = directed_free };
