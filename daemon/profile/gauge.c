#include "daemon/profile/gauge.h"

#include <math.h>

#define SAMPLES_TO_MATTER 2
/* A copy has a cost of its own, so less than this level is had by padding only some phases. */
#define LEAST_LEVEL 0.4
#define LEAST_MARKS_PER_MS 20
#define ENOUGH_MARKED_SHARE 0.2
#define MAX_MARKERS 24
#define UNHIDDEN 0.5 /* of a marker's cost: the processor overlaps the rest with other work */
#define COUNTS_MEMORY_NS 5e8

void gauge_free(struct gauge *gauge)
{
    VEC_EACH(function, &gauge->functions)
        VEC_FREE(&function->counts_then);
    VEC_FREE(&gauge->functions);
    VEC_FREE(&gauge->marked);
    map_free(&gauge->by_site);
    governor_free(&gauge->governor);
    padding_free(gauge->padding);
}

size_t gauge_add(struct gauge *gauge, site_id function, double factor)
{
    uint64_t *number = map_slot(&gauge->by_site, function);
    if (!*number) {
        *number = 1 + governor_add(&gauge->governor, factor);
        VEC_PUSH(&gauge->functions, (struct gauged){ .site = function });
    }
    return *number - 1;
}

static site_id function_at(struct gauge *gauge, const struct program *program, remote_addr address)
{
    address = process_origin(program->code, address);
    const struct annex *annex = rewriter_annex_at(program, address);
    struct extent bounds;
    return annex && rewriter_bounds(&gauge->padding->rewriter, &annex->loaded, address, &bounds)
               ? loaded_site(&annex->loaded, bounds.start)
               : 0;
}

void gauge_take_sample(struct gauge *gauge, const struct program *program, remote_addr address)
{
    site_id site = program ? function_at(gauge, program, address) : 0;
    if (site && gauge->governor.factor > 0)
        gauge_add(gauge, site, 1);
    uint64_t number = site ? map_get(&gauge->by_site, site) : 0;
    struct gauged *function = number ? &gauge->functions.items[number - 1] : NULL;
    if (function) {
        function->samples++;
        function->all_samples++;
        gauge->newcomer_samples += !function->padded;
    }
    gauge->unpadded_samples += !function || !function->padded || function->padded->is_refused;
}

/* Since the last time. */
static double take_marks(const struct gauge *gauge, struct gauged *function)
{
    const struct padded *padded = function->padded;
    uint64_t count = 0, then = function->marks_then;
    if (!padded || !padded->marker.kind)
        return 0;
    padding_read_counters(gauge->padding, padded->first_counter + (uint32_t)padded->marker.leader,
                          1, &count);
    function->marks_then = count;
    return (double)(count - MIN(count, then));
}

static double level_shown(const struct padded *padded)
{
    return padded && !padded->is_refused && !padded->is_resting ? padded->level : 0;
}

double gauge_end_phase(struct gauge *gauge, enum phase phase, double cpu_ns, double sample_ns)
{
    struct ledger *ledger = &gauge->governor.ledger;
    double all_marking_ns = 0;
    for (size_t i = 0; i < gauge->functions.len; i++) {
        struct gauged *function = &gauge->functions.items[i];
        struct ledger_entry *entry = &ledger->functions.items[i];
        double ns = function->samples * sample_ns, marks = take_marks(gauge, function);
        double marking_ns = marks > 0 && phase != PHASE_PADDED
                                ? fmin(marks * function->padded->marker.cost_ns * UNHIDDEN, ns / 2)
                                : 0;
        all_marking_ns += marking_ns;
        /* The padding drops a marker that is in the way of a new door. */
        entry->is_marked &= function->padded && function->padded->marker.kind;
        entry->ns.at[ledger->cycles][phase] = (float)(ns - marking_ns);
        entry->marks.at[ledger->cycles][phase] = (float)marks;
        if (phase == PHASE_PADDED) {
            double level = level_shown(function->padded);
            entry->levels[ledger->cycles] = (float)level;
            function->counted_ns += level > 0 ? ns / (1 + level * ledger_gain(ledger, entry)) : 0;
        } else {
            gauge->governor.functions.items[i].samples += function->samples;
        }
        function->samples = 0;
    }
    ledger->ns.at[ledger->cycles][phase] = (float)(cpu_ns - all_marking_ns);
    ledger->unpadded.at[ledger->cycles][phase] = (float)gauge->unpadded_samples;
    if (phase == PHASE_PLAIN)
        governor_end_cycle(&gauge->governor);
    double newcomers = cpu_ns > 0 ? gauge->newcomer_samples * sample_ns / cpu_ns : 0;
    gauge->unpadded_samples = gauge->newcomer_samples = 0;
    return newcomers;
}

struct candidate {
    size_t function;
    double share; /* of the time, lately */
    struct marker_choice choice;
};

typedef VEC(struct candidate) candidate_list;

static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    return COMPARE(b->share, a->share);
}

static void find_candidates(const struct gauge *gauge, candidate_list *candidates)
{
    for (size_t i = 0; i < gauge->functions.len; i++) {
        const struct padded *padded = gauge->functions.items[i].padded;
        double share = gauge->governor.ledger.functions.items[i].share;
        if (padded && padded->first_counter && !padded->is_refused &&
            gauge->functions.items[i].counted_ns > 0)
            VEC_PUSH(candidates, (struct candidate){ i, .share = share });
    }
    VEC_SORT(candidates, compare_candidates);
    candidates->len = MIN(candidates->len, MAX_MARKERS);
}

