#include "daemon/profile/causal/pauser.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "daemon/profile/mending.h"
#include "schedules/base/mix.h"

#define GATHERING_NS 4000000
#define LONGEST_LAG_NS 100000   /* from a stop until it is reported; more than that was a sleep */
#define SHORTEST_PAUSE_NS 30000 /* less is left owing */
#define WAKING_NS 50000         /* a thread that has run for less is still waking, or being born */
#define FEW_THREADS 16
#define ROUND_COSTS_PER_PERIOD 5
#define MAX_STRETCH 2
#define MAX_OPEN_FILES 256

enum watch_state {
    WATCH_RUNNING,
    WATCH_ASLEEP,   /* until somebody wakes it */
    WATCH_TIMED,    /* asleep with a timeout, and it will stop as its call returns */
    WATCH_WRITING,  /* the remainder of a write that a round cut short */
    WATCH_CALLED,   /* told to stop */
    WATCH_GATHERED, /* stopped until the round closes */
    WATCH_PAUSED,
};

/* The three fields of /proc/TID/schedstat. */
struct schedstat {
    uint64_t running_ns, waiting_ns, slices;
};

struct watch {
    struct task *task;
    enum watch_state state;
    bool is_awaited, was_woken, has_entered_call;
    int schedstat_fd;      /* or -1, if it is opened each time */
    struct schedstat seen; /* at the latest round that found it asleep or gathered it */
    uint64_t seen_ns;
    struct schedstat called; /* when it was told to stop */
    uint64_t sampled_ns;     /* its processor time at its latest sample */
    bool was_sampled, was_crowded;
    struct user_regs_struct regs; /* if gathered; if timed, those of its call */
    /* The delay that it owed at `seen_ns`, with all that has been added. Payments are taken off
     * when it is next gathered, since only then is it known what they came to. */
    int64_t owed_ns;
    uint64_t held_ns;    /* since `seen_ns`, in stops that have ended */
    uint64_t stopped_ns; /* when the present one began */
    double saved_ns;     /* in this round */
};

struct pauser {
    struct pauser_terms terms;
    struct mending mending;
    VEC(struct watch) watches;
    uint64_t opened_ns;    /* of the round, or 0 between rounds */
    uint64_t roll_call_ns; /* when to see why some have not stopped */
    uint64_t closed_ns, next_round_ns, interval_ns, round_cost_ns;
    uint64_t delay_ns;
    struct processor_use use;
    uint64_t sleepers_ran_ns; /* of the threads that this round found asleep again */
    int64_t lateness_ns;      /* the most that one of them has overpaid */
    size_t sleepers;
};

/* Who is about in one round. */
struct census {
    size_t awake, concerned; /* the second also counts those that are paused or will pay later */
    size_t processors;       /* that the gathered threads may use */
    uint64_t longest_saved_ns;
    size_t tireless; /* have wanted a processor ever since the last round */
    double work_ns;  /* processor time since then, less what was saved */
};

struct pauser *pauser_new(struct pauser_terms terms)
{
    struct pauser *pauser = must_alloc(1, sizeof *pauser);
    pauser->terms = terms;
    pauser->interval_ns = terms.period_ns;
    return pauser;
}

void pauser_free(struct pauser *pauser)
{
    VEC_EACH(watch, &pauser->watches)
        cleanup_close(&watch->schedstat_fd);
    mending_free(&pauser->mending);
    VEC_FREE(&pauser->watches);
    free(pauser);
}

static struct watch *watch_of(struct pauser *pauser, const struct task *task)
{
    VEC_EACH(watch, &pauser->watches)
        if (watch->task == task)
            return watch;
    return NULL;
}

static struct schedstat read_schedstat(const struct watch *watch)
{
    char text[96] = "", *at = text;
    if (watch->schedstat_fd < 0 ? !task_read_proc(watch->task, "schedstat", text, sizeof text)
                                : pread(watch->schedstat_fd, text, sizeof text - 1, 0) <= 0)
        return watch->seen;
    struct schedstat stat;
    stat.running_ns = strtoull(at, &at, 10);
    stat.waiting_ns = strtoull(at, &at, 10);
    stat.slices = strtoull(at, &at, 10);
    return stat;
}

