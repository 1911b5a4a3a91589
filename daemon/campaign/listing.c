#include "daemon/campaign/listing.h"

#include "daemon/patch/outline.h"
#include "schedules/base/mix.h"

static enum listing_role role_of(const struct insn *insn)
{
    const struct rf_site *site = &insn->site;
    if (insn->flow != FLOW_NEXT)
        return ROLE_BRANCHES;
    if (!insn->is_site || site->kind == RF_SITE_PLAIN)
        return ROLE_COMPUTES;
    if (site->kind >= RF_SITE_SYSCALL)
        return ROLE_CALLS_SYSTEM;
    if (site->kind > RF_SITE_STRING || (site->access & RF_LOCKED))
        return ROLE_SYNCHRONISES;
    if (site->base == RF_RSP)
        return ROLE_USES_STACK;
    return !(site->access & RF_WRITE) ? ROLE_READS
           : site->access & RF_READ   ? ROLE_UPDATES
                                      : ROLE_WRITES;
}

/* The program's own frame names a line only if it has one; libc's symbol is better than nothing. */
static void place_in_source(struct listed *listed, struct source_map *map, uint64_t address)
{
    const struct frame *frame = call_stack_own_frame(source_map_frames(map, address));
    listed->function = frame->function;
    listed->file = frame->file;
    listed->line = frame->line;
}

void listing_make(struct listing *listing, const struct image *image, struct source_map *map,
                  struct source_function function)
{
    AUTO_VEC source_rows rows = { 0 };
    struct listed listed = { 0 };
    struct insn insn;
    size_t len = 0, row = 0;
    const uint8_t *code = outline_code_at(image, function.start, &len);
    len = MIN(len, function.end - function.start);
    listing->function = function;
    listing->code = listing->instructions.len = 0;
    source_map_rows_between(map, function.start, function.end, &rows);
    for (size_t at = 0; code && at < len && decode(code + at, len - at, function.start + at, &insn);
         at += insn.length) {
        bool begins_row = at == 0;
        for (; row < rows.len && rows.items[row].start <= insn.address; row++)
            begins_row = true;
        if (begins_row)
            place_in_source(&listed, map, insn.address);
        /* An operand's bytes come after ModRM, or with none, after the opcode. */
        uint8_t opcode = insn.bytes[insn.modrm_offset ? insn.modrm_offset - 1 : 0];
        listed.address = insn.address;
        listed.form = (uint8_t)(mix64(opcode) << LISTING_ROLE_BITS | role_of(&insn));
        listing->code = mix_bytes(listing->code + insn.length, insn.bytes, insn.modrm_offset + 1U);
        VEC_PUSH(&listing->instructions, listed);
    }
}

void listing_free(struct listing *listing)
{
    VEC_FREE(&listing->instructions);
}

uint64_t listing_nearby(const struct listing *listing, size_t index)
{
    uint64_t nearby = 0;
    for (size_t i = 0; i < sizeof nearby; i++) {
        size_t other = index + i - LISTING_NEARBY_BEFORE; /* wraps before the first */
        if (other < listing->instructions.len)
            nearby |= (uint64_t)listing->instructions.items[other].form << 8 * i;
    }
    return nearby;
}

uint32_t listing_first_line(const struct listing *listing, const char *function)
{
    uint32_t first = 0;
    VEC_EACH(listed, &listing->instructions)
        if (function && listed->function && listed->line && (!first || listed->line < first) &&
            strcmp(listed->function, function) == 0)
            first = listed->line;
    return first;
}
