/* Reading what an engine's last run left in shared memory. The target could have overwritten any
 * of it, so everything is checked on the way. */
#pragma once

#include "daemon/campaign/engine.h"
#include "daemon/campaign/shell.h"
#include "schedules/survey.h"

/* Of a recording run. Reuses the storage of `trace`, which must be zeroed or in use. */
void readout_trace(const struct engine *engine, struct trace *trace);
/* The slowdowns that make a run take the same course as the last, which was a walk. */
void readout_walk(const struct engine *engine, struct plan *plan);
/* Of any walk in the last batch that logged them. */
void readout_choices(const struct engine *engine, const struct rf_result *result,
                     choice_list *choices);
/* The threads whose crashes an RF_PLAN_SURVIVES run survived, beside those already expected. */
void readout_deaths(const struct engine *engine, struct setting *setting);
/* Adds the yield sites that an RF_END_MUST_YIELD run asked for. False if none is new or fits. */
bool readout_yields(const struct engine *engine, struct setting *setting);
/* All of a stream, when the subject needs it. */
struct output readout_output(const struct engine *engine, int stream);
/* The last few kilobytes of a stream, as a string. The caller frees it. */
char *readout_tail(const struct engine *engine, int stream);
/* Enough for a message that the stacks of many goroutines follow. */
char *readout_long_tail(const struct engine *engine, int stream);
/* Says what an RF_END_UNSUPPORTED run could not do. Returns false. */
bool readout_refusal(const struct engine *engine, struct error *err);
/* One such refusal, which the live engine shares. */
bool readout_cannot_copy_up(const char *program, int call_number, struct error *err);

/* After a recording run: has later runs tell when they reach code that none has yet. */
void readout_set_tripwires(struct engine *engine);
/* Has later recording runs log more arrivals at the sites that matter, unless they are hot. */
void readout_favour_sites(struct engine *engine, const struct survey *survey);
