/* Interrupts the calling thread's waits a hundred times a second while it is on, so that it can
 * look at the clock. */
#pragma once

#include <time.h>

#include "schedules/base/error.h"

struct ticker {
    timer_t timer;
    bool exists;
};

MUST_USE bool ticker_create(struct ticker *ticker, struct error *err);
void ticker_set(const struct ticker *ticker, bool on);
/* On, at another rate. Less than a second. */
void ticker_set_period(const struct ticker *ticker, long period_ns);
void ticker_delete(struct ticker *ticker);
