/* Takes a sample of a thread that is stopped under ptrace. */
#pragma once

#include "agent/sample.h"
#include "daemon/live/task.h"

/* With room for the most stack. The caller frees it. */
struct rf_sample *snapshot_new(void);
/* Fills in all but the weight. */
void snapshot_take(struct rf_sample *sample, const struct task *task,
                   const struct user_regs_struct *regs, uint32_t stack_bytes);
