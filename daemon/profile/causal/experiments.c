#include "daemon/profile/causal/experiments.h"

#include "daemon/profile/causal/charger.h"
#include "daemon/profile/causal/pauser.h"
#include "daemon/profile/causal/planner.h"
#include "daemon/profile/causal/stint.h"
#include "daemon/profile/runner.h"

#define SECOND_NS UINT64_C(1000000000)
#define STINTS_PER_BUDGET 80
#define SHORTEST_STINT_NS 50000000
#define LONGEST_STINT_NS (5 * SECOND_NS)
#define SHORTEST_RUN_NS 10000000
#define REPORT_GAP_NS 200000000
/* A program that may never end is checked for what it lacks after this long. */
#define PATIENCE_NS (10 * SECOND_NS)

struct lab {
    const struct experiments_order *order;
    struct causal_result *result;
    struct study *study;
    struct catalog *catalog;
    struct atlas *atlas;
    struct charger *charger;
    struct milestones milestones;
    struct map modules_seen;
    bool has_lines, was_visited;
    bool is_whole_run; /* that is known after the first run */
    uint64_t began_ns, budget_ns, reported_ns, longest_run_ns;
    struct processor_use use;
    struct trial_choice choice;
    enum plan_need need;
    atomic_bool cancel;
    /* Of the run: */
    struct pauser *pauser;
    struct stint stint;
    struct reading reading;
    uint64_t run_began_ns;
    uint32_t stints;
    bool was_loading; /* since the last round, which has then waited for line tables to be read */
};

static const char *program_name(const struct lab *lab)
{
    return lab->order->target->argv.items[0];
}

static bool has_points(const struct lab *lab)
{
    return !lab->is_whole_run && lab->study->points.len;
}

static bool search_all(named_lines *lines, struct atlas *atlas, const struct module *module,
                       struct error *err)
{
    VEC_EACH(named, lines)
        if (!named_line_search(named, atlas, module, err) ||
            (named->nearest && !named_line_check(named, err)))
            return false;
    return true;
}

static bool note_module(struct lab *lab, const struct module *module, struct error *err)
{
    if ((*map_slot(&lab->modules_seen, (uint64_t)module->index + 1))++)
        return true;
    if (!lab->is_whole_run)
        milestones_note_module(&lab->milestones, module);
    if (image_is_runtime(module->image))
        return true;
    lab->has_lines |= source_map_has_lines(atlas_source(lab->atlas, site_make(module->index, 0)));
    return search_all(lab->order->progress, lab->atlas, module, err) &&
           search_all(lab->order->chosen, lab->atlas, module, err);
}

static bool notify(void *context, struct notice *notice, struct error *err)
{
    struct lab *lab = context;
    if (notice->kind == NOTICE_PROCESS_END && has_points(lab))
        lab->was_visited |= milestones_read(&lab->milestones, notice->supervisor, 0).ended > 0;
    if (notice->kind != NOTICE_MODULES)
        return true;
    lab->was_loading = true;
    charger_note_process(lab->charger, notice->process, lab->catalog);
    VEC_EACH(loaded, &notice->process->code->space.modules)
        if (!note_module(lab, loaded->module, err))
            return false;
    return true;
}

static bool check_lines(const struct lab *lab, struct error *err)
{
    if (!lab->has_lines && !lab->result->samples_in_lines)
        return fail(err, "%s has no line table; build it with -g, or install its debug symbols",
                    program_name(lab));
    VEC_EACH(named, lab->order->progress)
        if (!named_line_check(named, err))
            return false;
    VEC_EACH(named, lab->order->chosen)
        if (!named_line_check(named, err))
            return false;
    return true;
}

/* What a program does before its first visit is no part of the work that is measured. */
static bool is_profiling(const struct lab *lab)
{
    return !lab->choice.step && (!has_points(lab) || lab->stint.is_measuring);
}

static void forget_shares(struct study *study)
{
    VEC_EACH(line, &study->lines)
        line->time_ns = line->accompanied_ns = line->samples = 0;
    study->sampled_ns = study->rounds = 0;
}

static double on_sample(void *context, const struct pauser_sample *sample)
{
    struct lab *lab = context;
    const line_list *charged = charger_charge(lab->charger, sample->task, sample->regs);
    bool is_sped_up = false;
    lab->result->samples++;
    lab->result->samples_in_lines += charged->len > 0;
    VEC_EACH(index, charged) {
        struct study_line *line = &lab->study->lines.items[*index];
        is_sped_up |= *index == lab->choice.line;
        if (!is_profiling(lab))
            continue;
        line->samples++;
        line->time_ns += (double)sample->weight_ns;
        line->accompanied_ns += sample->is_alone ? 0 : (double)sample->weight_ns;
    }
    return is_sped_up ? study_speedup(lab->choice.step) : 0;
}

