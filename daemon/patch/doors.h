/* What is written over a routine whose copy runs in its place. Calls stay where they are, and the
 * copy jumps to them, so return addresses are the original ones and the processor predicts them.
 * Each known entry gets a door: a jump to the copy. Every other instruction begins with a trap.
 *
 * A jump that covers the start of another instruction must have a trap as its byte there, so it
 * goes by a pad in the module's mirror. Where five bytes do not fit, a short jump leads to an
 * island of five nearby. */
#pragma once

#include "daemon/patch/routine_copy.h"

#define DOOR_SIZE 5

struct door {
    size_t step;
    remote_addr at; /* of the long jump: the step's own address, or an island */
};

typedef VEC(struct door) door_list;

struct mirror {
    int32_t shift;     /* each of its bytes is a trap */
    remote_addr start; /* of `pads` in the target */
    uint8_t *pads;
    struct map origins; /* of each pad and island: the address that it stands for */
};

/* The opcodes that are invalid whatever follows them; 0 past the last. */
uint8_t doors_trap(size_t index);
bool doors_is_trap(uint8_t byte);
/* A flag for each byte up to the routine's limit: a thread may be sent there. The caller frees it.
 */
bool *doors_boundaries(const struct routine *routine);

/* Also decides which calls stay. Returns how many entries are left with a trap. */
size_t doors_plan(door_list *doors, struct routine *routine);
/* Fills `text`, which stands for the routine up to its limit, and the pads. */
void doors_draw(uint8_t *text, const door_list *doors, const struct routine *routine,
                const struct routine_copy *copy, struct mirror *mirror);
/* Whether a long jump there would cover the start of an instruction. */
bool doors_need_pad(const struct routine *routine, remote_addr at);
/* Adds one door to `text`. */
void doors_draw_one(uint8_t *text, struct door door, const struct routine *routine, remote_addr to,
                    struct mirror *mirror);
/* Whether the step is a direct call that can be given another target in `text`. */
bool doors_can_aim(const struct routine_step *step);
void doors_aim(uint8_t *text, const struct routine *routine, size_t step, remote_addr to);
