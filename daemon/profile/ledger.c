#include "daemon/profile/ledger.h"

#include <math.h>

/* Relative standard deviations. */
#define FIRST_DOUBT 0.6 /* of a gain that is only the average */
#define LEAST_DOUBT 0.2 /* of one that was measured at another time or level */
#define WARMING_DOUBT 0.05
#define LOSS_DOUBT 0.03

#define WARMING_LOSS 1.02
/* Where the two unpadded phases differ, even the quicker has not recovered. It is taken to be this
 * much of their difference short. */
#define UNRECOVERED 0.5
#define SAMPLE_NS 2e5
#define PRIOR_NS 4e5 /* the weight of the average gain that was known before the era */
#define FADING 0.7
#define GAIN_RANGE 300
#define HALVINGS 12

/* The padded phases of one function. */
struct reckoning {
    double ns;
    struct guess native_ns;
    double shared_doubt_ns; /* the part of the doubt that comes from the average gain */
};

static struct cycles era_of(const struct ledger *ledger)
{
    return (struct cycles){ 0, ledger->cycles };
}

static struct cycles marked_cycles(const struct ledger *ledger, const struct ledger_entry *function)
{
    return (struct cycles){ function->marked_since, function->is_marked ? ledger->cycles : 0 };
}

double ledger_gain(const struct ledger *ledger, const struct ledger_entry *function)
{
    return function->gain.value > 0 ? function->gain.value : ledger->gain;
}

static double native_at_gain(const struct ledger_entry *function, struct cycles cycles, double gain)
{
    double sum = 0;
    for (size_t i = cycles.first; i < cycles.end; i++)
        sum += function->ns.at[i][PHASE_PADDED] / (1 + gain * function->levels[i]);
    return sum;
}

static double gain_for_native(const struct ledger *ledger, const struct ledger_entry *function,
                              struct cycles cycles, double native_ns)
{
    double low = ledger->prior_gain / GAIN_RANGE, high = ledger->prior_gain * GAIN_RANGE;
    for (int i = 0; i < HALVINGS; i++) {
        double middle = sqrt(low * high);
        *(native_at_gain(function, cycles, middle) > native_ns ? &low : &high) = middle;
    }
    return sqrt(low * high);
}

/* The quicker of the two unpadded phases is nearer to the native speed. `doubt` is what the result
 * may be out by. */
static double find_loss(const struct ledger *ledger, double *doubt)
{
    struct poll poll = { 0 };
    VEC_EACH(function, &ledger->functions)
        pace_vote(&poll,
                  pace_of_warming(&ledger->ns, &function->marks, marked_cycles(ledger, function)));
    struct guess seen = pace_outcome(&poll);
    double trust = pow(WARMING_DOUBT, 2) / (pow(WARMING_DOUBT, 2) + seen.variance);
    double warming = WARMING_LOSS * pow(seen.value / WARMING_LOSS, trust);
    double warming_ns = pace_sum(&ledger->ns, era_of(ledger), PHASE_WARMING) + 1;
    double plain_ns = pace_sum(&ledger->ns, era_of(ledger), PHASE_PLAIN) + 1;
    double unrecovered = fabs(log(warming)) * UNRECOVERED;
    *doubt = hypot(LOSS_DOUBT, unrecovered);
    return (warming_ns + plain_ns) / (warming_ns / fmax(warming, 1) + plain_ns * fmin(warming, 1)) *
           exp(unrecovered);
}

/* By its own marker. That holds whatever else the program was doing. */
static struct guess by_own_marker(const struct ledger *ledger, const struct ledger_entry *function,
                                  double padded_ns)
{
    struct cycles marked = marked_cycles(ledger, function);
    struct guess seen = pace_project(&function->ns, &function->marks, marked);
    if (!isfinite(seen.variance))
        return seen;
    double gain = gain_for_native(ledger, function, marked, seen.value / ledger->loss);
    double before = 1 - pace_sum(&function->ns, marked, PHASE_PADDED) / padded_ns;
    seen.value = native_at_gain(function, era_of(ledger), gain);
    seen.variance = fmax(seen.variance, SAMPLE_NS / pace_unpadded(&function->ns, marked)) +
                    pow(before * (before < 1 ? LEAST_DOUBT : INFINITY), 2);
    return seen;
}

static struct reckoning reckon_alone(const struct ledger *ledger,
                                     const struct ledger_entry *function)
{
    double ns = pace_sum(&function->ns, era_of(ledger), PHASE_PADDED);
    if (ns <= 0)
        return (struct reckoning){ 0 };
    struct guess gain = function->prior_gain.value > 0
                            ? function->prior_gain
                            : (struct guess){ ledger->gain, pow(FIRST_DOUBT, 2), 0 };
    double native_ns = native_at_gain(function, era_of(ledger), gain.value);
    struct guess expected = { native_ns, gain.variance * pow(1 - native_ns / ns, 2), 0 };
    struct guess best = pace_weigh(expected, by_own_marker(ledger, function, ns));
    return (struct reckoning){
        ns, best, expected.variance > 0 ? best.value * best.variance / sqrt(expected.variance) : 0
    };
}

