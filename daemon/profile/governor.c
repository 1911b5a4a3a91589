#include "daemon/profile/governor.h"

#include <math.h>

/* The share of the work that is done unpadded falls from the first to the last as the run goes on.
 */
#define FIRST_PLAIN_SHARE 0.3
#define LAST_PLAIN_SHARE 0.1
#define SETTLING_NS 1e9
#define MEMORY_NS 3e9
#define PRIOR_NS 1.5e6 /* a function's own evidence weighs against this much of the average */
#define PRIOR_SAMPLES 40
#define HORIZON_NS 1e8 /* in which a debt is to be paid */
#define MAX_GROWTH 3
#define MIN_LEVEL 0.005
#define MAX_LEVEL 1e5
#define MAX_MAKING_UP 2.5 /* for time that cannot be padded */
#define FIRST_DOUBT 0.7   /* standard deviations of logarithms */
#define LEAST_DOUBT 0.08
#define CYCLE_DOUBT 0.1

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

static double phase_ns(const struct governor *governor, enum phase phase)
{
    double sum = 0;
    for (size_t i = 0; i < governor->cycle_count; i++)
        sum += governor->cycles[i][phase].cpu_ns;
    return sum;
}

/* A logarithm of the slowdown. */
struct estimate {
    double mean, variance;
};

static struct estimate read_marker(const struct governor *governor, size_t marker)
{
    double marks[PHASES] = { 0 }, ns[PHASES] = { 0 }, count = (double)governor->cycle_count;
    for (enum phase phase = 0; phase < PHASES; phase++) {
        ns[phase] = phase_ns(governor, phase);
        for (size_t i = 0; i < governor->cycle_count; i++)
            marks[phase] += governor->cycles[i][phase].marks[marker];
        if (marks[phase] < 1 || ns[phase] <= 0)
            return (struct estimate){ 0, INFINITY };
    }
    /* What moves both phases of a cycle alike does no harm. */
    double scatter = 0;
    for (size_t i = 0; i < governor->cycle_count; i++) {
        double excess[PHASES];
        for (enum phase phase = 0; phase < PHASES; phase++)
            excess[phase] = governor->cycles[i][phase].marks[marker] / marks[phase] -
                            governor->cycles[i][phase].cpu_ns / ns[phase];
        scatter += pow(excess[PHASE_PLAIN] - excess[PHASE_PADDED], 2);
    }
    return (struct estimate){
        log(marks[PHASE_PLAIN] / ns[PHASE_PLAIN] * ns[PHASE_PADDED] / marks[PHASE_PADDED]),
        scatter * count / fmax(count - 1, 1) + pow(CYCLE_DOUBT / count, 2) +
            1 / marks[PHASE_PLAIN] + 1 / marks[PHASE_PADDED],
    };
}

/* Markers err together, so several are held to be no surer than the best. */
static struct estimate read_markers(const struct governor *governor)
{
    double sum = 0, weights = 0, least = INFINITY;
    for (size_t i = 0; i < GOVERNOR_MARKERS; i++) {
        struct estimate one = read_marker(governor, i);
        sum += one.mean / one.variance;
        weights += 1 / one.variance;
        least = fmin(least, one.variance);
    }
    return (struct estimate){ weights > 0 ? sum / weights : 0, least };
}

static void account(struct governed *function, const double ns[PHASES], double padded_native_ns,
                    double fading)
{
    double share =
        ns[PHASE_PLAIN] > 0 ? function->time_ns[PHASE_PLAIN] / ns[PHASE_PLAIN] : function->share;
    double native_ns = share * padded_native_ns;
    function->native_ns += function->time_ns[PHASE_PLAIN] + native_ns;
    function->actual_ns += function->time_ns[PHASE_PLAIN] + function->time_ns[PHASE_PADDED];
    function->added_ns *= fading;
    function->exposure_ns *= fading;
    if (function->level > 0) {
        function->added_ns += function->time_ns[PHASE_PADDED] - native_ns;
        function->exposure_ns += function->level * native_ns;
    }
    function->share = share;
    function->time_ns[PHASE_PLAIN] = function->time_ns[PHASE_PADDED] = 0;
}

