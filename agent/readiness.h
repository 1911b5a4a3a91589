/* Waiting for descriptors. No call ever blocks in the kernel: the thread parks, and after each call
 * that could have made something ready the agent polls for those that wait. */
#pragma once

#include <linux/poll.h>

#include "agent/fiber.h"

/* Parks until one of `polled` is ready; with none given, until anything may have changed. */
enum wake readiness_wait(enum rf_wait wait, struct pollfd *polled, uint32_t count,
                         uint64_t deadline_ns);
void readiness_changed(void);
/* When no thread can run: gives the world outside its chance to answer. True if a thread woke. */
bool readiness_settle(void);
bool readiness_awaits_outside(void);

long on_poll(struct call *call);
long on_select(struct call *call);
long on_epoll_wait(struct call *call);
