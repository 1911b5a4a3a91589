#include "daemon/profile/governor.h"

#include <math.h>

/* The share of the work that is done padded rises from the first to the last as the run goes on.
 * Only that share is estimated, so it is cut where the estimate is in doubt. */
#define FIRST_PADDED_SHARE 0.5
#define LAST_PADDED_SHARE 0.85
#define LEAST_PADDED_SHARE 0.3
#define TOLERATED_DOUBT 0.02 /* a relative standard deviation of the whole */
#define SHARE_STEP 0.25      /* of the way to the wanted share, in an epoch */
#define SETTLING_NS 1e9
#define FIRST_WARMING_NS 2e6
#define LEAST_WARMING_NS 1.6e7
#define MOST_WARMING_NS 6e7
#define WARMINGS_IN_A_RUN 40
#define PLAIN_PER_WARMING 0.7
#define MAX_EPOCH_CYCLES 4
#define LEAST_ERA_CYCLES 12
#define PRIOR_SAMPLES 15
#define CATCHING_UP 3
#define HORIZON_NS 1e8 /* in which a debt is to be paid */
#define MAX_GROWTH 3
#define MIN_LEVEL 0.005
#define MAX_LEVEL 1e5
#define MAX_MAKING_UP 2.5 /* for time that cannot be padded */
#define MANY_NEWCOMERS 0.4

static double clamp(double value, double low, double high)
{
    return fmin(fmax(value, low), high);
}

struct governor governor_new(double factor, double first_gain)
{
    return (struct governor){
        .factor = factor,
        .ledger = { .gain = first_gain, .prior_gain = first_gain, .loss = 1 },
        .padded_share = FIRST_PADDED_SHARE,
        .expected = 1,
    };
}

void governor_free(struct governor *governor)
{
    VEC_FREE(&governor->functions);
    VEC_FREE(&governor->ledger.functions);
}

size_t governor_add(struct governor *governor, double factor)
{
    VEC_PUSH(&governor->ledger.functions, (struct ledger_entry){ 0 });
    VEC_PUSH(&governor->functions, (struct governed){ .factor = factor });
    return governor->functions.len - 1;
}

void governor_end_cycle(struct governor *governor)
{
    ledger_end_cycle(&governor->ledger);
    governor->cycles++;
}

bool governor_is_epoch_over(const struct governor *governor)
{
    return governor->cycles >= MIN(governor->settled_epochs / 4, MAX_EPOCH_CYCLES);
}

static void plan_share(struct governor *governor)
{
    const struct ledger *ledger = &governor->ledger;
    double by_age =
        1 - (1 - FIRST_PADDED_SHARE) * sqrt(SETTLING_NS / (ledger->total.native_ns + 1));
    double tolerated = pow(TOLERATED_DOUBT * ledger->total.native_ns, 2);
    double wanted = clamp(governor->padded_share * tolerated / (ledger->total.variance + 1),
                          LEAST_PADDED_SHARE, clamp(by_age, FIRST_PADDED_SHARE, LAST_PADDED_SHARE));
    governor->padded_share += SHARE_STEP * (wanted - governor->padded_share);
}

/* What padded phases must add, as a share of their time, to make up for the plain ones. */
static double to_add(const struct governor *governor, double factor)
{
    return (factor - 1) / governor->padded_share;
}

static double debt_ns(const struct governor *governor, double actual_ns)
{
    return governor->factor * governor->ledger.total.native_ns - actual_ns;
}

struct averages {
    double level, factor; /* of the padded functions */
    double share;         /* their sum */
};

