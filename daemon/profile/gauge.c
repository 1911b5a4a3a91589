#include "daemon/profile/gauge.h"

#include <math.h>

#define SAMPLES_TO_MATTER 2
/* A copy has a cost of its own, so less than this level is had by padding only some phases. */
#define LEAST_LEVEL 0.4
#define LEAST_MARKS_PER_MS 10
#define ENOUGH_MARKED_SHARE 0.2
#define UNPADDED_MARKER (GOVERNOR_MARKERS - 1)

void gauge_free(struct gauge *gauge)
{
    VEC_EACH(function, &gauge->functions)
        VEC_FREE(&function->counts_then);
    VEC_FREE(&gauge->functions);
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

static uint64_t read_marker(const struct gauge *gauge, const struct gauge_marker *marker)
{
    const struct padded *padded = gauge->functions.items[marker->function].padded;
    uint64_t count = 0;
    padding_read_counters(gauge->padding, padded->first_counter + (uint32_t)padded->marker.leader,
                          1, &count);
    return count;
}

double gauge_end_phase(struct gauge *gauge, enum phase phase, double cpu_ns, double sample_ns)
{
    struct governor *governor = &gauge->governor;
    struct phase_reading *reading = &governor->cycles[governor->cycle_count][phase];
    double marking_ns = 0;
    for (size_t i = 0; i < gauge->marker_count; i++) {
        struct gauge_marker *marker = &gauge->markers[i];
        struct marker code = gauge->functions.items[marker->function].padded->marker;
        uint64_t count = code.kind ? read_marker(gauge, marker) : marker->count_then;
        reading->marks[i] = (double)(int64_t)(count - marker->count_then);
        marker->count_then = count;
        marking_ns += phase != PHASE_PADDED ? reading->marks[i] * code.cost_ns : 0;
    }
    reading->marks[UNPADDED_MARKER] = gauge->unpadded_samples;
    reading->cpu_ns = fmax(cpu_ns - marking_ns, cpu_ns / 2);
    double each_ns = cpu_ns > 0 ? sample_ns * reading->cpu_ns / cpu_ns : 0;
    for (size_t i = 0; i < gauge->functions.len; i++) {
        uint32_t samples = gauge->functions.items[i].samples;
        governor->functions.items[i].time_ns[phase] += samples * each_ns;
        governor->functions.items[i].samples += phase != PHASE_PADDED ? samples : 0;
        gauge->functions.items[i].samples = 0;
    }
    governor->cycle_count += phase == PHASE_PLAIN;
    double newcomers = cpu_ns > 0 ? gauge->newcomer_samples * sample_ns / cpu_ns : 0;
    gauge->unpadded_samples = gauge->newcomer_samples = 0;
    return newcomers;
}

struct candidate {
    size_t function;
    double share; /* of the epoch's time */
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
    double all_ns = 0;
    for (size_t i = 0; i < gauge->functions.len; i++) {
        const struct padded *padded = gauge->functions.items[i].padded;
        const double *ns = gauge->governor.functions.items[i].time_ns;
        double own_ns = ns[PHASE_PADDED] + ns[PHASE_WARMING] + ns[PHASE_PLAIN];
        all_ns += own_ns;
        if (padded && padded->first_counter && !padded->is_refused && ns[PHASE_PADDED] > 0)
            VEC_PUSH(candidates, (struct candidate){ i, .share = own_ns });
    }
    VEC_EACH(candidate, candidates)
        candidate->share /= all_ns;
    VEC_SORT(candidates, compare_candidates);
    candidates->len = MIN(candidates->len, (size_t)2 * GOVERNOR_MARKERS);
}

/* The counts of a function that has not been a candidate for a while are of a longer time, so its
 * marker is at first chosen with too much care. */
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
    for (size_t i = 0; i < steps; i++) {
        counts[i] -= gauged->counts_then.items[i];
        gauged->counts_then.items[i] += counts[i];
    }
    double native_ns = gauge->governor.padded_native_ns;
    double counted =
        fmin(gauge->governor.functions.items[candidate->function].level / LEAST_LEVEL, 1);
    candidate->choice =
        marker_choose(function, counts, native_ns * candidate->share * counted,
                      1 + (uint64_t)(native_ns * counted / 1e6 * LEAST_MARKS_PER_MS));
}

static void set_marker(struct gauge *gauge, size_t function, struct marker marker)
{
    gauge->functions.items[function].padded->marker = marker;
    struct gauge_marker *slot = &gauge->markers[gauge->marker_count++];
    slot->function = function;
    slot->count_then = read_marker(gauge, slot);
}

static void choose_markers(struct gauge *gauge, candidate_list *candidates)
{
    for (; gauge->marker_count; gauge->marker_count--)
        gauge->functions.items[gauge->markers[gauge->marker_count - 1].function].padded->marker =
            (struct marker){ 0 };
    const struct candidate *cheapest = NULL;
    double marked_share = 0;
    VEC_EACH(candidate, candidates) {
        weigh(gauge, candidate);
        if (candidate->choice.busiest.kind && gauge->marker_count < COUNT_OF(gauge->markers)) {
            set_marker(gauge, candidate->function, candidate->choice.busiest);
            marked_share += candidate->share;
        }
        if (candidate->choice.cheapest.kind && candidate->share >= candidates->items->share / 8 &&
            (!cheapest || candidate->choice.cheapest_ns < cheapest->choice.cheapest_ns))
            cheapest = candidate;
    }
    if (marked_share < ENOUGH_MARKED_SHARE && cheapest && !cheapest->choice.busiest.kind &&
        gauge->marker_count < COUNT_OF(gauge->markers))
        set_marker(gauge, cheapest->function, cheapest->choice.cheapest);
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
    governor_end_epoch(&gauge->governor);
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
