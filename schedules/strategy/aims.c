#include "schedules/strategy/aims.h"

enum rank {
    RANK_USE_BEFORE_FREE = 100,
    RANK_LOCK_CYCLE = 120,
    RANK_EARLY_EXIT = 75,
    RANK_DATA = 60,
    RANK_BUFFERED_STORE = 52,
    RANK_LOCK_ORDER = 40,
    RANK_LOCK_INSIDE = 5,

    BONUS_WINDOW = 8, /* the held thread is between two things that the other conflicts with */
    BONUS_OTHER_WINDOW = 6, /* the other thread is */
    BONUS_UNTIL_IDLE = 1,   /* everyone else gets to do all that they can */
    COST_UNTIL_IDLE = 12,   /* but then the other's window is missed */
    COST_LOCKED = 3,
    COST_RUNTIME = 6,
    COST_INNER = 35,
    COST_INTERNAL = 45,
    COST_BLIND_WRITES = 8,
    COST_NO_EFFECT = 30,
    COST_HANDED_OVER = 30, /* in a long run, most pairs are buffers passed through a queue */
    COST_PER_DOUBLING = 1,
    COST_SAME_HOLD = 7, /* for each better aim that holds at the same place */
    COST_ONE_TWIN = 10,
    COST_OUTSIDE_LOCKS = 15,
    COST_LONG_LIMIT = 8,
    COST_SHORT_LIMIT = 20,
    COST_INSTANCE = 5,
    COST_CHAINED = 15, /* it has been tried with others already */
    CHAIN_SPREAD = 35, /* between the best aim in a chain and the worst */
};

#define MAX_CHAINED 200 /* of the best aims */
#define MAX_CYCLES 64
/* With more pairs than this, a search never gets as far as the insides of runtime libraries. */
#define MANY_PAIRS 2000

struct finder {
    aim_list *aims;
    const struct survey *survey;
    uint64_t limit_ns;
    uint32_t cycles;
};

static const struct step *step_at(const struct finder *finder, uint32_t index)
{
    return &finder->survey->steps.items[index];
}

static void add(struct finder *finder, struct slowdown slowdown, uint32_t step, int rank,
                uint64_t key)
{
    if (slowdown.at.site)
        VEC_PUSH(
            finder->aims,
            (struct aim){
                .slowdowns = { slowdown }, .count = 1, .rank = rank, .key = key, .step = step });
}

/* With timers about, a hold is tried both short of and past their deadlines. */
static void add_with_limits(struct finder *finder, struct slowdown slowdown, uint32_t step,
                            int rank, uint64_t key)
{
    const struct survey *survey = finder->survey;
    add(finder, slowdown, step, rank, key);
    if (!survey->longest_wait_ns)
        return;
    slowdown.limit_ns = MIN(KNOWLEDGE_SHORT_LIMIT_NS, finder->limit_ns);
    add(finder, slowdown, step, rank - COST_SHORT_LIMIT, mix_in(key, 1));
    slowdown.limit_ns = knowledge_long_limit_ns(survey);
    if (slowdown.limit_ns > finder->limit_ns)
        add(finder, slowdown, step, rank - COST_LONG_LIMIT, mix_in(key, 2));
}

static bool has_rival(const struct step *step, const struct step *other)
{
    return step->rivals >> event_actor(&other->event) % 64 & 1;
}

static int window_bonus(const struct finder *finder, struct conflict conflict, uint32_t hold)
{
    const struct step *earlier = step_at(finder, conflict.earlier),
                      *later = step_at(finder, conflict.later);
    uint32_t before = step_at(finder, hold)->previous, after = later->next;
    int bonus = 0;
    if (before != SURVEY_NONE && has_rival(step_at(finder, before), later))
        bonus += BONUS_WINDOW;
    while (after != SURVEY_NONE && hold != conflict.earlier && later->release != SURVEY_NONE &&
           after < later->release)
        after = step_at(finder, after)->next;
    return bonus + (after != SURVEY_NONE && has_rival(step_at(finder, after), earlier)
                        ? BONUS_OTHER_WINDOW
                        : 0);
}

