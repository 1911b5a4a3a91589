/* Interval timers, POSIX timers and timerfds, all on the virtual clock. A timerfd is really an
 * eventfd to which expiries are added. Setting the first timer starts the run. */
#pragma once

#include "agent/signals.h"

/* Fires the timers that are due, and returns when the next is. */
uint64_t timer_fire_due(void);
/* Puts off the timers of processor time. False if there are none. */
bool timer_sit_out(uint64_t idle_ns);
/* A signal that may be a timer's leaves the queue, and is given its count of overruns. */
void timer_note_taken(const struct process *process, struct signal_info *info);
/* Whether a timer is set that will fire just once. */
bool timer_any_single(void);
void timer_copy_descriptor(int fd, bool to_child);
void timer_close_descriptor(int fd);
/* Adds to this process's timerfds the expiries that came while another ran. */
void timer_deliver(void);
/* The running thread's process ends or execs. */
void timer_forget_process(bool keeps_interval_timers);

long on_alarm(struct call *call);
long on_setitimer(struct call *call);
long on_getitimer(struct call *call);
long on_timer_create(struct call *call);
long on_timer_settime(struct call *call);
long on_timer_gettime(struct call *call);
long on_timer_getoverrun(struct call *call);
long on_timer_delete(struct call *call);
long on_timerfd_create(struct call *call);
long on_timerfd_settime(struct call *call);
long on_timerfd_gettime(struct call *call);
