/* Names for what is in an engine's stopped process: stacks, source lines and variables. Debug
 * information is read once and serves every later process, since all have the same layout. */
#pragma once

#include "daemon/binary/debuginfo.h"
#include "daemon/campaign/engine.h"

struct inspector {
    struct debuginfo *info; /* made when first needed */
};

void inspector_free(struct inspector *inspector);

/* For any engine. */
void inspector_unwind_registers(struct debuginfo *info, const struct rf_regs *regs,
                                const struct memory_reader *memory, call_stack *stack);
/* Entry `index` of rf_bulk.threads. */
void inspector_unwind(struct inspector *inspector, const struct engine *engine, size_t index,
                      call_stack *stack);
typedef VEC(call_stack) call_stack_list;
/* Appends the stacks of the goroutines that are on no thread, in that entry's process. */
void inspector_unwind_goroutines(struct inspector *inspector, const struct engine *engine,
                                 size_t index, call_stack_list *stacks);
/* The frames of one site, without callers. Nothing if its module is not loaded. */
void inspector_locate(struct inspector *inspector, const struct engine *engine, site_id site,
                      call_stack *stack);
/* "store[5]", "descriptor 3", "heap object 0x..+8". The caller frees it. */
char *inspector_name_location(struct inspector *inspector, const struct engine *engine,
                              uint64_t address, size_t size);
