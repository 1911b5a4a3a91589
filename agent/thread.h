/* Making and ending threads, and what the kernel keeps for each. */
#pragma once

#include "agent/sys.h"

long on_clone(struct call *call);
long on_fork(struct call *call);
long on_execve(struct call *call);
long on_wait(struct call *call);
long on_exit(struct call *call);
long on_exit_group(struct call *call);
long on_set_tid_address(struct call *call);
long on_set_robust_list(struct call *call);
long on_arch_prctl(struct call *call);
long on_prctl(struct call *call);
long on_sched_yield(struct call *call);
long on_membarrier(struct call *call);
