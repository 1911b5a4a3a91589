#include "daemon/profile/kernel_sampler.h"

#include <bpf/libbpf.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "agent/bpf/abi.h"
#include "daemon/os.h"
#include "schedules/base/map.h"
#include "schedules/base/memory.h"
#include "schedules/base/mix.h"

/* Holds 60 ms of the deepest stacks at 1 kHz, and seconds of usual ones. */
#define RING_BYTES_PER_PROCESSOR (4U << 20)
#define MAX_EARLY_CLOCKS 256 /* well within the usual limit on descriptors */
#define MAX_RING_BYTES (64U << 20)

extern const char bpf_image[], bpf_image_end[];

enum { CLOCK_EVENT, SWITCH_EVENT, EVENTS };

typedef VEC(uint8_t) sample_bytes;

/* A thread that has left its processor. Nothing tells when it comes back, but each later record
 * says how much of the time between it has run: at least that much at a tick, and exactly that much
 * at the next switch, where the absence is closed. */
struct absence {
    bool is_open;
    struct rf_bpf_header header;
    uint64_t away_ns, queued_ns; /* the least that any record has allowed */
    sample_bytes sample;
};

struct thread {
    struct absence absence;
    int early_clock;     /* a descriptor until it has gone off, or 0 */
    bool had_early_tick; /* and no other since */
};

struct kernel_sampler {
    struct bpf_object *object;
    struct ring_buffer *ring;
    struct rf_bpf_shared *shared;
    int events[EVENTS];
    int keepers[EVENTS];
    uint64_t period_ns;
    struct sample_sink sink;
    sample_bytes tick;
    struct map threads; /* by thread */
    uint32_t early_clocks;
    uint64_t random;
    size_t ended; /* about how many of them are 0 */
    struct kernel_sampler_counts counts;
};

static uint64_t growth(uint64_t before, uint64_t after)
{
    return after > before ? after - before : 0;
}

static void narrow_absence(struct absence *absence, const struct rf_bpf_header *now,
                           uint64_t now_ns)
{
    const struct rf_sample *sample = (const struct rf_sample *)absence->sample.items;
    uint64_t away_ns =
        growth(sample->time_ns + growth(absence->header.ran_ns, now->ran_ns), now_ns);
    absence->away_ns = MIN(absence->away_ns, away_ns);
    absence->queued_ns = MIN(absence->queued_ns, growth(absence->header.queued_ns, now->queued_ns));
}

static void end_absence(struct kernel_sampler *sampler, struct absence *absence)
{
    struct rf_sample *sample = (struct rf_sample *)absence->sample.items;
    const struct rf_bpf_header *then = &absence->header;
    uint64_t queued_ns = then->event == RF_BPF_PREEMPTED
                             ? absence->away_ns
                             : MIN(absence->away_ns, absence->queued_ns);
    sample->weight_ns = absence->away_ns - queued_ns;
    sample->time_ns += sample->weight_ns;
    sample->kind = then->event == RF_BPF_SLEEPS ? RF_SAMPLE_BLOCKED : RF_SAMPLE_STOPPED;
    if (sample->weight_ns)
        sampler->sink.take(sampler->sink.context, sample);
    struct rf_sample queued = { .time_ns = sample->time_ns + queued_ns,
                                .weight_ns = queued_ns,
                                .pid = sample->pid,
                                .tid = sample->tid,
                                .kind = RF_SAMPLE_PREEMPTED };
    if (queued_ns)
        sampler->sink.take(sampler->sink.context, &queued);
}

static struct thread *thread_of(struct kernel_sampler *sampler, uint32_t tid)
{
    uint64_t *slot = map_slot(&sampler->threads, tid);
    if (!*slot)
        *slot = (uintptr_t)must_alloc(1, sizeof(struct thread));
    return (struct thread *)(uintptr_t)*slot;
}

static struct rf_sample *copy_sample(sample_bytes *to, const struct rf_sample *from, size_t size)
{
    VEC_RESERVE(to, size);
    return memcpy(to->items, from, size);
}

static void close_early_clock(struct kernel_sampler *sampler, struct thread *thread)
{
    if (!thread->early_clock)
        return;
    close(thread->early_clock);
    thread->early_clock = 0;
    sampler->early_clocks--;
}

/* An early tick stands for the whole first period, so the one that ends that period stands only for
 * the half that follows it. */
