/* x86 store buffering as a slowdown. From the store that the slowdown names up to its hold, the
 * thread's stores are noted; while it is held, the others see the bytes that were there before.
 * Anything that would drain a real store buffer closes the window early, and the hold is then a
 * plain one. Needs a run in relocated code, where every store and fence is a site. */
#pragma once

#include "agent/fiber.h"

/* The running thread is about to make the first store of this slowdown's window. */
void store_buffer_open(uint32_t slowdown);
/* Whether the running thread's every site must enter the agent. */
bool store_buffer_is_open(void);
/* The running thread is about to execute `site`, which touches `address`. */
void store_buffer_note(const struct rf_site *site, uint64_t address);
void store_buffer_close(void);

/* The running thread is now held by this slowdown. */
void store_buffer_hide(uint32_t slowdown);
bool store_buffer_is_hiding(const struct fiber *fiber);
/* Makes the stores of `fiber`, or with NULL of any thread, visible, if they are in this process. */
void store_buffer_drain(const struct fiber *fiber);
