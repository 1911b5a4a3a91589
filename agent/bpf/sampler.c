/* Records a thread at each tick of its CPU clock, and whenever it leaves the processor. The
 * programs hang on perf events that belong to the target's threads and that their children inherit,
 * so the kernel runs them for no other process. They keep no state: the daemon pairs the records.
 */
#include <linux/bpf.h>
#include <linux/bpf_perf_event.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "agent/bpf/abi.h"
#include "agent/bpf/kernel.h"

#define PAGE 4096
#define MAX_NAMESPACE_LEVEL 32 /* pid_namespaces(7) */
#define USER_MODE 3
/* A thread's stack is taken to end at a landmark that is no further than this above it. */
#define LANDMARK_REACH (64 << 20)
/* Goroutines and fibers have no landmark, and small stacks. */
#define UNMARKED_STACK_BYTES 16384

/* The kernel lets only a program that says this read memory. */
char licence[] SEC("license") = "GPL";

struct rf_bpf_shared shared;

struct draft {
    struct rf_bpf_header header;
    struct rf_sample sample;
};

/* One for each processor, as the daemon sets; too large for a per-CPU map. The kernel runs one
 * perf program at a time on a processor. The spare page is for the verifier's sake. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(key_size, sizeof(uint32_t));
    __uint(value_size, sizeof(struct draft) + RF_SAMPLE_STACK_BYTES + PAGE);
} drafts SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} ring SEC(".maps");

/* bpf_get_ns_current_pid_tgid() would fail for a target that makes a namespace of its own. */
static __noinline uint32_t id_for_daemon(const struct task_struct *task)
{
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    unsigned deepest = BPF_CORE_READ(pid, level);
    for (unsigned level = 0; level <= MAX_NAMESPACE_LEVEL && level <= deepest; level++) {
        struct upid *number =
            (void *)((char *)pid->numbers + level * (uint64_t)bpf_core_type_size(struct upid));
        if (BPF_CORE_READ(number, ns, ns.inum) == shared.pid_namespace)
            return BPF_CORE_READ(number, nr);
    }
    return 0;
}

/* The first thread's stack ends at its arguments, and the others' at their thread-local data. 0 if
 * neither is near. */
static uint64_t bytes_to_landmark(const struct task_struct *task, uint64_t rsp)
{
    uint64_t to_arguments = task->mm->start_stack - rsp, to_locals = task->thread.fsbase - rsp;
    uint64_t nearer = to_arguments < to_locals ? to_arguments : to_locals;
    return nearer < LANDMARK_REACH ? nearer : 0;
}

/* Page by page, because one that was never touched cannot be read here. It then reads as zeros. */
static uint32_t copy_stack(uint8_t *to, const struct task_struct *task, uint64_t rsp)
{
    uint64_t wanted = bytes_to_landmark(task, rsp) ?: UNMARKED_STACK_BYTES, done = 0, good = 0;
    if (wanted > RF_SAMPLE_STACK_BYTES)
        wanted = RF_SAMPLE_STACK_BYTES;
    for (int page = 0; page <= RF_SAMPLE_STACK_BYTES / PAGE && done < wanted; page++) {
        uint64_t len = PAGE - (rsp + done) % PAGE, left = wanted - done;
        if (len > left)
            len = left;
        /* The masks change nothing, but show the verifier the bounds. */
        uint64_t offset = done, last = len - 1;
        barrier_var(offset);
        barrier_var(last);
        done += len;
        if (bpf_probe_read_user(to + offset % RF_SAMPLE_STACK_BYTES, last % PAGE + 1,
                                (const void *)(rsp + offset)) == 0)
            good = done;
    }
    return good;
}

static void describe_user_mode(struct rf_sample *sample, struct task_struct *task)
{
    struct pt_regs regs;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    bpf_probe_read_kernel(&regs, sizeof regs, (const void *)bpf_task_pt_regs(task));
    uint64_t *to = sample->registers;
    *to++ = regs.rax, *to++ = regs.rdx, *to++ = regs.rcx, *to++ = regs.rbx;
    *to++ = regs.rsi, *to++ = regs.rdi, *to++ = regs.rbp, *to++ = regs.rsp;
    *to++ = regs.r8, *to++ = regs.r9, *to++ = regs.r10, *to++ = regs.r11;
    *to++ = regs.r12, *to++ = regs.r13, *to++ = regs.r14, *to++ = regs.r15;
    *to = regs.rip;
    sample->stack_bytes = copy_stack(sample->stack, task, regs.rsp);
}

static __always_inline void record(enum rf_bpf_event event, enum rf_sample_kind kind)
{
    struct task_struct *task = bpf_get_current_task_btf();
    uint32_t processor = bpf_get_smp_processor_id();
    struct draft *draft = bpf_map_lookup_elem(&drafts, &processor);
    if (!draft)
        return;
    draft->header.event = event;
    draft->header.ran_ns = task->se.sum_exec_runtime;
    draft->header.queued_ns =
        bpf_core_field_exists(task->sched_info.run_delay) ? task->sched_info.run_delay : 0;
    struct rf_sample *sample = &draft->sample;
    sample->time_ns = bpf_ktime_get_ns();
    sample->tid = id_for_daemon(task);
    sample->pid = id_for_daemon(task->group_leader);
    sample->kind = kind;
    sample->stack_bytes = 0;
    if (event != RF_BPF_PREEMPTED && event != RF_BPF_TRACED)
        describe_user_mode(sample, task);
    uint64_t stack_bytes = sample->stack_bytes;
    barrier_var(stack_bytes);
    /* The daemon comes by often enough, and waking it would cost more than the record. */
    if (stack_bytes > RF_SAMPLE_STACK_BYTES ||
        bpf_ringbuf_output(&ring, draft, sizeof *draft + stack_bytes, BPF_RB_NO_WAKEUP) != 0)
        __sync_fetch_and_add(&shared.lost, 1);
}

static enum rf_sample_kind kind_of_tick(const struct bpf_perf_event_data *context)
{
    return (context->regs.cs & USER_MODE) == USER_MODE ? RF_SAMPLE_RUNNING : RF_SAMPLE_IN_KERNEL;
}

/* Returning 0 spares the kernel its own handling of the event. */
SEC("perf_event") int on_tick(struct bpf_perf_event_data *context)
{
    record(RF_BPF_TICK, kind_of_tick(context));
    return 0;
}

/* That handling is what stops this clock. */
SEC("perf_event") int on_early_tick(struct bpf_perf_event_data *context)
{
    record(RF_BPF_EARLY_TICK, kind_of_tick(context));
    return 1;
}

SEC("perf_event") int on_switch(struct bpf_perf_event_data *context)
{
    unsigned state = bpf_get_current_task_btf()->__state;
    record(!state                ? RF_BPF_PREEMPTED
           : state & TASK_TRACED ? RF_BPF_TRACED
                                 : RF_BPF_SLEEPS,
           RF_SAMPLE_BLOCKED);
    return 0;
}
