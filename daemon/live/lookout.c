#include "daemon/live/lookout.h"

#include "daemon/profile/recorder.h"
#include "daemon/profile/sampling.h"

#define FRAMES 12 /* enough to get out of a runtime library */
/* Threads may switch 100,000 times a second, and mostly at the same few places. */
#define UNWINDS_PER_TICK 32

void lookout_free(struct lookout *lookout)
{
    lookout_end(lookout, NULL);
    kernel_sampler_free(lookout->watch.sampler);
}

static void learn_place(struct lookout *lookout, struct live_code *code,
                        const struct rf_sample *sample)
{
    const struct lane *lane = timeline_lane(&lookout->timeline, sample->tid);
    if (!lookout->blocks || !lookout->unwinds_left || !code || !lane ||
        !lookout->concurrent_since_ns || sample->time_ns < lookout->concurrent_since_ns)
        return;
    lookout->unwinds_left--;
    site_id frames[FRAMES];
    size_t depth = recorder_unwind(lookout->recorder, code, sample, frames, FRAMES);
    for (size_t i = 0; i < depth && profile_is_in_module(frames[i]); i++)
        if (blocks_note_sample(lookout->blocks, code, frames[i], lane->thread))
            return;
}

static void on_sample(void *context, struct live_code *code, const struct rf_sample *sample)
{
    struct lookout *lookout = context;
    const struct lane *lane = timeline_lane(&lookout->timeline, sample->tid);
    enum span_state state = SPAN_WAITING;
    switch (sample->kind) {
    case RF_SAMPLE_RUNNING:
    case RF_SAMPLE_IN_KERNEL:
        learn_place(lookout, code, sample);
        return;
    case RF_SAMPLE_BLOCKED:
        state = commons_is_agent_code(sample->registers[RF_SAMPLE_RIP]) ? SPAN_HELD : SPAN_BLOCKED;
        learn_place(lookout, code, sample);
        break;
    case RF_SAMPLE_STOPPED: /* the first time, until its turn comes */
        state = lane && !lane->known_until_ns ? SPAN_HELD : SPAN_WAITING;
        break;
    default:
        break;
    }
    timeline_add_absence(&lookout->timeline, sample->tid, state,
                         sample->time_ns - sample->weight_ns, sample->time_ns);
}

static void add_thread(struct lookout *lookout, const struct task *task)
{
    uint32_t tid = (uint32_t)task->tracee.pid;
    if (!task->process->is_client && !timeline_lane(&lookout->timeline, tid))
        timeline_add_thread(&lookout->timeline, tid, task->id, lookout->last_news_ns);
}

static bool notify(void *context, struct notice *notice, struct error *err)
{
    (void)err;
    struct lookout *lookout = context;
    struct observer watch = kernel_watch_observer(&lookout->watch);
    struct error ignored;
    watch.notify(watch.context, notice, &ignored);
    lookout->last_news_ns = os_now_ns();
    switch (notice->kind) {
    case NOTICE_EXEC: /* a server may be started many times for one order */
        if (notice->supervisor->threads == 1) {
            timeline_free(&lookout->timeline);
            lookout->concurrent_since_ns = 0;
            add_thread(lookout, notice->task);
        }
        break;
    case NOTICE_CLONE:
        lookout->concurrent_since_ns = lookout->concurrent_since_ns ?: lookout->last_news_ns;
        add_thread(lookout, notice->child);
        break;
    case NOTICE_THREAD_END:
        timeline_end_thread(&lookout->timeline, (uint32_t)notice->task->tracee.pid,
                            lookout->last_news_ns);
        break;
    case NOTICE_TICK:
        lookout->unwinds_left = UNWINDS_PER_TICK;
        break;
    default:
        break;
    }
    return true;
}

struct observer lookout_begin(struct lookout *lookout, struct blocks *blocks)
{
    struct error ignored;
    if (!lookout->has_tried_loading)
        lookout->watch = (struct kernel_watch){ kernel_sampler_load(&ignored), SAMPLING_DEFAULT_HZ,
                                                on_sample, .context = lookout };
    lookout->has_tried_loading = true;
    if (!lookout->watch.sampler)
        return (struct observer){ 0 };
    lookout->blocks = blocks;
    lookout->recorder = recorder_new();
    return (struct observer){ notify, lookout };
}

void lookout_end(struct lookout *lookout, struct finding *finding)
{
    if (!lookout->recorder)
        return;
    kernel_watch_end(&lookout->watch);
    if (finding)
        timeline_finish(&lookout->timeline, lookout->last_news_ns, finding);
    timeline_free(&lookout->timeline);
    recorder_free(TAKE_PTR(lookout->recorder));
}
