#include "daemon/profile/governor.h"

#include <math.h>

/* The share of the work that is done unpadded falls from the first to the last as the run goes on.
 */
#define FIRST_PLAIN_SHARE 0.4
#define LAST_PLAIN_SHARE 0.15
#define SETTLING_NS 1e9
#define FIRST_WARMING_NS 1.5e6
#define LEAST_WARMING_NS 7e6
#define MOST_WARMING_NS 4e7
#define WARMINGS_IN_A_RUN 50
#define PLAIN_PER_WARMING 0.7
#define WARMING_LOSS 0.05
#define MEMORY_NS 3e9
#define PRIOR_NS 1.5e6 /* a function's own evidence weighs against this much of the average */
#define PRIOR_SAMPLES 15
#define CATCHING_UP 3
#define HORIZON_NS 1e8 /* in which a debt is to be paid */
#define MAX_GROWTH 3
#define MIN_LEVEL 0.005
#define MAX_LEVEL 1e5
#define MAX_MAKING_UP 2.5 /* for time that cannot be padded */
#define MANY_NEWCOMERS 0.4
#define FIRST_DOUBT 0.7 /* standard deviations of logarithms */
#define LEAST_DOUBT 0.12
#define TRUSTED_VARIANCE 0.04
#define SAMPLE_NS 2e5

static double clamp(double value, double low, double high)
{
    return fmin(fmax(value, low), high);
}

void governor_free(struct governor *governor)
{
    VEC_FREE(&governor->functions);
}

size_t governor_add(struct governor *governor, double factor)
{
    VEC_PUSH(&governor->functions, (struct governed){ .factor = factor });
    return governor->functions.len - 1;
}

void governor_note(struct governed *function, enum phase phase, double ns, double marks)
{
    function->time_ns[phase] += ns;
    if (phase == PHASE_PADDED)
        function->padded_marks += marks;
    if (phase == PHASE_PLAIN)
        pace_note_plain(&function->pace, ns, marks);
}

bool governor_is_epoch_over(const struct governor *governor)
{
    return governor->epoch.cycle_count >= MIN(governor->settled_epochs / 4, PACE_MAX_CYCLES);
}

static struct slowness expected_of(const struct governor *governor, const struct governed *function)
{
    return (struct slowness){ log1p(function->expected), governor->expected_variance };
}

static struct slowness seen_of(const struct governor *governor, const struct governed *function)
{
    return pace_temper(
        expected_of(governor, function),
        pace_compare(&function->pace, function->time_ns[PHASE_PADDED], function->padded_marks));
}

/* What the padded phases come to, function by function. `unlike` is how far the plain phases were
 * from running the same mix of functions, as a variance. */
static struct slowness add_up(const struct governor *governor, double *unlike)
{
    double padded_ns = pace_phase_ns(&governor->epoch, PHASE_PADDED);
    double plain_ns = pace_phase_ns(&governor->epoch, PHASE_PLAIN);
    double native_ns = padded_ns, doubt_ns = 0;
    AUTO_FREE double *each_ns = must_alloc(governor->functions.len + 1, sizeof *each_ns);
    for (size_t i = 0; i < governor->functions.len; i++) {
        const struct governed *function = &governor->functions.items[i];
        struct slowness own =
            pace_combine(expected_of(governor, function), seen_of(governor, function));
        each_ns[i] = function->time_ns[PHASE_PADDED] / (function->level > 0 ? exp(own.mean) : 1);
        native_ns -= function->time_ns[PHASE_PADDED] - each_ns[i];
        doubt_ns += function->level > 0 ? each_ns[i] * sqrt(own.variance) : 0;
    }
    native_ns = fmax(native_ns, padded_ns / fmax(governor->expected, 1) / MAX_GROWTH) + 1;
    *unlike = 0;
    for (size_t i = 0; plain_ns > 0 && i < governor->functions.len; i++) {
        double share = each_ns[i] / native_ns;
        double gap = governor->functions.items[i].time_ns[PHASE_PLAIN] / plain_ns - share;
        *unlike += fmax(gap * gap - 2 * share * SAMPLE_NS / plain_ns, 0);
    }
    return (struct slowness){ log((padded_ns + 1) / native_ns),
                              pow(doubt_ns / native_ns, 2) + 1e-6 };
}

/* `native_ns` is what each phase would have taken. Returns the square of its surprise, times the
 * time that it is about. */
