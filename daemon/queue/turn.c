#include "daemon/queue/turn.h"

#include <pthread.h>

#include "daemon/background.h"
#include "daemon/binary/image.h"
#include "daemon/campaign/resume.h"
#include "daemon/os.h"
#include "daemon/queue/claim.h"
#include "daemon/queue/logbook.h"
#include "daemon/queue/overview.h"
#include "daemon/queue/program_file.h"
#include "daemon/queue/share.h"
#include "daemon/report/text.h"

#define FIRST_SAVE_S 1
#define SAVE_EVERY_S 5

struct turn {
    const struct turn_order *order;
    struct queued_job *job;
    uint64_t began_ns, runs_before, time_before_ns;
    bool is_new_build, has_new_finding;

    /* The scribe saves the job now and then, so that the search never waits for that. */
    pthread_mutex_t job_lock; /* guards job->progress while there is one */
    pthread_cond_t ended;
    bool is_over;
    _Atomic uint64_t runs;
};

static void replace_text(char **owner, const char *text)
{
    free(*owner);
    *owner = must_strdup(text);
}

static void set_problem(const struct turn_order *order, struct job_progress *progress,
                        const char *problem)
{
    if (problem && (order->is_first || strcmp(problem, progress->problem ?: "") != 0))
        logbook_write(order->log, order->job, "waiting: %s", problem);
    else if (!problem && progress->problem)
        logbook_write(order->log, order->job, "no longer waiting");
    replace_text(&progress->problem, problem);
}

static bool save_progress(struct turn *turn, struct error *err)
{
    struct job_progress *progress = &turn->job->progress;
    uint64_t took_ns = os_now_ns() - turn->began_ns;
    progress->runs = turn->runs_before + turn->runs;
    progress->time_ns = turn->time_before_ns + took_ns;
    share_charge(progress, (double)took_ns / 1e9 * turn->order->workers);
    return corpus_save_job(turn->order->corpus, turn->job->number, progress, err);
}

static void *run_scribe(void *context)
{
    struct turn *turn = context;
    struct error ignored; /* the last save will meet it again, unless it has passed */
    pthread_mutex_lock(&turn->job_lock);
    for (int gap_s = FIRST_SAVE_S; !turn->is_over; gap_s = SAVE_EVERY_S) {
        struct timespec when;
        clock_gettime(CLOCK_MONOTONIC, &when);
        when.tv_sec += gap_s;
        if (pthread_cond_clockwait(&turn->ended, &turn->job_lock, CLOCK_MONOTONIC, &when) != 0)
            (void)!save_progress(turn, &ignored);
    }
    pthread_mutex_unlock(&turn->job_lock);
    return NULL;
}

static bool has_program_changed(const struct turn *turn)
{
    return program_file_status(turn->job->request.target.path) != turn->job->progress.file;
}

static bool on_finding(void *context, const struct finding *finding, struct error *err)
{
    struct turn *turn = context;
    /* It may have been confirmed on half a program. If it is real, the next turn will find it. */
    if (has_program_changed(turn))
        return fail(err, "the program changed during the search");
    if (!corpus_add_finding(turn->order->corpus, finding, err))
        return fail_while(err, "a finding was not stored");
    const struct frame *frame = finding_own_frame(finding);
    AUTO_FREE char *place = frame && frame->file && frame->line
                                ? must_format(" (%s:%u)", basename(frame->file), frame->line)
                                : NULL;
    logbook_write(turn->order->log, turn->job->number, "found %s %s: %s%s",
                  failure_kind_name(finding->kind), finding->id, finding->summary, place ?: "");
    pthread_mutex_lock(&turn->job_lock);
    turn->has_new_finding = true;
    VEC_PUSH(&turn->job->progress.findings, must_strdup(finding->id));
    bool saved = save_progress(turn, err);
    pthread_mutex_unlock(&turn->job_lock);
    return saved;
}

static void on_progress(void *context, const struct campaign_progress *progress)
{
    ((struct turn *)context)->runs = progress->runs;
}

/* Every turn would say the same again. */
static void on_note(void *context, const char *text)
{
    const struct turn *turn = context;
    if (turn->order->is_first || turn->is_new_build)
        logbook_write(turn->order->log, turn->job->number, "note: %s", text);
}

static bool search(struct turn *turn, struct campaign_progress *result, struct error *err)
{
    const struct job_request *request = &turn->job->request;
    const struct turn_order *order = turn->order;
    AUTO_VEC string_list told = { 0 };
    VEC_ASSIGN(&told, &turn->job->progress.findings);
    struct campaign_options options = {
        .workers = order->workers,
        .seed = request->seed,
        .time_ns = MIN(order->length_ns, (request->time_ns ?: UINT64_MAX) - turn->time_before_ns),
        .runs = request->runs ? request->runs - turn->runs_before : 0,
        .keep_going = request->keep_going,
        .strategy = request->strategy,
        .engine = request->engine,
        .max_preemptions = request->max_preemptions,
        .shard = request->shard,
        .shards = request->shards,
        .started_ns = turn->began_ns,
        .told = &told,
    };
    struct campaign_listener listener = { .context = turn,
                                          .on_finding = on_finding,
                                          .on_progress = on_progress,
                                          .on_note = on_note,
                                          .stop = order->stop };
    pthread_t scribe;
    if (!background_start(&scribe, run_scribe, turn))
        return fail_errno(err, "starting a thread");
    bool searched =
        resume_search(order->corpus, &request->target, &options, &listener, result, err);
    pthread_mutex_lock(&turn->job_lock);
    turn->is_over = true;
    pthread_cond_signal(&turn->ended);
    pthread_mutex_unlock(&turn->job_lock);
    pthread_join(scribe, NULL);
    turn->runs = result->runs;
    return searched;
}