static void take_tick(struct kernel_sampler *sampler, struct thread *thread,
                      struct rf_sample *sample, bool is_early)
{
    sample->weight_ns = sampler->period_ns / (thread->had_early_tick ? 2 : 1);
    thread->had_early_tick = is_early;
    if (is_early)
        close_early_clock(sampler, thread);
    sampler->counts.ticks++;
    sampler->sink.take(sampler->sink.context, sample);
}

static int on_record(void *context, void *data, size_t size)
{
    struct kernel_sampler *sampler = context;
    const struct rf_bpf_header *header = data;
    const struct rf_sample *recorded = (const struct rf_sample *)(header + 1);
    /* A thread loses its id as it is reaped, which may be before its last instruction. */
    if (!recorded->tid || !sampler->sink.take)
        return 0;
    struct thread *thread = thread_of(sampler, recorded->tid);
    struct absence *absence = &thread->absence;
    if (absence->is_open)
        narrow_absence(absence, header, recorded->time_ns);
    if (header->event == RF_BPF_TICK || header->event == RF_BPF_EARLY_TICK) {
        take_tick(sampler, thread, copy_sample(&sampler->tick, recorded, size - sizeof *header),
                  header->event == RF_BPF_EARLY_TICK);
        return 0;
    }
    if (absence->is_open)
        end_absence(sampler, absence);
    sampler->counts.switches++;
    *absence = (struct absence){ true, *header, UINT64_MAX, UINT64_MAX, absence->sample };
    copy_sample(&absence->sample, recorded, size - sizeof *header);
    return 0;
}

void kernel_sampler_drain(struct kernel_sampler *sampler)
{
    ring_buffer__consume(sampler->ring);
}

static void forget_thread(struct kernel_sampler *sampler, struct thread *thread)
{
    if (!thread)
        return;
    struct absence *absence = &thread->absence;
    close_early_clock(sampler, thread);
    if (absence->is_open && absence->away_ns == UINT64_MAX)
        narrow_absence(absence, &absence->header, os_now_ns());
    if (absence->is_open)
        end_absence(sampler, absence);
    VEC_FREE(&absence->sample);
    free(thread);
}

static void drop_ended_threads(struct kernel_sampler *sampler)
{
    AUTO(map_free) struct map old = sampler->threads;
    sampler->threads = (struct map){ 0 };
    sampler->ended = 0;
    MAP_EACH(entry, &old)
        if (entry->value)
            *map_slot(&sampler->threads, entry->key) = entry->value;
}

void kernel_sampler_end_thread(struct kernel_sampler *sampler, pid_t thread)
{
    kernel_sampler_drain(sampler);
    uint64_t *slot = map_slot(&sampler->threads, (uint32_t)thread);
    forget_thread(sampler, (struct thread *)(uintptr_t)*slot);
    *slot = 0;
    if (++sampler->ended > sampler->threads.len / 2)
        drop_ended_threads(sampler);
}

static void close_events(int *events)
{
    for (int i = 0; i < EVENTS; i++) {
        cleanup_close(&events[i]);
        events[i] = -1;
    }
}

void kernel_sampler_detach(struct kernel_sampler *sampler)
{
    close_events(sampler->events);
    kernel_sampler_drain(sampler);
    MAP_EACH(entry, &sampler->threads)
        forget_thread(sampler, (struct thread *)(uintptr_t)entry->value);
    map_clear(&sampler->threads);
    sampler->sink = (struct sample_sink){ 0 };
}

/* Disabled. With a period of 0 it only counts. */
static int open_event(int kind, pid_t thread, uint64_t period, bool inherit, struct error *err)
{
    struct perf_event_attr attributes = {
        .size = sizeof attributes,
        .type = PERF_TYPE_SOFTWARE,
        .config = kind == CLOCK_EVENT ? PERF_COUNT_SW_CPU_CLOCK : PERF_COUNT_SW_CONTEXT_SWITCHES,
        .sample_period = period,
        .disabled = true,
        .inherit = inherit,
    };
    int fd = (int)syscall(SYS_perf_event_open, &attributes, thread, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd < 0)
        error_set_errno(err, "opening a perf event");
    return fd;
}

static bool set_program(const struct kernel_sampler *sampler, int event, const char *name)
{
    return ioctl(event, PERF_EVENT_IOC_SET_BPF,
                 bpf_program__fd(bpf_object__find_program_by_name(sampler->object, name))) == 0;
}

