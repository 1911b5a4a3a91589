/* Making and ending threads, and what the kernel keeps for each. */
#pragma once

#include "agent/process.h"

/* A copy of the running thread, ready to return from `call`, which has clone's arguments. */
struct fiber *thread_create(struct process *process, const struct call *call);

long on_clone(struct call *call);
long on_gettid(struct call *call);
long on_exit(struct call *call);
long on_exit_group(struct call *call);
long on_set_tid_address(struct call *call);
long on_set_robust_list(struct call *call);
long on_arch_prctl(struct call *call);
long on_prctl(struct call *call);
long on_sched_yield(struct call *call);
long on_membarrier(struct call *call);
