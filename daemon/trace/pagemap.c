#include "daemon/trace/pagemap.h"

#include <sys/ioctl.h>

#include "agent/layout.h"

#define ENTRY_EXCLUSIVE ((uint64_t)1 << 56)
#define ENTRY_FILE ((uint64_t)1 << 61)
#define ENTRY_SWAPPED ((uint64_t)1 << 62)
#define ENTRY_PRESENT ((uint64_t)1 << 63)
#define ENTRIES_AT_ONCE 1024
/* Reading an entry for each page of more than this would take longer than a fork. */
#define MAX_UNSCANNED ((uint64_t)16 << 30)

/* PAGEMAP_SCAN(2const), which older headers lack. */
struct scan_request {
    uint64_t size, flags, start, end, walk_end, regions, region_count, max_pages;
    uint64_t inverted, all_of, any_of, reported;
};
struct scan_region {
    uint64_t start, end, categories;
};
#define SCAN_IOCTL _IOWR('f', 16, struct scan_request)
#define SCAN_PRESENT (1 << 3)
#define SCAN_SWAPPED (1 << 4)

static void add_run(page_runs *runs, remote_addr start, remote_addr end)
{
    if (runs->len && runs->items[runs->len - 1].end == start)
        runs->items[runs->len - 1].end = end;
    else
        VEC_PUSH(runs, (struct page_run){ start, end });
}

bool pagemap_scan(int fd, remote_addr start, remote_addr end, page_runs *present, struct error *err)
{
    struct scan_region regions[128] = { 0 };
    struct scan_request request = { .size = sizeof request,
                                    .walk_end = start,
                                    .end = end,
                                    .regions = (uintptr_t)regions,
                                    .region_count = COUNT_OF(regions),
                                    .any_of = SCAN_PRESENT | SCAN_SWAPPED };
    while ((request.start = request.walk_end) < end) {
        int count = (int)TEMP_FAILURE_RETRY(ioctl(fd, SCAN_IOCTL, &request));
        if (count < 0)
            return fail_errno(err, "PAGEMAP_SCAN");
        for (int i = 0; i < count; i++)
            add_run(present, regions[i].start, regions[i].end);
    }
    return true;
}

static bool read_entries(int fd, remote_addr start, remote_addr end, uint64_t any_of,
                         page_runs *written, struct error *err)
{
    uint64_t entries[ENTRIES_AT_ONCE];
    while (start < end) {
        size_t count = MIN((end - start) / RF_PAGE, ENTRIES_AT_ONCE),
               size = count * sizeof *entries;
        if (TEMP_FAILURE_RETRY(pread(fd, entries, size,
                                     (off_t)(start / RF_PAGE * sizeof *entries))) != (ssize_t)size)
            return fail_errno(err, "reading the program's page map");
        for (size_t i = 0; i < count; i++, start += RF_PAGE)
            if ((entries[i] & (any_of | ENTRY_SWAPPED)) && !(entries[i] & ENTRY_FILE))
                add_run(written, start, start + RF_PAGE);
    }
    return true;
}

static bool find(int fd, remote_addr start, remote_addr end, uint64_t any_of,
                 uint64_t most_unscanned, page_runs *found, struct error *err)
{
    AUTO_VEC page_runs present = { 0 };
    if (end - start <= (uint64_t)ENTRIES_AT_ONCE * RF_PAGE)
        return read_entries(fd, start, end, any_of, found, err);
    if (!pagemap_scan(fd, start, end, &present, err))
        return end - start <= most_unscanned && read_entries(fd, start, end, any_of, found, err);
    VEC_EACH(run, &present)
        if (!read_entries(fd, run->start, run->end, any_of, found, err))
            return false;
    return true;
}

bool pagemap_find_written(int fd, remote_addr start, remote_addr end, page_runs *written,
                          struct error *err)
{
    return find(fd, start, end, ENTRY_EXCLUSIVE, MAX_UNSCANNED, written, err);
}

bool pagemap_find_private(int fd, remote_addr start, remote_addr end, page_runs *found,
                          struct error *err)
{
    return find(fd, start, end, ENTRY_PRESENT, UINT64_MAX, found, err);
}