/* Going the other way round changes nothing if the write leaves what was there, or would be. */
static int cost_of_values(const struct event *earlier, const struct event *later)
{
    bool are_known = earlier->kind == EVENT_ACCESS && later->kind == EVENT_ACCESS &&
                     earlier->address == later->address && earlier->size == later->size &&
                     earlier->size <= sizeof(uint64_t) && location_has_value(earlier->address);
    if (!((earlier->flags | later->flags) & EVENT_READS) && later->kind != EVENT_FREE)
        return are_known && earlier->after == later->after ? COST_NO_EFFECT : COST_BLIND_WRITES;
    return are_known && earlier->before == earlier->after && later->before == later->after &&
                   earlier->before == later->before
               ? COST_NO_EFFECT
               : 0;
}

static int rank_of(const struct finder *finder, struct conflict conflict, uint32_t hold)
{
    const struct step *earlier = step_at(finder, conflict.earlier),
                      *later = step_at(finder, conflict.later);
    unsigned either = earlier->event.flags | later->event.flags;
    int rank = RANK_DATA;
    if (later->event.kind == EVENT_FREE)
        rank = RANK_USE_BEFORE_FREE;
    else if (earlier->role == LOCK_ACQUIRE && later->role == LOCK_ACQUIRE)
        rank = RANK_LOCK_ORDER;
    else if (earlier->role != LOCK_UNRELATED &&
             (earlier->event.flags & later->event.flags & EVENT_IN_RUNTIME))
        return RANK_LOCK_INSIDE - (either & EVENT_INTERNAL ? COST_INTERNAL : 0);
    else if (either & EVENT_IN_RUNTIME)
        rank -= COST_RUNTIME;
    if (earlier->is_inner && later->event.kind != EVENT_FREE &&
        (later->event.flags & EVENT_IN_RUNTIME))
        rank -= COST_INNER;
    if (either & EVENT_INTERNAL)
        return MIN(rank, RANK_DATA) - COST_INTERNAL;
    return rank + window_bonus(finder, conflict, hold) -
           cost_of_values(&earlier->event, &later->event) -
           (hold != conflict.earlier ? COST_LOCKED : 0);
}

static void aim_at_conflict(struct finder *finder, const struct pair *pair, enum instance instance)
{
    const struct survey *survey = finder->survey;
    struct conflict conflict = pair->instances[instance];
    const struct step *earlier = step_at(finder, conflict.earlier),
                      *later = step_at(finder, conflict.later);
    struct slowdown slowdown = survey_reverse(survey, conflict, finder->limit_ns);
    uint32_t hold = survey_hold_step(survey, conflict);
    int rank = rank_of(finder, conflict, hold) - COST_INSTANCE * (int)instance -
               COST_PER_DOUBLING * (31 - __builtin_clz(pair->count));
    bool is_handed_over =
        !pair->is_data_race && !(earlier->locks & later->locks) &&
        !((earlier->event.flags | later->event.flags) & (EVENT_LOCKED | EVENT_IN_CALL));
    if (is_handed_over && instance != INSTANCE_FIRST)
        return;
    rank -= is_handed_over ? COST_HANDED_OVER : 0;
    uint64_t hold_key = mix_in(event_place(&step_at(finder, hold)->event), instance);
    uint64_t key = mix_in(
        hold_key,
        event_place(&step_at(finder, hold == conflict.earlier || later->release == SURVEY_NONE
                                         ? conflict.later
                                         : later->release)
                         ->event));

    int windows = window_bonus(finder, conflict, hold);
    int idle_bonus = windows == BONUS_OTHER_WINDOW ? -COST_UNTIL_IDLE : BONUS_UNTIL_IDLE;
    size_t first_new = finder->aims->len;
    if (is_handed_over) {
        add(finder, slowdown, hold, rank, key);
        return;
    }
    /* If one of many twins is held, the next finishes its update for it. */
    if (pair->has_twins &&
        survey->groups.items[earlier->event.thread] != survey->groups.items[later->event.thread]) {
        struct slowdown of_all = slowdown;
        of_all.at.thread = THREAD_ANY;
        add_with_limits(finder, of_all, hold, rank, mix_in(key, 3));
        rank -= COST_ONE_TWIN;
    }
    add_with_limits(finder, slowdown, hold, rank, key);
    add_with_limits(finder, (struct slowdown){ .at = slowdown.at, .limit_ns = slowdown.limit_ns },
                    hold, rank + idle_bonus, hold_key);
    /* The other thread may need those locks on its way, though it does not hold them there. */
    if (hold == conflict.earlier && earlier->acquire != SURVEY_NONE && earlier->acquire != hold) {
        slowdown.at = survey_point(survey, earlier->acquire);
        add_with_limits(finder, slowdown, earlier->acquire, rank - COST_OUTSIDE_LOCKS,
                        mix_in(key, 4));
    }
    for (size_t i = first_new; i < finder->aims->len; i++) {
        struct aim *aim = &finder->aims->items[i];
        aim->conflict = conflict;
        aim->in_window = windows;
        aim->trigger = aim->slowdowns[0].until == UNTIL_PASSES ? conflict.later : SURVEY_NONE;
    }
}

