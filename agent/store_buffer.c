#include "agent/store_buffer.h"

#include "agent/host.h"
#include "agent/probe.h"

/* Every x86 processor buffers more stores than this. */
#define MAX_STORES 16

struct store {
    uint64_t address, size;
    uint64_t bytes; /* whichever of the old and new value is not in memory now */
};

static COMMON struct store stores[MAX_STORES];
static RUN uint32_t store_count, owner;
static RUN const struct fiber *filling, *hiding;

void store_buffer_open(uint32_t slowdown)
{
    if (hiding)
        return;
    filling = self;
    owner = slowdown;
    store_count = 0;
    probe_end_turn(); /* so that no countdown lets a store slip by */
}

bool store_buffer_is_open(void)
{
    return filling == self;
}

void store_buffer_close(void)
{
    filling = NULL;
}

void store_buffer_note(const struct rf_site *site, uint64_t address)
{
    bool drains = site->kind > RF_SITE_ACCESS || (site->access & RF_LOCKED);
    if (!drains && !(site->access & RF_WRITE))
        return;
    struct store *store = &stores[store_count];
    if (drains || store_count == MAX_STORES || site->size > sizeof store->bytes ||
        !sys_copy(&store->bytes, (const void *)address, site->size)) {
        store_buffer_close();
        return;
    }
    store->address = address;
    store->size = site->size;
    store_count++;
}

void store_buffer_hide(uint32_t slowdown)
{
    if (filling == self && owner == slowdown) {
        hiding = self;
        for (uint32_t i = store_count; i-- > 0;) {
            uint64_t old = stores[i].bytes;
            sys_copy(&stores[i].bytes, (const void *)stores[i].address, stores[i].size);
            sys_copy((void *)stores[i].address, &old, stores[i].size);
        }
    }
    store_buffer_close();
}

bool store_buffer_is_hiding(const struct fiber *fiber)
{
    return hiding == fiber;
}

void store_buffer_drain(const struct fiber *fiber)
{
    if (!hiding || (fiber && fiber != hiding) || !host_has(hiding))
        return;
    hiding = NULL;
    for (uint32_t i = 0; i < store_count; i++)
        sys_copy((void *)stores[i].address, &stores[i].bytes, stores[i].size);
}
