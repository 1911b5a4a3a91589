#include "daemon/patch/routine.h"

#include <sys/syscall.h>

#include "daemon/patch/outline.h"

#define FUNCTION_ALIGNMENT 16
#define USUAL_INSN_LENGTH 4
#define ABOVE 7 /* the condition of ja */
#define LOCK_PREFIX 0xf0
#define MAX_TABLE_ENTRIES 4096

void routine_free(struct routine *routine)
{
    VEC_FREE(&routine->steps);
}

size_t routine_step_at(const struct routine *routine, remote_addr address)
{
    size_t low = 0, high = routine->steps.len;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (routine->steps.items[middle].insn.address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    if (!low)
        return ROUTINE_NO_STEP;
    const struct insn *insn = &routine->steps.items[low - 1].insn;
    /* glibc jumps over the prefix while there is one thread. Taking the lock anyway is right. */
    bool skips_lock = address == insn->address + 1 && insn->bytes[0] == LOCK_PREFIX;
    return address == insn->address || skips_lock ? low - 1 : ROUTINE_NO_STEP;
}

size_t routine_block_end(const struct routine *routine, size_t index)
{
    while (++index < routine->steps.len && !routine->steps.items[index].is_leader)
        continue;
    return index;
}

size_t routine_leader(const struct routine *routine, size_t index)
{
    while (!routine->steps.items[index].is_leader)
        index--;
    return index;
}

size_t routine_counting_step(const struct routine *routine, size_t leader)
{
    for (size_t i = leader, end = routine_block_end(routine, leader); i < end; i++)
        if (!routine->steps.items[i].are_flags_live)
            return i;
    return leader;
}

void routine_add_entry(struct routine *routine, remote_addr address)
{
    size_t index = routine_step_at(routine, address);
    if (index != ROUTINE_NO_STEP)
        routine->steps.items[index].is_entry = routine->steps.items[index].is_leader = true;
}

static bool find_leaders(struct routine *routine)
{
    enum flow last = FLOW_JUMP; /* the last that was not dead padding */
    routine->steps.items[0].is_entry = true;
    VEC_EACH(step, &routine->steps) {
        const struct insn *insn = &step->insn;
        bool returns_here = last == FLOW_CALL || last == FLOW_INDIRECT_CALL;
        step->is_entry |= returns_here;
        step->is_leader |= last != FLOW_NEXT;
        if (step->is_entry || last < FLOW_JUMP || !insn->is_padding)
            last = insn->flow;
        if (insn->is_rip_relative && insn->is_site && routine_covers(routine, insn->target))
            return false;
        if (!insn_is_direct_branch(insn) || !routine_covers(routine, insn->target))
            continue;
        size_t index = routine_step_at(routine, insn->target);
        if (index == ROUTINE_NO_STEP)
            return false;
        struct routine_step *target = &routine->steps.items[index];
        target->is_leader = true;
        *(insn->flow == FLOW_CALL ? &target->is_entry : &target->is_target) = true;
    }
    return true;
}

static bool needs_flags(const struct routine *routine, size_t index)
{
    const struct insn *insn = &routine->steps.items[index].insn;
    size_t next = index + 1;
    if (insn->flow == FLOW_CALL || insn->flow == FLOW_INDIRECT_CALL) /* by the psABI */
        return false;
    if (insn->flow == FLOW_RETURN) /* assembly may answer in them */
        return true;
    if (insn->flow == FLOW_JUMP)
        next = routine_step_at(routine, insn->target);
    else if (insn->reads_flags || insn->sets_flags)
        return insn->reads_flags;
    return next >= routine->steps.len || next <= index || routine->steps.items[next].are_flags_live;
}

/* Whether the block from `index` on reads flags that it has not set. */
static bool reads_flags_first(const struct routine *routine, size_t index)
{
    for (size_t end = routine_block_end(routine, index); index < end; index++) {
        const struct insn *insn = &routine->steps.items[index].insn;
        if (insn->flow >= FLOW_JUMP)
            return insn->flow == FLOW_JUMP && routine_covers(routine, insn->target) &&
                   routine->steps.items[index].are_flags_live;
        if (insn->reads_flags || insn->sets_flags)
            return insn->reads_flags;
    }
    return index < routine->steps.len && routine->steps.items[index].are_flags_live;
}

static void find_live_flags(struct routine *routine)
{
    struct routine_step *steps = routine->steps.items;
    for (size_t i = routine->steps.len; i-- > 0;)
        steps[i].are_flags_live = needs_flags(routine, i);
    /* Once more, now that the targets of backward jumps are known. */
    for (size_t i = routine->steps.len; i-- > 0;) {
        bool loops = steps[i].insn.flow == FLOW_JUMP && steps[i].insn.target >= routine->start &&
                     steps[i].insn.target <= steps[i].insn.address;
        steps[i].are_flags_live =
            loops ? steps[routine_step_at(routine, steps[i].insn.target)].are_flags_live
                  : needs_flags(routine, i);
    }
    for (size_t i = 1; i < routine->steps.len; i++)
        if (steps[i].is_leader && steps[i - 1].insn.flow >= FLOW_JUMP && !steps[i].is_entry)
            routine->jumps_with_flags |= reads_flags_first(routine, i);
}

bool routine_decode_bytes(struct routine *routine, const uint8_t *bytes, size_t len,
                          remote_addr start)
{
    *routine = (struct routine){ start, start + len, start + len, .bytes = bytes };
    if (!len)
        return false;
    VEC_RESERVE(&routine->steps, len / USUAL_INSN_LENGTH + 1);
    for (size_t at = 0; at < len;) {
        struct insn *insn = &VEC_PUSH(&routine->steps, (struct routine_step){ 0 })->insn;
        if (!decode(bytes + at, len - at, start + at, insn) || insn->flow == FLOW_UNMOVABLE ||
            insn->segment_prefix == 0x65) /* %gs is ours */
            return false;
        at += insn->length;
    }
    if (!find_leaders(routine))
        return false;
    find_live_flags(routine);
    return true;
}

bool routine_is_sigreturn(const struct loaded *loaded, remote_addr start)
{
    static const uint8_t call[] = { 0x48, 0xc7, 0xc0, SYS_rt_sigreturn, 0, 0, 0, 0x0f, 0x05 };
    size_t len = 0;
    const uint8_t *bytes = outline_code_at(loaded->module->image, start - loaded->bias, &len);
    return len && memmem(bytes, MIN(len, sizeof call + 1), call, sizeof call);
}

bool routine_decode(struct routine *routine, const struct loaded *loaded, remote_addr start,
                    remote_addr end)
{
    struct image *image = loaded->module->image;
    size_t len = 0;
    const uint8_t *bytes = outline_code_at(image, start - loaded->bias, &len);
    bool may_move = end - start <= len && !routine_is_sigreturn(loaded, start);
    if (!routine_decode_bytes(routine, bytes, may_move ? end - start : 0, start))
        return false;
    /* Padding that is fallen into leads on to the next function, and must stay. */
    if (routine->steps.items[routine->steps.len - 1].insn.flow < FLOW_JUMP)
        return true;
    struct insn insn;
    uint64_t other_start, other_end;
    for (size_t at = end - start;
         routine->limit % FUNCTION_ALIGNMENT &&
         decode_outline(bytes + at, len - at, start + at, &insn) && insn.is_padding &&
         !image_function_bounds(image, insn_end(&insn) - 1 - loaded->bias, &other_start,
                                &other_end);
         at += insn.length)
        routine->limit = insn_end(&insn);
    return true;
}

static const uint8_t *bytes_at(const struct loaded *loaded, remote_addr address, size_t len)
{
    const struct image_segment *segment;
    for (unsigned i = 0; (segment = image_segment(loaded->module->image, i)); i++) {
        uint64_t offset = address - loaded->bias - segment->address;
        if (offset < segment->file_size && len <= segment->file_size - offset)
            return segment->bytes + offset;
    }
    return NULL;
}

/* The constant that a `cmp` compares with, or SIZE_MAX. */
static size_t compared_constant(const struct insn *insn)
{
    uint8_t opcode = insn->bytes[insn->modrm_offset ? insn->modrm_offset - 1 : 0];
    bool is_compare = insn->modrm_offset ? (opcode == 0x80 || opcode == 0x81 || opcode == 0x83) &&
                                               (insn->bytes[insn->modrm_offset] >> 3 & 7) == 7
                                         : opcode == 0x3c || opcode == 0x3d;
    size_t constant = 0, size = opcode != 0x81 && opcode != 0x3d ? 1
                                : insn->bytes[0] == 0x66         ? 2
                                                                 : 4;
    if (!is_compare)
        return SIZE_MAX;
    memcpy(&constant, insn->bytes + insn->length - size, size);
    return constant;
}

/* By the range check just before the step's block. Tables of addresses lie end to end, so nothing
 * else tells where one stops. */
static size_t last_entry(const struct routine *routine, size_t index)
{
    const struct routine_step *steps = routine->steps.items;
    size_t leader = routine_leader(routine, index);
    bool is_checked = leader >= 2 && steps[leader - 1].insn.flow == FLOW_BRANCH &&
                      steps[leader - 1].insn.condition == ABOVE;
    return is_checked ? compared_constant(&steps[leader - 2].insn) : SIZE_MAX;
}

/* Its entries are offsets from the table in position-independent code, and else addresses. */
static void read_table(const struct routine *routine, const struct loaded *loaded,
                       remote_addr table, bool is_relative, size_t last, address_list *targets)
{
    size_t size = is_relative ? sizeof(int32_t) : sizeof(uint64_t);
    const uint8_t *entry;
    for (size_t i = 0;
         i <= MIN(last, MAX_TABLE_ENTRIES) && (entry = bytes_at(loaded, table + i * size, size));
         i++) {
        remote_addr target = 0;
        memcpy(&target, entry, size);
        if (is_relative)
            target = table + (uint64_t)(int32_t)target;
        if (target < loaded->start || target >= loaded->end ||
            (routine_covers(routine, target) &&
             routine_step_at(routine, target) == ROUTINE_NO_STEP))
            return;
        VEC_PUSH(targets, target);
    }
}

void routine_guess_tables(const struct routine *routine, const struct loaded *loaded,
                          address_list *targets)
{
    bool jumps = false;
    VEC_EACH(step, &routine->steps)
        jumps |= step->insn.flow == FLOW_INDIRECT_JUMP && !step->insn.is_rip_relative;
    for (size_t i = 0; jumps && i < routine->steps.len; i++) {
        const struct insn *insn = &routine->steps.items[i].insn;
        if (insn->is_rip_relative && !insn->is_site)
            read_table(routine, loaded, insn->target, true, SIZE_MAX, targets);
        else if (insn->is_site && insn->site.base == RF_NO_REGISTER && insn->site.scale == 8)
            read_table(routine, loaded, (remote_addr)insn->site.displacement, false,
                       last_entry(routine, i), targets);
    }
}
