/* Whether a live run has failed, and how. Each of these may end the run, by setting its outcome. */
#pragma once

#include "daemon/live/live_run.h"

/* The task is stopped just before it ends its process. True if that ends the run too. */
bool verdict_on_signal(struct live_run *run, struct task *task, const siginfo_t *info);
bool verdict_on_exit(struct live_run *run, struct task *task, uint8_t code);
/* A process has been reaped. */
void verdict_on_end(struct live_run *run, pid_t pid, int status);
/* `kind` is a deadlock, or a hang for the timeout. */
void verdict_on_stuck(struct live_run *run, enum failure_kind kind);
/* Once the processes are gone: applies --check and --fail-on, and keeps the output. */
MUST_USE bool verdict_conclude(struct live_run *run, struct error *err);