static double account(const struct governor *governor, struct governed *function,
                      const double ns[PHASES], const double native_ns[PHASES], double fading,
                      double known)
{
    double unpadded_ns = ns[PHASE_WARMING] + ns[PHASE_PLAIN];
    double own_ns = function->time_ns[PHASE_WARMING] + function->time_ns[PHASE_PLAIN];
    double share = unpadded_ns > 0 ? own_ns / unpadded_ns : function->share;
    double padded_ns = function->time_ns[PHASE_PADDED], base_ns = share * native_ns[PHASE_PADDED];
    struct slowness seen = seen_of(governor, function);
    double trust = TRUSTED_VARIANCE / (TRUSTED_VARIANCE + seen.variance);
    base_ns += trust * (padded_ns / exp(seen.mean) - base_ns);
    double epoch_ns = base_ns + share * (native_ns[PHASE_WARMING] + native_ns[PHASE_PLAIN]);
    function->native_ns += epoch_ns;
    function->actual_ns += padded_ns + own_ns;
    /* An estimate that came from the model must not be taken to confirm it. */
    double weight = function->level > 0 ? pow(fmax(known, trust), 2) : 0;
    function->added_ns = function->added_ns * fading + weight * (padded_ns - base_ns);
    function->exposure_ns = function->exposure_ns * fading + weight * function->level * base_ns;
    function->share = epoch_ns / (native_ns[PHASE_PADDED] + native_ns[PHASE_WARMING] +
                                  native_ns[PHASE_PLAIN] + 1);
    memset(function->time_ns, 0, sizeof function->time_ns);
    function->padded_marks = 0;
    struct slowness expected = expected_of(governor, function);
    return base_ns * pow(pace_combine(expected, seen).mean - expected.mean, 2);
}

void governor_end_epoch(struct governor *governor)
{
    double unlike, ns[PHASES], native_ns[PHASES], epoch_ns = 0;
    const struct slowness expected[] = { [PHASE_PADDED] = add_up(governor, &unlike),
                                         [PHASE_WARMING] = { WARMING_LOSS, pow(WARMING_LOSS, 2) } };
    struct slowness seen[PHASES], best[PHASES] = { 0 };
    for (enum phase phase = 0; phase < PHASES; phase++) {
        seen[phase] = pace_of_epoch(&governor->epoch, phase);
        seen[phase].variance += unlike;
        if (phase != PHASE_PLAIN)
            best[phase] = pace_combine(expected[phase], pace_temper(expected[phase], seen[phase]));
        ns[phase] = pace_phase_ns(&governor->epoch, phase);
        epoch_ns += native_ns[phase] = ns[phase] / exp(best[phase].mean);
    }
    governor->native_ns += epoch_ns;
    /* What markers did not settle is the model's error, which repeats rather than averages out. */
    double known = fmax(1 - best[PHASE_PADDED].variance / (governor->expected_variance + 1e-9), 0);
    double error_ns = native_ns[PHASE_PADDED] * sqrt(best[PHASE_PADDED].variance);
    governor->native_variance += pow(error_ns, 2);
    governor->native_bias_ns += error_ns * (1 - known);
    governor->padded_native_ns = native_ns[PHASE_PADDED];
    double fading =
        1 - epoch_ns / fmax(fmin(governor->native_ns / 2, MEMORY_NS), epoch_ns * 1.5 + 1);
    double surprise = pow(best[PHASE_PADDED].mean - expected[PHASE_PADDED].mean, 2);
    VEC_EACH(function, &governor->functions)
        surprise += account(governor, function, ns, native_ns, fading, known) /
                    (native_ns[PHASE_PADDED] + 1);
    if (isfinite(seen[PHASE_PADDED].variance)) {
        /* How wrong the expectation was tells how far to trust the next. */
        governor->expected_variance =
            fmin(governor->expected_variance * (1 - known / 2) + surprise, pow(FIRST_DOUBT, 2));
        governor->measured_ns += epoch_ns;
    }
    governor->epoch = (struct epoch){ 0 };
    governor->settled_epochs++;
}

static double plain_share(const struct governor *governor)
{
    return clamp(FIRST_PLAIN_SHARE * sqrt(SETTLING_NS / (governor->native_ns + 1)),
                 LAST_PLAIN_SHARE, FIRST_PLAIN_SHARE);
}

/* Padded phases make up for the plain ones. */
static double while_padded(const struct governor *governor, double factor)
{
    return (factor - plain_share(governor)) / (1 - plain_share(governor));
}

static double debt_ns(const struct governor *governor, double actual_ns)
{
    double native_ns = governor->native_ns + pace_phase_ns(&governor->epoch, PHASE_PLAIN) +
                       pace_phase_ns(&governor->epoch, PHASE_WARMING) / exp(WARMING_LOSS) +
                       pace_phase_ns(&governor->epoch, PHASE_PADDED) / fmax(governor->expected, 1);
    return governor->factor * native_ns - actual_ns;
}

struct averages {
    double gain, level, factor; /* of the padded functions */
    double share;               /* their sum */
};

