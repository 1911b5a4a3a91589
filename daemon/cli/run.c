#include <errno.h>
#include <sched.h>
#include <unistd.h>

#include "corpus/corpus.h"
#include "daemon/campaign/campaign.h"
#include "daemon/cli/command.h"
#include "daemon/cli/program.h"
#include "daemon/cli/signals.h"
#include "daemon/live/live_search.h"
#include "daemon/report/progress.h"
#include "daemon/report/report.h"
#include "schedules/finding_json.h"

/* What the campaign's listener works with. */
struct audience {
    const struct invocation *call;
    struct corpus *corpus;
    json_t *findings;
    struct progress_line line;
};

static bool on_finding(void *context, const struct finding *finding, struct error *err)
{
    struct audience *audience = context;
    struct terminal *report = audience->call->report;
    bool stored = corpus_add_finding(audience->corpus, finding, err);
    json_array_append_new(audience->findings, finding_to_json(finding));

    progress_line_clear(&audience->line);
    report_finding(report, finding);
    if (stored)
        command_print_replay_hint(audience->call, finding->id);
    if (audience->call->options->keep_going)
        terminal_newline(report);
    terminal_flush(report);
    return stored || fail_while(err, "finding %s was not stored", finding->id);
}

static void on_progress(void *context, const struct campaign_progress *progress)
{
    struct audience *audience = context;
    progress_line_update(&audience->line, progress);
}

static void on_note(void *context, const char *text)
{
    struct audience *audience = context;
    progress_line_clear(&audience->line);
    terminal_line(audience->call->status, STYLE_WARNING, "note: %s", text);
    terminal_flush(audience->call->status);
}

static bool build_target(struct target *target, const struct options *options, struct error *err)
{
    if (!program_set_path(target, options->program[0], err) ||
        !program_use_current_directory(target, err) ||
        (options->stdin_path && !program_set_stdin(target, options->stdin_path, err)))
        return false;
    program_set_arguments(target, options->program);
    VEC_EACH(variable, &options->env)
        program_set_variable(target, *variable);
    target_capture_env(target, environ);
    target->setup = must_strdup(options->setup);
    target->check = must_strdup(options->check);
    target->client = must_strdup(options->client);
    target->only = must_strdup(options->only);
    target->network_host = options->network != NULL;
    target->fail_on = must_strdup(options->fail_on);
    memcpy(target->ok_exit, options->ok_exit.listed, sizeof target->ok_exit);
    if (!options->ok_exit.given)
        target->ok_exit[0] = true;
    target->timeout_ns = options->timeout_ns;
    target->max_stall_ns = options->max_stall_ns;
    target->cpus = options->cpus;
    return true;
}

static uint32_t allowed_cpus(void)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        return CPU_COUNT(&allowed);
    return errno == EINVAL ? CPU_SETSIZE : 1; /* EINVAL: the machine has more than a set holds */
}

/* The kept schedules are those of this program with these arguments. */
static char *schedule_key(const struct target *target)
{
    uint64_t hash = 0;
    for (size_t i = 1; i < target->argv.len; i++)
        hash = mix_bytes(hash, target->argv.items[i], strlen(target->argv.items[i]));
    return must_format("%016lx %s", hash, target->path);
}

/* With no `engine` named, the live one takes over where the serial one loses control. */
static bool run_on_engines(const char *engine, const struct target *target,
                           const struct campaign_options *campaign,
                           const struct campaign_listener *listener,
                           struct campaign_progress *result, schedule_list *kept, struct error *err)
{
    if (!engine || strcmp(engine, "live") != 0) {
        if (campaign_run(target, campaign, listener, result, kept, err))
            return true;
        if (engine || result->loss == LOSS_NONE)
            return false;
        AUTO_FREE char *note = must_format("%s; going on with the live engine", err->text);
        listener->on_note(listener->context, note);
    }
    return live_search_run(target, campaign, listener, result, err);
}

static bool search(struct audience *audience, const struct target *target,
                   struct campaign_progress *result, struct error *err)
{
    const struct options *options = audience->call->options;
    AUTO_FREE char *key = schedule_key(target);
    AUTO(schedule_list_free) schedule_list seeds = { 0 };
    AUTO(schedule_list_free) schedule_list kept = { 0 };
    if (!corpus_load_schedules(audience->corpus, key, &seeds, err))
        return false;
    struct campaign_options campaign = {
        .workers = options->workers ?: allowed_cpus(),
        .seed = options->seed,
        .time_ns = options->time_ns,
        .runs = options->runs,
        .keep_going = options->keep_going,
        .strategy = options->strategy,
        .max_preemptions = (uint32_t)options->preemptions,
        .seeds = &seeds,
        .started_ns = audience->call->started_ns,
    };
    struct campaign_listener listener = {
        .context = audience,
        .on_finding = on_finding,
        .on_progress = on_progress,
        .on_note = on_note,
        .stop = signals_catch_stop(),
    };
    bool searched =
        run_on_engines(options->engine, target, &campaign, &listener, result, &kept, err);
    progress_line_clear(&audience->line);
    return searched && (!kept.len || corpus_replace_schedules(audience->corpus, key, &kept, err));
}

static bool write_json(const struct audience *audience, const struct campaign_progress *result,
                       struct error *err)
{
    json_auto_t *json = json_pack("{ss}", "engine", result->is_live ? "live" : "serial");
    json_object_update_new(json, progress_to_json(result));
    json_object_set(json, "findings", audience->findings);
    return json_file_write(audience->call->json, json, err);
}

bool run_command(const struct invocation *call, enum exit_status *status, struct error *err)
{
    AUTO(target_free) struct target target = { 0 };
    if (!build_target(&target, call->options, err))
        return false;
    const char *path = call->options->corpus;
    AUTO(corpus_cleanup) struct corpus *corpus = corpus_open(path, CORPUS_WRITE, err);
    if (!corpus)
        return false;

    json_auto_t *findings = json_array();
    struct audience audience = { call, corpus, findings, { .terminal = call->status } };
    struct campaign_progress result = { 0 };
    bool searched = search(&audience, &target, &result, err);
    bool found = json_array_size(findings) > 0;
    if (!searched && !found)
        return false;

    /* What was found before an error is still a result, but that error is the one to tell. */
    struct error later;
    bool written = write_json(&audience, &result, searched ? err : &later);
    if (!found || call->options->keep_going)
        progress_print_summary(call->report, &result);
    if (found)
        *status = STATUS_FINDING;
    else
        *status = result.concurrent ? STATUS_CLEAN : STATUS_UNTESTED;
    return searched && written;
}
