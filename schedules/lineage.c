#include "schedules/lineage.h"

#define MAX_WIDTH 2048
#define MAX_WORD_CLOCKS (1 << 22)

void lineage_init(struct lineage *lineage, const struct trace *trace, bool follows_sync)
{
    uint32_t width = (uint32_t)MIN(trace->threads.len, MAX_WIDTH);
    *lineage = (struct lineage){ .width = width,
                                 .follows_sync = follows_sync,
                                 .clocks = must_alloc((size_t)width * width, sizeof(uint32_t)) };
}

void lineage_free(struct lineage *lineage)
{
    free(lineage->clocks);
    map_free(&lineage->ends);
    map_free(&lineage->words);
    VEC_FREE(&lineage->word_clocks);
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

static void synchronise(struct lineage *lineage, const struct event *event, uint32_t index)
{
    size_t width = lineage->width;
    if (event->thread >= width || !event->address || lineage->word_clocks.len > MAX_WORD_CLOCKS)
        return;
    uint64_t *number = map_slot(&lineage->words, event->address);
    for (size_t i = 0; !*number && i < width; i++)
        VEC_PUSH(&lineage->word_clocks, 0);
    *number = *number ? *number : lineage->word_clocks.len / width;
    uint32_t *word = &lineage->word_clocks.items[(*number - 1) * width],
             *own = &lineage->clocks[event->thread * width];
    word[event->thread] = index + 1;
    for (size_t i = 0; i < width; i++)
        word[i] = own[i] = MAX(word[i], own[i]);
}

void lineage_advance(struct lineage *lineage, const struct event *event, uint32_t index)
{
    if (lineage->follows_sync && (event->flags & EVENT_LOCKED))
        synchronise(lineage, event, index);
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
