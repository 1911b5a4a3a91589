/* Turns raw samples into call stacks of sites, so that samples need not be kept. Relocated code
 * counts as the original. */
#pragma once

#include "agent/sample.h"
#include "daemon/live/process.h"
#include "daemon/profile/profile.h"

#define RECORDER_MAX_DEPTH 1024

struct recorder;

struct recorder *recorder_new(void);
void recorder_free(struct recorder *recorder);

/* Fills `frames` as profile.h has them, and returns how many: at least 1, at most `most`. `code` is
 * that of the sample's process when it was taken, or NULL if that is unknown. */
size_t recorder_unwind(struct recorder *recorder, struct live_code *code,
                       const struct rf_sample *sample, site_id *frames, size_t most);
/* Call it at each NOTICE_MODULES, to have the vDSO and libraries that replace others known. */
void recorder_note_mappings(struct recorder *recorder, const struct process *process,
                            struct catalog *catalog);
/* Adds the time that a thread ran or was blocked. */
void recorder_add(struct recorder *recorder, struct live_code *code, const struct rf_sample *sample,
                  struct profile *profile);