/* proc(5): 'R' if it can run, 'S' if asleep, 'D' in a wait that no signal ends, and so on. */
static char read_state(const struct task *task)
{
    char text[64];
    AUTO_FREE char *name = must_format("task/%d/stat", task->tracee.pid);
    const char *end = task_read_proc(task, name, text, sizeof text) ? strrchr(text, ')') : NULL;
    return end && end[1] ? end[2] : 'X';
}

static void begin_watch(struct pauser *pauser, struct task *task)
{
    struct error ignored;
    struct watch *watch =
        VEC_PUSH(&pauser->watches, (struct watch){ .task = task, .schedstat_fd = -1 });
    if (pauser->watches.len <= MAX_OPEN_FILES)
        watch->schedstat_fd = tracee_open(&task->tracee, "schedstat", O_RDONLY, &ignored);
    watch->seen = read_schedstat(watch);
    watch->seen_ns = os_now_ns();
    watch->sampled_ns = watch->seen.running_ns;
    task->steps_calls = false;
}

static void end_watch(struct pauser *pauser, const struct task *task)
{
    struct watch *watch = watch_of(pauser, task);
    if (!watch)
        return;
    cleanup_close(&watch->schedstat_fd);
    *watch = pauser->watches.items[--pauser->watches.len];
}

static void credit(struct watch *watch, struct schedstat now)
{
    watch->owed_ns = 0;
    watch->held_ns = 0;
    watch->seen = now;
    watch->seen_ns = os_now_ns();
}

static uint64_t release_time_ns(const struct watch *watch)
{
    return watch->stopped_ns + (uint64_t)MAX(watch->owed_ns - (int64_t)watch->held_ns, 0);
}

/* For a thread that is stopped. */
static void release_if_paid(struct watch *watch)
{
    uint64_t now_ns = os_now_ns();
    watch->state = WATCH_PAUSED;
    if (now_ns + SHORTEST_PAUSE_NS > release_time_ns(watch)) {
        watch->state = WATCH_RUNNING;
        watch->held_ns += now_ns - watch->stopped_ns;
        task_resume(watch->task, 0);
    }
}

static void call(const struct watch *watch)
{
    ptrace(PTRACE_INTERRUPT, watch->task->tracee.pid, NULL, NULL);
}

/* Of a thread that has fallen asleep since the last round. */
static int64_t overpayment_ns(const struct watch *watch, struct schedstat now)
{
    uint64_t waited_ns = watch->was_crowded ? 0 : now.waiting_ns - watch->seen.waiting_ns;
    return watch->state == WATCH_RUNNING ? (int64_t)(watch->held_ns + waited_ns) - watch->owed_ns
                                         : 0;
}

/* Sleepers are left alone unless they have a timeout. */
static void look_at(struct pauser *pauser, struct watch *watch)
{
    struct schedstat now = read_schedstat(watch);
    bool has_slept_on = watch->state == WATCH_ASLEEP && now.slices == watch->seen.slices;
    /* Only its state tells of one that has been woken but has yet to run, and that is dear. */
    if (has_slept_on && pauser->watches.len > FEW_THREADS)
        return;
    char state = read_state(watch->task);
    if (has_slept_on && state != 'R')
        return;
    if (state == 'Z' || state == 'X' ||
        (state == 'S' && task_look(watch->task) != ACTIVITY_TIMED)) {
        watch->state = WATCH_ASLEEP;
        pauser->lateness_ns = MAX(pauser->lateness_ns, overpayment_ns(watch, now));
        pauser->sleepers++;
        pauser->sleepers_ran_ns += now.running_ns - watch->seen.running_ns;
        credit(watch, now);
    } else {
        watch->was_woken = watch->state == WATCH_ASLEEP;
        watch->state = WATCH_CALLED;
        watch->is_awaited = state == 'R';
        watch->called = now;
    }
}

static void open_round(struct pauser *pauser)
{
    pauser->sleepers = pauser->sleepers_ran_ns = 0;
    pauser->lateness_ns = 0;
    VEC_EACH(watch, &pauser->watches)
        if (watch->state == WATCH_RUNNING || watch->state == WATCH_ASLEEP)
            look_at(pauser, watch);
    pauser->opened_ns = os_now_ns();
    pauser->roll_call_ns = pauser->opened_ns + GATHERING_NS;
    VEC_EACH(watch, &pauser->watches) {
        /* Whoever woke it has probably gone to sleep since, and had been delayed too much. */
        if (watch->was_woken)
            watch->owed_ns -= pauser->lateness_ns;
        watch->was_woken = false;
        if (watch->state == WATCH_CALLED)
            call(watch);
    }
}

