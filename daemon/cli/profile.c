#include "daemon/cli/command.h"
#include "daemon/cli/program.h"
#include "daemon/cli/signals.h"
#include "daemon/profile/flame.h"
#include "daemon/profile/llvm_profile.h"
#include "daemon/profile/write_up.h"
#include "daemon/report/progress.h"
#include "daemon/report/text.h"

#define PROGRESS_NS 250000000
#define FOLDED_UNIT_NS 1000

struct job {
    const struct invocation *call;
    struct runner_order order;
    struct sampling *sampling; /* NULL for counts */
    struct write_up write_up;
    struct progress_line line;
    uint64_t set_up_ns; /* our processor time when the program got going */
};

static void job_cleanup(struct job *job)
{
    write_up_free(&job->write_up);
    sampling_cleanup(&job->sampling);
    catalog_free(job->order.catalog);
}

static bool follow_run(void *context, struct notice *notice, struct error *err)
{
    (void)err;
    struct job *job = context;
    if (!job->set_up_ns && notice->kind != NOTICE_EXEC && notice->kind != NOTICE_MODULES)
        job->set_up_ns = os_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    if (notice->kind == NOTICE_PROCESS_END)
        job->write_up.supervising_ns = os_clock_ns(CLOCK_THREAD_CPUTIME_ID) - job->set_up_ns;
    if (notice->kind != NOTICE_TICK)
        return true;
    double seconds = command_seconds(job->call);
    AUTO_FREE char *amount =
        must_format("%s samples", text_count(job->write_up.profile.total.samples).text);
    AUTO_FREE char *status =
        must_format("racefuzz profile: %s, %s; Ctrl-C ends the program and reports",
                    text_seconds(seconds).text, job->sampling ? amount : "counting");
    progress_line_show(&job->line, seconds, status);
    return true;
}

static bool run_profiled(struct job *job, struct runner_order order, struct write_up *write_up,
                         struct error *err)
{
    if (!job->sampling)
        return counts_run(order, &write_up->profile, &write_up->outcome, &write_up->counting, err);
    return sampling_run(job->sampling, order, &write_up->profile, &write_up->outcome,
                        &write_up->sampling, err);
}

static bool run_for_user(struct job *job, struct error *err)
{
    job->line = progress_line_beside_program(job->call->status);
    struct runner_order order = job->order;
    order.observers[SAMPLING_OBSERVERS] = (struct observer){ follow_run, job };
    order.tick_ns = PROGRESS_NS;
    order.diverts_output = outputs_take_stdout(job->call->outputs);
    bool ok = run_profiled(job, order, &job->write_up, err);
    job->line = (struct progress_line){ .terminal = job->call->status };
    return ok;
}

/* The quickest of each, since a disturbance can only make a run longer. */
static bool measure_overhead(struct job *job, struct error *err)
{
    struct runner_order order = job->order;
    order.is_quiet = true;
    order.cancel = signals_catch_stop();
    uint64_t plain_ns = UINT64_MAX, profiled_ns = UINT64_MAX, runs = job->call->options->runs;
    for (uint64_t done = 0; done < runs; done++) {
        AUTO_FREE char *status = must_format("measuring the overhead: pair %s of %s",
                                             text_count(done + 1).text, text_count(runs).text);
        progress_line_show(&job->line, command_seconds(job->call), status);
        AUTO(write_up_free) struct write_up profiled = { 0 };
        struct runner_outcome plain;
        if (!runner_run(&order, &plain, err) || !run_profiled(job, order, &profiled, err))
            return false;
        if (atomic_load(order.cancel))
            break;
        if (plain.status != job->write_up.outcome.status) {
            VEC_PUSH(&job->write_up.notes,
                     must_format("run again, the program ended with status %d, so the overhead is "
                                 "not measured; input for further runs comes from --stdin",
                                 runner_exit_code(&plain)));
            break;
        }
        plain_ns = MIN(plain_ns, plain.wall_ns);
        profiled_ns = MIN(profiled_ns, profiled.outcome.wall_ns);
        job->write_up.overhead = (double)profiled_ns / (double)plain_ns - 1;
        job->write_up.plain_runs++;
    }
    progress_line_clear(&job->line);
    return true;
}

