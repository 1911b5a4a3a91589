#include "daemon/profile/audit.h"

#include <math.h>

#include "daemon/profile/calibration.h"
#include "daemon/profile/hotspots.h"
#include "daemon/profile/outside_profiler.h"
#include "daemon/profile/padding.h"

#define PROGRESS_NS 50000000
#define DEFAULT_FUNCTIONS 3
#define SMALLEST_DEFAULT_SHARE 0.03
#define LARGEST_DEFAULT_FACTOR 20
#define SHORTEST_RUN_NS 100000000
#define SMALLEST_SCORED_SHARE 0.05 /* of the plain run */
#define LEVEL_PER_FACTOR 3 /* a first guess: a NOP is about a third of a usual instruction */
#define LEVEL_PROBES 3
#define LEVEL_DAMPING 0.75
#define LEVEL_TOLERANCE 0.3
#define LARGEST_LEVEL_STEP 8.0

/* The program as it is, or with one function padded, and what the profiler made of it. */
struct version {
    const struct hotspot *function; /* NULL for the plain one */
    site_list parts;
    struct padding_style style;
    double factor, level;
    double best_ns, second_ns;
    struct profile profile;
    struct hotspots found;
};

struct auditor {
    const struct audit_order *order;
    struct audit *audit;
    unsigned runs;
    const char *doing;
    struct version survey;
    VEC(struct version) versions; /* the plain one first */
};

void audit_free(struct audit *audit)
{
    VEC_FREE(&audit->trials);
}

static void version_free(struct version *version)
{
    VEC_FREE(&version->parts);
    profile_free(&version->profile);
    hotspots_free(&version->found);
}

static void auditor_cleanup(struct auditor *auditor)
{
    version_free(&auditor->survey);
    VEC_EACH(version, &auditor->versions)
        version_free(version);
    VEC_FREE(&auditor->versions);
}

static bool tell_progress(void *context, struct notice *notice, struct error *err)
{
    (void)err;
    const struct auditor *auditor = context;
    if (notice->kind == NOTICE_TICK)
        auditor->order->on_progress(auditor->order->context, auditor->runs, auditor->doing);
    return true;
}

enum watcher { BY_NOBODY, BY_OWN_SAMPLER, BY_AUDITED };

static bool run_watched(struct auditor *auditor, struct runner_order run, enum watcher watcher,
                        struct profile *profile, struct runner_outcome *outcome, struct error *err)
{
    const struct audit_order *order = auditor->order;
    struct sampling_summary summary;
    if (watcher == BY_NOBODY)
        return runner_run(&run, outcome, err);
    if (watcher == BY_AUDITED && order->command)
        return outside_profiler_run(order->command, run, order->atlas, profile, outcome, err);
    if (!sampling_run(order->sampling, run, profile, outcome, &summary, err))
        return false;
    auditor->audit->sampler = summary.sampler;
    return true;
}

static bool run_version(struct auditor *auditor, struct version *version, enum watcher watcher,
                        double *used_ns, struct error *err)
{
    struct runner_order run = auditor->order->run;
    AUTO_FREE char *what = must_format("%s %s%s", watcher == BY_NOBODY ? "timing" : "profiling",
                                       version->function ? "a slower " : "the plain program",
                                       version->function ? version->function->frame->function : "");
    auditor->runs++;
    auditor->doing = what;
    run.observers[SAMPLING_OBSERVERS] = (struct observer){ tell_progress, auditor };
    run.tick_ns = PROGRESS_NS;
    struct padding *padding = NULL;
    if (version->function) {
        padding = padding_new(version->style);
        VEC_EACH(part, &version->parts)
            padding_add(padding, *part, version->level);
        run.observers[RUNNER_MAX_OBSERVERS - 1] = padding_observer(padding);
    }
    struct runner_outcome outcome;
    bool has_run = run_watched(auditor, run, watcher, &version->profile, &outcome, err);
    if (padding)
        padding_free(padding);
    if (!has_run)
        return false;
    if (outcome.was_cancelled)
        return fail(err, "interrupted before the audit was complete");
    *used_ns = (double)(outcome.user_ns + outcome.system_ns);
    return runner_check_success(&run, &outcome, err) || fail_while(err, "%s", what);
}