static struct census take_census(const struct pauser *pauser)
{
    struct census census = { .work_ns = (double)pauser->sleepers_ran_ns };
    cpu_set_t all = { 0 }, allowed;
    VEC_EACH(watch, &pauser->watches) {
        census.awake += watch->state == WATCH_GATHERED || watch->state == WATCH_CALLED;
        census.tireless += watch->state == WATCH_PAUSED;
        census.concerned += watch->state != WATCH_ASLEEP;
        if (watch->state == WATCH_GATHERED &&
            sched_getaffinity(watch->task->tracee.pid, sizeof allowed, &allowed) == 0)
            CPU_OR(&all, &all, &allowed);
    }
    census.processors = (size_t)CPU_COUNT(&all) ?: CPU_SETSIZE;
    return census;
}

/* All the time that it has lost since it was last seen, and would not have lost natively: stopped,
 * or waiting for a processor that the supervisor or some other program had. */
static uint64_t measure_payment(struct pauser *pauser, struct watch *watch, struct schedstat now,
                                struct census *census, uint64_t now_ns)
{
    uint64_t ran_ns = now.running_ns - watch->seen.running_ns;
    uint64_t waited_ns = now.waiting_ns - watch->seen.waiting_ns;
    uint64_t held_ns = watch->held_ns + (now_ns - watch->stopped_ns);
    int64_t lag_ns = (int64_t)(now_ns - watch->seen_ns - ran_ns - waited_ns - held_ns);
    bool is_crowded = census->awake > census->processors;
    if (is_crowded || watch->was_crowded)
        waited_ns = 0;
    else if (census->awake + pauser->sleepers > census->processors)
        waited_ns -= MIN(waited_ns, pauser->sleepers_ran_ns);
    watch->was_crowded = is_crowded;
    census->tireless += lag_ns < LONGEST_LAG_NS;
    census->work_ns += (double)ran_ns;
    pauser->use.running_ns += ran_ns;
    pauser->use.kept_waiting_ns += waited_ns;
    return (uint64_t)MAX((int64_t)(held_ns + waited_ns) + (lag_ns < LONGEST_LAG_NS ? lag_ns : 0),
                         0);
}

/* A thread that has been woken and waits for a processor is in its call, but spends no time there.
 */
static bool is_waking(const struct watch *watch, struct schedstat now)
{
    enum activity activity = task_activity_in_call(&watch->regs);
    return (long)watch->regs.orig_rax >= 0 &&
           (now.running_ns < watch->seen.running_ns + WAKING_NS ||
            ((activity == ACTIVITY_STUCK || activity == ACTIVITY_TIMED) &&
             now.slices != watch->called.slices));
}

static void take_sample(struct pauser *pauser, struct watch *watch, struct census *census)
{
    struct schedstat now = read_schedstat(watch);
    uint64_t now_ns = os_now_ns();
    watch->owed_ns -= (int64_t)measure_payment(pauser, watch, now, census, now_ns);
    bool was_waking = is_waking(watch, now);
    watch->seen = now;
    watch->seen_ns = watch->stopped_ns = now_ns;
    watch->held_ns = 0;
    if (was_waking)
        return;
    struct pauser_sample sample = { watch->task, &watch->regs, now.running_ns - watch->sampled_ns,
                                    census->concerned == 1 };
    /* It also stands for the threads that ended before any round met them. */
    if (!watch->was_sampled && sample.weight_ns > WAKING_NS)
        sample.weight_ns = MAX(sample.weight_ns, pauser->interval_ns);
    watch->was_sampled = true;
    watch->sampled_ns = now.running_ns;
    watch->saved_ns =
        (double)sample.weight_ns * pauser->terms.on_sample(pauser->terms.context, &sample);
}

/* Returns by how much all threads must be delayed. Those that are sped up are let off some of it,
 * during which they run side by side as far as there are processors. */
