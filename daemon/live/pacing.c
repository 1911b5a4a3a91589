#include "daemon/live/pacing.h"

#include "daemon/timing.h"

/* The processor time after which threads that never sleep must share their turn. */
#define TURN_CPU_NS 5000000
/* The same for a hold, in a program that is known to spin and in any other. */
#define SPINNING_HOLD_CPU_NS 20000000
#define HOLD_CPU_NS 200000000
#define MAX_SLACK_NS 500000000
/* A deadlock must last this long, with no processor time used. */
#define DEADLOCK_NS 20000000
#define SHORTEST_PERIOD_NS 100000
#define LONGEST_PERIOD_NS 5000000

uint64_t pacing_slack_ns(const struct live_run *run)
{
    uint64_t slack_ns = MIN(MAX_SLACK_NS, live_run_target(run)->max_stall_ns / 2);
    return run->order->pace == PACE_TURNS ? MAX(slack_ns, 1) : 0;
}

void pacing_note_progress(struct live_run *run)
{
    run->pacing.turn_ns = os_now_ns();
    run->pacing.turn_cpu_ns = run->pacing.cpu_ns;
    run->pacing.stuck_since_ns = run->pacing.quiet_ns = 0;
}

long pacing_period_ns(const struct live_run *run)
{
    uint64_t period_ns = (os_now_ns() - run->pacing.turn_ns) / 8;
    if (run->order->pace == PACE_SERVED)
        return LONGEST_PERIOD_NS;
    return (long)MIN(MAX(period_ns, SHORTEST_PERIOD_NS), LONGEST_PERIOD_NS);
}

static void let_go(struct live_run *run, struct task *task)
{
    if (task->phase == TASK_UNBORN) {
        task->record->stall_ns = os_now_ns() - task->born_ns;
        task->phase = TASK_RUNNING;
        task_resume(task, 0);
    } else {
        commons_release(task->record);
    }
    pacing_note_progress(run);
}

void pacing_note_birth(struct live_run *run, struct task *task)
{
    task->phase = TASK_UNBORN;
    task->born_ns = os_now_ns();
    if (run->order->pace != PACE_TURNS)
        let_go(run, task);
}

uint64_t pacing_stall_ns(const struct live_run *run)
{
    uint64_t longest_ns = run->pacing.ended_stall_ns, now_ns = os_now_ns();
    VEC_EACH(task, &run->supervisor.tasks) {
        const struct rf_live_thread *record = (*task)->record;
        uint64_t stall_ns = record ? record->stall_ns : 0;
        if ((*task)->phase == TASK_UNBORN)
            stall_ns = now_ns - (*task)->born_ns;
        else if (record && record->state != RF_LIVE_RUNNING)
            stall_ns += now_ns - MIN(now_ns, record->since_ns);
        longest_ns = MAX(longest_ns, stall_ns);
    }
    return longest_ns;
}

static bool is_delayed(const struct task *task)
{
    return task->phase == TASK_UNBORN ||
           (task->phase == TASK_RUNNING && task->record->state != RF_LIVE_RUNNING);
}

/* The most awake of the threads that we are not delaying. */
static enum activity look_at_threads(struct live_run *run)
{
    enum activity least = ACTIVITY_GONE;
    size_t first = run->pacing.last_busy;
    for (size_t i = 0; i < run->supervisor.tasks.len && least != ACTIVITY_BUSY; i++) {
        struct task *task =
            run->supervisor.tasks
                .items[run->pacing.last_busy = (first + i) % run->supervisor.tasks.len];
        enum activity activity = is_delayed(task)              ? ACTIVITY_GONE
                                 : task->phase == TASK_RUNNING ? task_look(task)
                                                               : ACTIVITY_BUSY;
        least = MIN(least, activity);
    }
    /* A thread that is stopped for us looks as if it were asleep. */
    return least != ACTIVITY_BUSY && supervisor_has_news() ? ACTIVITY_BUSY : least;
}

static uint64_t read_new_cpu_ns(struct live_run *run)
{
    uint64_t new_ns = 0;
    VEC_EACH(process, &run->supervisor.processes) {
        uint64_t cpu_ns;
        if (!timing_process_cpu_ns((*process)->tracee.pid, &cpu_ns))
            continue;
        new_ns += cpu_ns - MIN(cpu_ns, (*process)->cpu_ns);
        (*process)->cpu_ns = cpu_ns;
    }
    return new_ns;
}

/* Who is next, by the base policy: the last to give way, then the first unborn, then the oldest
 * hold.
 */
