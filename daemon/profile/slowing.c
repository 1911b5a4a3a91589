#include "daemon/profile/slowing.h"

#include <math.h>

#include "daemon/profile/cpu_meter.h"
#include "daemon/profile/gauge.h"
#include "daemon/profile/halt.h"
#include "daemon/profile/ip_sampler.h"
#include "daemon/profile/mending.h"
#include "schedules/base/mix.h"

#define TICK_NS 20000000
#define FIRST_PHASE_NS 4e6
#define LOOK_NS 700000 /* between samples, where they are taken by stopping */
#define ENOUGH_OF_A_PHASE 0.6
#define MANY_NEWCOMERS 0.25
#define INSTRUCTION_NS 0.15 /* a first guess, on the low side */
#define LEAST_MEASURED_NS 2.5e7

struct slowing {
    const struct slowing_order *order;
    struct supervisor *supervisor;
    struct gauge gauge;
    struct ip_sampler sampler;
    struct cpu_meter meter;
    struct halt halt;
    struct mending mending;
    uint64_t random, own_cpu_then_ns;

    enum phase phase;
    uint64_t began_ns, due_ns, look_due_ns; /* of the phase, by the clock */
    uint64_t cpu_then_ns;
    double wanted_ns; /* of processor time */
    uint32_t stops, looks;

    double parallelism, padded_ns, newcomers;
};

static double own_cpu_ns(const struct slowing *slowing)
{
    return (double)(os_clock_ns(CLOCK_THREAD_CPUTIME_ID) - slowing->own_cpu_then_ns);
}

static struct rewriter *rewriter_of(const struct slowing *slowing)
{
    return &slowing->gauge.padding->rewriter;
}

static bool has_fine_samples(const struct slowing *slowing)
{
    return slowing->sampler.rings.len;
}

static void take_sample(void *context, pid_t pid, remote_addr address)
{
    struct slowing *slowing = context;
    const struct program *program = NULL;
    for (size_t i = 0; slowing->supervisor && !program && i < slowing->supervisor->tasks.len; i++) {
        const struct task *task = slowing->supervisor->tasks.items[i];
        if (task->process && task->process->tracee.pid == pid)
            program = rewriter_program_of(rewriter_of(slowing), task);
    }
    gauge_take_sample(&slowing->gauge, program, address);
}

static void drain(struct slowing *slowing)
{
    ip_sampler_drain(&slowing->sampler, take_sample, slowing);
}

static void end_phase(struct slowing *slowing, uint64_t cpu_now_ns)
{
    const struct calibration *calibration = slowing->order->calibration;
    double raw_ns = (double)(cpu_now_ns - MIN(cpu_now_ns, slowing->cpu_then_ns));
    double cpu_ns = fmax(raw_ns - slowing->stops * calibration->stop_ns, raw_ns / 2);
    double sample_ns = slowing->looks ? cpu_ns / slowing->looks : 0;
    if (has_fine_samples(slowing)) {
        sample_ns = IP_SAMPLER_PERIOD_NS - fmin(calibration->sample_ns, IP_SAMPLER_PERIOD_NS / 2.0);
        cpu_ns *= sample_ns / IP_SAMPLER_PERIOD_NS;
    }
    drain(slowing);
    double newcomers = gauge_end_phase(&slowing->gauge, slowing->phase, cpu_ns, sample_ns);
    slowing->newcomers = fmax(slowing->newcomers, newcomers);
    slowing->padded_ns += slowing->phase == PHASE_PADDED ? raw_ns : 0;
    slowing->parallelism = fmax(raw_ns / (double)(os_now_ns() - slowing->began_ns), 1);
    slowing->cpu_then_ns = cpu_now_ns;
    slowing->stops = slowing->looks = 0;
}

static void replan_if_due(struct slowing *slowing, double actual_ns)
{
    struct gauge *gauge = &slowing->gauge;
    if (!governor_is_epoch_over(&gauge->governor) && slowing->newcomers <= MANY_NEWCOMERS)
        return;
    gauge_replan(gauge, actual_ns);
    slowing->newcomers = 0;
    if (slowing->order->on_progress)
        slowing->order->on_progress(slowing->order->context,
                                    actual_ns / (gauge->governor.ledger.total.native_ns + 1));
}

/* So that a program with a rhythm of its own does not fall into step. */
static double jitter(struct slowing *slowing, double ns)
{
    return ns * (0.75 + (double)mix_below(&slowing->random, 1000) / 2000);
}