bool kernel_sampler_attach(struct kernel_sampler *sampler, pid_t thread, uint32_t rate_hz,
                           struct sample_sink sink, struct error *err)
{
    static const char *const names[] = { [CLOCK_EVENT] = "on_tick", [SWITCH_EVENT] = "on_switch" };
    kernel_sampler_detach(sampler);
    sampler->counts = (struct kernel_sampler_counts){ 0 };
    sampler->shared->lost = 0;
    sampler->period_ns = 1000000000 / rate_hz;
    sampler->sink = sink;
    for (int i = 0; i < EVENTS; i++) {
        int event = sampler->events[i] =
            open_event(i, thread, i == CLOCK_EVENT ? sampler->period_ns : 1, true, err);
        if (event < 0)
            return false;
        if (!set_program(sampler, event, names[i]) || ioctl(event, PERF_EVENT_IOC_ENABLE, 0) < 0)
            return fail_errno(err, "attaching the BPF program");
    }
    return true;
}

void kernel_sampler_begin_thread(struct kernel_sampler *sampler, pid_t thread)
{
    struct error ignored;
    if (sampler->early_clocks == MAX_EARLY_CLOCKS || !sampler->sink.take)
        return;
    AUTO_CLOSE int event = open_event(
        CLOCK_EVENT, thread, 1 + mix_below(&sampler->random, sampler->period_ns), false, &ignored);
    if (event < 0 || !set_program(sampler, event, "on_early_tick") ||
        ioctl(event, PERF_EVENT_IOC_REFRESH, 1) < 0)
        return;
    thread_of(sampler, (uint32_t)thread)->early_clock = TAKE_FD(event);
    sampler->early_clocks++;
}

struct kernel_sampler_counts kernel_sampler_counts(const struct kernel_sampler *sampler)
{
    struct kernel_sampler_counts counts = sampler->counts;
    counts.lost = sampler->shared->lost;
    return counts;
}

static bool load_program(struct kernel_sampler *sampler, struct error *err)
{
    libbpf_set_print(NULL);
    int processors = libbpf_num_possible_cpus();
    struct bpf_object *object = sampler->object =
        bpf_object__open_mem(bpf_image, (size_t)(bpf_image_end - bpf_image), NULL);
    if (!object || processors < 0)
        return fail_errno(err, "opening the BPF program");
    /* libbpf rounds the ring's size up to a power of two. */
    struct bpf_map *ring = bpf_object__find_map_by_name(object, "ring");
    bpf_map__set_max_entries(ring,
                             MIN((uint64_t)processors * RING_BYTES_PER_PROCESSOR, MAX_RING_BYTES));
    bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "drafts"), (uint32_t)processors);
    if (bpf_object__load(object) < 0)
        return fail_errno(err, "loading the BPF program");
    void *shared = mmap(NULL, sizeof *sampler->shared, PROT_READ | PROT_WRITE, MAP_SHARED,
                        bpf_object__find_map_fd_by_name(object, ".bss"), 0);
    if (shared == MAP_FAILED)
        return fail_errno(err, "mapping the BPF program's data");
    sampler->shared = shared;
    struct stat namespace;
    if (stat("/proc/self/ns/pid", &namespace) < 0)
        return fail_errno(err, "/proc/self/ns/pid");
    sampler->shared->pid_namespace = namespace.st_ino;
    sampler->ring = ring_buffer__new(bpf_map__fd(ring), on_record, sampler, NULL);
    return sampler->ring || fail_errno(err, "mapping the BPF program's ring");
}

struct kernel_sampler *kernel_sampler_load(struct error *err)
{
    struct kernel_sampler *sampler = must_alloc(1, sizeof *sampler);
    for (int i = 0; i < EVENTS; i++)
        sampler->events[i] = sampler->keepers[i] = -1;
    /* The kernel patches its own code for the first event of each kind, and again after the last.
     * Two that are never enabled spare each attachment that wait. */
    if ((sampler->keepers[CLOCK_EVENT] = open_event(CLOCK_EVENT, 0, 0, false, err)) >= 0 &&
        (sampler->keepers[SWITCH_EVENT] = open_event(SWITCH_EVENT, 0, 0, false, err)) >= 0 &&
        load_program(sampler, err))
        return sampler;
    kernel_sampler_free(sampler);
    return NULL;
}

void kernel_sampler_free(struct kernel_sampler *sampler)
{
    if (!sampler)
        return;
    if (sampler->ring)
        kernel_sampler_detach(sampler);
    close_events(sampler->keepers);
    map_free(&sampler->threads);
    VEC_FREE(&sampler->tick);
    ring_buffer__free(sampler->ring);
    if (sampler->shared)
        munmap(sampler->shared, sizeof *sampler->shared);
    bpf_object__close(sampler->object);
    free(sampler);
}
