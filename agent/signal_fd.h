/* A signalfd is really an eventfd, kept readable while one of its signals is pending. */
#pragma once

#include <linux/uio.h>

#include "agent/process.h"

/* The process's pending signals may have changed. */
void signal_fd_notify(const struct process *process);
long signal_fd_read(uint64_t fd, struct iovec buffer);
void signal_fd_duplicate(int fd, int original);
void signal_fd_close(int fd);

long on_signalfd(struct call *call);