static void show_padding(struct slowing *slowing, bool is_on)
{
    padding_show(slowing->gauge.padding, is_on,
                 slowing->halt.held.len == slowing->supervisor->tasks.len);
    VEC_EACH(task, &slowing->halt.held)
        rewriter_settle(rewriter_of(slowing), *task);
}

static void next_phase(struct slowing *slowing, uint64_t cpu_now_ns)
{
    struct gauge *gauge = &slowing->gauge;
    end_phase(slowing, cpu_now_ns);
    slowing->phase = (slowing->phase + 1) % PHASES;
    if (slowing->phase == PHASE_PADDED) {
        replan_if_due(slowing, (double)cpu_now_ns + own_cpu_ns(slowing));
        gauge_choose_resting(gauge);
    }
    if (slowing->phase != PHASE_PLAIN)
        show_padding(slowing, slowing->phase == PHASE_PADDED);
    slowing->wanted_ns =
        governor_phase_ns(&gauge->governor, slowing->phase,
                          (double)cpu_now_ns + own_cpu_ns(slowing), slowing->parallelism);
    if (slowing->phase == PHASE_WARMING)
        slowing->wanted_ns = jitter(slowing, slowing->wanted_ns);
    slowing->began_ns = os_now_ns();
}

/* A phase goes on until the program has had the processor for most of it. */
static void on_halted(struct slowing *slowing)
{
    uint64_t cpu_now_ns = cpu_meter_read(&slowing->meter, slowing->supervisor);
    double had_ns = (double)cpu_now_ns - (double)slowing->cpu_then_ns;
    double wait_ns = (slowing->wanted_ns - had_ns) / slowing->parallelism;
    if (had_ns >= ENOUGH_OF_A_PHASE * slowing->wanted_ns) {
        next_phase(slowing, cpu_now_ns);
        wait_ns = slowing->wanted_ns / slowing->parallelism;
    } else if (!slowing->halt.held.len) { /* it sleeps, perhaps for long */
        wait_ns = fmax(wait_ns, fmin((double)(os_now_ns() - slowing->began_ns) / 8, TICK_NS));
    }
    halt_end(&slowing->halt);
    slowing->due_ns = os_now_ns() + (uint64_t)wait_ns;
}

static void on_tick(struct slowing *slowing)
{
    uint64_t now_ns = os_now_ns();
    drain(slowing);
    if (slowing->halt.is_on)
        return;
    if (now_ns >= slowing->due_ns) {
        halt_begin(&slowing->halt, slowing->supervisor);
    } else if (!has_fine_samples(slowing) && now_ns >= slowing->look_due_ns) {
        double period_ns =
            LOOK_NS * (slowing->phase == PHASE_PADDED ? slowing->gauge.governor.expected : 1);
        slowing->look_due_ns = halt_look(slowing->supervisor)
                                   ? now_ns + (uint64_t)jitter(slowing, period_ns)
                                   : slowing->due_ns;
    }
}

static void on_interrupted(struct slowing *slowing, const struct notice *notice)
{
    slowing->stops++;
    slowing->looks++;
    if (!has_fine_samples(slowing) && (int64_t)notice->regs->orig_rax < 0)
        gauge_take_sample(&slowing->gauge, rewriter_program_of(rewriter_of(slowing), notice->task),
                          notice->regs->rip);
    /* One that was late for the last switch may still be in a padded loop. */
    if (!notice->is_held && slowing->phase != PHASE_PADDED)
        rewriter_settle(rewriter_of(slowing), notice->task);
}

static bool find_named(struct slowing *slowing, const struct notice *notice, size_t first,
                       struct error *err)
{
    named_functions *names = slowing->order->names;
    if (!names)
        return true;
    if (!function_names_find(names, rewriter_of(slowing), notice->task, first, err))
        return false;
    VEC_EACH(named, names)
        VEC_EACH(site, &named->sites)
            gauge_add(&slowing->gauge, *site, slowing->order->factor);
    return true;
}

static void begin(struct slowing *slowing, const struct notice *notice)
{
    slowing->supervisor = notice->supervisor;
    ip_sampler_open(&slowing->sampler, notice->task->tracee.pid);
    slowing->began_ns = os_now_ns();
    slowing->due_ns = slowing->began_ns + (uint64_t)slowing->wanted_ns;
}