static bool is_default_budget(const struct lab *lab)
{
    return !lab->order->time_ns && !lab->order->runs;
}

static bool has_time_for(const struct lab *lab, uint64_t more_ns)
{
    return os_now_ns() + more_ns < lab->began_ns + lab->budget_ns ||
           (!lab->order->time_ns && lab->order->runs) ||
           (is_default_budget(lab) && lab->need == NEED_ESSENTIAL);
}

static void plan(struct lab *lab)
{
    lab->need = planner_choose(lab->study, lab->order->wants_curve, &lab->choice);
    lab->result->is_complete = lab->need == NEED_NOTHING;
}

static bool is_satisfied(const struct lab *lab)
{
    return is_default_budget(lab) && lab->need == NEED_NOTHING;
}

static void begin_stint(struct lab *lab)
{
    uint64_t length_ns =
        MIN(MAX(lab->budget_ns / STINTS_PER_BUDGET, SHORTEST_STINT_NS), LONGEST_STINT_NS);
    stint_begin(&lab->stint, &lab->reading, lab->stints ? length_ns / 3 : 0, length_ns);
}

static void end_stint(struct lab *lab)
{
    study_add_experiment(lab->study, lab->choice, lab->stint.yields);
    lab->stints++;
    plan(lab);
    begin_stint(lab);
}

static void take_reading(struct lab *lab, const struct supervisor *supervisor)
{
    struct reading *reading = &lab->reading;
    double before_ns = reading->virtual_ns;
    reading->real_ns = os_now_ns();
    reading->virtual_ns =
        (double)(reading->real_ns - lab->run_began_ns) - (double)pauser_delay_ns(lab->pauser);
    reading->points = has_points(lab) ? lab->study->points.len : 0;
    for (size_t point = 0; point < reading->points; point++)
        reading->visits[point] = milestones_read(&lab->milestones, supervisor, point);
    if (is_profiling(lab) && !lab->was_loading) {
        lab->study->sampled_ns += reading->virtual_ns - before_ns;
        lab->study->rounds++;
    }
    lab->was_loading = false;
}

static void report_progress(struct lab *lab)
{
    uint64_t now_ns = os_now_ns();
    lab->result->seconds = (double)(now_ns - lab->began_ns) / (double)SECOND_NS;
    if (now_ns - lab->reported_ns >= REPORT_GAP_NS) {
        lab->reported_ns = now_ns;
        lab->order->on_progress(lab->order->context, lab->result);
    }
}

/* A whole run is cut short only by the user's own limit. */
static bool is_run_over(const struct lab *lab)
{
    bool has_stalled = has_points(lab) && is_default_budget(lab) &&
                       os_now_ns() > lab->began_ns + 4 * lab->budget_ns;
    return atomic_load(lab->order->stop) || has_stalled || (has_points(lab) && is_satisfied(lab)) ||
           ((has_points(lab) || lab->order->time_ns) && !has_time_for(lab, 0));
}

static bool on_round(void *context, struct supervisor *supervisor, struct error *err)
{
    struct lab *lab = context;
    if (atomic_load(&lab->cancel))
        return true;
    take_reading(lab, supervisor);
    bool was_measuring = lab->stint.is_measuring;
    if (has_points(lab) && stint_advance(&lab->stint, lab->study, &lab->reading))
        end_stint(lab);
    if (lab->stint.is_measuring && !was_measuring && !lab->study->experiments)
        forget_shares(lab->study);
    report_progress(lab);
    atomic_store(&lab->cancel, is_run_over(lab));
    return lab->reading.real_ns - lab->began_ns < PATIENCE_NS || check_lines(lab, err);
}

static bool explain_no_visits(const struct lab *lab, struct error *err)
{
    const struct study_point *point = lab->study->points.items;
    if (!lab->stint.is_measuring && !lab->was_visited)
        return fail(
            err, "%s never reached its progress point %s; choose a line that marks a unit of work",
            program_name(lab), point->name);
    return fail(err,
                "%s reached its progress point %s only once, or all at once; choose a line that it "
                "passes again and again, or leave --progress out to time the whole run",
                program_name(lab), point->name);
}

static void measure_whole_runs(struct lab *lab)
{
    lab->is_whole_run = true;
    lab->result->skipped_coz = lab->milestones.serves_coz;
    lab->milestones.serves_coz = false;
    VEC_EACH(point, &lab->study->points)
        free(point->name);
    lab->study->points.len = lab->study->baseline.len = 0;
    study_add_point(lab->study, "whole run", POINT_WHOLE_RUN);
    if (lab->result->skipped_coz)
        forget_shares(lab->study);
}