static uint64_t take_samples(struct pauser *pauser, struct census *census)
{
    double longest_ns = 0, total_ns = 0;
    VEC_EACH(watch, &pauser->watches) {
        watch->saved_ns = 0;
        if (watch->state == WATCH_GATHERED)
            take_sample(pauser, watch, census);
        longest_ns = MAX(longest_ns, watch->saved_ns);
        total_ns += watch->saved_ns;
    }
    census->longest_saved_ns = census->concerned > 1 ? (uint64_t)longest_ns : 0;
    census->work_ns -= total_ns;
    double stretch = MAX(1, total_ns / (double)census->processors / MAX(longest_ns, 1));
    int64_t ahead_ns = 0;
    VEC_EACH(watch, &pauser->watches) {
        watch->owed_ns -= (int64_t)(watch->saved_ns * stretch);
        if (watch->state == WATCH_GATHERED)
            ahead_ns = MAX(ahead_ns, -watch->owed_ns);
    }
    return (uint64_t)ahead_ns;
}

/* Each stop costs a thread a little processor time, which cannot be told from its work. So the
 * pause is added to the interval, and paused threads stop no more often for their work than at the
 * baseline. */
static void plan_next_round(struct pauser *pauser, uint64_t cost_ns, uint64_t pause_ns)
{
    cost_ns = MIN(cost_ns, 2 * pauser->interval_ns / ROUND_COSTS_PER_PERIOD);
    pauser->round_cost_ns = (pauser->round_cost_ns * 7 + cost_ns) / 8;
    pauser->interval_ns =
        MAX(pauser->terms.period_ns, pauser->round_cost_ns * ROUND_COSTS_PER_PERIOD);
    /* Uneven, or rounds could fall into step with the program. */
    pauser->next_round_ns = os_now_ns() + MIN(pause_ns, MAX_STRETCH * pauser->interval_ns) +
                            pauser->interval_ns * 3 / 4 +
                            mix_below(&pauser->terms.seed, pauser->interval_ns / 2);
}

/* With more threads than processors a pause may cost nothing, as another thread takes the
 * processor. Pauses then only share the work out, and virtual time is that work spread over the
 * processors. */
static int64_t time_to_take_off(const struct pauser *pauser, const struct census *census,
                                uint64_t pause_ns, uint64_t now_ns)
{
    if (census->tireless <= census->processors || !pauser->closed_ns)
        return (int64_t)pause_ns;
    return (int64_t)(now_ns - pauser->closed_ns) -
           (int64_t)(census->work_ns / (double)census->processors);
}

static bool close_round(struct pauser *pauser, struct supervisor *supervisor, struct error *err)
{
    struct census census = take_census(pauser);
    uint64_t pause_ns = take_samples(pauser, &census), now_ns = os_now_ns();
    uint64_t delay_ns = (uint64_t)MAX(time_to_take_off(pauser, &census, pause_ns, now_ns), 0);
    plan_next_round(pauser, now_ns - pauser->opened_ns, census.longest_saved_ns);
    pauser->closed_ns = now_ns;
    pauser->opened_ns = 0;
    pauser->delay_ns += delay_ns;
    if (!pauser->terms.on_round(pauser->terms.context, supervisor, err))
        return false;
    VEC_EACH(watch, &pauser->watches) {
        watch->is_awaited = false;
        if (watch->state != WATCH_ASLEEP)
            watch->owed_ns += (int64_t)(watch->state == WATCH_TIMED ? delay_ns : pause_ns);
        if (watch->state == WATCH_GATHERED)
            watch->state = WATCH_PAUSED;
    }
    return true;
}

/* One that comes late gets a round of its own, or its time in the kernel would go to a later line.
 */
static void gather(struct pauser *pauser, struct watch *watch, struct notice *notice)
{
    notice->is_held = true;
    watch->state = WATCH_GATHERED;
    watch->stopped_ns = os_now_ns();
    if (!pauser->opened_ns)
        open_round(pauser);
}

static void on_interrupted(struct pauser *pauser, struct watch *watch, struct notice *notice)
{
    watch->is_awaited = false;
    watch->regs = *notice->regs;
    if (watch->task->steps_calls) {
        watch->state = WATCH_WRITING;
    } else if (!task_will_restart(notice->regs)) {
        gather(pauser, watch, notice);
    } else if (task_activity_in_call(notice->regs) == ACTIVITY_TIMED) {
        watch->state = WATCH_TIMED;
        watch->has_entered_call = false;
        watch->task->steps_calls = true;
    } else {
        watch->state = WATCH_RUNNING;
        credit(watch, read_schedstat(watch));
    }
}

static bool has_timed_out(uint64_t call_number, long result)
{
    return result == (call_number == SYS_futex             ? -ETIMEDOUT
                      : call_number == SYS_rt_sigtimedwait ? -EAGAIN
                                                           : 0);
}

