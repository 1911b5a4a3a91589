#include "schedules/lineage.h"

#define MAX_WIDTH 2048

void lineage_init(struct lineage *lineage, const struct trace *trace)
{
    uint32_t width = (uint32_t)MIN(trace->threads.len, MAX_WIDTH);
    *lineage = (struct lineage){ .width = width,
                                 .clocks = must_alloc((size_t)width * width, sizeof(uint32_t)) };
}

void lineage_free(struct lineage *lineage)
{
    free(lineage->clocks);
    map_free(&lineage->ends);
}

static void follow(struct lineage *lineage, uint32_t earlier, uint32_t later, uint32_t index)
{
    if (earlier >= lineage->width || later >= lineage->width)
        return;
    const uint32_t *from = &lineage->clocks[(size_t)earlier * lineage->width];
    uint32_t *to = &lineage->clocks[(size_t)later * lineage->width];
    for (uint32_t i = 0; i < lineage->width; i++)
        to[i] = MAX(to[i], from[i]);
    to[earlier] = index + 1;
}

void lineage_advance(struct lineage *lineage, const struct event *event, uint32_t index)
{
    if (event->kind == EVENT_CREATE) {
        follow(lineage, event->thread, event->size, index);
    } else if (event->kind == EVENT_END && event->address) {
        *map_slot(&lineage->ends, event->address) = event->thread + 1;
    } else if (event->kind == EVENT_ACCESS && event->size == sizeof(uint32_t) &&
               event->before == 0 && event->address) {
        uint64_t ended = map_get(&lineage->ends, event->address);
        if (ended && (event->flags & EVENT_WRITES))
            *map_slot(&lineage->ends, event->address) = 0;
        else if (ended && !lineage_orders(lineage, (uint32_t)ended - 1, index - 1, event->thread))
            follow(lineage, (uint32_t)ended - 1, event->thread, index);
    }
}
