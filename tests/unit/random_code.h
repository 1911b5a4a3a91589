/* Seeded random x86-64 code that always ends, touches only its own data and stack, and keeps
 * nothing but %rsp sacred. It is written in place, so it is for one address. */
#pragma once

#include <assert.h>
#include <string.h>

#include "agent/abi.h"
#include "schedules/base/memory.h"
#include "schedules/base/mix.h"

#define CODE_SIZE 0x10000
#define CODE_MAX_DEPTH 3

/* All the memory that the code may touch. */
struct code_data {
    _Alignas(64) uint8_t cells[1024];
    uint64_t destination; /* of an indirect branch */
    uint64_t loop_counts[CODE_MAX_DEPTH + 1];
    _Alignas(64) uint64_t stack[256];
};

struct coder {
    uint8_t *at;
    struct code_data *data;
    int32_t fs_offset; /* of a word that the code may use through %fs */
    uint64_t random;
    unsigned depth;
};

/* The r/m side of an instruction. */
struct operand {
    uint8_t bytes[6], length; /* ModRM without its reg field, SIB, displacement */
    uint8_t rex, segment;
    const void *rip_target;
};

enum { REX_B = 1, REX_X = 2, REX_R = 4, REX_W = 8 };

#define PUT(c, ...) \
    put_bytes(c, (const uint8_t[]){ __VA_ARGS__ }, sizeof((const uint8_t[]){ __VA_ARGS__ }))

static void put_block(struct coder *c);

static unsigned pick(struct coder *c, size_t bound)
{
    return (unsigned)mix_below(&c->random, bound);
}

static void put_bytes(struct coder *c, const void *bytes, size_t len)
{
    memcpy(c->at, bytes, len);
    c->at += len;
}

static void put_number(struct coder *c, uint64_t value, size_t len)
{
    put_bytes(c, &value, len);
}

static unsigned pick_register(struct coder *c)
{
    unsigned number = pick(c, 16);
    return number == RF_RSP ? RF_RCX : number; /* the one that the relocator borrows most */
}

static struct operand in_register(unsigned number)
{
    return (struct operand){ { 0xc0 | (number & 7) }, 1, number >> 3, 0, NULL };
}

/* The processor ignores REX.B here, and a rewritten operand must allow for it. */
static struct operand by_rip(struct coder *c, const void *target)
{
    return (struct operand){ { 5 }, 5, pick(c, 2) * REX_B, 0, target };
}

static struct operand on_stack(int offset)
{
    return (struct operand){ { 0x44, 0x24, (uint8_t)offset }, 3, 0, 0, NULL };
}

static struct operand by_fs(const struct coder *c)
{
    struct operand operand = { { 0x04, 0x25 }, 6, 0, 0x64, NULL };
    memcpy(operand.bytes + 2, &c->fs_offset, sizeof c->fs_offset);
    return operand;
}

static void put_operand(struct coder *c, unsigned reg, struct operand rm, size_t immediate_len)
{
    rm.bytes[0] |= (reg & 7) << 3;
    if (rm.rip_target) {
        int32_t distance = (int32_t)((intptr_t)rm.rip_target - (intptr_t)c->at -
                                     (intptr_t)(rm.length + immediate_len));
        memcpy(rm.bytes + 1, &distance, sizeof distance);
    }
    put_bytes(c, rm.bytes, rm.length);
}

/* An opcode above 0xff starts with 0x0f. The caller adds the immediate. */
static void put_insn(struct coder *c, uint8_t prefix, unsigned rex, unsigned opcode, unsigned reg,
                     struct operand rm, size_t immediate_len)
{
    rex |= rm.rex | (reg >> 3) * REX_R;
    if (rm.segment)
        PUT(c, rm.segment);
    if (prefix)
        PUT(c, prefix);
    if (rex)
        PUT(c, 0x40 | rex);
    if (opcode > 0xff)
        PUT(c, 0x0f);
    PUT(c, opcode & 0xff);
    put_operand(c, reg, rm, immediate_len);
}

static void put_constant(struct coder *c, unsigned reg, uint32_t value)
{
    put_insn(c, 0, 0, 0xc7, 0, in_register(reg), sizeof value);
    put_number(c, value, sizeof value);
}

