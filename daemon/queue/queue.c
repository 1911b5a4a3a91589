#include "daemon/queue/queue.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "daemon/os.h"
#include "daemon/queue/claim.h"
#include "daemon/queue/logbook.h"
#include "daemon/queue/program_file.h"
#include "daemon/queue/share.h"
#include "daemon/queue/turn.h"

#define POLL_NS 250000000
/* The wait after a failed turn doubles from the first, this many times at most. */
#define FIRST_RETRY_NS 500000000
#define MOST_DOUBLINGS 10
#define FAILURES_BEFORE_IDLE 3
/* A turn may run over to confirm a failure, which may be one that takes --timeout each time. */
#define OVERTIME_NS 600000000000
#define OVERTIME_TIMEOUTS 100
#define STOPPING_NS 10000000000

/* What this daemon alone knows of a job. */
struct slot {
    struct program_file file;
    uint32_t failures; /* of turns, in a row */
    uint64_t retry_ns;
    bool has_had_turn, has_logged_close;
};

struct child {
    pid_t pid;
    struct turn_order order;
    uint64_t began_ns, overdue_ns;
    uint64_t stopped_ns; /* when it was told to stop, or 0 */
};

struct queue {
    const struct queue_options *options;
    job_list jobs;
    VEC(struct slot) slots; /* one for each job */
    VEC(struct child) children;
    int claim;
    sigset_t usual_mask;
    struct error unreadable; /* why the corpus is, or empty */
};

static struct slot *slot_of(const struct queue *queue, const struct queued_job *job)
{
    return &queue->slots.items[job - queue->jobs.items];
}

static int compare_numbers(const void *number, const void *job)
{
    return COMPARE(*(const uint32_t *)number, ((const struct queued_job *)job)->number);
}

static const struct queued_job *find_job(const struct queue *queue, uint32_t number)
{
    const job_list *jobs = &queue->jobs;
    return jobs->len
               ? bsearch(&number, jobs->items, jobs->len, sizeof *jobs->items, compare_numbers)
               : NULL;
}

static struct child *find_child(const struct queue *queue, uint32_t number)
{
    VEC_EACH(child, &queue->children)
        if (child->order.job == number)
            return child;
    return NULL;
}

static void stop_child(struct child *child)
{
    if (!child || child->stopped_ns)
        return;
    child->stopped_ns = os_now_ns();
    kill(child->pid, SIGTERM);
}

static void reload(struct queue *queue)
{
    const struct queue_options *options = queue->options;
    /* Taken anew, as the file may have been created or replaced. */
    AUTO_CLOSE int old_claim = queue->claim;
    queue->claim = claim_take(options->corpus_path, CLAIM_DAEMON);
    job_list jobs;
    struct error err = { "" };
    bool loaded = corpus_load_jobs(options->corpus, &jobs, &err);
    if (!loaded && strcmp(err.text, queue->unreadable.text) != 0)
        logbook_write(options->log, 0, "%s", err.text);
    queue->unreadable = loaded ? (struct error){ "" } : err;
    if (!loaded)
        return;
    __typeof__(queue->slots) slots = { 0 };
    VEC_EACH(job, &jobs) {
        const struct queued_job *old = find_job(queue, job->number);
        VEC_PUSH(&slots, old ? *slot_of(queue, old) : (struct slot){ 0 });
    }
    job_list_free(&queue->jobs);
    VEC_FREE(&queue->slots);
    queue->jobs = jobs;
    queue->slots = slots;
}

static void log_closed(const struct queue *queue, const struct queued_job *job, bool was_open)
{
    struct terminal *log = queue->options->log;
    if (job->is_cancelled && was_open)
        logbook_write(log, job->number, "cancelled");
    else if (!job->is_cancelled)
        logbook_write(log, job->number, "held: %s",
                      job->damage ?: "it was submitted to another copy of this corpus");
}