static struct averages find_averages(const struct governor *governor)
{
    double added_ns = 0, exposure_ns = 0, actual_ns = 0, native_ns = 0, share = 0, levels = 0;
    double levelled = 0;
    VEC_EACH(function, &governor->functions) {
        if (function->factor <= 1)
            continue;
        added_ns += function->added_ns;
        exposure_ns += function->exposure_ns;
        actual_ns += function->actual_ns;
        native_ns += function->native_ns;
        share += function->share;
        levels += function->share * function->level;
        levelled += function->level > 0 ? function->share : 0;
    }
    double prior_ns = PRIOR_NS / governor->first_gain / 4;
    return (struct averages){ (fmax(added_ns, 0) + governor->first_gain * prior_ns) /
                                  (exposure_ns + prior_ns),
                              levelled > 0 ? levels / levelled : 0,
                              native_ns > 0 ? actual_ns / native_ns : 1, share };
}

/* The time that a level of 1 adds, as a share of the function's own. */
static double gain_of(const struct governed *function, struct averages averages, double wanted)
{
    double prior_ns = PRIOR_NS * wanted;
    return (fmax(function->added_ns, 0) + prior_ns) /
           (function->exposure_ns + prior_ns / averages.gain);
}

/* How much more than `wanted` it should be slowed, to catch up with `goal`. */
static double catching_up(const struct governed *function, double goal, double wanted)
{
    if (function->native_ns <= 0)
        return 0;
    double behind = goal - function->actual_ns / function->native_ns;
    double trust = function->samples / (function->samples + PRIOR_SAMPLES);
    return clamp(trust * behind * CATCHING_UP, -wanted / 2, wanted / 2);
}

void governor_plan(struct governor *governor, double actual_ns)
{
    struct averages averages = find_averages(governor);
    double whole = 0; /* to be added to the time of the padded functions, as a share of it */
    if (governor->factor > 1) {
        double usual = while_padded(governor, governor->factor) - 1;
        double horizon_ns = fmax(HORIZON_NS, governor->native_ns / 4);
        double paying = clamp(debt_ns(governor, actual_ns) / horizon_ns, -usual / 4, usual);
        whole = (usual + paying) / fmax(averages.share, 1 / MAX_MAKING_UP);
    }
    double expected = 1, newcomers = 0;
    VEC_EACH(function, &governor->functions) {
        if (function->factor <= 1) {
            function->level = function->expected = 0;
            continue;
        }
        double wanted = whole > 0 ? whole : while_padded(governor, function->factor) - 1;
        double gain = gain_of(function, averages, wanted);
        wanted += catching_up(function, whole > 0 ? averages.factor : function->factor, wanted);
        double before = function->level > 0 ? function->level : averages.level;
        double most = before > 0 ? fmin(fmax(before, 1) * MAX_GROWTH, MAX_LEVEL) : MAX_LEVEL;
        newcomers += function->level > 0 ? 0 : function->share;
        function->level = clamp(wanted / gain, MIN_LEVEL, most);
        function->expected = gain * function->level;
        expected += function->share * function->expected;
    }
    governor->expected = expected;
    if (newcomers > MANY_NEWCOMERS)
        governor->settled_epochs = 1;
    governor->expected_variance =
        fmax(governor->expected_variance, pow(fmax(FIRST_DOUBT * newcomers, LEAST_DOUBT), 2));
}

double governor_steady_level(const struct governor *governor, const struct governed *function)
{
    double wanted = function->factor - 1;
    return wanted > 0 ? wanted / gain_of(function, find_averages(governor), wanted) : 0;
}

/* They begin short, so that the levels are soon right. */
static double warming_ns(const struct governor *governor, double parallelism)
{
    double least_ns = fmin(FIRST_WARMING_NS * governor->settled_epochs, LEAST_WARMING_NS);
    return clamp(governor->native_ns / WARMINGS_IN_A_RUN, least_ns * parallelism,
                 MOST_WARMING_NS * parallelism);
}

double governor_phase_ns(const struct governor *governor, enum phase phase, double actual_ns,
                         double parallelism)
{
    double unpadded_ns = warming_ns(governor, parallelism) * (1 + PLAIN_PER_WARMING);
    if (phase != PHASE_PADDED)
        return warming_ns(governor, parallelism) * (phase == PHASE_PLAIN ? PLAIN_PER_WARMING : 1);
    /* The first for new code is blind: it only finds places for markers. */
    if (governor->settled_epochs <= 1)
        return unpadded_ns;
    double share = plain_share(governor);
    double usual_ns = unpadded_ns * governor->expected * (1 - share) / share;
    if (governor->factor <= 1)
        return usual_ns;
    /* The run may end at any time, so half of the next phases' debt is paid ahead. */
    double due_ns = debt_ns(governor, actual_ns) + (governor->factor - 1) * unpadded_ns / 2;
    double paying = fmax(1 - governor->factor / governor->expected, 0.01);
    return clamp(due_ns / paying, unpadded_ns / 8, 1.5 * usual_ns);
}
