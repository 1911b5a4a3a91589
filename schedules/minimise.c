#include "schedules/minimise.h"

#include "schedules/base/map.h"

/* Every accepted candidate has fewer entries or a simpler hold, so the work ends. */
struct minimiser {
    struct plan *best;
    struct plan candidate;
    struct map passed; /* digests of the candidates that passed: none is run twice */
    trial_function trial;
    void *context;
    bool stopped;
    bool improved; /* in this round */
};

enum list { SLOWDOWNS, CHECKED };

static uint64_t point_digest(uint64_t hash, const struct point *point)
{
    return mix_in(mix_in(mix_in(hash, point->thread), point->site), point->arrival);
}

static uint64_t plan_digest(const struct plan *plan)
{
    uint64_t hash = plan->slowdowns.len;
    VEC_EACH(slowdown, &plan->slowdowns) {
        hash = point_digest(hash, &slowdown->at);
        hash = point_digest(hash, &slowdown->other);
        hash = point_digest(hash, &slowdown->buffered);
        hash = mix_in(mix_in(hash, slowdown->until), slowdown->limit_ns);
    }
    VEC_EACH(site, &plan->checked)
        hash = mix_in(hash, *site);
    return hash | 1;
}

/* A copy of the best plan, to change and then put to accept(). */
static struct plan *propose(struct minimiser *m)
{
    plan_copy(&m->candidate, m->best);
    return &m->candidate;
}

/* Makes the candidate the best plan if it still fails. */
static bool accept(struct minimiser *m)
{
    uint64_t digest = plan_digest(&m->candidate);
    if (m->stopped || map_get(&m->passed, digest))
        return false;
    switch (m->trial(m->context, &m->candidate)) {
    case TRIAL_FAILS:
        plan_copy(m->best, &m->candidate);
        m->improved = true;
        return true;
    case TRIAL_PASSES:
        *map_slot(&m->passed, digest) = 1;
        break;
    case TRIAL_STOP:
        m->stopped = true;
        break;
    }
    return false;
}

static size_t list_len(const struct plan *plan, enum list list)
{
    return list == SLOWDOWNS ? plan->slowdowns.len : plan->checked.len;
}

static void cut(void *items, size_t *len, size_t size, size_t from, size_t to)
{
    memmove((char *)items + from * size, (char *)items + to * size, (*len - to) * size);
    *len -= to - from;
}

/* One sweep. It starts at the end, because what comes after the failure is never needed. */
static void delete_chunks(struct minimiser *m, enum list list, size_t chunk)
{
    for (size_t to = list_len(m->best, list); to > 0 && !m->stopped; to -= MIN(chunk, to)) {
        struct plan *plan = propose(m);
        size_t from = to - MIN(chunk, to);
        if (list == SLOWDOWNS)
            cut(plan->slowdowns.items, &plan->slowdowns.len, sizeof(struct slowdown), from, to);
        else
            cut(plan->checked.items, &plan->checked.len, sizeof(site_id), from, to);
        accept(m);
    }
}

/* Delta debugging: the whole list, then halves and so on. Keeping k entries of n takes at most
 * about 2 k log2(n) trials. */
static void delete_by_halves(struct minimiser *m, enum list list)
{
    for (size_t chunk = list_len(m->best, list); chunk > 0;) {
        delete_chunks(m, list, chunk);
        chunk = chunk == 1 ? 0 : (MIN(chunk, list_len(m->best, list)) + 1) / 2;
    }
}

/* Tries one hold that starts where `start` does and ends as `end` does. */
static bool merge_pair(struct minimiser *m, size_t start, size_t end)
{
    struct plan *plan = propose(m);
    struct slowdown *merged = &plan->slowdowns.items[start];
    const struct slowdown *later = &plan->slowdowns.items[end];
    if (merged->at.site == later->at.site && merged->at.arrival > later->at.arrival)
        return false;
    merged->until = later->until;
    merged->other = later->other;
    if (__builtin_add_overflow(merged->limit_ns, later->limit_ns, &merged->limit_ns))
        merged->limit_ns = UINT64_MAX;
    VEC_REMOVE(&plan->slowdowns, end);
    return accept(m);
}

/* A plan need not list holds in the order that they happen, so either may be the earlier. */
static bool merge_with_next_of_thread(struct minimiser *m, size_t index)
{
    const struct slowdown *slowdowns = m->best->slowdowns.items;
    for (size_t next = index + 1; next < m->best->slowdowns.len; next++)
        if (slowdowns[next].at.thread == slowdowns[index].at.thread)
            return merge_pair(m, index, next) || merge_pair(m, next, index);
    return false;
}

static void merge_holds(struct minimiser *m)
{
    for (size_t i = 0; i < m->best->slowdowns.len && !m->stopped;)
        if (!merge_with_next_of_thread(m, i))
            i++;
}

static void simplify_holds(struct minimiser *m)
{
    for (size_t i = 0; i < m->best->slowdowns.len && !m->stopped; i++) {
        if (m->best->slowdowns.items[i].buffered.site) {
            propose(m)->slowdowns.items[i].buffered = (struct point){ 0 };
            accept(m);
        }
        if (m->best->slowdowns.items[i].until != UNTIL_IDLE) {
            struct slowdown *slowdown = &propose(m)->slowdowns.items[i];
            slowdown->until = UNTIL_IDLE;
            slowdown->other = (struct point){ 0 };
            accept(m);
        }
    }
}

void minimise(struct plan *plan, trial_function trial, void *context)
{
    struct minimiser m = { .best = plan, .trial = trial, .context = context };
    delete_by_halves(&m, SLOWDOWNS);
    delete_by_halves(&m, CHECKED);
    do {
        m.improved = false;
        /* Merging comes first: it needs the conditions that simplifying erases. */
        merge_holds(&m);
        simplify_holds(&m);
        delete_chunks(&m, SLOWDOWNS, 1);
        delete_chunks(&m, CHECKED, 1);
    } while (m.improved && !m.stopped);
    plan_free(&m.candidate);
    map_free(&m.passed);
}