static void look_at_jobs(struct queue *queue)
{
    VEC_EACH(job, &queue->jobs) {
        struct slot *slot = slot_of(queue, job);
        bool is_open = queued_job_is_open(job);
        if (!is_open && !slot->has_logged_close)
            log_closed(queue, job, slot->has_had_turn || find_child(queue, job->number));
        slot->has_logged_close = !is_open;
        if (is_open && program_file_look(&slot->file, job->request.target.path)) {
            slot->failures = slot->retry_ns = 0;
            stop_child(find_child(queue, job->number));
        }
    }
    VEC_EACH(child, &queue->children) {
        const struct queued_job *job = find_job(queue, child->order.job);
        if (!job || !queued_job_is_open(job) || os_now_ns() > child->overdue_ns)
            stop_child(child);
    }
}

static bool is_rebuilt(const struct queued_job *job, const struct slot *slot)
{
    return slot->file.status && slot->file.status != job->progress.file;
}

static bool wants_turn(const struct queued_job *job, const struct slot *slot)
{
    return queued_job_is_open(job) && (!job->progress.ending || is_rebuilt(job, slot));
}

/* The job that goes next, or NULL, and how many could. */
static const struct queued_job *next_job(const struct queue *queue, uint32_t *ready)
{
    const struct queued_job *next = NULL;
    double clock = share_clock(&queue->jobs);
    *ready = 0;
    VEC_EACH(job, &queue->jobs) {
        const struct slot *slot = slot_of(queue, job);
        if (!wants_turn(job, slot) || os_now_ns() < slot->retry_ns ||
            !program_file_is_settled(&slot->file) || find_child(queue, job->number) ||
            claim_is_taken(queue->options->corpus_path, job->number))
            continue;
        ++*ready;
        if (!next || share_is_behind(&job->progress, &next->progress, clock))
            next = job;
    }
    return next;
}

static _Noreturn void be_child(struct queue *queue, const struct turn_order *order, pid_t daemon)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != daemon)
        _exit(TURN_NOT_TAKEN);
    cleanup_close(&queue->claim);
    sigprocmask(SIG_SETMASK, &queue->usual_mask, NULL);
    /* A target that signals its process group, or exhausts the memory, takes only this turn. */
    setpgid(0, 0);
    int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    (void)!write(score, "1000", 4);
    cleanup_close(&score);
    _exit(turn_take(order));
}

static void count_failure(struct slot *slot)
{
    slot->retry_ns =
        os_now_ns() + ((uint64_t)FIRST_RETRY_NS << MIN(slot->failures, MOST_DOUBLINGS));
    slot->failures++;
}

static void start_turn(struct queue *queue, const struct queued_job *job, uint32_t workers)
{
    const struct queue_options *options = queue->options;
    struct slot *slot = slot_of(queue, job);
    const struct job_progress *progress =
        is_rebuilt(job, slot) ? &(struct job_progress){ 0 } : &job->progress;
    struct turn_order order = { .corpus_path = options->corpus_path,
                                .corpus = options->corpus,
                                .log = options->log,
                                .stop = options->stop,
                                .job = job->number,
                                .workers = workers,
                                .length_ns = share_turn_ns(progress, options->slice_ns),
                                .clock = share_clock(&queue->jobs),
                                .is_first = !slot->has_had_turn };
    pid_t daemon = getpid(), pid = fork();
    if (pid == 0)
        be_child(queue, &order, daemon);
    if (pid < 0) {
        logbook_write(options->log, job->number, "cannot start a process: %s", strerror(errno));
        count_failure(slot);
        return;
    }
    uint64_t now_ns = os_now_ns();
    uint64_t timeouts_ns =
        MIN(job->request.target.timeout_ns, UINT64_MAX >> 10) * OVERTIME_TIMEOUTS;
    VEC_PUSH(&queue->children,
             (struct child){ pid, order, now_ns,
                             now_ns + order.length_ns + MAX(OVERTIME_NS, timeouts_ns), 0 });
}