static bool write_json(const struct write_up *write_up, struct output_file *file, struct error *err)
{
    json_auto_t *json = write_up_to_json(write_up);
    return json_file_write(file, json, err);
}

static bool write_folded(const struct write_up *write_up, struct output_file *file,
                         struct error *err)
{
    AUTO_VEC flame tree = { 0 };
    flame_build(&tree, &write_up->profile, write_up->atlas,
                write_up->is_counted ? FLAME_INSTRUCTIONS : FLAME_RUNNING);
    return OUTPUT_FILE_WRITE(file, err, flame_write_folded, &tree,
                             write_up->is_counted ? 1 : FOLDED_UNIT_NS);
}

static bool write_html(const struct write_up *write_up, struct output_file *file, struct error *err)
{
    return OUTPUT_FILE_WRITE(file, err, write_up_write_html, write_up);
}

static bool write_llvm(const struct write_up *write_up, struct output_file *file, struct error *err)
{
    AUTO(llvm_profile_cleanup)
    struct llvm_profile *llvm = llvm_profile_make(&write_up->profile, write_up->atlas);
    if (!llvm)
        return fail(err, "%s was not written: %s", file->path,
                    write_up_is_empty(write_up)
                        ? "the run was too short"
                        : "no code that was seen to run has a line table; build the program with "
                          "-g -fdebug-info-for-profiling");
    return OUTPUT_FILE_WRITE(file, err, llvm_profile_write, llvm);
}

/* One that fails does not stop the others. */
static bool write_files(const struct job *job, struct error *err)
{
    static const struct {
        const char *option;
        bool (*write)(const struct write_up *, struct output_file *, struct error *);
    } formats[] = {
        { "json", write_json },
        { "folded", write_folded },
        { "html", write_html },
        { "llvm", write_llvm },
    };
    bool ok = true;
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        struct output_file *file = outputs_file(job->call->outputs, formats[i].option);
        struct error later;
        if (file->path)
            ok &= formats[i].write(&job->write_up, file, ok ? err : &later);
    }
    return ok;
}

static bool carry_out(const struct invocation *call, enum exit_status *status, struct error *err)
{
    const struct options *options = call->options;
    bool is_counted = strcmp(options->mode, "counts") == 0;
    if (is_counted && (options->sampler || options->rate_hz))
        return fail(err, "--mode counts takes no samples, so it has no --sampler or --rate");
    AUTO(target_free) struct target target = { 0 };
    if (!program_from_options(&target, options, err) ||
        !outputs_spare(call->outputs, target.path, "the program", err))
        return false;
    struct catalog *catalog = catalog_new(NULL);
    AUTO(job_cleanup)
    struct job job = {
        .call = call,
        .order = { &target, catalog },
        .write_up = { &target, atlas_new(catalog), .is_counted = is_counted, .top = options->top },
    };
    if ((!is_counted && !(job.sampling = sampling_new(options->sampler, options->rate_hz, err))) ||
        !run_for_user(&job, err) || !measure_overhead(&job, err))
        return false;

    write_up_finish(&job.write_up);
    bool is_empty = write_up_is_empty(&job.write_up);
    if (!is_empty)
        write_up_print(call->report, &job.write_up);
    terminal_flush(call->report);
    VEC_EACH(note, &job.write_up.notes)
        terminal_line(call->status, STYLE_WARNING, "note: %s", *note);
    *status = runner_exit_code(&job.write_up.outcome) ?: is_empty ? STATUS_UNTESTED : STATUS_CLEAN;
    return write_files(&job, err);
}

const struct command profile_command = {
    .syntax = { "profile", FOR_PROFILE, OPERANDS_PROGRAM },
    .run = carry_out,
    .always_reports = true,
    .usage = "[OPTIONS] [--] PROGRAM [ARG...]",
    .summary = "show where a program spends its time",
    .description = "Runs PROGRAM once, with its own input, output and files, and shows its hot and "
                   "cold functions and lines: from samples of its stacks, or from exact counts. "
                   "Exits as the program did, or with 3 if it was too short to measure.",
};
