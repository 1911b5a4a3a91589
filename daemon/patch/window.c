#include "daemon/patch/window.h"

void windows_free(struct windows *windows)
{
    VEC_EACH(function, &windows->functions)
        VEC_FREE(function);
    VEC_FREE(&windows->functions);
    map_free(&windows->by_start);
}

static const outline *function_around(struct windows *windows, struct image *image,
                                      uint64_t address)
{
    uint64_t start, end;
    if (!image_function_bounds(image, address, &start, &end))
        return NULL;
    uint64_t *number = map_slot(&windows->by_start, start + 1);
    if (!*number) {
        outline_function(VEC_PUSH(&windows->functions, (outline){ 0 }), image, address);
        *number = windows->functions.len;
    }
    return &windows->functions.items[*number - 1];
}

static uint64_t end_of(const struct outline_entry *entry)
{
    return entry->address + entry->length;
}

static struct window choose(const outline *function, const struct outline_entry *site)
{
    const struct outline_entry *first = site, *last = site, *end = function->items + function->len;
    while (end_of(last) - first->address < WINDOW_JUMP_SIZE) {
        if (last + 1 < end && !last[1].is_entered && !last[1].is_unusable && !site->is_unusable)
            last++;
        else if (first > function->items && !first->is_entered && !first[-1].is_unusable &&
                 !site->is_unusable)
            first--;
        else
            return (struct window){ site->address, site->address, end_of(site), false };
    }
    /* A jump into the middle of an instruction must find its bytes as they were. */
    return (struct window){ site->address, first->address, end_of(last), !site->is_unusable };
}

struct window windows_choose(struct windows *windows, struct image *image, uint64_t site)
{
    const outline *function = function_around(windows, image, site);
    const struct outline_entry *entry = function ? outline_find(function, site) : NULL;
    if (entry && entry->address == site)
        return choose(function, entry);
    if (entry && site == entry->address + 1 && entry->is_unusable) /* past a lock prefix */
        return (struct window){ .site = site };
    AUTO_VEC outline nearby = { 0 };
    outline_from(&nearby, image, site);
    return nearby.len ? choose(&nearby, nearby.items) : (struct window){ .site = site };
}
