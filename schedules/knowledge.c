#include "schedules/knowledge.h"

#define MAX_BASES 256
#define MAX_KEPT_STEPS 200000
#define MAX_BEHAVIOURS 200000
#define MAX_BASE_SLOWDOWNS 256
/* Walks stop at every arrival at a step site, so hot sites are left to the other strategies. */
#define MAX_STEP_HEAT 2000
#define MAX_STEP_SITES 2048
#define FOCUS_BYTES 512 /* of code: about the same function */
#define FOCUS_TRIES 8
#define SLACK_NS 1000000

enum { ORDER_ONE_WAY = 1, ORDER_OTHER_WAY = 2, ORDER_MATTERS = 4, ORDER_ALL = 7 };

static void base_free(struct base *base)
{
    plan_free(&base->plan);
    survey_free(&base->survey);
    VEC_FREE(&base->moves);
    VEC_FREE(&base->places);
    free(base);
}

void knowledge_free(struct knowledge *knowledge)
{
    VEC_FREE(&knowledge->focus);
    VEC_EACH(base, &knowledge->bases)
        base_free(*base);
    VEC_FREE(&knowledge->bases);
    VEC_FREE(&knowledge->steps.outer);
    VEC_FREE(&knowledge->steps.inner);
    map_free(&knowledge->inner_heat);
    map_free(&knowledge->orders);
    map_free(&knowledge->reads_from);
    map_free(&knowledge->behaviours);
    map_free(&knowledge->site_heat);
}

static uint64_t key_of_pair(const struct survey *survey, struct conflict conflict)
{
    return (mix64(event_place(&survey->steps.items[conflict.earlier].event)) +
            mix64(event_place(&survey->steps.items[conflict.later].event))) |
           1;
}

bool knowledge_has_both_orders(const struct knowledge *knowledge, const struct survey *survey,
                               struct conflict conflict)
{
    return (map_get(&knowledge->orders, key_of_pair(survey, conflict)) | ORDER_MATTERS) ==
           ORDER_ALL;
}

static bool cover_order(struct knowledge *knowledge, const struct survey *survey,
                        struct conflict conflict)
{
    const struct step *earlier = &survey->steps.items[conflict.earlier],
                      *later = &survey->steps.items[conflict.later];
    uint64_t first = event_place(&earlier->event), second = event_place(&later->event);
    bool one_way = first != second ? first < second : earlier->event.thread < later->event.thread;
    uint64_t *seen = map_slot(&knowledge->orders, key_of_pair(survey, conflict)), before = *seen;
    *seen |= one_way ? ORDER_ONE_WAY : ORDER_OTHER_WAY;
    bool is_new = *seen != before;
    if (step_matters(earlier) && step_matters(later))
        *seen |= ORDER_MATTERS;
    knowledge->pairs += (*seen & ~before & ORDER_MATTERS) != 0;
    knowledge->pairs_reversed += *seen == ORDER_ALL && before != ORDER_ALL;
    return is_new;
}

static uint32_t cover(struct knowledge *knowledge, const struct survey *survey)
{
    uint32_t added = 0;
    VEC_EACH(pair, &survey->pairs)
        for (int i = 0; i < (pair->count > 1 ? INSTANCE_COUNT : 1); i++)
            added += cover_order(knowledge, survey, pair->instances[i]);
    VEC_EACH(seen, &survey->reads_from) {
        uint64_t key = event_place(&survey->steps.items[seen->earlier].event) * 3 +
                       mix64(event_place(&survey->steps.items[seen->later].event));
        added += !(*map_slot(&knowledge->reads_from, key | 1))++;
    }
    return added;
}

static bool is_inner_step(const struct step *step)
{
    return step->is_inner && step->rivals && step->role == LOCK_UNRELATED &&
           !(step->event.flags & EVENT_INTERNAL);
}

/* Returns how many of the survey's steps are at these sites. */
static uint32_t note_step_sites(const struct survey *survey, bool (*counts)(const struct step *),
                                struct map *heats, site_list *sites)
{
    size_t known = heats->len;
    uint32_t length = 0;
    bool got_hot = false;
    VEC_EACH(step, &survey->steps) {
        if (!counts(step))
            continue;
        uint64_t *heat = map_slot(heats, step->event.site);
        /* In a short run a hot site is a spin, which a walk knows to leave. */
        uint64_t arrivals = survey->is_sampled ? step->event.arrival : 1;
        got_hot |= *heat <= MAX_STEP_HEAT && arrivals > MAX_STEP_HEAT;
        *heat = MAX(*heat, arrivals);
        length += *heat <= MAX_STEP_HEAT;
    }
    if (heats->len == known && !got_hot)
        return length;
    sites->len = 0;
    MAP_EACH(entry, heats)
        if (entry->value <= MAX_STEP_HEAT && sites->len < MAX_STEP_SITES)
            VEC_PUSH(sites, entry->key);
    return length;
}

static bool is_move(const struct step *step, bool any_matters)
{
    return !any_matters || step_matters(step);
}