/* By the counts of a long time, so that the stages of a function do not take its marker in turn. */
static void weigh(struct gauge *gauge, struct candidate *candidate)
{
    struct gauged *gauged = &gauge->functions.items[candidate->function];
    const struct rewritten *function = padding_instance(gauge->padding, gauged->padded);
    candidate->choice = (struct marker_choice){ .cheapest_ns = INFINITY };
    if (!function)
        return;
    size_t steps = function->routine.steps.len;
    AUTO_FREE uint64_t *counts = must_alloc(steps, sizeof *counts);
    padding_read_counters(gauge->padding, gauged->padded->first_counter, steps, counts);
    while (gauged->counts_then.len < steps)
        VEC_PUSH(&gauged->counts_then, 0);
    double native_ns = gauged->counted_ns;
    bool starts_afresh = native_ns > COUNTS_MEMORY_NS;
    for (size_t i = 0; i < steps; i++) {
        counts[i] -= MIN(counts[i], gauged->counts_then.items[i]);
        gauged->counts_then.items[i] += starts_afresh ? counts[i] : 0;
    }
    gauged->counted_ns = starts_afresh ? 0 : native_ns;
    candidate->choice = marker_choose(function, gauged->padded->marker, counts, native_ns,
                                      8 + (uint64_t)(native_ns / 1e6 * LEAST_MARKS_PER_MS));
}

/* When there are too many, that of the function which has mattered least goes. */
static void set_marker(struct gauge *gauge, size_t index, struct marker marker)
{
    struct gauged *function = &gauge->functions.items[index];
    struct ledger *ledger = &gauge->governor.ledger;
    struct ledger_entry *entries = ledger->functions.items;
    if (function->padded->marker.kind == marker.kind &&
        function->padded->marker.leader == marker.leader)
        return;
    size_t *slot = NULL, *least = gauge->marked.items;
    VEC_EACH(marked, &gauge->marked) {
        slot = *marked == index ? marked : slot;
        least = entries[*marked].share < entries[*least].share ? marked : least;
    }
    if (!slot && gauge->marked.len < MAX_MARKERS) {
        VEC_PUSH(&gauge->marked, index);
    } else if (!slot) {
        gauge->functions.items[*least].padded->marker = (struct marker){ 0 };
        ledger_change_marker(ledger, &entries[*least], false);
        *least = index;
    }
    function->padded->marker = marker;
    ledger_change_marker(ledger, &entries[index], marker.kind);
    take_marks(gauge, function);
}

/* A marker stays while it will do, since what is known of it grows with time. */
static void choose_markers(struct gauge *gauge, candidate_list *candidates)
{
    const struct candidate *cheapest = NULL;
    double marked_share = 0;
    VEC_EACH(candidate, candidates) {
        weigh(gauge, candidate);
        marked_share += candidate->choice.busiest.kind ? candidate->share : 0;
        if (candidate->choice.cheapest.kind && candidate->share >= candidates->items->share / 8 &&
            (!cheapest || candidate->choice.cheapest_ns < cheapest->choice.cheapest_ns))
            cheapest = candidate;
    }
    VEC_EACH(candidate, candidates) {
        const struct marker_choice *choice = &candidate->choice;
        bool is_needed = candidate == cheapest && marked_share < ENOUGH_MARKED_SHARE;
        struct marker marker =
            !choice->busiest.kind && is_needed ? choice->cheapest : choice->busiest;
        if (marker.kind || choice->is_current_too_dear)
            set_marker(gauge, candidate->function, marker);
    }
}

static void admit(struct gauge *gauge)
{
    for (size_t i = 0; i < gauge->functions.len; i++) {
        struct gauged *function = &gauge->functions.items[i];
        struct governed *governed = &gauge->governor.functions.items[i];
        if (gauge->governor.factor > 0 && function->all_samples >= SAMPLES_TO_MATTER)
            governed->factor = gauge->governor.factor;
        if (!function->padded && governed->factor > 1)
            function->padded = padding_add(gauge->padding, function->site, 0);
        if (function->padded && function->padded->is_refused)
            governed->factor = 1;
    }
}

void gauge_replan(struct gauge *gauge, double actual_ns)
{
    AUTO_VEC candidate_list candidates = { 0 };
    find_candidates(gauge, &candidates);
    if (candidates.len)
        choose_markers(gauge, &candidates);
    admit(gauge);
    governor_plan(&gauge->governor, actual_ns);
    for (size_t i = 0; i < gauge->functions.len; i++) {
        struct padded *padded = gauge->functions.items[i].padded;
        double level = gauge->governor.functions.items[i].level;
        if (padded) {
            padded->level = fmax(level, LEAST_LEVEL);
            padded->may_rest = level < LEAST_LEVEL;
        }
    }
    padding_refresh(gauge->padding);
}

void gauge_choose_resting(struct gauge *gauge)
{
    for (size_t i = 0; i < gauge->functions.len; i++) {
        struct gauged *function = &gauge->functions.items[i];
        if (!function->padded)
            continue;
        function->resting += fmax(1 - gauge->governor.functions.items[i].level / LEAST_LEVEL, 0);
        function->padded->is_resting = function->padded->may_rest && function->resting >= 0.5;
        function->resting -= function->padded->is_resting;
    }
}
