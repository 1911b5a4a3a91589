#include "daemon/live/commons.h"

#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "daemon/timing.h"

#define CALIBRATION_ROUNDS 4000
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
    return address - RF_BASE < agent_size();
}

static void spin(void *context)
{
    (void)context;
    rf_live_spin(CALIBRATION_ROUNDS);
}

static uint64_t measure_rounds_per_ms(void)
{
    double ns = (double)timing_k_best(spin, NULL, TIMING_K_BEST) / timing_cycles_per_ns();
    return (uint64_t)(CALIBRATION_ROUNDS * 1e6 / ns);
}

static uint8_t *map_part(int fd, uint64_t offset, size_t size, struct error *err)
{
    uint8_t *part = ftruncate(fd, (off_t)(offset + size)) < 0
                        ? MAP_FAILED
                        : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)offset);
    if (part == MAP_FAILED) {
        error_set_errno(err, "making shared memory (see `racefuzz doctor`)");
        return NULL;
    }
    madvise(part, size, MADV_DONTFORK);
    return part;
}

bool commons_open(struct commons *commons, struct error *err)
{
    AUTO_CLOSE int fd = memfd_create("racefuzz-live", MFD_CLOEXEC);
    if (fd < 0)
        return fail_errno(err, "making shared memory (see `racefuzz doctor`)");
    uint8_t *base = map_part(fd, 0, COMMONS_SIZE, err);
    if (!base)
        return false;
    memcpy(base, live_agent_image, agent_size());
    *commons = (struct commons){ .fd = TAKE_FD(fd),
                                 .base = base,
                                 .live = (struct rf_live *)(base + (RF_LIVE_SHARED - RF_BASE)) };
    commons->live->rounds_per_ms = measure_rounds_per_ms();
    return true;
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
    *offset = COMMONS_SIZE + (uint64_t)commons->caches++ * COMMONS_CACHE_SIZE;
    return map_part(commons->fd, *offset, COMMONS_CACHE_SIZE, err);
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
