#include "daemon/patch/doors.h"

#define SHORT_SIZE 2
#define JMP 0xe9
#define SHORT_JMP 0xeb

static const uint8_t traps[] = { 0x2f, 0x06, 0x07, 0x0e, 0x16, 0x17, 0x1e, 0x1f,
                                 0x27, 0x37, 0x3f, 0x60, 0x61, 0xce, 0xd6, 0xea };

uint8_t doors_trap(size_t index)
{
    return index < sizeof traps ? traps[index] : 0;
}

bool doors_is_trap(uint8_t byte)
{
    return memchr(traps, byte, sizeof traps);
}

bool *doors_boundaries(const struct routine *routine)
{
    bool *boundaries = must_alloc(routine->limit - routine->start, sizeof *boundaries);
    VEC_EACH(step, &routine->steps) {
        size_t offset = step->insn.address - routine->start;
        boundaries[offset] = true;
        if (step->insn.bytes[0] == 0xf0) /* see routine_step_at() */
            boundaries[offset + 1] = true;
    }
    return boundaries;
}

struct plot {
    struct routine *routine;
    size_t size;
    const bool *boundaries;
    bool *taken;
};

static size_t offset_of(const struct plot *plot, size_t step)
{
    return plot->routine->steps.items[step].insn.address - plot->routine->start;
}

static size_t room_at(const struct plot *plot, size_t offset)
{
    size_t room = 0;
    while (room < DOOR_SIZE && offset + room < plot->size && !plot->taken[offset + room])
        room++;
    return room;
}

static void take(const struct plot *plot, size_t offset, size_t len)
{
    memset(plot->taken + offset, true, len);
}

/* The offset of an island for a short jump at `offset`, or 0. */
static size_t find_island(const struct plot *plot, size_t offset)
{
    for (int distance = INT8_MAX; distance >= INT8_MIN; distance--) {
        size_t at = offset + SHORT_SIZE + (size_t)distance;
        if (at < plot->size && !plot->boundaries[at] && room_at(plot, at) == DOOR_SIZE &&
            (!plot->boundaries[offset + 1] || doors_is_trap((uint8_t)distance)))
            return at;
    }
    return 0;
}

static bool has_second_byte(const struct plot *plot, size_t entry)
{
    const struct routine *routine = plot->routine;
    const struct routine_step *step = &routine->steps.items[entry];
    if (entry + 1 == routine->steps.len)
        return step->insn.address + 1 < routine->limit;
    return step->insn.length > 1 || !(step[1].is_entry || step[1].stays);
}

/* Gives each entry its first bytes. Those with too few for a long jump are left at 0. */
static void place_entries(const struct plot *plot, door_list *doors)
{
    const struct routine *routine = plot->routine;
    for (size_t i = 0; i < routine->steps.len; i++) {
        const struct routine_step *step = &routine->steps.items[i];
        if (step->stays || step->is_entry)
            take(plot, offset_of(plot, i), step->stays ? step->insn.length : 1);
    }
    for (size_t i = 0; i < routine->steps.len; i++) {
        if (!routine->steps.items[i].is_entry)
            continue;
        size_t offset = offset_of(plot, i);
        plot->taken[offset] = false;
        size_t room = room_at(plot, offset);
        take(plot, offset, room == DOOR_SIZE ? room : MIN(room, SHORT_SIZE));
        VEC_PUSH(doors, (struct door){ i, room == DOOR_SIZE ? routine->start + offset : 0 });
    }
}

/* Moves the call that is in the way of an entry's door, if there is one. */
static bool move_next_call(struct routine *routine, size_t entry)
{
    struct routine_step *steps = routine->steps.items;
    for (size_t i = entry + 1; i < routine->steps.len && !steps[i].is_entry &&
                               steps[i].insn.address < steps[entry].insn.address + DOOR_SIZE;
         i++) {
        if (steps[i].stays) {
            steps[i].stays = false;
            return true;
        }
    }
    return false;
}

/* Code that nothing is known to lead to is a jump table's target or an exception's landing pad. */
static void place_likely_entries(const struct plot *plot, door_list *doors)
{
    const struct routine_step *steps = plot->routine->steps.items;
    bool is_reached = true;
    for (size_t i = 0; i < plot->routine->steps.len; i++) {
        is_reached |= steps[i].is_entry || steps[i].is_target;
        if (!is_reached && steps[i].insn.is_padding)
            continue;
        if (!is_reached && room_at(plot, offset_of(plot, i)) == DOOR_SIZE) {
            take(plot, offset_of(plot, i), DOOR_SIZE);
            VEC_PUSH(doors, (struct door){ i, steps[i].insn.address });
        }
        is_reached = steps[i].insn.flow < FLOW_JUMP;
    }
}