/* For a job that is new or rebuilt, which should not have to wait for the end of a long turn. */
static void make_room(struct queue *queue)
{
    VEC_EACH(child, &queue->children)
        if (child->stopped_ns)
            return;
    VEC_EACH(child, &queue->children) {
        uint64_t slice_ns = queue->options->slice_ns;
        const struct queued_job *job = find_job(queue, child->order.job);
        if (child->order.length_ns > slice_ns && os_now_ns() - child->began_ns > slice_ns && job &&
            !job->progress.stalls) {
            stop_child(child);
            return;
        }
    }
}

static void start_turns(struct queue *queue)
{
    uint32_t ready = 0, idle = queue->options->cores;
    VEC_EACH(child, &queue->children)
        idle -= child->order.workers;
    for (const struct queued_job *job; (job = next_job(queue, &ready));) {
        if (!idle) {
            if (is_rebuilt(job, slot_of(queue, job)) && !slot_of(queue, job)->failures)
                make_room(queue);
            return;
        }
        uint32_t workers = MIN(MAX(idle / ready, 1), job->request.workers ?: idle);
        start_turn(queue, job, workers);
        idle -= workers;
    }
}

static void end_turn(struct queue *queue, const struct child *child, int status)
{
    const struct queued_job *job = find_job(queue, child->order.job);
    int end = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    if (end < 0 || end > TURN_FAILED) {
        AUTO_FREE char *problem =
            end < 0 ? must_format("its turn was ended by a signal: %s", strsignal(WTERMSIG(status)))
                    : must_format("its turn ended with status %d", end);
        turn_record_problem(&child->order, problem);
    }
    if (!job || end == TURN_NOT_TAKEN)
        return;
    struct slot *slot = slot_of(queue, job);
    slot->has_had_turn = true;
    if (end == TURN_DONE)
        slot->failures = 0;
    else
        count_failure(slot);
}

/* Returns when a turn ends, a signal comes, or it is time to look again. */
static void wait_for_turns(struct queue *queue, const sigset_t *child_signal)
{
    sigtimedwait(child_signal, NULL, &(struct timespec){ .tv_nsec = POLL_NS });
    for (size_t i = queue->children.len; i-- > 0;) {
        struct child child = queue->children.items[i];
        int status = 0;
        if (waitpid(child.pid, &status, WNOHANG) == child.pid) {
            VEC_REMOVE(&queue->children, i);
            end_turn(queue, &child, status);
        } else if (child.stopped_ns && os_now_ns() > child.stopped_ns + STOPPING_NS) {
            kill(child.pid, SIGKILL);
        }
    }
}

static bool is_idle(const struct queue *queue)
{
    VEC_EACH(job, &queue->jobs)
        if (wants_turn(job, slot_of(queue, job)) &&
            slot_of(queue, job)->failures < FAILURES_BEFORE_IDLE)
            return false;
    return !queue->children.len;
}

void queue_serve(const struct queue_options *options)
{
    struct queue queue = { .options = options, .claim = -1 };
    uint64_t began_ns = os_now_ns();
    sigset_t child_signal;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child_signal, &queue.usual_mask);
    while (!atomic_load(options->stop) &&
           (!options->time_ns || os_now_ns() - began_ns < options->time_ns)) {
        reload(&queue);
        look_at_jobs(&queue);
        if (options->until_idle && is_idle(&queue))
            break;
        if (!*queue.unreadable.text)
            start_turns(&queue);
        wait_for_turns(&queue, &child_signal);
    }
    VEC_EACH(child, &queue.children)
        stop_child(child);
    while (queue.children.len)
        wait_for_turns(&queue, &child_signal);
    sigprocmask(SIG_SETMASK, &queue.usual_mask, NULL);
    cleanup_close(&queue.claim);
    job_list_free(&queue.jobs);
    VEC_FREE(&queue.slots);
    VEC_FREE(&queue.children);
}
