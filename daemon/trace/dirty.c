#include "daemon/trace/dirty.h"

#include <fcntl.h>

#include "daemon/trace/pagemap.h"
#include "schedules/base/mix.h"

#define MAX_DIGESTED_SHARED (64 << 20)
#define MAX_PRISTINE ((RF_BULK_END - RF_PRISTINE) / RF_PAGE)

void dirty_free(struct dirty *dirty)
{
    mappings_free(&dirty->of_template);
    mappings_free(&dirty->of_runner);
    map_free(&dirty->pristine);
    dirty->pristine_count = 0;
}

static bool find_written(struct dirty *dirty, const struct tracee *runner, bool with_agent,
                         page_runs *written, struct error *err)
{
    AUTO_CLOSE int fd = tracee_open(runner, "pagemap", O_RDONLY, err);
    if (fd < 0 || !mappings_read(&dirty->of_runner, runner, err))
        return false;
    VEC_EACH(mapping, &dirty->of_runner.list) {
        remote_addr start = mapping->start;
        if (start == RF_KEPT && with_agent)
            start = RF_REWOUND;
        else if (start == RF_KEPT || !mapping->is_private_writable)
            continue;
        if (!pagemap_find_written(fd, start, mapping->end, written, err))
            return false;
    }
    return true;
}

static bool find_pristine(struct dirty *dirty, const struct tracee *template,
                          const struct arena *arena, remote_addr page, uint32_t *pristine,
                          struct error *err)
{
    static const uint8_t zeros[RF_PAGE];
    *pristine = 0;
    if (!mappings_find(&dirty->of_template, page))
        return true;
    uint64_t *known = map_slot(&dirty->pristine, page);
    if (!*known) {
        uint8_t *copy = arena->pristine + (size_t)dirty->pristine_count * RF_PAGE;
        if (dirty->pristine_count == MAX_PRISTINE || !tracee_read(template, page, copy, RF_PAGE))
            return fail(err, "the snapshot of page %#lx cannot be read", page);
        *known = 1 + (memcmp(copy, zeros, RF_PAGE) ? ++dirty->pristine_count : 0);
    }
    *pristine = (uint32_t)*known - 1;
    return true;
}

static bool continues(const struct rf_dirty *last, remote_addr page, uint32_t pristine)
{
    return last->address + (uint64_t)last->pages * RF_PAGE == page &&
           pristine == (last->pristine ? last->pristine + last->pages : 0);
}

bool dirty_list(struct dirty *dirty, const struct tracee *runner, const struct tracee *template,
                const struct arena *arena, struct error *err)
{
    AUTO_VEC page_runs written = { 0 };
    if ((!dirty->of_template.list.len && !mappings_read(&dirty->of_template, template, err)) ||
        !find_written(dirty, runner, true, &written, err))
        return false;
    /* The agent itself always writes something. */
    if (!written.len)
        return fail(err, "this kernel's page map does not tell which pages are private");
    struct rf_dirty last = { 0 };
    uint32_t count = 0, pristine;
    VEC_EACH(run, &written) {
        for (remote_addr page = run->start; page < run->end; page += RF_PAGE) {
            if (!find_pristine(dirty, template, arena, page, &pristine, err))
                return false;
            if (!continues(&last, page, pristine)) {
                if (count++ == RF_MAX_DIRTY)
                    return fail(err, "the program writes too many scattered pages");
                last = (struct rf_dirty){ page, 0, pristine };
            }
            last.pages++;
            arena->bulk->dirty[count - 1] = last;
        }
    }
    arena->shared->dirty_count = count;
    return true;
}

bool dirty_digest(struct dirty *dirty, const struct tracee *runner, uint64_t *digest,
                  struct error *err)
{
    AUTO_VEC page_runs written = { 0 };
    uint8_t bytes[16 * RF_PAGE];
    *digest = 1;
    if (!find_written(dirty, runner, false, &written, err))
        return false;
    VEC_EACH(mapping, &dirty->of_runner.list)
        if (mapping->is_shared_writable && (mapping->start < RF_BASE || mapping->start >= RF_HEAP))
            VEC_PUSH(&written,
                     (struct page_run){ mapping->start,
                                        MIN(mapping->end, mapping->start + MAX_DIGESTED_SHARED) });
    VEC_EACH(run, &written) {
        for (remote_addr at = run->start; at < run->end; at += sizeof bytes) {
            size_t size = MIN(sizeof bytes, run->end - at);
            if (tracee_read(runner, at, bytes, size))
                *digest = mix_bytes(*digest, bytes, size);
        }
    }
    return true;
}