/* A counting sort by place. */
static void index_moves(struct base *base)
{
    AUTO(map_free) struct map numbers = { 0 };
    bool any_matters = false;
    VEC_EACH(step, &base->survey.steps)
        any_matters |= step_matters(step);
    VEC_EACH(step, &base->survey.steps) {
        if (!is_move(step, any_matters))
            continue;
        uint64_t *number = map_slot(&numbers, event_place(&step->event));
        if (!*number && VEC_PUSH(&base->places, 0))
            *number = base->places.len;
        base->places.items[*number - 1]++;
    }
    VEC_EACH(place, &base->places)
        *place = (uint32_t)(base->moves.len += *place);
    VEC_RESERVE(&base->moves, base->moves.len);
    for (uint32_t i = (uint32_t)base->survey.steps.len; i-- > 0;) {
        const struct step *step = &base->survey.steps.items[i];
        if (is_move(step, any_matters))
            base->moves
                .items[--base->places.items[map_get(&numbers, event_place(&step->event)) - 1]] = i;
    }
    VEC_PUSH(&base->places, (uint32_t)base->moves.len);
}

/* The first base stays; of two others, the one that added less coverage goes. */
static void make_room(struct knowledge *knowledge, size_t steps)
{
    while (knowledge->bases.len >= MAX_BASES ||
           (knowledge->bases.len > 1 && knowledge->step_count + steps > MAX_KEPT_STEPS)) {
        struct base **bases = knowledge->bases.items;
        size_t a = 1 + knowledge_below(knowledge, knowledge->bases.len - 1),
               b = 1 + knowledge_below(knowledge, knowledge->bases.len - 1);
        size_t victim = bases[a]->coverage <= bases[b]->coverage ? a : b;
        knowledge->step_count -= bases[victim]->survey.steps.len;
        base_free(bases[victim]);
        bases[victim] = bases[--knowledge->bases.len];
    }
}

enum novelty knowledge_add(struct knowledge *knowledge, const struct plan *plan,
                           struct survey *survey, const struct base **kept)
{
    if (knowledge->behaviours.len >= MAX_BEHAVIOURS)
        map_clear(&knowledge->behaviours);
    uint32_t coverage = cover(knowledge, survey);
    bool is_new = !(*map_slot(&knowledge->behaviours, survey->behaviour | 1))++;
    uint32_t length =
        note_step_sites(survey, step_matters, &knowledge->site_heat, &knowledge->steps.outer);
    uint32_t inner =
        note_step_sites(survey, is_inner_step, &knowledge->inner_heat, &knowledge->steps.inner);
    knowledge->walk_length = knowledge->bases.len ? knowledge->walk_length : length;
    knowledge->inner_length = MAX(knowledge->inner_length, inner);
    *kept = NULL;
    if ((coverage || is_new) && plan->slowdowns.len <= MAX_BASE_SLOWDOWNS) {
        struct base *base = must_alloc(1, sizeof *base);
        make_room(knowledge, survey->steps.len);
        plan_copy(&base->plan, plan);
        base->survey = *survey;
        base->coverage = coverage;
        *survey = (struct survey){ 0 };
        index_moves(base);
        knowledge->step_count += base->survey.steps.len;
        *kept = *VEC_PUSH(&knowledge->bases, base);
    }
    return coverage ? NOVELTY_COVERAGE : is_new ? NOVELTY_BEHAVIOUR : NOVELTY_NONE;
}

static uint64_t weariness(const struct base *base)
{
    return (base->uses + 1ULL) * (base->coverage ? 1 : 4) * (1 + base->plan.slowdowns.len / 4);
}

const struct base *knowledge_pick_base(struct knowledge *knowledge)
{
    struct base *a = knowledge->bases.items[knowledge_below(knowledge, knowledge->bases.len)];
    struct base *b = knowledge->bases.items[knowledge_below(knowledge, knowledge->bases.len)];
    struct base *chosen = weariness(a) <= weariness(b) ? a : b;
    chosen->uses++;
    return chosen;
}

bool knowledge_is_in_focus(const struct knowledge *knowledge, site_id site)
{
    VEC_EACH(centre, &knowledge->focus)
        if (MAX(site, *centre) - MIN(site, *centre) <= FOCUS_BYTES)
            return true;
    return false;
}

uint32_t knowledge_pick_move(struct knowledge *knowledge, const struct base *base)
{
    if (!base->moves.len)
        return SURVEY_NONE;
    for (int tries = knowledge->focus.len ? FOCUS_TRIES : 1;;) {
        const uint32_t *place =
            &base->places.items[knowledge_below(knowledge, base->places.len - 1)];
        uint32_t move =
            base->moves.items[place[0] + knowledge_below(knowledge, place[1] - place[0])];
        if (--tries == 0 ||
            knowledge_is_in_focus(knowledge, base->survey.steps.items[move].event.site))
            return move;
    }
}

uint64_t knowledge_limit_ns(const struct knowledge *knowledge, const struct survey *survey)
{
    return MAX(MIN(2 * survey->duration_ns + SLACK_NS, knowledge->max_stall_ns / 10 * 9), 1);
}

uint64_t knowledge_long_limit_ns(const struct survey *survey)
{
    return survey->duration_ns + survey->longest_wait_ns + SLACK_NS;
}

uint64_t knowledge_pick_limit_ns(struct knowledge *knowledge, const struct survey *survey)
{
    uint64_t usual = knowledge_limit_ns(knowledge, survey);
    switch (survey->longest_wait_ns ? knowledge_below(knowledge, 8) : 7) {
    case 0:
        return MIN(KNOWLEDGE_SHORT_LIMIT_NS, usual);
    case 1:
        return 1 + knowledge_below(knowledge, usual);
    case 2:
        return knowledge_long_limit_ns(survey);
    default:
        return usual;
    }
}