static struct guess add_up(const struct ledger *ledger, const struct reckoning *each)
{
    double padded_ns = pace_sum(&ledger->ns, era_of(ledger), PHASE_PADDED);
    double sampled_ns = 0, native_ns = 0, variance = 0, shared_ns = 0;
    for (size_t i = 0; i < ledger->functions.len; i++) {
        double own_variance = pow(each[i].native_ns.value, 2) * each[i].native_ns.variance;
        sampled_ns += each[i].ns;
        native_ns += each[i].native_ns.value;
        variance += own_variance;
        shared_ns += fmin(each[i].shared_doubt_ns, sqrt(own_variance)) / 2;
    }
    native_ns = padded_ns > sampled_ns ? native_ns + padded_ns - sampled_ns
                                       : native_ns * padded_ns / (sampled_ns + 1);
    return (struct guess){ native_ns, (variance + pow(shared_ns, 2)) / pow(native_ns + 1, 2), 0 };
}

/* How far the padded phases were from running the same mix of functions as the others, as a
 * variance. */
static double find_unlikeness(const struct ledger *ledger, const struct reckoning *each,
                              double native_ns)
{
    double unpadded_ns = pace_unpadded(&ledger->ns, era_of(ledger)) + 1, sum = 0;
    for (size_t i = 0; i < ledger->functions.len; i++) {
        double share = each[i].native_ns.value / (native_ns + 1);
        double own_ns = pace_unpadded(&ledger->functions.items[i].ns, era_of(ledger));
        sum += fmax(pow(own_ns / unpadded_ns - share, 2) - 2 * share * SAMPLE_NS / unpadded_ns, 0);
    }
    return sum;
}

/* By every marker against the whole time. That needs no samples, and is the best guess where the
 * program does much the same in every phase. */
static struct guess by_all_markers(const struct ledger *ledger)
{
    double native_before_ns[PACE_CYCLES + 1] = { 0 };
    for (size_t i = 0; i < ledger->cycles; i++) {
        double ns = ledger->ns.at[i][PHASE_PADDED], sampled_ns = 0, native_ns = 0;
        VEC_EACH(function, &ledger->functions) {
            sampled_ns += function->ns.at[i][PHASE_PADDED];
            native_ns += native_at_gain(function, (struct cycles){ i, i + 1 },
                                        ledger_gain(ledger, function));
        }
        native_before_ns[i + 1] = native_before_ns[i] + native_ns + fmax(ns - sampled_ns, 0);
    }
    struct poll poll = { 0 };
    struct guess seen = pace_project(&ledger->ns, &ledger->unpadded, era_of(ledger));
    pace_vote(&poll, seen);
    VEC_EACH(function, &ledger->functions) {
        double before_ns = native_before_ns[function->marked_since];
        seen = pace_project(&ledger->ns, &function->marks, marked_cycles(ledger, function));
        seen.value = seen.value / ledger->loss + before_ns;
        seen.variance += pow(before_ns / seen.value * LEAST_DOUBT, 2);
        pace_vote(&poll, seen);
    }
    return pace_outcome(&poll);
}

/* By its share of the unpadded phases. */
static struct guess by_share(const struct ledger *ledger, const struct ledger_entry *function,
                             struct guess whole)
{
    struct guess seen = pace_project(&function->ns, &ledger->ns, era_of(ledger));
    double unpadded_ns = pace_unpadded(&ledger->ns, era_of(ledger));
    double padded_ns = pace_sum(&ledger->ns, era_of(ledger), PHASE_PADDED);
    if (!isfinite(seen.variance))
        return seen;
    seen.value *= whole.value / padded_ns;
    seen.variance *= (1 + unpadded_ns / whole.value) / (1 + unpadded_ns / padded_ns);
    seen.variance += whole.variance;
    return seen;
}

static struct account add_era(const struct ledger *ledger, struct account closed,
                              const struct series *ns, struct guess padded)
{
    double unpadded_ns = pace_unpadded(ns, era_of(ledger));
    return (struct account){
        closed.native_ns + padded.value + unpadded_ns / ledger->loss,
        closed.actual_ns + pace_sum(ns, era_of(ledger), PHASE_PADDED) + unpadded_ns,
        closed.variance + pow(padded.value, 2) * padded.variance,
    };
}