static void put_address(struct coder *c, unsigned reg, const void *address)
{
    put_insn(c, 0, REX_W, 0x8d, reg, by_rip(c, address), 0);
}

/* Sets up a base and an index register, so that the operand names `target`. */
static struct operand by_registers(struct coder *c, const void *target)
{
    unsigned base = pick_register(c), index = pick_register(c), scale = pick(c, 4);
    unsigned steps = pick(c, 8), displacement = pick(c, 100);
    index = index == base ? RF_RSP : index; /* which means none */
    if (index != RF_RSP)
        put_constant(c, index, steps);
    put_address(c, base,
                (const uint8_t *)target - displacement - (index == RF_RSP ? 0 : steps << scale));
    return (struct operand){ .bytes = { 0x44, scale << 6 | (index & 7) << 3 | (base & 7),
                                        displacement },
                             .length = 3,
                             .rex = (base >> 3) * REX_B | (index >> 3) * REX_X };
}

static struct operand pick_way_to(struct coder *c, const void *target)
{
    return pick(c, 2) ? by_rip(c, target) : by_registers(c, target);
}

static struct operand pick_cell(struct coder *c)
{
    return pick_way_to(c, c->data->cells + 16 * pick(c, 16));
}

static struct operand pick_memory(struct coder *c)
{
    unsigned choice = pick(c, 8);
    return choice == 0 ? by_fs(c) : choice < 3 ? on_stack(-8 - 8 * (int)pick(c, 16)) : pick_cell(c);
}

static struct operand pick_operand(struct coder *c)
{
    return pick(c, 3) ? pick_memory(c) : in_register(pick_register(c));
}

#define ANY_REGISTER 8

static void put_arithmetic(struct coder *c)
{
    /* clang-format off */
    static const struct { uint16_t opcode; uint8_t reg, immediate_len; } forms[] = {
        { 0x01, ANY_REGISTER, 0 }, { 0x03, ANY_REGISTER, 0 }, { 0x0b, ANY_REGISTER, 0 }, /* add, or */
        { 0x11, ANY_REGISTER, 0 }, { 0x1b, ANY_REGISTER, 0 }, { 0x21, ANY_REGISTER, 0 }, /* adc, sbb, and */
        { 0x29, ANY_REGISTER, 0 }, { 0x33, ANY_REGISTER, 0 }, { 0x39, ANY_REGISTER, 0 }, /* sub, xor, cmp */
        { 0x85, ANY_REGISTER, 0 }, { 0x87, ANY_REGISTER, 0 }, /* test, xchg */
        { 0x89, ANY_REGISTER, 0 }, { 0x8b, ANY_REGISTER, 0 }, /* mov */
        { 0x88, ANY_REGISTER, 0 }, { 0x02, ANY_REGISTER, 0 }, /* on bytes, %bh among them */
        { 0x0faf, ANY_REGISTER, 0 }, { 0x6b, ANY_REGISTER, 1 }, /* imul */
        { 0x0fb6, ANY_REGISTER, 0 }, { 0x0fa5, ANY_REGISTER, 0 }, /* movzx, shld by %cl */
        { 0x0f42, ANY_REGISTER, 0 }, { 0x0f4f, ANY_REGISTER, 0 }, /* cmovb, cmovg */
        { 0x0f90, 0, 0 }, { 0x0f9a, 0, 0 }, { 0x0f94, 0, 0 }, /* seto, setp, sete */
        { 0x81, 0, 4 }, { 0x83, 2, 1 }, { 0x83, 7, 1 }, { 0xc7, 0, 4 }, /* add, adc, cmp, mov */
        { 0xf7, 2, 0 }, { 0xf7, 3, 0 }, { 0xf7, 4, 0 }, /* not, neg, mul */
        { 0xff, 0, 0 }, { 0xff, 1, 0 }, /* inc and dec, which keep the carry */
        { 0xd3, 4, 0 }, { 0xd1, 2, 0 }, { 0xc1, 0, 1 }, { 0x0fba, 7, 1 }, /* shl, rcl, rol, btc */
    };
    /* clang-format on */
    size_t form = pick(c, COUNT_OF(forms));
    struct operand rm = pick_operand(c);
    unsigned reg = forms[form].reg == ANY_REGISTER ? pick_register(c) : forms[form].reg;
    put_insn(c, 0, pick(c, 2) * REX_W, forms[form].opcode, reg, rm, forms[form].immediate_len);
    put_number(c, mix_next(&c->random), forms[form].immediate_len);
}