static bool conclude_run(struct lab *lab, const struct runner_outcome *outcome, uint64_t delay_ns,
                         struct error *err)
{
    /* What is left over at the end of a run is too short to be trusted, unless it is all there is.
     */
    if (has_points(lab) && lab->stint.visits && !lab->stints)
        end_stint(lab);
    if (lab->study->experiments && !lab->is_whole_run)
        return true;
    if (lab->order->progress->len || (has_points(lab) && outcome->was_cancelled))
        return explain_no_visits(lab, err);
    if (outcome->was_cancelled)
        return lab->study->experiments ||
               fail(err,
                    "%s had not ended once; allow more --time, or name a line that marks a unit "
                    "of work with --progress FILE:LINE",
                    program_name(lab));
    if (!lab->is_whole_run && outcome->wall_ns < SHORTEST_RUN_NS)
        return fail(err,
                    "%s ran for %.1f ms, which is too short to measure; give it work for %d ms "
                    "at least, and better for a few hundred",
                    program_name(lab), (double)outcome->wall_ns / 1e6, SHORTEST_RUN_NS / 1000000);
    if (!lab->is_whole_run)
        measure_whole_runs(lab);
    double cost_ns = (double)outcome->wall_ns - (double)delay_ns;
    study_add_experiment(lab->study, lab->choice, &(struct yield){ cost_ns, 1, cost_ns });
    plan(lab);
    if (!lab->study->rounds)
        lab->choice = (struct trial_choice){ 0 };
    return true;
}

static void note_use(struct lab *lab, const struct runner_outcome *outcome)
{
    struct processor_use use = pauser_processor_use(lab->pauser);
    struct causal_result *result = lab->result;
    lab->use.running_ns += use.running_ns;
    lab->use.kept_waiting_ns += use.kept_waiting_ns;
    result->kept_waiting = (double)lab->use.kept_waiting_ns / (double)MAX(lab->use.running_ns, 1);
    result->threads = MAX(result->threads, outcome->threads);
    lab->longest_run_ns = MAX(lab->longest_run_ns, outcome->wall_ns);
}

static bool run_once(struct lab *lab, struct error *err)
{
    uint64_t period_ns = SECOND_NS / lab->order->rate_hz;
    lab->pauser = pauser_new((struct pauser_terms){
        period_ns, lab->order->seed + lab->result->runs++, on_sample, on_round, lab });
    lab->run_began_ns = os_now_ns();
    lab->reading = (struct reading){ 0 };
    lab->stints = 0;
    begin_stint(lab);
    struct runner_order order = {
        .target = lab->order->target,
        .catalog = lab->catalog,
        .observers = { pauser_observer(lab->pauser),
                       { notify, lab },
                       milestones_observer(&lab->milestones) },
        .tick_ns = period_ns,
        .is_quiet = true,
        .cancel = &lab->cancel,
    };
    struct runner_outcome outcome;
    bool has_run = runner_run(&order, &outcome, err);
    uint64_t delay_ns = pauser_delay_ns(lab->pauser);
    note_use(lab, &outcome);
    pauser_free(TAKE_PTR(lab->pauser));
    if (has_run && !outcome.was_cancelled && !runner_check_success(&order, &outcome, err))
        return fail_while(err, "run %lu failed", lab->result->runs);
    return has_run && check_lines(lab, err) && conclude_run(lab, &outcome, delay_ns, err);
}

static bool wants_run(const struct lab *lab)
{
    return !atomic_load(lab->order->stop) && !atomic_load(&lab->cancel) && !is_satisfied(lab) &&
           (!lab->order->runs || lab->result->runs < lab->order->runs) &&
           has_time_for(lab, lab->is_whole_run ? lab->longest_run_ns : 0);
}

static void lab_cleanup(struct lab *lab)
{
    milestones_close(&lab->milestones);
    charger_free(lab->charger);
    atlas_cleanup(&lab->atlas);
    catalog_free(lab->catalog);
    map_free(&lab->modules_seen);
}

bool experiments_run(const struct experiments_order *order, struct causal_result *result,
                     struct error *err)
{
    AUTO(lab_cleanup)
    struct lab lab = { .order = order,
                       .result = result,
                       .study = &result->study,
                       .catalog = catalog_new(NULL),
                       .began_ns = os_now_ns(),
                       .budget_ns = order->time_ns ?: EXPERIMENTS_DEFAULT_SECONDS * SECOND_NS };
    lab.atlas = atlas_new(lab.catalog);
    lab.charger = charger_new(lab.study, lab.atlas, order->chosen);
    if (!milestones_open(&lab.milestones, lab.study, order->progress, err))
        return false;
    plan(&lab);
    bool ok;
    do
        ok = run_once(&lab, err);
    while (ok && wants_run(&lab));
    report_progress(&lab);
    return ok;
}
