#include "agent/rewind.h"

#include <linux/resource.h>

#include "agent/descriptor.h"
#include "agent/file_guard.h"
#include "agent/memory.h"
#include "agent/output.h"

static KEPT uint64_t faults_at_last_scan;

static uint64_t count_faults(void)
{
    struct rusage usage;
    SYS(getrusage, RUSAGE_THREAD, &usage);
    return (uint64_t)(usage.ru_minflt + usage.ru_majflt);
}

void rewind_note_snapshot(void)
{
    memory_note_snapshot();
    descriptor_note_snapshot();
    file_guard_note_snapshot();
    output_note_snapshot();
}

void rewind_begin_runner(void)
{
    descriptor_reset_offsets();
    file_guard_rewind();
    output_rewind();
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
    descriptor_rewind();
    file_guard_rewind();
    output_rewind();
    bool remapped = memory_rewind();
    bool scan = remapped || count_faults() != faults_at_last_scan;
    if (scan)
        sys_ask(RF_ASK_DIRTY, 0, 0, 0);
    restore_pages();
    if (scan)
        faults_at_last_scan = count_faults();
}
