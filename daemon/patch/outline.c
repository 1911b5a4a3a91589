#include "daemon/patch/outline.h"

#define FUNCTION_ALIGNMENT 16
#define BYTES_WITHOUT_BOUNDS 24

const uint8_t *outline_code_at(const struct image *image, uint64_t address, size_t *len)
{
    const struct image_segment *segment;
    for (unsigned i = 0; (segment = image_segment(image, i)); i++) {
        uint64_t offset = address - segment->address;
        if (segment->executable && !segment->writable && offset < segment->file_size) {
            *len = segment->file_size - offset;
            return segment->bytes + offset;
        }
    }
    return NULL;
}

struct outline_entry *outline_find(const outline *function, uint64_t address)
{
    size_t low = 0, high = function->len;
    while (low < high) {
        size_t middle = (low + high) / 2;
        struct outline_entry *entry = &function->items[middle];
        if (address < entry->address)
            high = middle;
        else if (address >= entry->address + entry->length)
            low = middle + 1;
        else
            return entry;
    }
    return NULL;
}

static void mark_target(outline *function, uint64_t target)
{
    struct outline_entry *entry = outline_find(function, target);
    if (entry && entry->address == target)
        entry->is_entered = true;
    else if (entry) /* glibc jumps over lock prefixes */
        entry->is_unusable = true;
}

static void outline_range(outline *function, const struct image *image, uint64_t start,
                          uint64_t end)
{
    AUTO_VEC VEC(uint64_t) targets = { 0 };
    size_t len = 0;
    const uint8_t *code = outline_code_at(image, start, &len);
    enum flow last = FLOW_JUMP; /* the last that was not dead padding */
    struct insn insn;
    for (size_t at = 0; code && decode_outline(code + at, len - at, start + at, &insn);
         at += insn.length) {
        if (insn.address >= end && (!insn.is_padding || insn.address % FUNCTION_ALIGNMENT == 0))
            break;
        bool returns_here = last == FLOW_CALL || last == FLOW_INDIRECT_CALL;
        bool is_dead = at > 0 && last >= FLOW_JUMP && !returns_here && insn.is_padding;
        VEC_PUSH(function,
                 (struct outline_entry){ insn.address, insn.length, last >= FLOW_JUMP && !is_dead,
                                         insn.flow == FLOW_UNMOVABLE });
        if (insn_is_direct_branch(&insn))
            VEC_PUSH(&targets, insn.target);
        last = is_dead ? last : insn.flow;
    }
    VEC_EACH(target, &targets)
        mark_target(function, *target);
}

void outline_function(outline *function, struct image *image, uint64_t address)
{
    uint64_t start, end;
    if (image_function_bounds(image, address, &start, &end))
        outline_range(function, image, start, end);
}

void outline_from(outline *function, struct image *image, uint64_t address)
{
    outline_range(function, image, address, address + BYTES_WITHOUT_BOUNDS);
}
