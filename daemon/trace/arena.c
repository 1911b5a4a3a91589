#include "daemon/trace/arena.h"

#include <assert.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "daemon/os.h"

#define ARENA_SIZE (RF_BULK_END - RF_BASE)

extern const uint8_t agent_image[], agent_image_end[];

const struct rf_entries *arena_agent_entries(void)
{
    const struct rf_entries *entries = (const void *)agent_image;
    assert(entries->version == RF_ABI_VERSION);
    return entries;
}

size_t arena_agent_size(void)
{
    return (uintptr_t)agent_image_end - (uintptr_t)agent_image;
}

bool arena_reset(struct arena *arena, struct error *err)
{
    if (fallocate(arena->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, RF_COMMON - RF_BASE,
                  ARENA_SIZE) < 0)
        return fail_errno(err, "clearing shared memory");
    return true;
}

bool arena_open(struct arena *arena, struct error *err)
{
    AUTO_CLOSE int fd = memfd_create("racefuzz", MFD_CLOEXEC);
    if (fd < 0 || ftruncate(fd, ARENA_SIZE) < 0 ||
        pwrite(fd, agent_image, arena_agent_size(), 0) < 0)
        return fail_errno(err, "making shared memory (see `racefuzz doctor`)");
    uint8_t *base = mmap(NULL, ARENA_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (base == MAP_FAILED)
        return fail_errno(err, "reserving address space (see `racefuzz doctor`)");
    madvise(base, ARENA_SIZE, MADV_DONTFORK);
    madvise(base, ARENA_SIZE, MADV_DONTDUMP);
    *arena = (struct arena){
        .fd = TAKE_FD(fd),
        .base = base,
        .shared = (struct rf_shared *)(base + (RF_SHARED - RF_BASE)),
        .cache = base + (RF_CACHE - RF_BASE),
        .bulk = (struct rf_bulk *)(base + (RF_BULK - RF_BASE)),
        .pristine = base + (RF_PRISTINE - RF_BASE),
    };
    return true;
}

void arena_close(struct arena *arena)
{
    if (arena->base) {
        munmap(arena->base, ARENA_SIZE);
        close(arena->fd);
    }
    *arena = (struct arena){ 0 };
}
