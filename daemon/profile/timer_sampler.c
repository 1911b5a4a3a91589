#include "daemon/profile/timer_sampler.h"

#include "daemon/profile/snapshot.h"
#include "schedules/base/mix.h"

#define SECOND_NS 1000000000

/* A timer outlives its thread, and counts against RLIMIT_SIGPENDING until another deletes it. */
struct thread_timer {
    const struct process *process;
    const struct task *task; /* NULL once it has ended */
    long id;
};

struct timer_sampler {
    struct timer_sampler_terms terms;
    uint64_t tick_ns, period_ns, random, missed_threads;
    VEC(struct thread_timer) timers;
    struct rf_sample *sample;
};

struct timer_sampler *timer_sampler_new(struct timer_sampler_terms terms)
{
    struct timer_sampler *sampler = must_alloc(1, sizeof *sampler);
    struct timespec tick = { 0 };
    clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    sampler->terms = terms;
    sampler->tick_ns = (uint64_t)tick.tv_nsec;
    sampler->period_ns = MAX(SECOND_NS / terms.rate_hz, sampler->tick_ns);
    sampler->sample = snapshot_new();
    return sampler;
}

void timer_sampler_free(struct timer_sampler *sampler)
{
    if (!sampler)
        return;
    VEC_FREE(&sampler->timers);
    free(sampler->sample);
    free(sampler);
}

static void forget_timers(struct timer_sampler *sampler, const struct process *process)
{
    for (size_t i = sampler->timers.len; i-- > 0;)
        if (!process || sampler->timers.items[i].process == process)
            VEC_REMOVE(&sampler->timers, i);
}

static long take_stale_timer(struct timer_sampler *sampler, const struct process *process)
{
    for (size_t i = sampler->timers.len; i-- > 0;) {
        struct thread_timer timer = sampler->timers.items[i];
        if (timer.process == process && !timer.task) {
            VEC_REMOVE(&sampler->timers, i);
            return timer.id;
        }
    }
    return -1;
}

static void start_timer(struct timer_sampler *sampler, const struct task *task)
{
    struct user_regs_struct regs;
    struct error ignored;
    if (!tracee_get_registers(&task->tracee, &regs, &ignored))
        return;
    regs.rip = commons_agent_entries()->start_timer;
    regs.rsp = (regs.rsp - RF_LIVE_RED_ZONE) & ~15ULL;
    regs.orig_rax = -1ULL;
    /* So that even a thread that lives for less than a period has its fair chance. */
    regs.rdi = 1 + mix_below(&sampler->random, sampler->period_ns - sampler->tick_ns + 1);
    regs.rsi = sampler->period_ns;
    regs.rdx = (uint64_t)take_stale_timer(sampler, task->process);
    long id = task->process->code->memory ? task_call(task, &regs) : -ENOSYS;
    if (id >= 0)
        VEC_PUSH(&sampler->timers, (struct thread_timer){ task->process, task, id });
    else if (id != -ESRCH)
        sampler->missed_threads++;
}

static void take_sample(struct timer_sampler *sampler, struct notice *notice)
{
    const siginfo_t *info = notice->info;
    if (info->si_signo != SIGSTOP || info->si_code != SI_TIMER ||
        info->si_int != RF_LIVE_TIMER_MARK)
        return;
    notice->is_taken = notice->is_held = true;
    snapshot_take(sampler->sample, notice->task, notice->regs, sampler->terms.stack_bytes);
    task_resume(notice->task, 0);
    sampler->sample->weight_ns = sampler->period_ns * (1 + (uint64_t)info->si_overrun);
    sampler->terms.on_sample(sampler->terms.context, notice->task, sampler->sample);
}

static bool notify(void *context, struct notice *notice, struct error *err)
{
    (void)err;
    struct timer_sampler *sampler = context;
    switch (notice->kind) {
    case NOTICE_EXEC: /* which has deleted them; a run that was cut short may have left others */
        forget_timers(sampler, notice->supervisor->threads == 1 ? NULL : notice->process);
        start_timer(sampler, notice->task);
        break;
    case NOTICE_BIRTH:
        start_timer(sampler, notice->task);
        break;
    case NOTICE_SIGNAL:
        take_sample(sampler, notice);
        break;
    case NOTICE_THREAD_END:
        VEC_EACH(timer, &sampler->timers)
            if (timer->task == notice->task)
                timer->task = NULL;
        break;
    case NOTICE_PROCESS_END:
        forget_timers(sampler, notice->process);
        break;
    default:
        break;
    }
    return true;
}

struct observer timer_sampler_observer(struct timer_sampler *sampler)
{
    return (struct observer){ notify, sampler };
}

uint64_t timer_sampler_rate_hz(const struct timer_sampler *sampler)
{
    return (SECOND_NS + sampler->period_ns / 2) / sampler->period_ns;
}

uint64_t timer_sampler_missed_threads(const struct timer_sampler *sampler)
{
    return sampler->missed_threads;
}
