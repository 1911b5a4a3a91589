#include "daemon/profile/sampling.h"

#include <assert.h>

#include "daemon/profile/intrusion.h"
#include "daemon/profile/kernel_watch.h"
#include "daemon/profile/recorder.h"
#include "daemon/profile/sampling_cost.h"
#include "daemon/profile/timer_sampler.h"

#define DRAINING_NS 20000000

struct sampling {
    struct kernel_watch watch;   /* if it has a sampler, */
    struct timer_sampler *timer; /* this is NULL */
    struct recorder *recorder;   /* these three during a run */
    struct profile *profile;
    uint64_t stops;
};

static void on_kernel_sample(void *context, struct live_code *code, const struct rf_sample *sample)
{
    struct sampling *sampling = context;
    recorder_add(sampling->recorder, code, sample, sampling->profile);
}

static void on_timer_sample(void *context, const struct task *task, const struct rf_sample *sample)
{
    ((struct sampling *)context)->stops++;
    on_kernel_sample(context, task->process->code, sample);
}

struct sampling *sampling_new(const char *sampler, uint64_t rate_hz, struct error *err)
{
    AUTO_FREE struct sampling *sampling = must_alloc(1, sizeof *sampling);
    rate_hz = rate_hz ?: SAMPLING_DEFAULT_HZ;
    sampling->watch = (struct kernel_watch){ .rate_hz = (uint32_t)rate_hz,
                                             .on_sample = on_kernel_sample,
                                             .context = sampling };
    bool may_use_bpf = !sampler || strcmp(sampler, "bpf") == 0;
    if (may_use_bpf && (sampling->watch.sampler = kernel_sampler_load(err)))
        return TAKE_PTR(sampling);
    if (may_use_bpf && sampler) {
        error_prefix(err, "--sampler bpf needs root, or CAP_BPF and CAP_PERFMON (see `racefuzz "
                          "doctor`); --sampler timer needs neither");
        return NULL;
    }
    sampling->timer = timer_sampler_new(
        (struct timer_sampler_terms){ rate_hz, RF_SAMPLE_STACK_BYTES, on_timer_sample, sampling });
    return TAKE_PTR(sampling);
}

void sampling_cleanup(struct sampling **owned)
{
    struct sampling *sampling = *owned;
    if (!sampling)
        return;
    kernel_sampler_free(sampling->watch.sampler);
    timer_sampler_free(sampling->timer);
    free(sampling);
}

static bool note_modules(void *context, struct notice *notice, struct error *err)
{
    (void)err;
    if (notice->kind == NOTICE_MODULES)
        recorder_note_mappings(context, notice->process, notice->supervisor->catalog);
    return true;
}

static bool summarise(struct sampling *sampling, struct sampling_summary *summary,
                      struct error *err)
{
    if (sampling->timer) {
        *summary = (struct sampling_summary){
            .sampler = "timer",
            .rate_hz = timer_sampler_rate_hz(sampling->timer),
            .missed_threads = timer_sampler_missed_threads(sampling->timer),
            .cost_ns =
                sampling->stops ? (uint64_t)((double)sampling->stops * intrusion_of_stop_ns()) : 0,
        };
        return true;
    }
    struct kernel_sampler_counts counts = kernel_sampler_counts(sampling->watch.sampler);
    *summary = (struct sampling_summary){ "bpf", sampling->watch.rate_hz, .lost = counts.lost,
                                          .switches = counts.switches };
    return sampling_cost_measure(sampling->watch.sampler, counts, &summary->cost_ns, err);
}

bool sampling_run(struct sampling *sampling, struct runner_order order, struct profile *profile,
                  struct runner_outcome *outcome, struct sampling_summary *summary,
                  struct error *err)
{
    assert(!order.observers[0].notify && !order.observers[1].notify);
    sampling->profile = profile;
    sampling->stops = 0;
    sampling->recorder = recorder_new();
    order.observers[0] = sampling->timer ? timer_sampler_observer(sampling->timer)
                                         : kernel_watch_observer(&sampling->watch);
    order.observers[1] = (struct observer){ note_modules, sampling->recorder };
    if (!sampling->timer)
        order.tick_ns = MIN(order.tick_ns ?: DRAINING_NS, DRAINING_NS);
    bool has_run = runner_run(&order, outcome, err);
    kernel_watch_end(&sampling->watch);
    recorder_free(TAKE_PTR(sampling->recorder));
    return has_run && summarise(sampling, summary, err);
}
