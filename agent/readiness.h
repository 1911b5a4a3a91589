/* Waiting for descriptors. No call ever blocks in the kernel: the thread parks, and after each call
 * that could have made something ready the agent polls for those that wait. */
#pragma once

#include <linux/poll.h>

#include "agent/fiber.h"

/* Parks until one of `polled` is ready; with none given, until anything may have changed. */
enum wake readiness_wait(enum rf_wait wait, struct pollfd *polled, uint32_t count,
                         uint64_t deadline_ns);
/* `may_unblock_readers` is false for a read, which seldom matters to anyone. */
void readiness_changed(bool may_unblock_readers);
/* Only a process itself can poll its descriptors, so at the end of a turn the waiters of the others
 * are woken to look again. After reads alone that is put off until `even_for_reads`. True if a
 * thread woke. */
bool readiness_tell_others(bool even_for_reads);
/* Wakes a process's waiters to look again. */
void readiness_tell(const struct process *process);
/* When no thread can run: gives the world outside its chance to answer. True if a thread woke. */
bool readiness_settle(void);
/* Whether some thread waits for something that cannot be polled. */
bool readiness_any_unsure(void);
bool readiness_awaits_outside(void);

long on_poll(struct call *call);
long on_select(struct call *call);
long on_epoll_ctl(struct call *call);
long on_epoll_wait(struct call *call);
