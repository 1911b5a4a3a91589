#include "agent/rewind.h"

#include <linux/resource.h>

#include "agent/descriptor.h"
#include "agent/file_guard.h"
#include "agent/host.h"
#include "agent/memory.h"
#include "agent/output.h"

extern uint8_t run_variables[], run_variables_end[];

static KEPT uint64_t faults_at_last_scan;
static KEPT uint8_t run_variables_at_snapshot[RF_PAGE];
static KEPT struct process first_process_at_snapshot;

static uint64_t count_faults(void)
{
    struct rusage usage;
    SYS(getrusage, RUSAGE_THREAD, &usage);
    return (uint64_t)(usage.ru_minflt + usage.ru_majflt);
}

static size_t size_of_run_variables(void)
{
    return (uint64_t)run_variables_end - (uint64_t)run_variables;
}

void rewind_note_snapshot(void)
{
    memory_note_snapshot();
    descriptor_note_snapshot();
    file_guard_note_snapshot();
    output_note_snapshot();
    memcpy(run_variables_at_snapshot, run_variables, size_of_run_variables());
    first_process_at_snapshot = *process_first();
}

static void restore_shared(void)
{
    output_rewind();
    memcpy(run_variables, run_variables_at_snapshot, size_of_run_variables());
    *process_first() = first_process_at_snapshot;
}

void rewind_begin_runner(void)
{
    descriptor_reset_offsets();
    file_guard_rewind();
    restore_shared();
}

static void restore_pages(void)
{
    for (uint32_t i = 0; i < shared.dirty_count; i++) {
        const struct rf_dirty *dirty = &BULK->dirty[i];
        size_t size = (size_t)dirty->pages * RF_PAGE;
        if (dirty->pristine)
            memcpy((void *)dirty->address,
                   (const char *)RF_PRISTINE + (size_t)(dirty->pristine - 1) * RF_PAGE, size);
        else
            memset((void *)dirty->address, 0, size);
    }
}

void rewind_to_snapshot(void)
{
    if (host_has_made_others()) {
        sys_ask(RF_ASK_REAP, 0, 0, 0);
        descriptor_reset_offsets();
    }
    file_guard_rewind();
    restore_shared();
    bool remapped = memory_rewind();
    bool scan = remapped || count_faults() != faults_at_last_scan;
    if (scan)
        sys_ask(RF_ASK_DIRTY, 0, 0, 0);
    restore_pages();
    if (scan)
        faults_at_last_scan = count_faults();
}