/* A cycle of k locks takes k - 1 holds, each before a thread's inner acquire. */
static void aim_at_cycle(struct finder *finder, const struct nesting *const *cycle, uint32_t length)
{
    struct aim aim = { .rank = RANK_LOCK_CYCLE - (int)length, .step = SURVEY_NONE };
    uint32_t last = 0;
    for (uint32_t i = 0; i < length; i++)
        last = MAX(last, cycle[i]->acquire);
    for (uint32_t i = 0; i < length; i++) {
        if (cycle[i]->acquire == last)
            continue;
        aim.slowdowns[aim.count++] =
            (struct slowdown){ .at = survey_point(finder->survey, cycle[i]->acquire),
                               .limit_ns = finder->limit_ns };
        aim.key += mix_in(event_place(&step_at(finder, cycle[i]->acquire)->event), cycle[i]->outer);
        aim.step = MIN(aim.step, cycle[i]->acquire);
    }
    finder->cycles++;
    VEC_PUSH(finder->aims, aim);
}

static void extend_cycle(struct finder *finder, const struct nesting **cycle, uint32_t length,
                         uint32_t *budget) // NOLINT(misc-no-recursion)
{
    VEC_EACH(next, &finder->survey->nestings) {
        bool fits = next > cycle[0] && next->outer == cycle[length - 1]->inner;
        for (uint32_t i = 0; fits && i < length; i++)
            fits = step_at(finder, cycle[i]->acquire)->event.thread !=
                   step_at(finder, next->acquire)->event.thread;
        if (!*budget || finder->cycles == MAX_CYCLES)
            return;
        --*budget;
        cycle[length] = next;
        if (fits && next->inner == cycle[0]->outer)
            aim_at_cycle(finder, cycle, length + 1);
        else if (fits && length < AIM_MAX_SLOWDOWNS)
            extend_cycle(finder, cycle, length + 1, budget);
    }
}

/* A store and then a load of something else: the load may be done while the store is buffered. */
static void aim_at_buffer(struct finder *finder, uint32_t index)
{
    const struct step *load = step_at(finder, index);
    if (load->buffered == SURVEY_NONE || !step_matters(load) || !load->after.site)
        return;
    const struct step *store = step_at(finder, load->buffered);
    if (store->event.address == load->event.address || !(store->rivals & load->rivals) ||
        load->locks)
        return;
    struct slowdown slowdown = { .at = load->after,
                                 .limit_ns = finder->limit_ns,
                                 .buffered = survey_point(finder->survey, load->buffered) };
    add(finder, slowdown, load->buffered, RANK_BUFFERED_STORE,
        mix_in(event_place(&store->event), event_place(&load->event)));
}

static int compare_aims(const void *left, const void *right)
{
    const struct aim *a = left, *b = right;
    return COMPARE(b->rank, a->rank) ?: COMPARE(a->step, b->step) ?: COMPARE(a->key, b->key);
}

/* Drops repeats, and spreads the first runs over different places. */
static void thin(struct finder *finder)
{
    AUTO(map_free) struct map seen = { 0 };
    size_t kept = 0;
    VEC_SORT(finder->aims, compare_aims);
    VEC_EACH(aim, finder->aims) {
        if ((*map_slot(&seen, aim->key | 1))++)
            continue;
        if (aim->step != SURVEY_NONE) {
            uint64_t better =
                (*map_slot(&seen, event_place(&step_at(finder, aim->step)->event) + 1))++;
            aim->rank -= COST_SAME_HOLD * (int)MIN(better, 4);
        }
        finder->aims->items[kept++] = *aim;
    }
    finder->aims->len = kept;
    VEC_SORT(finder->aims, compare_aims);
}

