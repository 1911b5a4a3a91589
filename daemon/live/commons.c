#include "daemon/live/commons.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "daemon/profile/calibration.h"

#define FILLERS_PER_ROUND 32
#define MAKING "making shared memory (see `racefuzz doctor`)"
#define MAX_LIMIT_NS 3600000000000

extern const uint8_t live_agent_image[], live_agent_image_end[];

static size_t agent_size(void)
{
    return (uintptr_t)live_agent_image_end - (uintptr_t)live_agent_image;
}

const struct rf_live_entries *commons_agent_entries(void)
{
    return (const void *)live_agent_image;
}

bool commons_is_agent_code(remote_addr address)
{
    return address >= RF_BASE && address < RF_LIVE_SHARED;
}

/* Without a saved calibration NOPs will do, and a search does not wait for one. */
static bool write_spin(struct commons *commons, struct error *err)
{
    struct calibration calibration;
    bool is_calibrated = calibration_load(&calibration);
    enum filler filler = is_calibrated ? calibration.ranking[0].style.filler : FILLER_NOP;
    if (!is_calibrated && !calibration_measure_filler(filler, &calibration.filler_ns[filler], err))
        return false;
    struct cache cache;
    cache_init_near(&cache, commons->base + (RF_LIVE_SPIN - RF_BASE), RF_LIVE_SPIN, RF_PAGE);
    filler_emit(&cache, filler, FILLERS_PER_ROUND, 0);
    CACHE_EMIT(&cache, 0x48, 0x83, 0xef, 1, 0x0f, 0x83); /* sub $1, %rdi; jae */
    cache_emit_displacement(&cache, RF_LIVE_SPIN, 0);
    CACHE_EMIT(&cache, 0xc3);
    cache_free(&cache);
    commons->live->rounds_per_ms =
        (uint64_t)(1e6 / (calibration.filler_ns[filler] * FILLERS_PER_ROUND));
    return true;
}

bool commons_grow(struct commons *commons, uint64_t size, uint64_t *offset, struct error *err)
{
    *offset = commons->size;
    commons->size += size;
    return ftruncate(commons->fd, (off_t)commons->size) == 0 || fail_errno(err, MAKING);
}

uint8_t *commons_map(const struct commons *commons, uint64_t offset, size_t size, struct error *err)
{
    uint8_t *part =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, commons->fd, (off_t)offset);
    if (part == MAP_FAILED) {
        error_set_errno(err, MAKING);
        return NULL;
    }
    madvise(part, size, MADV_DONTFORK);
    return part;
}

bool commons_open(struct commons *commons, struct error *err)
{
    AUTO_CLOSE int fd = memfd_create(COMMONS_NAME, MFD_CLOEXEC);
    if (fd < 0)
        return fail_errno(err, MAKING);
    uint64_t offset;
    *commons = (struct commons){ .fd = fd };
    if (!commons_grow(commons, COMMONS_SIZE, &offset, err) ||
        !(commons->base = commons_map(commons, offset, COMMONS_SIZE, err)))
        return false;
    commons->fd = TAKE_FD(fd);
    memcpy(commons->base, live_agent_image, agent_size());
    commons->live = (struct rf_live *)(commons->base + (RF_LIVE_SHARED - RF_BASE));
    return write_spin(commons, err);
}

void commons_close(struct commons *commons)
{
    if (commons->base) {
        munmap(commons->base, COMMONS_SIZE);
        close(commons->fd);
    }
    VEC_FREE(&commons->free_records);
    *commons = (struct commons){ 0 };
}

uint8_t *commons_add_cache(struct commons *commons, uint64_t *offset, struct error *err)
{
    return commons_grow(commons, COMMONS_CACHE_SIZE, offset, err)
               ? commons_map(commons, *offset, COMMONS_CACHE_SIZE, err)
               : NULL;
}

static struct rf_live_point encode_point(struct point point)
{
    return (struct rf_live_point){ point.thread, point.site, point.arrival };
}

void commons_set_plan(struct commons *commons, const struct plan *plan)
{
    struct rf_live *live = commons->live;
    uint32_t count = (uint32_t)MIN(plan->slowdowns.len, RF_LIVE_MAX_SLOWDOWNS);
    __atomic_store_n(&live->slowdown_count, 0, __ATOMIC_SEQ_CST);
    for (uint32_t i = 0; i < count; i++) {
        const struct slowdown *slowdown = &plan->slowdowns.items[i];
        live->slowdowns[i] = (struct rf_live_slowdown){
            .at = encode_point(slowdown->at),
            .other = encode_point(slowdown->other),
            .limit_ns = MIN(slowdown->limit_ns, MAX_LIMIT_NS),
            .until = slowdown->until == UNTIL_ARRIVES ? RF_UNTIL_ARRIVES : RF_UNTIL_PASSES,
        };
    }
    __atomic_store_n(&live->slowdown_count, count, __ATOMIC_SEQ_CST);
}

remote_addr commons_record_address(const struct commons *commons,
                                   const struct rf_live_thread *record)
{
    return RF_BASE + (remote_addr)((const uint8_t *)record - commons->base);
}

struct rf_live_thread *commons_take_record(struct commons *commons, thread_id id)
{
    if (!commons->free_records.len && commons->records == RF_MAX_THREADS)
        return NULL;
    uint32_t index = commons->free_records.len
                         ? commons->free_records.items[--commons->free_records.len]
                         : commons->records++;
    struct rf_live_thread *record = &commons->live->threads[index];
    *record =
        (struct rf_live_thread){ .address = commons_record_address(commons, record), .id = id };
    commons->live->thread_count = commons->records;
    return record;
}

void commons_return_record(struct commons *commons, struct rf_live_thread *record)
{
    record->state = RF_LIVE_RUNNING;
    VEC_PUSH(&commons->free_records, (uint32_t)(record - commons->live->threads));
}

void commons_release(struct rf_live_thread *record)
{
    __atomic_store_n(&record->state, RF_LIVE_RUNNING, __ATOMIC_SEQ_CST);
    syscall(SYS_futex, &record->state, FUTEX_WAKE, 1, NULL, NULL, 0);
}
