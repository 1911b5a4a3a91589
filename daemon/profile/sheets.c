#include "daemon/profile/sheets.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#define SHEETS RF_HEAP /* which a live process has no other use for */
#define SHEETS_SIZE (RF_MAX_THREADS * sizeof(struct tally_sheet))

_Static_assert(SHEETS + SHEETS_SIZE <= RF_MAPPINGS_END, "the sheets leave racefuzz's range");

bool sheets_map(struct sheets *sheets, const struct task *task, struct commons *commons,
                struct error *err)
{
    if (!sheets->all) {
        if (!commons_grow(commons, SHEETS_SIZE, &sheets->offset, err) ||
            !(sheets->all = (void *)commons_map(commons, sheets->offset, SHEETS_SIZE, err)))
            return false;
        if ((sheets->fd = fcntl(commons->fd, F_DUPFD_CLOEXEC, 0)) < 0)
            return fail_errno(err, "making shared memory");
    }
    if (!process_map_commons(task, (struct extent){ SHEETS, SHEETS + SHEETS_SIZE },
                             PROT_READ | PROT_WRITE, sheets->offset))
        return fail(err, "reserving address space in the program (see `racefuzz doctor`)");
    process_call(task, SYS_madvise, (uint64_t[6]){ SHEETS, SHEETS_SIZE, MADV_DONTDUMP });
    return true;
}

void sheets_close(struct sheets *sheets)
{
    if (sheets->all) {
        munmap(sheets->all, SHEETS_SIZE);
        cleanup_close(&sheets->fd);
    }
    *sheets = (struct sheets){ 0 };
}

void sheets_give(struct sheets *sheets, const struct commons *commons, const struct task *task)
{
    size_t index = sheets_index(commons, task);
    sheets->all[index].address = commons_record_address(commons, task->record);
    ptrace(PTRACE_POKEUSER, task->tracee.pid, offsetof(struct user_regs_struct, gs_base),
           SHEETS + index * sizeof(struct tally_sheet));
}

void harvest_add(struct harvest *harvest, size_t counter, uint64_t count)
{
    while (harvest->counters.len <= counter)
        VEC_PUSH(&harvest->counters, 0);
    harvest->counters.items[counter] += count;
}

void harvest_free(struct harvest *harvest)
{
    VEC_FREE(&harvest->counters);
    map_free(&harvest->pairs);
}

/* `from` and `to` are offsets in the sheet. */
static void reap_part(const struct tally_sheet *sheet, size_t from, size_t to,
                      struct harvest *harvest)
{
    const size_t counters = offsetof(struct tally_sheet, counters);
    const size_t pairs = offsetof(struct tally_sheet, pairs);
    for (size_t i = (MAX(from, counters) - counters) / sizeof *sheet->counters;
         i < TALLY_COUNTERS && counters + i * sizeof *sheet->counters < to; i++)
        if (sheet->counters[i])
            harvest_add(harvest, i, sheet->counters[i]);
    for (size_t i = (MAX(from, pairs) - pairs) / sizeof *sheet->pairs;
         i < TALLY_PAIRS && pairs + i * sizeof *sheet->pairs < to; i++) {
        struct tally_pair pair = sheet->pairs[i];
        if (pair.key)
            *map_slot(&harvest->pairs, pair.key) += pair.count;
        else
            harvest->lost += pair.count;
    }
}

void sheets_reap(struct sheets *sheets, size_t index, struct harvest *harvest)
{
    off_t start = (off_t)(sheets->offset + index * sizeof(struct tally_sheet));
    off_t end = start + (off_t)sizeof(struct tally_sheet);
    for (off_t from, to = start; (from = lseek(sheets->fd, to, SEEK_DATA)) >= 0 && from < end;) {
        to = lseek(sheets->fd, from, SEEK_HOLE);
        to = to > from ? MIN(to, end) : end;
        reap_part(&sheets->all[index], (size_t)(from - start), (size_t)(to - start), harvest);
    }
    madvise(&sheets->all[index], sizeof(struct tally_sheet), MADV_REMOVE);
}