static void put_locked(struct coder *c)
{
    /* add, xadd, cmpxchg, and cmpxchg16b, which uses four registers that it does not name. */
    static const unsigned opcodes[] = { 0x01, 0x0fc1, 0x0fb1, 0x0fc7 };
    unsigned opcode = opcodes[pick(c, COUNT_OF(opcodes))];
    struct operand rm = pick_cell(c);
    put_insn(c, 0xf0, REX_W, opcode, opcode == 0x0fc7 ? 1 : pick_register(c), rm, 0);
}

static void put_sse(struct coder *c)
{
    /* movdqa both ways, paddd, pxor, ucomisd and pshufd. */
    static const unsigned opcodes[] = { 0x0f6f, 0x0f7f, 0x0ffe, 0x0fef, 0x0f2e, 0x0f70 };
    unsigned opcode = opcodes[pick(c, COUNT_OF(opcodes))];
    struct operand rm = pick_cell(c);
    put_insn(c, 0x66, 0, opcode, pick(c, 16), rm, opcode == 0x0f70);
    put_number(c, pick(c, 256), opcode == 0x0f70);
}

static void put_vex(struct coder *c)
{
    /* vmovdqu both ways, vpaddd, vpalignr, and on general registers andn and mulx. */
    static const struct {
        uint8_t map, tail, opcode;
        bool has_second;
    } forms[] = { { 1, 0x06, 0x6f, false }, { 1, 0x06, 0x7f, false }, { 1, 0x05, 0xfe, true },
                  { 3, 0x05, 0x0f, true },  { 2, 0x80, 0xf2, true },  { 2, 0x83, 0xf6, true } };
    size_t form = pick(c, COUNT_OF(forms));
    struct operand rm = pick_cell(c);
    unsigned reg = pick_register(c), second = forms[form].has_second ? pick_register(c) : 0;
    unsigned map = forms[form].map, rex = rm.rex | (reg >> 3) * REX_R;
    unsigned tail = (~second & 15) << 3 | forms[form].tail;
    if (map == 1 && !rm.rex)
        PUT(c, 0xc5, (rex ? 0 : 0x80) | tail);
    else
        PUT(c, 0xc4, (~rex & 7) << 5 | map, tail);
    PUT(c, forms[form].opcode);
    put_operand(c, reg, rm, map == 3);
    put_number(c, pick(c, 16), map == 3);
}

static void put_string(struct coder *c)
{
    static const uint8_t opcodes[] = { 0xa4, 0xa5, 0xa6, 0xaa, 0xab, 0xac, 0xae };
    put_address(c, RF_RSI, c->data->cells + 128 + pick(c, 128));
    put_address(c, RF_RDI, c->data->cells + 128 + pick(c, 128));
    put_constant(c, RF_RCX, pick(c, 16));
    PUT(c, pick(c, 4) ? 0xfc : 0xfd); /* the direction stays so until the next of these */
    if (pick(c, 4))
        PUT(c, 0xf3);
    PUT(c, opcodes[pick(c, sizeof opcodes)]);
}

static void put_flag_use(struct coder *c)
{
    switch (pick(c, 4)) {
    case 0:
        PUT(c, 0x9c); /* pushf, and pop to memory */
        put_insn(c, 0, 0, 0x8f, 0, pick_cell(c), 0);
        break;
    case 1:
        PUT(c, 0x9f); /* lahf */
        break;
    case 2:
        PUT(c, 0x9e); /* sahf */
        break;
    default:
        PUT(c, 0xf5); /* cmc */
    }
}

/* Leaves room for a displacement, and returns the end of it. */
static uint8_t *put_gap(struct coder *c, size_t len)
{
    put_number(c, 0, len);
    return c->at;
}

static void aim(uint8_t *gap_end, size_t len, const uint8_t *target)
{
    int64_t distance = target - gap_end;
    assert(len == 4 || distance == (int8_t)distance);
    memcpy(gap_end - len, &distance, len);
}