static struct averages find_averages(const struct governor *governor)
{
    double actual_ns = 0, native_ns = 0, share = 0, levels = 0, levelled = 0;
    for (size_t i = 0; i < governor->functions.len; i++) {
        const struct governed *function = &governor->functions.items[i];
        const struct ledger_entry *entry = &governor->ledger.functions.items[i];
        if (function->factor <= 1)
            continue;
        actual_ns += entry->total.actual_ns;
        native_ns += entry->total.native_ns;
        share += entry->share;
        levels += entry->share * function->level;
        levelled += function->level > 0 ? entry->share : 0;
    }
    return (struct averages){ levelled > 0 ? levels / levelled : 0,
                              native_ns > 0 ? actual_ns / native_ns : 1, share };
}

/* How much more than `wanted` it should be slowed, to catch up with `goal`. */
static double catching_up(const struct governed *function, struct account total, double goal,
                          double wanted)
{
    if (total.native_ns <= 0)
        return 0;
    double behind = goal - total.actual_ns / total.native_ns;
    double trust = function->samples / (function->samples + PRIOR_SAMPLES);
    return clamp(trust * behind * CATCHING_UP, -wanted / 2, wanted / 2);
}

void governor_plan(struct governor *governor, double actual_ns)
{
    struct ledger *ledger = &governor->ledger;
    plan_share(governor);
    struct averages averages = find_averages(governor);
    double whole = 0; /* to be added to the time of the padded functions, as a share of it */
    if (governor->factor > 1) {
        double usual = to_add(governor, governor->factor);
        double horizon_ns = fmax(HORIZON_NS, ledger->total.native_ns / 4);
        double paying = clamp(debt_ns(governor, actual_ns) / horizon_ns, -usual / 4, usual);
        whole = (usual + paying) / fmax(averages.share, 1 / MAX_MAKING_UP);
    }
    double newcomers = 0;
    governor->expected = 1;
    for (size_t i = 0; i < governor->functions.len; i++) {
        struct governed *function = &governor->functions.items[i];
        const struct ledger_entry *entry = &ledger->functions.items[i];
        if (function->factor <= 1) {
            function->level = 0;
            continue;
        }
        double wanted = whole > 0 ? whole : to_add(governor, function->factor);
        double gain = ledger_gain(ledger, entry);
        wanted += catching_up(function, entry->total,
                              whole > 0 ? averages.factor : function->factor, wanted);
        double before = function->level > 0 ? function->level : averages.level;
        double most = before > 0 ? fmin(fmax(before, 1) * MAX_GROWTH, MAX_LEVEL) : MAX_LEVEL;
        newcomers += function->level > 0 ? 0 : entry->share;
        function->level = clamp(wanted / gain, MIN_LEVEL, most);
        governor->expected += entry->share * gain * function->level;
    }
    governor->cycles = 0;
    governor->settled_epochs = newcomers > MANY_NEWCOMERS ? 1 : governor->settled_epochs + 1;
    if (newcomers > MANY_NEWCOMERS && ledger->cycles >= LEAST_ERA_CYCLES)
        ledger_close_era(ledger);
}

double governor_steady_level(const struct governor *governor, size_t function)
{
    return fmax(governor->functions.items[function].factor - 1, 0) /
           ledger_gain(&governor->ledger, &governor->ledger.functions.items[function]);
}

/* They begin short, so that the levels are soon right. */
static double warming_ns(const struct governor *governor, double parallelism)
{
    double least_ns = fmin(FIRST_WARMING_NS * governor->settled_epochs, LEAST_WARMING_NS);
    return clamp(governor->ledger.total.native_ns / WARMINGS_IN_A_RUN, least_ns * parallelism,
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
    double share = governor->padded_share;
    double usual_ns = unpadded_ns * governor->expected * share / (1 - share);
    if (governor->factor <= 1)
        return usual_ns;
    /* The run may end at any time, so half of the next phases' debt is paid ahead. */
    double due_ns = debt_ns(governor, actual_ns) + (governor->factor - 1) * unpadded_ns / 2;
    double paying = fmax(1 - governor->factor / governor->expected, 0.01);
    return clamp(due_ns / paying, unpadded_ns / 8, 1.5 * usual_ns);
}