static uint64_t key_of(const struct auditor *auditor, site_id site)
{
    return atlas_spot(auditor->order->atlas, site)->function_key;
}

static bool has_site(const site_list *sites, site_id wanted)
{
    VEC_EACH(site, sites)
        if (*site == wanted)
            return true;
    return false;
}

static void add_version(struct auditor *auditor, const struct hotspot *function)
{
    VEC_EACH(known, &auditor->versions)
        if (known->function == function)
            return;
    struct version *version =
        VEC_PUSH(&auditor->versions, (struct version){ .function = function });
    double share = (double)function->self / (double)auditor->survey.found.weight;
    version->factor = auditor->order->factor ?: MIN(1 + 1 / share, LARGEST_DEFAULT_FACTOR);
    VEC_EACH(stack, &auditor->survey.profile.stacks) {
        const struct spot *spot = atlas_spot(auditor->order->atlas, stack->site);
        if (spot->function_key == key_of(auditor, function->site) &&
            !has_site(&version->parts, spot->function))
            VEC_PUSH(&version->parts, spot->function);
    }
}

static bool answers_to(struct atlas *atlas, const struct hotspot *function, const char *name)
{
    struct source_map *source = atlas_source(atlas, function->site);
    struct source_function bounds;
    return source && source_map_function_at(source, site_offset(function->site), &bounds) &&
           (strcmp(function->frame->function, name) == 0 ||
            (bounds.symbol && strcmp(bounds.symbol, name) == 0));
}

static bool choose_named(struct auditor *auditor, const char *name, struct error *err)
{
    VEC_EACH(function, &auditor->survey.found.functions) {
        if (function->self && answers_to(auditor->order->atlas, function, name)) {
            add_version(auditor, function);
            return true;
        }
    }
    return fail(err,
                "no time was seen in a function called '%.200s', so slowing it would show nothing; "
                "`racefuzz profile` lists those that have some, and one that is inlined is part of "
                "its caller",
                name);
}

static bool choose_functions(struct auditor *auditor, struct error *err)
{
    const struct audit_order *order = auditor->order;
    struct version *survey = &auditor->survey;
    const char *program = order->run.target->argv.items[0];
    if (!run_version(auditor, survey, BY_OWN_SAMPLER, &survey->best_ns, err))
        return false;
    if (survey->best_ns < SHORTEST_RUN_NS)
        return fail(err,
                    "%s is too short to audit with: it used %.0f ms of processor time, and %d ms "
                    "are needed; give it more work",
                    program, survey->best_ns / 1e6, SHORTEST_RUN_NS / 1000000);
    hotspots_find(&survey->found, &survey->profile, order->atlas);
    VEC_PUSH(&auditor->versions, (struct version){ 0 });
    for (size_t i = 0; i < order->name_count; i++)
        if (!choose_named(auditor, order->names[i], err))
            return false;
    VEC_EACH(function, &survey->found.functions)
        if (!order->name_count && auditor->versions.len <= DEFAULT_FUNCTIONS &&
            (double)function->self > SMALLEST_DEFAULT_SHARE * (double)survey->found.weight &&
            !function->frame->runtime &&
            answers_to(order->atlas, function, function->frame->function))
            add_version(auditor, function);
    return auditor->versions.len > 1 ||
           fail(err, "no function of %s's own has %.0f%% of its time; name one with --function",
                program, 100 * SMALLEST_DEFAULT_SHARE);
}

static double own_ns(const struct auditor *auditor, const struct version *version)
{
    const struct version *survey = &auditor->survey;
    return survey->best_ns * (double)version->function->self / (double)survey->found.weight;
}

/* Only roughly, since what it adds is measured afterwards. */
static bool find_level(struct auditor *auditor, struct version *version, struct error *err)
{
    const struct version *survey = &auditor->survey;
    double wanted_ns = own_ns(auditor, version) * (version->factor - 1), used_ns;
    struct calibration calibration;
    if (!calibration_get(&calibration, err))
        return false;
    version->style = calibration.ranking[0].style;
    version->level = LEVEL_PER_FACTOR * (version->factor - 1);
    for (int i = 0; i < LEVEL_PROBES; i++) {
        if (!run_version(auditor, version, BY_NOBODY, &used_ns, err))
            return false;
        double added_ns = MAX(used_ns - survey->best_ns, wanted_ns / LARGEST_LEVEL_STEP);
        if (fabs(added_ns / wanted_ns - 1) < LEVEL_TOLERANCE)
            break;
        /* Less than in proportion, since the first padding hides behind the code's own waits. */
        version->level *= pow(wanted_ns / added_ns, LEVEL_DAMPING);
    }
    return true;
}