static void put_short_branch(struct coder *c)
{
    unsigned choice = pick(c, 8);
    if (choice < 2) {
        put_constant(c, RF_RCX, pick(c, 3));
        if (choice == 0)
            PUT(c, 0x67); /* by %ecx */
    }
    /* loopne, loope, loop or jrcxz; jmp; jcc */
    PUT(c, choice < 2 ? 0xe0 + pick(c, 4) : choice == 2 ? 0xeb : 0x70 + pick(c, 16));
    uint8_t *gap = put_gap(c, 1);
    put_arithmetic(c);
    aim(gap, 1, c->at);
}

static void put_short_loop(struct coder *c)
{
    put_constant(c, RF_RCX, 1 + pick(c, 5));
    const uint8_t *top = c->at;
    PUT(c, 0x50 + RF_RCX);
    put_arithmetic(c);
    PUT(c, 0x58 + RF_RCX, 0xe0 + pick(c, 3));
    aim(put_gap(c, 1), 1, top);
}

static void put_long_branch(struct coder *c)
{
    PUT(c, 0x0f, 0x80 + pick(c, 16));
    uint8_t *gap = put_gap(c, 4);
    put_block(c);
    aim(gap, 4, c->at);
}

static void put_long_loop(struct coder *c)
{
    const uint64_t *count = &c->data->loop_counts[c->depth];
    put_insn(c, 0, 0, 0xc7, 0, by_rip(c, count), 4);
    put_number(c, 1 + pick(c, 4), 4);
    const uint8_t *top = c->at;
    put_block(c);
    put_insn(c, 0, 0, 0xff, 1, by_rip(c, count), 0);
    PUT(c, 0x0f, 0x85);
    aim(put_gap(c, 4), 4, top);
}

/* `verb` is 2 for a call and 4 for a jump. Returns the gap that is to be aimed. */
static uint8_t *put_indirect(struct coder *c, unsigned verb)
{
    unsigned reg = pick_register(c), way = pick(c, 5);
    put_address(c, reg, c->at);
    uint8_t *gap = c->at;
    /* The stack word is the very one that a call overwrites. */
    struct operand rm = way == 0   ? in_register(reg)
                        : way == 1 ? on_stack(-8)
                        : way == 2 ? by_fs(c)
                                   : by_rip(c, &c->data->destination);
    put_insn(c, 0, REX_W, 0x89, reg, rm, 0);
    if (way == 4)
        rm = by_registers(c, &c->data->destination);
    put_insn(c, way == 0 && pick(c, 2) ? 0x3e : 0, 0, 0xff, verb, rm, 0); /* 0x3e: notrack */
    return gap;
}

static void put_indirect_jump(struct coder *c)
{
    uint8_t *gap = put_indirect(c, 4);
    PUT(c, 0x0f, 0x0b); /* ud2 */
    aim(gap, 4, c->at);
}

static void put_call(struct coder *c)
{
    PUT(c, 0xe9);
    uint8_t *function = put_gap(c, 4);
    put_insn(c, 0, REX_W, 0x8b, pick_register(c), on_stack(0), 0); /* the return address */
    put_block(c);
    if (pick(c, 4) == 0)
        PUT(c, 0xf3);
    PUT(c, 0xc3);
    aim(function, 4, c->at);
    if (pick(c, 3)) {
        aim(put_indirect(c, 2), 4, function);
    } else {
        PUT(c, 0xe8);
        aim(put_gap(c, 4), 4, function);
    }
}

static void put_block(struct coder *c)
{
    enum { NESTING_KINDS = 3 }; /* the last in the table */
    static void (*const kinds[])(struct coder *) = {
        put_arithmetic, put_arithmetic,   put_arithmetic, put_arithmetic,    put_arithmetic,
        put_locked,     put_sse,          put_vex,        put_vex,           put_string,
        put_flag_use,   put_short_branch, put_short_loop, put_indirect_jump, put_long_branch,
        put_long_loop,  put_call,
    };
    size_t choices = COUNT_OF(kinds) - (c->depth < CODE_MAX_DEPTH - 1 ? 0 : NESTING_KINDS);
    unsigned count = c->depth ? 1 + pick(c, 6) : 24;
    c->depth++;
    while (count--)
        kinds[pick(c, choices)](c);
    c->depth--;
}