/* False if calls had to be moved, so that it is worth trying again. */
static bool try_plan(const struct plot *plot, door_list *doors, size_t *missing)
{
    bool is_final = true;
    size_t kept = 0;
    memset(plot->taken, false, plot->size);
    doors->len = *missing = 0;
    place_entries(plot, doors);
    VEC_EACH(door, doors) {
        size_t step = door->step;
        bool is_cramped = !has_second_byte(plot, step);
        size_t island = door->at || is_cramped ? 0 : find_island(plot, offset_of(plot, step));
        if (island) {
            take(plot, island, DOOR_SIZE);
            door->at = plot->routine->start + island;
        }
        if (door->at)
            doors->items[kept++] = *door;
        else if (move_next_call(plot->routine, step))
            is_final = false;
        else
            ++*missing;
    }
    doors->len = kept;
    return is_final;
}

size_t doors_plan(door_list *doors, struct routine *routine)
{
    size_t size = routine->limit - routine->start, missing;
    AUTO_FREE bool *boundaries = doors_boundaries(routine),
                   *taken = must_alloc(size, sizeof *taken);
    struct plot plot = { routine, size, boundaries, taken };
    bool follows_syscall = false; /* a thread that waits in one must come back by a trap */
    VEC_EACH(step, &routine->steps) {
        bool is_call = step->insn.flow == FLOW_CALL || step->insn.flow == FLOW_INDIRECT_CALL;
        step->stays = is_call && !step->is_entry && !follows_syscall;
        follows_syscall = step->insn.is_site && step->insn.site.kind == RF_SITE_SYSCALL;
    }
    while (!try_plan(&plot, doors, &missing))
        continue;
    place_likely_entries(&plot, doors);
    return missing;
}

static void write_jump(uint8_t *bytes, remote_addr at, remote_addr to)
{
    uint32_t displacement = (uint32_t)(to - (at + DOOR_SIZE));
    bytes[0] = JMP;
    memcpy(bytes + 1, &displacement, sizeof displacement);
}

bool doors_need_pad(const struct routine *routine, remote_addr at)
{
    for (remote_addr next = at + 1; next < at + DOOR_SIZE; next++)
        if (routine_step_at(routine, next) != ROUTINE_NO_STEP)
            return true;
    return false;
}

void doors_draw_one(uint8_t *text, struct door door, const struct routine *routine, remote_addr to,
                    struct mirror *mirror)
{
    remote_addr entry = routine->steps.items[door.step].insn.address;
    if (door.at != entry) {
        text[entry - routine->start] = SHORT_JMP;
        text[entry - routine->start + 1] = (uint8_t)(door.at - (entry + SHORT_SIZE));
        *map_slot(&mirror->origins, door.at) = entry;
    }
    if (doors_need_pad(routine, door.at)) {
        remote_addr pad = door.at + DOOR_SIZE + (remote_addr)mirror->shift;
        write_jump(mirror->pads + (pad - mirror->start), pad, to);
        *map_slot(&mirror->origins, pad) = entry;
        to = pad;
    }
    write_jump(text + (door.at - routine->start), door.at, to);
}

void doors_draw(uint8_t *text, const door_list *doors, const struct routine *routine,
                const struct routine_copy *copy, struct mirror *mirror)
{
    memcpy(text, routine->bytes, routine->limit - routine->start);
    VEC_EACH(step, &routine->steps)
        if (!step->stays)
            memset(text + (step->insn.address - routine->start), RF_TRAP_BYTE,
                   step->insn.bytes[0] == 0xf0 ? 2 : 1);
    VEC_EACH(door, doors)
        doors_draw_one(text, *door, routine, routine_copy_place(copy, door->step), mirror);
}

bool doors_can_aim(const struct routine_step *step)
{
    return step->insn.flow == FLOW_CALL && step->insn.length >= DOOR_SIZE;
}

void doors_aim(uint8_t *text, const struct routine *routine, size_t step, remote_addr to)
{
    remote_addr end = insn_end(&routine->steps.items[step].insn);
    uint32_t displacement = (uint32_t)(to - end);
    memcpy(text + (end - routine->start) - sizeof displacement, &displacement, sizeof displacement);
}