struct queue {
    struct task *giving_way, *unborn, *held;
};

static struct queue read_queue(struct live_run *run)
{
    struct queue queue = { 0 };
    VEC_EACH(entry, &run->supervisor.tasks) {
        struct task *task = *entry;
        if (!is_delayed(task))
            continue;
        if (task->phase == TASK_UNBORN) {
            queue.unborn = queue.unborn ?: task;
            continue;
        }
        if (task->ticket != task->record->ticket) {
            task->ticket = task->record->ticket;
            task->ticket_sleep_ns = run->pacing.sleep_ns;
            task->ticket_cpu_ns = run->pacing.cpu_ns;
            pacing_note_progress(run);
        }
        if (task->record->state == RF_LIVE_HELD &&
            (!queue.held || task->ticket < queue.held->ticket))
            queue.held = task;
        else if (task->record->state != RF_LIVE_HELD &&
                 (!queue.giving_way || task->ticket > queue.giving_way->ticket))
            queue.giving_way = task;
    }
    return queue;
}

/* A limit is in virtual time, which passes while threads sleep and hardly while they compute. */
static bool has_expired(const struct live_run *run, const struct task *task)
{
    const struct plan *plan = run->order->plan;
    uint32_t index = task->record->slowdown;
    return index >= plan->slowdowns.len ||
           run->pacing.sleep_ns - task->ticket_sleep_ns >= plan->slowdowns.items[index].limit_ns ||
           run->pacing.cpu_ns - task->ticket_cpu_ns >=
               (run->order->setting->yields.len ? SPINNING_HOLD_CPU_NS : HOLD_CPU_NS);
}

static struct task *next_to_go(const struct live_run *run, struct queue queue, enum activity least)
{
    const struct pacing *pacing = &run->pacing;
    struct task *next = queue.giving_way ?: queue.unborn;
    if (next && (least != ACTIVITY_BUSY || pacing->cpu_ns - pacing->turn_cpu_ns >= TURN_CPU_NS))
        return next;
    if (queue.unborn && pacing->looked_ns - queue.unborn->born_ns >= pacing_slack_ns(run))
        return queue.unborn;
    if (least >= ACTIVITY_WAITING && run->order->pace != PACE_SERVED)
        return queue.held;
    for (size_t i = 0; run->order->pace == PACE_TURNS && i < run->supervisor.tasks.len; i++) {
        struct task *task = run->supervisor.tasks.items[i];
        if (task->phase == TASK_RUNNING && task->record->state == RF_LIVE_HELD &&
            task->ticket == task->record->ticket && has_expired(run, task))
            return task;
    }
    return NULL;
}

enum pacing_state pacing_look(struct live_run *run)
{
    struct pacing *pacing = &run->pacing;
    enum activity least = look_at_threads(run);
    uint64_t now_ns = os_now_ns(), passed_ns = now_ns - pacing->looked_ns;
    uint64_t new_cpu_ns = read_new_cpu_ns(run);
    bool was_quiet = pacing->quiet_ns > 0;
    pacing->looked_ns = now_ns;
    pacing->cpu_ns += new_cpu_ns;
    pacing->quiet_ns = least == ACTIVITY_BUSY ? 0 : pacing->quiet_ns + passed_ns;

    struct queue queue = read_queue(run);
    if (least == ACTIVITY_TIMED && was_quiet && !queue.giving_way && !queue.unborn)
        pacing->sleep_ns += passed_ns - MIN(passed_ns, new_cpu_ns);
    bool is_delaying = queue.giving_way || queue.unborn || queue.held;
    /* Threads may also sleep where we cannot tell, so real time counts for a little. */
    if (!is_delaying)
        run->outcome->clock_ns +=
            least == ACTIVITY_BUSY ? MIN(passed_ns, MAX(new_cpu_ns, passed_ns / 16)) : passed_ns;
    struct task *next = next_to_go(run, queue, least);
    if (next)
        let_go(run, next);
    /* A timer's signal could still wake a thread. */
    if (is_delaying || least != ACTIVITY_STUCK || new_cpu_ns || run->has_timer)
        pacing->stuck_since_ns = 0;
    else if (!pacing->stuck_since_ns)
        pacing->stuck_since_ns = now_ns;
    else if (now_ns - pacing->stuck_since_ns >= DEADLOCK_NS)
        return PACING_DEADLOCKED;
    return is_delaying || least == ACTIVITY_BUSY ? PACING_BUSY : PACING_QUIET;
}
