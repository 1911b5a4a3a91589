/* Virtual time. It moves only when the agent says: a tick for each system call and clock read, and
 * a jump to the next deadline when every thread is waiting. All clocks are offsets from it. */
#pragma once

#include <linux/time.h>

#include "agent/sys.h"

typedef struct __kernel_old_timeval time_value; /* struct timeval */

extern uint64_t clock_now_ns;

static inline uint64_t clock_add(uint64_t time_ns, uint64_t span_ns)
{
    return span_ns > NEVER - time_ns ? NEVER : time_ns + span_ns;
}

/* Moves on, and lets whatever is then due happen. */
void clock_advance(uint64_t span_ns);
/* The same, but no thread has used the time. */
void clock_jump(uint64_t span_ns);
/* Announces a new deadline of a sleeper or timer, or a hold's limit. */
void clock_expect(uint64_t deadline_ns);
void clock_expect_hold(uint64_t limit_ns);
/* The first deadline of a sleeper or timer, or NEVER. */
uint64_t clock_next_deadline(void);

uint64_t clock_read_cycles(void);
bool clock_exists(int clock);
bool clock_counts_cpu(int clock);

/* Reads the target's timespec as a deadline: from now, or else on the given clock. A null pointer
 * is NEVER. Returns 0 or a negative errno. */
#define CLOCK_RELATIVE (-1)
long clock_read_deadline(uint64_t timespec, int clock, uint64_t *deadline_ns);
/* NEVER if it is too far off to matter. False if it is not a valid time. */
bool clock_span_of(struct timespec time, uint64_t *span_ns);
uint64_t clock_deadline_of(uint64_t time_ns, int clock);
struct timespec clock_timespec(uint64_t span_ns);
time_value clock_timeval(uint64_t span_ns);

static inline uint64_t clock_left_until(uint64_t deadline_ns)
{
    return deadline_ns - MIN(deadline_ns, clock_now_ns);
}

long on_clock_gettime(struct call *call);
long on_clock_getres(struct call *call);
long on_gettimeofday(struct call *call);
long on_time(struct call *call);
long on_times(struct call *call);
long on_getrusage(struct call *call);
long on_nanosleep(struct call *call);
long on_clock_nanosleep(struct call *call);
