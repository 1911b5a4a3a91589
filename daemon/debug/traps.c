#include "daemon/debug/traps.h"

#include "daemon/trace/mappings.h"

#define INT3 0xcc

static bool is_in_cache(remote_addr address)
{
    return address >= RF_CACHE && address < RF_MODULES;
}

static bool is_patched(const struct guest *guest, const struct member *member, remote_addr address)
{
    return member_module_at(member, &guest->space, address) &&
           cache_lookup(&guest->space.cache, address | RF_LOOKUP_PATCHED);
}

static bool has_own_code(const struct guest *guest, const struct member *member,
                         remote_addr address)
{
    if (member_module_at(member, &guest->space, address))
        return !is_patched(guest, member, address);
    if ((space_module_at(&guest->space, address) && !member->is_foreign) ||
        (address >= RF_BASE && address < RF_BULK_END))
        return false;
    struct error ignored;
    AUTO(mappings_free) struct mappings mappings = { 0 };
    const struct mapping *mapping = mappings_read(&mappings, &member->tracee, &ignored)
                                        ? mappings_find(&mappings, address)
                                        : NULL;
    return mapping && mapping->is_executable;
}

remote_addr traps_address(const struct traps *traps, remote_addr where)
{
    VEC_EACH(trap, &traps->list)
        if (trap->where == where)
            return trap->address;
    return 0;
}

static void plant_in_process(struct traps *traps, struct member *member, remote_addr address)
{
    struct error ignored;
    uint8_t byte;
    if (tracee_read(&member->tracee, address, &byte, 1) && byte != INT3 &&
        tracee_write(&member->tracee, address, &(uint8_t){ INT3 }, 1, &ignored) &&
        !traps_address(traps, address))
        VEC_PUSH(&traps->list, (struct trap){ address, address, byte });
}

static void plant_in_cache(struct traps *traps, struct cache *cache, const address_list *addresses)
{
    for (; traps->arrivals_seen < cache->arrivals.len; traps->arrivals_seen++) {
        struct rf_lookup arrival = cache->arrivals.items[traps->arrivals_seen];
        uint8_t *code = &cache->code[arrival.target - RF_CACHE];
        VEC_EACH(address, addresses) {
            if (*address == arrival.key && *code != INT3) {
                VEC_PUSH(&traps->list, (struct trap){ arrival.target, *address, *code });
                *code = INT3;
            }
        }
    }
}

void traps_plant(struct traps *traps, struct guest *guest, const member_list *members,
                 const address_list *addresses)
{
    if (!traps->are_planted)
        traps->list.len = traps->arrivals_seen = 0;
    traps->are_planted = true;
    plant_in_cache(traps, &guest->space.cache, addresses);
    VEC_EACH(member, members)
        VEC_EACH(address, addresses)
            if (has_own_code(guest, *member, *address))
                plant_in_process(traps, *member, *address);
}

void traps_lift(struct traps *traps, struct guest *guest, const member_list *members)
{
    struct error ignored;
    uint8_t byte;
    for (size_t i = 0; traps->are_planted && i < traps->list.len; i++) {
        const struct trap *trap = &traps->list.items[i];
        if (is_in_cache(trap->where)) {
            guest->arena.cache[trap->where - RF_CACHE] = trap->byte;
            continue;
        }
        /* A patch or a new mapping may have taken its place. A write fails only in the dead. */
        VEC_EACH(member, members)
            if (tracee_read(&(*member)->tracee, trap->where, &byte, 1) && byte == INT3 &&
                !tracee_write(&(*member)->tracee, trap->where, &trap->byte, 1, &ignored))
                continue;
    }
    traps->are_planted = false;
}

static int compare_arrivals(const void *left, const void *right)
{
    const struct rf_lookup *a = left, *b = right;
    return COMPARE(a->target, b->target);
}

remote_addr traps_arrival(const struct guest *guest, const struct member *member, remote_addr rip)
{
    const struct cache *cache = &guest->space.cache;
    if (is_in_cache(rip)) {
        const struct rf_lookup *arrival =
            bsearch(&(struct rf_lookup){ .target = rip }, cache->arrivals.items,
                    cache->arrivals.len, sizeof *arrival, compare_arrivals);
        return arrival ? arrival->key : 0;
    }
    if ((rip >= RF_BASE && rip < RF_CACHE) || (rip >= RF_MODULES_END && rip < RF_MIRROR_END))
        return 0;
    VEC_EACH(loaded, &guest->space.modules)
        if (loaded->veneers && rip >= loaded->start + RF_MIRROR_SHIFT &&
            rip < loaded->veneers + RF_VENEER_SIZE)
            return 0;
    return is_patched(guest, member, rip) ? 0 : rip;
}

void traps_free(struct traps *traps)
{
    VEC_FREE(&traps->list);
    *traps = (struct traps){ 0 };
}