/* Why no more turns are needed on this build, or NULL. */
static const char *ending_of(const struct turn *turn, uint64_t time_ns,
                             const struct campaign_progress *result)
{
    const struct job_request *request = &turn->job->request;
    if (turn->job->progress.findings.len && !request->keep_going)
        return "it has a finding";
    if (result->runs && result->threads == 1 && !result->concurrent && !result->has_served &&
        !atomic_load(turn->order->stop))
        return "the program never had a second thread or a timer";
    if (request->runs && turn->runs_before + result->runs >= request->runs)
        return "it has made its runs";
    if (request->time_ns && time_ns >= request->time_ns)
        return "it has had its time";
    return !result->is_exhausted ? NULL : *result->proof ? result->proof : "nothing is left to try";
}

/* A new build starts the job again. */
static bool check_program(struct turn *turn, struct error *err)
{
    struct job_progress *progress = &turn->job->progress;
    const char *path = turn->job->request.target.path;
    uint64_t file = program_file_status(path), build = progress->build;
    if (!image_check_program(path, err) ||
        (file != progress->file && !program_file_hash(path, &build, err)))
        return false;
    turn->is_new_build = build != progress->build;
    if (turn->is_new_build) {
        if (progress->build)
            logbook_write(turn->order->log, turn->job->number,
                          "the program was rebuilt; starting again");
        struct job_progress fresh = { .build = build,
                                      .problem = TAKE_PTR(progress->problem),
                                      .began = progress->began,
                                      .spent = progress->spent };
        job_progress_free(progress);
        *progress = fresh;
        turn->runs_before = turn->time_before_ns = 0;
    }
    progress->file = file;
    return true;
}

static void settle_accounts(struct turn *turn, const struct campaign_progress *result)
{
    struct job_progress *progress = &turn->job->progress;
    uint64_t coverage = result->pairs + result->pairs_reversed + result->blocks;
    share_end_turn(progress, turn->has_new_finding || coverage > progress->coverage);
    progress->coverage = MAX(progress->coverage, coverage);
    progress->is_tested |= result->concurrent || turn->has_new_finding;
    if (result->concurrent || result->has_served)
        progress->stalls = 0;
    else if (!atomic_load(turn->order->stop))
        progress->stalls++;
}

static bool work_on_job(struct turn *turn, struct error *err)
{
    struct job_progress *progress = &turn->job->progress;
    struct campaign_progress result = { 0 };
    if (!check_program(turn, err))
        return false;
    if (progress->ending)
        return true;
    if (!ending_of(turn, turn->time_before_ns, &result)) {
        if (!search(turn, &result, err))
            return has_program_changed(turn); /* then the next turn will tell */
        settle_accounts(turn, &result);
    }
    uint64_t time_ns = turn->time_before_ns + os_now_ns() - turn->began_ns;
    progress->ending = must_strdup(ending_of(turn, time_ns, &result));
    return true;
}

enum turn_end turn_take(const struct turn_order *order)
{
    struct error err;
    AUTO_CLOSE int claim = claim_take(order->corpus_path, order->job);
    if (claim < 0 && errno == EAGAIN)
        return TURN_NOT_TAKEN;
    AUTO(queued_job_free) struct queued_job job = { 0 };
    if (claim < 0)
        error_set_errno(&err, "cannot lock corpus %s", order->corpus_path);
    if (claim < 0 || !corpus_load_job(order->corpus, order->job, &job, &err)) {
        logbook_write(order->log, order->job, "%s", err.text);
        return TURN_FAILED;
    }
    if (!queued_job_is_open(&job))
        return TURN_NOT_TAKEN;
    if (order->is_first) {
        AUTO_FREE char *command = overview_command(&job.request);
        logbook_write(order->log, job.number, "runs %s", command);
    }
    struct turn turn = { .order = order,
                         .job = &job,
                         .began_ns = os_now_ns(),
                         .runs_before = job.progress.runs,
                         .time_before_ns = job.progress.time_ns,
                         .job_lock = PTHREAD_MUTEX_INITIALIZER,
                         .ended = PTHREAD_COND_INITIALIZER };
    bool was_done = job.progress.ending;
    share_begin_turn(&job.progress, order->clock);
    bool worked = work_on_job(&turn, &err);
    set_problem(order, &job.progress, worked ? NULL : err.text);
    if (!save_progress(&turn, &err)) {
        if (worked)
            logbook_write(order->log, job.number, "%s", err.text);
        return TURN_FAILED;
    }
    if (job.progress.ending && (!was_done || turn.is_new_build))
        logbook_write(order->log, job.number, "done after %s run%s%s: %s",
                      text_count(job.progress.runs).text, text_plural(job.progress.runs),
                      job.progress.is_tested ? "" : ", with nothing tested", job.progress.ending);
    return worked ? TURN_DONE : TURN_FAILED;
}

void turn_record_problem(const struct turn_order *order, const char *problem)
{
    /* The log has the problem, and the next turn will meet the corpus's own. */
    struct error ignored;
    AUTO_CLOSE int claim = claim_take(order->corpus_path, order->job);
    AUTO(queued_job_free) struct queued_job job = { 0 };
    bool has_job = claim >= 0 && corpus_load_job(order->corpus, order->job, &job, &ignored) &&
                   queued_job_is_open(&job);
    set_problem(order, &job.progress, problem);
    if (has_job)
        (void)!corpus_save_job(order->corpus, job.number, &job.progress, &ignored);
}
