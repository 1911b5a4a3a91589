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
void ticker_delete(struct ticker *ticker);
