/* Padding: instructions that take time and change nothing, not even the flags or the red zone. */
#pragma once

#include "daemon/patch/cache.h"

enum filler {
    FILLER_NOP,
    FILLER_MOV,
    FILLER_PAUSE,
    FILLER_PUSH_POP,
    FILLER_FENCE,
    FILLER_VECTOR,
    FILLER_COUNT,
};

/* Where in a block its padding goes. The end is just before its last instruction. */
enum placement { PLACEMENT_START, PLACEMENT_END, PLACEMENT_INTERLEAVED, PLACEMENT_COUNT };

struct padding_style {
    enum filler filler;
    enum placement placement;
};

#define FILLER_MAX_BYTES 512 /* that one call of filler_emit() adds */

/* NULL past the last. */
const char *filler_name(size_t filler);
const char *filler_placement_name(size_t placement);
bool filler_find(const char *name, enum filler *filler);
bool filler_find_placement(const char *name, enum placement *placement);

/* Emits `count` fillers, in a loop if they are many, as part of the instruction at `original`. */
void filler_emit(struct cache *cache, enum filler filler, uint32_t count, remote_addr original);
