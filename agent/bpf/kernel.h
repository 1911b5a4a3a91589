/* The few parts of the kernel's own types that the sampler reads. libbpf finds each field by name
 * when it loads the program, so neither their order nor the building machine's kernel matters. */
#pragma once

#include <linux/types.h>

#define TASK_TRACED 8

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct ns_common {
    unsigned inum;
};

struct pid_namespace {
    struct ns_common ns;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned level;
    struct upid numbers[1]; /* one for each level of namespace, outermost first */
};

struct mm_struct {
    unsigned long start_stack;
};

struct thread_struct {
    unsigned long fsbase;
};

struct sched_entity {
    __u64 sum_exec_runtime;
};

struct sched_info {
    unsigned long long run_delay;
};

struct task_struct {
    unsigned __state; /* NOLINT(bugprone-reserved-identifier): the kernel's name */
    struct mm_struct *mm;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    struct sched_entity se;
    struct sched_info sched_info;
    struct thread_struct thread;
};

#pragma clang attribute pop