static void on_call_step(struct watch *watch, struct notice *notice)
{
    if (!watch->has_entered_call) {
        watch->has_entered_call = true;
        return;
    }
    watch->task->steps_calls = false;
    if (!has_timed_out(watch->regs.orig_rax, (long)notice->regs->rax))
        credit(watch, read_schedstat(watch));
    notice->is_held = true;
    watch->state = WATCH_PAUSED;
    watch->stopped_ns = os_now_ns();
}

/* All wait for a thread that has no processor, but not for one that is at work in the kernel. */
static bool is_gathering(struct pauser *pauser)
{
    bool is_roll_call = os_now_ns() >= pauser->roll_call_ns, is_any_awaited = false;
    if (is_roll_call)
        pauser->roll_call_ns = os_now_ns() + GATHERING_NS;
    VEC_EACH(watch, &pauser->watches) {
        if (watch->is_awaited && is_roll_call)
            watch->is_awaited =
                read_state(watch->task) == 'R' &&
                read_schedstat(watch).running_ns < watch->called.running_ns + GATHERING_NS / 2;
        is_any_awaited |= watch->is_awaited;
    }
    return is_any_awaited;
}

/* Returns when the next is due. */
static uint64_t release_due(struct pauser *pauser)
{
    uint64_t next_ns = UINT64_MAX;
    VEC_EACH(watch, &pauser->watches) {
        if (watch->state == WATCH_PAUSED)
            release_if_paid(watch);
        if (watch->state == WATCH_PAUSED)
            next_ns = MIN(next_ns, release_time_ns(watch));
    }
    return next_ns;
}

static bool advance(struct pauser *pauser, struct supervisor *supervisor, struct error *err)
{
    if (!pauser->opened_ns && os_now_ns() >= pauser->next_round_ns)
        open_round(pauser);
    if (pauser->opened_ns && !is_gathering(pauser) && !close_round(pauser, supervisor, err))
        return false;
    uint64_t due_ns = pauser->opened_ns ? pauser->roll_call_ns : release_due(pauser);
    supervisor->next_tick_ns = pauser->opened_ns ? due_ns : MIN(due_ns, pauser->next_round_ns);
    return true;
}

static bool notify(void *context, struct notice *notice, struct error *err)
{
    struct pauser *pauser = context;
    struct watch *watch = notice->task ? watch_of(pauser, notice->task) : NULL;
    mending_notice(&pauser->mending, notice);
    switch (notice->kind) {
    case NOTICE_EXEC:
        if (access("/proc/self/schedstat", R_OK) < 0)
            return fail_errno(err, "this kernel does not tell how long each thread has run "
                                   "(it needs CONFIG_SCHED_INFO): /proc/self/schedstat");
        /* falls through */
    case NOTICE_BIRTH:
        end_watch(pauser, notice->task);
        begin_watch(pauser, notice->task);
        return true;
    case NOTICE_THREAD_END:
        end_watch(pauser, notice->task);
        return !pauser->opened_ns || advance(pauser, notice->supervisor, err);
    case NOTICE_INTERRUPTED:
        if (!watch || watch->state != WATCH_CALLED)
            return true;
        on_interrupted(pauser, watch, notice);
        break;
    case NOTICE_CALL_STEP:
        if (watch && watch->state == WATCH_TIMED) {
            on_call_step(watch, notice);
        } else if (watch && watch->state == WATCH_WRITING && !watch->task->steps_calls) {
            watch->regs = *notice->regs;
            watch->owed_ns = 0; /* its reader has paid */
            gather(pauser, watch, notice);
        }
        break;
    case NOTICE_TICK:
        break;
    default: /* ptrace(2): any other stop takes the place of an interruption */
        if (watch && watch->state == WATCH_CALLED)
            call(watch);
        if (watch && watch->state == WATCH_WRITING && !watch->task->steps_calls) {
            watch->state = WATCH_RUNNING;
            credit(watch, read_schedstat(watch));
        }
        return true;
    }
    return advance(pauser, notice->supervisor, err);
}

struct observer pauser_observer(struct pauser *pauser)
{
    return (struct observer){ notify, pauser };
}

uint64_t pauser_delay_ns(const struct pauser *pauser)
{
    return pauser->delay_ns;
}

struct processor_use pauser_processor_use(const struct pauser *pauser)
{
    return pauser->use;
}