/* In turns, so that a machine that changes its pace treats all alike. */
static bool profile_versions(struct auditor *auditor, struct error *err)
{
    for (uint64_t round = 0; round < auditor->order->runs; round++) {
        VEC_EACH(version, &auditor->versions) {
            double used_ns;
            if ((version->function && !round && !find_level(auditor, version, err)) ||
                !run_version(auditor, version, BY_AUDITED, &used_ns, err))
                return false;
            version->second_ns =
                round ? MIN(version->second_ns, MAX(version->best_ns, used_ns)) : INFINITY;
            version->best_ns = round ? MIN(version->best_ns, used_ns) : used_ns;
        }
    }
    VEC_EACH(version, &auditor->versions)
        hotspots_find(&version->found, &version->profile, auditor->order->atlas);
    return true;
}

static double time_of(const struct version *version, uint64_t weight)
{
    return version->best_ns * (double)weight / (double)MAX(version->found.weight, 1);
}

static struct audit_trial judge(const struct auditor *auditor, const struct version *version,
                                const struct map *plain_weights)
{
    const struct version *plain = &auditor->versions.items[0];
    uint64_t key = key_of(auditor, version->function->site);
    struct audit_trial trial = { version->function->frame,
                                 .added_ns = version->best_ns - plain->best_ns,
                                 .placed_ns = -time_of(plain, map_get(plain_weights, key)) };
    VEC_EACH(function, &version->found.functions) {
        uint64_t other = key_of(auditor, function->site);
        double gain_ns =
            time_of(version, function->self) - time_of(plain, map_get(plain_weights, other));
        if (other == key) {
            trial.placed_ns = gain_ns;
        } else if (gain_ns > trial.stray_ns) {
            trial.stray = function->frame;
            trial.stray_ns = gain_ns;
        }
    }
    trial.factor = 1 + trial.added_ns / own_ns(auditor, version);
    trial.is_scored = trial.added_ns >= SMALLEST_SCORED_SHARE * plain->best_ns;
    if (trial.is_scored)
        trial.score = MAX(1 - fabs(trial.placed_ns - trial.added_ns) / trial.added_ns, 0);
    return trial;
}

static bool conclude(const struct auditor *auditor, struct audit *audit, struct error *err)
{
    const struct version *plain = &auditor->versions.items[0];
    AUTO(map_free) struct map plain_weights = { 0 };
    VEC_EACH(function, &plain->found.functions)
        *map_slot(&plain_weights, key_of(auditor, function->site)) = function->self;
    unsigned scored = 0;
    for (size_t i = 1; i < auditor->versions.len; i++) {
        const struct version *version = &auditor->versions.items[i];
        const struct audit_trial *trial =
            VEC_PUSH(&audit->trials, judge(auditor, version, &plain_weights));
        double gap_ns =
            MAX(version->second_ns - version->best_ns, plain->second_ns - plain->best_ns);
        if (trial->is_scored && isfinite(gap_ns))
            audit->noise = MAX(audit->noise, gap_ns / trial->added_ns);
        scored += trial->is_scored;
        audit->score += trial->score;
    }
    audit->plain_ns = plain->best_ns;
    audit->score /= MAX(scored, 1);
    return scored || fail(err,
                          "slowing added less than %.0f%% to the program's time, which is too "
                          "little to score; raise --factor, or choose a hotter function",
                          100 * SMALLEST_SCORED_SHARE);
}

bool audit_run(const struct audit_order *order, struct audit *audit, struct error *err)
{
    AUTO(auditor_cleanup) struct auditor auditor = { order, .audit = audit };
    return choose_functions(&auditor, err) && profile_versions(&auditor, err) &&
           conclude(&auditor, audit, err);
}
