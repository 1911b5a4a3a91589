/* The order that creating and joining threads forces on a trace, as vector clocks. Order through a
 * lock is left out on purpose: it is an accident of one run. */
#pragma once

#include "schedules/base/map.h"
#include "schedules/trace.h"

struct lineage {
    uint32_t width; /* threads past this are taken to be ordered with nothing */
    uint32_t
        *clocks; /* [a * width + b]: 1 + the last event of b that happened before a's present */
    bool follows_sync;
    struct map words; /* a word of locked instructions: 1 + the index of its clock */
    VEC(uint32_t) word_clocks;
    struct map ends; /* the word that tells of a thread's end: 1 + that thread */
};

/* With `follows_sync`, locked instructions on one word order their threads after all. */
void lineage_init(struct lineage *lineage, const struct trace *trace, bool follows_sync);
void lineage_free(struct lineage *lineage);
/* Call for each event in turn. */
void lineage_advance(struct lineage *lineage, const struct event *event, uint32_t index);

/* Whether event `index`, of thread `earlier`, must come before whatever `later` does now. */
static inline bool lineage_orders(const struct lineage *lineage, uint32_t earlier, uint32_t index,
                                  uint32_t later)
{
    return earlier < lineage->width && later < lineage->width &&
           index < lineage->clocks[(size_t)later * lineage->width + earlier];
}