/* Whether one hold is over before the other begins, or they are one thread's and in step. */
static bool are_compatible(const struct aim *one, const struct aim *other)
{
    const struct aim *first = one->step < other->step ? one : other,
                     *second = first == one ? other : one;
    const struct slowdown *a = first->slowdowns, *b = second->slowdowns;
    if (first->step == second->step || first->trigger == SURVEY_NONE)
        return false;
    return first->trigger < second->step ||
           (a->at.thread == b->at.thread &&
            (a->other.thread != b->other.thread || first->trigger < second->trigger));
}

static struct aim chain_from(const struct finder *finder, size_t first, bool *is_chained)
{
    struct aim *aims = finder->aims->items, chain = aims[first];
    size_t members[AIM_MAX_SLOWDOWNS] = { first }, end = MIN(finder->aims->len, MAX_CHAINED);
    for (size_t i = first + 1;
         i < end && chain.count < AIM_MAX_SLOWDOWNS && aims[i].rank >= chain.rank - CHAIN_SPREAD;
         i++) {
        bool fits = !is_chained[i] && aims[i].conflict.later &&
                    aims[i].slowdowns[0].limit_ns == finder->limit_ns;
        for (uint32_t member = 0; fits && member < chain.count; member++)
            fits = are_compatible(&aims[members[member]], &aims[i]);
        if (!fits)
            continue;
        is_chained[first] = is_chained[i] = true;
        members[chain.count] = i;
        chain.slowdowns[chain.count++] = aims[i].slowdowns[0];
        chain.key += aims[i].key;
        chain.step = MIN(chain.step, aims[i].step);
    }
    chain.rank += (int)chain.count;
    return chain;
}

/* Aims that do not get in each other's way are tried together first, and each alone later. */
static void add_chains(struct finder *finder)
{
    AUTO_VEC aim_list chains = { 0 };
    bool is_chained[MAX_CHAINED] = { false };
    for (size_t i = 0; i < MIN(finder->aims->len, MAX_CHAINED); i++) {
        if (!is_chained[i] && finder->aims->items[i].conflict.later &&
            VEC_PUSH(&chains, chain_from(finder, i, is_chained))->count == 1)
            chains.len--;
        if (is_chained[i])
            finder->aims->items[i].rank -= COST_CHAINED;
    }
    VEC_EACH(chain, &chains)
        VEC_PUSH(finder->aims, *chain);
}

static bool is_repeat(const struct pair *pair, enum instance instance)
{
    for (enum instance other = 0; other < instance; other++)
        if (memcmp(&pair->instances[other], &pair->instances[instance], sizeof(struct conflict)) ==
            0)
            return true;
    return false;
}

static bool is_out_of_reach(const struct survey *survey, struct conflict conflict)
{
    return survey->pairs.len > MANY_PAIRS &&
           !step_matters(&survey->steps.items[conflict.earlier]) &&
           survey->steps.items[conflict.later].event.kind != EVENT_FREE;
}

void aims_find(aim_list *aims, const struct knowledge *knowledge, const struct survey *survey)
{
    struct finder finder = { aims, survey, knowledge_limit_ns(knowledge, survey), 0 };
    uint32_t budget = 2000000;
    aims->len = 0;
    VEC_EACH(pair, &survey->pairs)
        for (enum instance instance = 0; instance < INSTANCE_COUNT; instance++)
            if (!is_repeat(pair, instance) && !is_out_of_reach(survey, pair->instances[instance]))
                aim_at_conflict(&finder, pair, instance);
    VEC_EACH(nesting, &survey->nestings)
        extend_cycle(&finder, (const struct nesting * [AIM_MAX_SLOWDOWNS + 1]){ nesting }, 1,
                     &budget);
    for (uint32_t i = 0; i < survey->steps.len; i++)
        aim_at_buffer(&finder, i);
    add_with_limits(&finder,
                    (struct slowdown){ .at = survey->early_exit, .limit_ns = finder.limit_ns },
                    SURVEY_NONE, RANK_EARLY_EXIT, survey->early_exit.site);
    thin(&finder);
    /* One hold moves goroutines to other threads, where the next would not find them. */
    if (!survey->has_holds && !survey->has_goroutines)
        add_chains(&finder);
}