static bool notify(void *context, struct notice *notice, struct error *err)
{
    struct slowing *slowing = context;
    struct observer padding = padding_observer(slowing->gauge.padding);
    if (!slowing->supervisor)
        begin(slowing, notice);
    mending_notice(&slowing->mending, notice);
    if (notice->kind == NOTICE_EXEC || notice->kind == NOTICE_THREAD_END)
        drain(slowing);
    const struct program *program = notice->kind == NOTICE_MODULES
                                        ? rewriter_program_of(rewriter_of(slowing), notice->task)
                                        : NULL;
    size_t modules_seen = program ? program->modules_seen : 0;
    if (!padding.notify(padding.context, notice, err) ||
        (program && !find_named(slowing, notice, modules_seen, err)))
        return false;
    cpu_meter_notice(&slowing->meter, notice);
    halt_notice(&slowing->halt, notice);
    if (notice->kind == NOTICE_INTERRUPTED)
        on_interrupted(slowing, notice);
    if (notice->kind == NOTICE_TICK)
        on_tick(slowing);
    if ((notice->kind == NOTICE_TICK || notice->kind == NOTICE_INTERRUPTED) &&
        halt_is_complete(&slowing->halt))
        on_halted(slowing);
    uint64_t next_ns =
        has_fine_samples(slowing) ? slowing->due_ns : MIN(slowing->due_ns, slowing->look_due_ns);
    if (slowing->halt.is_on)
        next_ns = slowing->halt.awaited.len ? slowing->halt.deadline_ns : 0;
    notice->supervisor->next_tick_ns = MIN(notice->supervisor->next_tick_ns, next_ns);
    return true;
}

static void sum_up(struct slowing *slowing, struct slowing_result *result)
{
    struct governor *governor = &slowing->gauge.governor;
    uint64_t cpu_ns = MAX(cpu_meter_read(&slowing->meter, NULL), slowing->cpu_then_ns);
    end_phase(slowing, cpu_ns);
    if (slowing->phase != PHASE_PLAIN)
        governor_end_cycle(governor);
    const struct ledger *ledger = &governor->ledger;
    *result = (struct slowing_result){
        .native_ns = ledger->total.native_ns,
        .native_error_ns = hypot(sqrt(ledger->total.variance), ledger->bias_ns),
        .actual_ns = (double)cpu_ns + own_cpu_ns(slowing),
        .padded_share = slowing->padded_ns / ((double)cpu_ns + 1),
        .is_measured = ledger->is_measured && ledger->total.native_ns >= LEAST_MEASURED_NS,
        .has_fine_samples = has_fine_samples(slowing),
    };
    for (size_t i = 0; i < governor->functions.len; i++) {
        const struct governed *governed = &governor->functions.items[i];
        struct account total = ledger->functions.items[i].total;
        const struct gauged *gauged = &slowing->gauge.functions.items[i];
        struct slowed_function *slowed =
            VEC_PUSH(&result->functions,
                     (struct slowed_function){ gauged->site, governed->factor, total.native_ns,
                                               total.actual_ns, governed->samples,
                                               .native_variance = total.variance,
                                               .level = governor_steady_level(governor, i) });
        if (gauged->padded) {
            slowed->is_refused = gauged->padded->is_refused;
            slowed->size = gauged->padded->size;
            VEC_ASSIGN(&slowed->copies, &gauged->padded->copies);
        }
    }
}

void slowing_result_free(struct slowing_result *result)
{
    VEC_EACH(function, &result->functions)
        VEC_FREE(&function->copies);
    VEC_FREE(&result->functions);
}

bool slowing_run(const struct slowing_order *order, struct runner_order run,
                 struct slowing_result *result, struct runner_outcome *outcome, struct error *err)
{
    bool is_whole = !order->functions.len && !(order->names && order->names->len);
    struct slowing slowing = {
        .order = order,
        .gauge = { .padding = padding_new(order->style),
                   .governor = governor_new(is_whole ? order->factor : 0,
                                            order->calibration->filler_ns[order->style.filler] /
                                                INSTRUCTION_NS) },
        .own_cpu_then_ns = os_clock_ns(CLOCK_THREAD_CPUTIME_ID),
        .phase = PHASE_PLAIN,
        .wanted_ns = FIRST_PHASE_NS,
        .parallelism = 1,
    };
    slowing.gauge.padding->counts_blocks = true;
    slowing.gauge.padding->is_on = false;
    VEC_EACH(function, &order->functions)
        gauge_add(&slowing.gauge, function->site, function->factor);
    run.observers[RUNNER_MAX_OBSERVERS - 1] = (struct observer){ notify, &slowing };
    run.tick_ns = TICK_NS;
    bool ok = runner_run(&run, outcome, err);
    slowing.supervisor = NULL;
    if (ok)
        sum_up(&slowing, result);
    gauge_free(&slowing.gauge);
    ip_sampler_close(&slowing.sampler);
    cpu_meter_free(&slowing.meter);
    halt_free(&slowing.halt);
    mending_free(&slowing.mending);
    return ok;
}
