#include "daemon/binary/frame_rules.h"

#include <dwarf.h>

enum { DWARF_RBP = 6, DWARF_RSP = 7, DWARF_RIP = 16, WORD = sizeof(uint64_t) };

enum rule_kind { RULE_UNREAD, RULE_UNUSUAL, RULE_OUTERMOST, RULE_FROM_RSP, RULE_FROM_RBP };

union rule {
    struct {
        int32_t frame; /* the caller's %rsp, from the register; the return address is below it */
        int16_t rbp;   /* where the caller's is saved, from `frame`; 0 if it is unchanged */
        uint16_t kind;
    };
    uint64_t bits;
};

enum saving { IS_LOST, IS_UNCHANGED, IS_IN_FRAME, IS_ELSEWHERE };

static enum saving find_saved(Dwarf_Frame *frame, int number, int64_t *offset)
{
    Dwarf_Op room[3], *ops;
    size_t count;
    if (dwarf_frame_register(frame, number, room, &ops, &count) != 0)
        return IS_ELSEWHERE;
    if (!count)
        return ops ? IS_LOST : IS_UNCHANGED;
    if (count != 2 || ops[0].atom != DW_OP_call_frame_cfa || ops[1].atom != DW_OP_plus_uconst)
        return IS_ELSEWHERE;
    *offset = (int64_t)ops[1].number;
    return IS_IN_FRAME;
}

static union rule simplify(Dwarf_Frame *frame)
{
    const union rule unusual = { .kind = RULE_UNUSUAL };
    int64_t return_at = 0, rbp_at = 0;
    Dwarf_Op *cfa;
    size_t count;
    bool is_signal;
    if (dwarf_frame_info(frame, NULL, NULL, &is_signal) != DWARF_RIP || is_signal)
        return unusual;
    if (find_saved(frame, DWARF_RIP, &return_at) == IS_LOST)
        return (union rule){ .kind = RULE_OUTERMOST };
    if (return_at != -WORD || find_saved(frame, DWARF_RBP, &rbp_at) == IS_ELSEWHERE ||
        rbp_at != (int16_t)rbp_at || dwarf_frame_cfa(frame, &cfa, &count) != 0 || count != 1 ||
        cfa->atom != DW_OP_bregx || cfa->number2 > INT32_MAX ||
        (cfa->number != DWARF_RSP && cfa->number != DWARF_RBP))
        return unusual;
    return (union rule){ .frame = (int32_t)cfa->number2,
                         .rbp = (int16_t)rbp_at,
                         .kind = cfa->number == DWARF_RSP ? RULE_FROM_RSP : RULE_FROM_RBP };
}

static union rule rule_at(struct map *rules, Dwfl *dwfl, remote_addr address)
{
    union rule rule = { .bits = map_get(rules, address) };
    if (rule.kind != RULE_UNREAD)
        return rule;
    Dwfl_Module *module = dwfl_addrmodule(dwfl, address);
    Dwarf_Addr bias;
    Dwarf_CFI *table = module ? dwfl_module_eh_cfi(module, &bias) : NULL;
    AUTO_FREE Dwarf_Frame *frame = NULL;
    /* Not kept, since a program that makes its own code can make any number of addresses. */
    if (!table || dwarf_cfi_addrframe(table, address - bias, &frame) != 0)
        return (union rule){ .kind = RULE_UNUSUAL };
    rule = simplify(frame);
    *map_slot(rules, address) = rule.bits;
    return rule;
}

bool frame_rules_walk(struct map *rules, Dwfl *dwfl, const struct dwarf_registers *registers,
                      const struct memory_reader *memory, struct backtrace *trace)
{
    uint64_t rsp = registers->value[DWARF_RSP], rbp = registers->value[DWARF_RBP];
    struct backtrace_entry entry = { .pc = registers->value[DWARF_RIP] };
    for (trace->len = 0; trace->len < trace->most; entry.is_return_address = true) {
        trace->entries[trace->len++] = entry;
        union rule rule = rule_at(rules, dwfl, entry.pc - entry.is_return_address);
        if (rule.kind == RULE_UNUSUAL || rule.kind == RULE_OUTERMOST)
            return rule.kind == RULE_OUTERMOST;
        uint64_t frame = (rule.kind == RULE_FROM_RSP ? rsp : rbp) + (uint64_t)rule.frame;
        uint64_t rbp_at = frame + (uint64_t)rule.rbp;
        /* In an epilogue the tables still name the slot of a register that has been popped. */
        if (frame <= rsp || !memory->read(memory->context, frame - WORD, &entry.pc, WORD) ||
            !entry.pc ||
            (rule.rbp && rbp_at >= rsp && !memory->read(memory->context, rbp_at, &rbp, WORD)))
            break;
        rsp = frame;
    }
    return true;
}