void governor_end_epoch(struct governor *governor)
{
    double ns[PHASES] = { phase_ns(governor, PHASE_PLAIN), phase_ns(governor, PHASE_PADDED) };
    if (ns[PHASE_PLAIN] + ns[PHASE_PADDED] <= 0)
        return;
    struct estimate seen = read_markers(governor);
    double expected = log(fmax(governor->expected, 1)), variance = governor->expected_variance;
    double trust = variance > 0 ? variance / (variance + seen.variance) : 0;
    double padded_native_ns = ns[PHASE_PADDED] / exp(expected + trust * (seen.mean - expected));
    double native_ns = ns[PHASE_PLAIN] + padded_native_ns;
    governor->native_variance += pow(padded_native_ns, 2) * variance * (1 - trust);
    governor->native_ns += native_ns;
    governor->measured_ns += isfinite(seen.variance) ? native_ns : 0;
    governor->padded_native_ns = padded_native_ns;
    /* How wrong the expectation was tells how far to trust the next. */
    if (isfinite(seen.variance))
        governor->expected_variance = (variance + pow(trust * (seen.mean - expected), 2)) / 2;
    double fading = 1 - native_ns / fmax(fmin(governor->native_ns / 2, MEMORY_NS), native_ns * 1.5);
    VEC_EACH(function, &governor->functions)
        account(function, ns, padded_native_ns, fading);
    memset(governor->cycles, 0, sizeof governor->cycles);
    governor->cycle_count = 0;
    governor->epochs++;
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
    double native_ns = governor->native_ns + phase_ns(governor, PHASE_PLAIN) +
                       phase_ns(governor, PHASE_PADDED) / fmax(governor->expected, 1);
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

/* How much more than `wanted` it should be slowed, to catch up with `goal` in as long again. */
static double catching_up(const struct governed *function, double goal, double wanted)
{
    if (function->native_ns <= 0)
        return 0;
    double behind = goal - function->actual_ns / function->native_ns;
    double trust = function->samples / (function->samples + PRIOR_SAMPLES);
    return clamp(trust * behind * 1.5, -wanted / 2, wanted / 2);
}

void governor_plan(struct governor *governor, double actual_ns)
{
    struct averages averages = find_averages(governor);
    double whole = 0; /* to be added to the time of the padded functions, as a share of it */
    if (governor->factor > 1) {
        double usual = while_padded(governor, governor->factor) - 1;
        double paying = clamp(debt_ns(governor, actual_ns) / HORIZON_NS, -usual / 4, usual / 2);
        whole = (usual + paying) / fmax(averages.share, 1 / MAX_MAKING_UP);
    }
    double expected = 1, newcomers = 0;
    VEC_EACH(function, &governor->functions) {
        if (function->factor <= 1) {
            function->level = 0;
            continue;
        }
        double wanted = whole > 0 ? whole : while_padded(governor, function->factor) - 1;
        double gain = gain_of(function, averages, wanted);
        wanted += catching_up(function, whole > 0 ? averages.factor : function->factor, wanted);
        double before = function->level > 0 ? function->level : averages.level;
        double most = before > 0 ? fmin(fmax(before, 1) * MAX_GROWTH, MAX_LEVEL) : MAX_LEVEL;
        newcomers += function->level > 0 ? 0 : function->share;
        function->level = clamp(wanted / gain, MIN_LEVEL, most);
        expected += function->share * gain * function->level;
    }
    governor->expected = expected;
    governor->expected_variance =
        fmax(governor->expected_variance, pow(fmax(FIRST_DOUBT * newcomers, LEAST_DOUBT), 2));
}

double governor_steady_level(const struct governor *governor, const struct governed *function)
{
    double wanted = function->factor - 1;
    return wanted > 0 ? wanted / gain_of(function, find_averages(governor), wanted) : 0;
}

double governor_padded_ns(const struct governor *governor, double actual_ns, double plain_ns)
{
    double share = plain_share(governor);
    double usual_ns = plain_ns * governor->expected * (1 - share) / share;
    if (governor->factor <= 1)
        return usual_ns;
    /* Each nanosecond of it pays this much of the debt. */
    double paying = fmax(1 - governor->factor / governor->expected, 0.01);
    return clamp(debt_ns(governor, actual_ns) / paying, plain_ns / 2, 2 * usual_ns);
}