static void settle(struct ledger *ledger, const struct reckoning *each, struct guess whole)
{
    /* What the sum is out by goes to the functions that are least sure. */
    double missing_ns = whole.value - add_up(ledger, each).value, doubts_ns = 1;
    for (size_t i = 0; i < ledger->functions.len; i++)
        doubts_ns += each[i].native_ns.value * sqrt(each[i].native_ns.variance);
    double exposure_ns = PRIOR_NS / ledger->prior_gain, added_ns = PRIOR_NS;
    for (size_t i = 0; i < ledger->functions.len; i++) {
        struct ledger_entry *function = &ledger->functions.items[i];
        struct guess native = each[i].native_ns;
        native.value *= fmax(1 + missing_ns / doubts_ns * sqrt(native.variance), 0.5);
        function->total = add_era(ledger, function->closed, &function->ns, native);
        if (native.variance <= 0)
            continue;
        double gain = gain_for_native(ledger, function, era_of(ledger), native.value);
        double padding_ns = each[i].ns - native_at_gain(function, era_of(ledger), gain);
        function->gain =
            (struct guess){ gain, native.variance * pow(each[i].ns / padding_ns, 2), 0 };
        added_ns += padding_ns;
        exposure_ns += padding_ns / gain;
    }
    ledger->gain = added_ns / exposure_ns;
}

static double lately(const struct ledger *ledger, const struct ledger_entry *function)
{
    double sum = 0;
    for (size_t i = 0; i < ledger->cycles; i++) {
        struct cycles one = { i, i + 1 };
        sum = sum * FADING + pace_unpadded(&function->ns, one) +
              native_at_gain(function, one, ledger_gain(ledger, function));
    }
    return sum;
}

static void find_shares(struct ledger *ledger)
{
    double all_ns = 0;
    for (size_t i = 0; i < ledger->cycles; i++) {
        double elsewhere_ns = 0;
        for (enum phase phase = 0; phase < PHASES; phase++) {
            elsewhere_ns += ledger->ns.at[i][phase];
            VEC_EACH(function, &ledger->functions)
                elsewhere_ns -= function->ns.at[i][phase];
        }
        all_ns = all_ns * FADING + elsewhere_ns;
    }
    all_ns = fmax(all_ns, 1);
    VEC_EACH(function, &ledger->functions)
        all_ns += function->share = lately(ledger, function);
    VEC_EACH(function, &ledger->functions)
        function->share /= all_ns;
}

void ledger_end_cycle(struct ledger *ledger)
{
    ledger->cycles++;
    double loss_doubt;
    ledger->loss = find_loss(ledger, &loss_doubt);
    AUTO_FREE struct reckoning *each = must_alloc(ledger->functions.len + 1, sizeof *each);
    for (size_t i = 0; i < ledger->functions.len; i++)
        each[i] = reckon_alone(ledger, &ledger->functions.items[i]);
    struct guess alone = add_up(ledger, each), seen = by_all_markers(ledger);
    seen.variance += find_unlikeness(ledger, each, alone.value) / fmax(seen.cycles, 1);
    struct guess whole = pace_weigh(alone, seen);
    for (size_t i = 0; i < ledger->functions.len; i++)
        each[i].native_ns =
            pace_weigh(each[i].native_ns, by_share(ledger, &ledger->functions.items[i], whole));
    /* The shares have taken from the whole, so they make it no surer. */
    alone.value = add_up(ledger, each).value;
    whole = pace_weigh(alone, seen);
    settle(ledger, each, whole);
    find_shares(ledger);
    ledger->total = add_era(ledger, ledger->closed, &ledger->ns, whole);
    ledger->bias_ns =
        ledger->closed_bias_ns + (ledger->total.native_ns - ledger->closed.native_ns) * loss_doubt;
    ledger->is_measured |= isfinite(seen.variance);
    if (ledger->cycles == PACE_CYCLES)
        ledger_close_era(ledger);
}

static void keep_gain(struct ledger_entry *function)
{
    function->prior_gain = function->gain;
    function->prior_gain.variance =
        fmin(function->gain.variance + pow(LEAST_DOUBT, 2), pow(FIRST_DOUBT, 2));
}

void ledger_close_era(struct ledger *ledger)
{
    VEC_EACH(function, &ledger->functions) {
        keep_gain(function);
        function->closed = function->total;
        function->ns = function->marks = (struct series){ 0 };
        function->marked_since = 0;
    }
    ledger->ns = ledger->unpadded = (struct series){ 0 };
    ledger->cycles = 0;
    ledger->prior_gain = ledger->gain;
    ledger->closed = ledger->total;
    ledger->closed_bias_ns = ledger->bias_ns;
}

void ledger_change_marker(const struct ledger *ledger, struct ledger_entry *function,
                          bool is_marked)
{
    if (function->is_marked)
        keep_gain(function);
    function->is_marked = is_marked;
    function->marked_since = ledger->cycles;
}
