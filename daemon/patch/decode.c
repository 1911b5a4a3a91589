#include "daemon/patch/decode.h"

#include <Zydis/Zydis.h>
#include <string.h>

#define ARITHMETIC_FLAGS 0x8d5
#define REPEAT_PREFIXES (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE)

static enum flow flow_of(const ZydisDecodedInstruction *raw)
{
    bool relative = raw->raw.imm[0].is_relative;
    bool odd = raw->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR || raw->address_width != 64;
    switch (raw->mnemonic) {
    case ZYDIS_MNEMONIC_JMP:
        return relative ? FLOW_JUMP : odd ? FLOW_UNMOVABLE : FLOW_INDIRECT_JUMP;
    case ZYDIS_MNEMONIC_CALL:
        return relative ? FLOW_CALL : odd ? FLOW_UNMOVABLE : FLOW_INDIRECT_CALL;
    case ZYDIS_MNEMONIC_RET:
        return raw->opcode == 0xc3 ? FLOW_RETURN : FLOW_UNMOVABLE;
    case ZYDIS_MNEMONIC_LOOP:
    case ZYDIS_MNEMONIC_LOOPE:
    case ZYDIS_MNEMONIC_LOOPNE:
    case ZYDIS_MNEMONIC_JRCXZ:
    case ZYDIS_MNEMONIC_JECXZ:
        return FLOW_SHORT_BRANCH;
    case ZYDIS_MNEMONIC_UD0:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_INT3:
        return FLOW_STOP;
    case ZYDIS_MNEMONIC_XBEGIN:
    case ZYDIS_MNEMONIC_IRET:
    case ZYDIS_MNEMONIC_IRETD:
    case ZYDIS_MNEMONIC_IRETQ:
    case ZYDIS_MNEMONIC_INT:
    case ZYDIS_MNEMONIC_SYSENTER:
        return FLOW_UNMOVABLE;
    default:
        return relative ? FLOW_BRANCH : FLOW_NEXT;
    }
}

static void outline(const ZydisDecodedInstruction *raw, remote_addr address, struct insn *insn)
{
    insn->address = address;
    insn->length = raw->length;
    insn->flow = flow_of(raw);
    insn->target = insn_end(insn) + (uint64_t)raw->raw.imm[0].value.s;
    insn->is_padding = raw->mnemonic == ZYDIS_MNEMONIC_NOP || raw->mnemonic == ZYDIS_MNEMONIC_INT3;
}

static ZydisDecoder make_decoder(void)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return decoder;
}

bool decode_outline(const uint8_t *bytes, size_t len, remote_addr address, struct insn *insn)
{
    ZydisDecoder decoder = make_decoder();
    ZydisDecodedInstruction raw;
    if (ZYAN_FAILED(ZydisDecoderDecodeInstruction(&decoder, NULL, bytes, len, &raw)))
        return false;
    outline(&raw, address, insn);
    return true;
}

static uint8_t register_number(ZydisRegister name)
{
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    bool is_general = whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15;
    return is_general ? (uint8_t)(whole - ZYDIS_REGISTER_RAX) : RF_NO_REGISTER;
}

/* The bit that extends ModRM.rm. With rip as the base it is ignored, so it may be either. */
static unsigned base_extension(const ZydisDecodedInstruction *raw)
{
    switch (raw->encoding) {
    case ZYDIS_INSTRUCTION_ENCODING_VEX:
        return !raw->raw.vex.B;
    case ZYDIS_INSTRUCTION_ENCODING_EVEX:
        return !raw->raw.evex.B;
    case ZYDIS_INSTRUCTION_ENCODING_XOP:
        return !raw->raw.xop.B;
    default:
        return raw->raw.rex.B;
    }
}

static void note_registers(const ZydisDecodedInstruction *raw, const ZydisDecodedOperand *operands,
                           struct insn *insn)
{
    uint32_t used = 0;
    for (const ZydisDecodedOperand *op = operands; op < operands + raw->operand_count; op++) {
        if (op->type != ZYDIS_OPERAND_TYPE_REGISTER)
            continue;
        uint32_t bit = 1U << register_number(op->reg.value);
        used |= bit;
        if (op->actions & ZYDIS_OPERAND_ACTION_MASK_READ)
            insn->site.operands |= (uint16_t)bit;
        if (op->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
            insn->written_registers |= (uint16_t)bit;
    }
    /* No instruction names all of these, and none of them needs a SIB byte. */
    static const uint8_t candidates[] = { RF_RSI, RF_RDI, RF_RBX, RF_RBP };
    for (size_t i = sizeof candidates; insn->is_rip_relative && i-- > 0;) {
        unsigned number = candidates[i] + 8 * base_extension(raw);
        if (!(used & 1U << number))
            insn->spare_register = (uint8_t)number;
    }
}

static void note_flags(const ZydisDecodedInstruction *raw, struct insn *insn)
{
    insn->reads_flags = (raw->cpu_flags && (raw->cpu_flags->tested & ARITHMETIC_FLAGS)) ||
                        raw->mnemonic == ZYDIS_MNEMONIC_SYSCALL || insn->flow != FLOW_NEXT;
    switch (raw->mnemonic) {
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_CMP:
    case ZYDIS_MNEMONIC_NEG:
    case ZYDIS_MNEMONIC_TEST: /* these four leave AF undefined, so nothing may rely on it */
    case ZYDIS_MNEMONIC_AND:
    case ZYDIS_MNEMONIC_OR:
    case ZYDIS_MNEMONIC_XOR:
        insn->sets_flags = true;
        break;
    default:
        break;
    }
}

static uint8_t access_of(const ZydisDecodedOperand *op)
{
    return (op->actions & ZYDIS_OPERAND_ACTION_MASK_READ ? RF_READ : 0) |
           (op->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE ? RF_WRITE : 0);
}

static bool touches_no_data(const ZydisDecodedInstruction *raw)
{
    switch (raw->meta.category) {
    case ZYDIS_CATEGORY_NOP:
    case ZYDIS_CATEGORY_WIDENOP:
    case ZYDIS_CATEGORY_PREFETCH:
    case ZYDIS_CATEGORY_PREFETCHWT1:
    case ZYDIS_CATEGORY_CLFLUSHOPT:
    case ZYDIS_CATEGORY_CLWB:
    case ZYDIS_CATEGORY_CLDEMOTE:
    case ZYDIS_CATEGORY_XSAVE:
    case ZYDIS_CATEGORY_XSAVEOPT:
        return true;
    default:
        return raw->mnemonic == ZYDIS_MNEMONIC_CLFLUSH;
    }
}

static void describe_access(const ZydisDecodedInstruction *raw, const ZydisDecodedOperand *op,
                            struct insn *insn)
{
    struct rf_site *site = &insn->site;
    insn->is_site = true;
    site->kind = RF_SITE_ACCESS;
    site->access = access_of(op);
    if ((raw->attributes & ZYDIS_ATTRIB_HAS_LOCK) || raw->mnemonic == ZYDIS_MNEMONIC_XCHG)
        site->access |= RF_LOCKED;
    site->size = op->size / 8;
    site->base = register_number(op->mem.base);
    site->index = register_number(op->mem.index);
    site->scale = op->mem.scale;
    site->displacement = insn->is_rip_relative ? (int64_t)insn->target : op->mem.disp.value;
    site->flags = (op->mem.segment == ZYDIS_REGISTER_FS ? RF_SITE_FS : 0) |
                  (raw->address_width == 32 ? RF_SITE_ADDRESS32 : 0);
    insn->is_vector_read = site->access == RF_READ && site->size >= 16;
    insn->is_masked =
        raw->avx.mask.mode == ZYDIS_MASK_MODE_MERGING ||
        raw->avx.mask.mode == ZYDIS_MASK_MODE_ZEROING ||
        raw->avx.mask.mode == ZYDIS_MASK_MODE_CONTROL ||
        raw->avx.mask.mode == ZYDIS_MASK_MODE_CONTROL_ZEROING ||
        raw->mnemonic == ZYDIS_MNEMONIC_VMASKMOVPS || raw->mnemonic == ZYDIS_MNEMONIC_VMASKMOVPD ||
        raw->mnemonic == ZYDIS_MNEMONIC_VPMASKMOVD || raw->mnemonic == ZYDIS_MNEMONIC_VPMASKMOVQ;
}

static void describe_string(const ZydisDecodedInstruction *raw, const ZydisDecodedOperand *op,
                            struct insn *insn)
{
    struct rf_site *site = &insn->site;
    insn->is_site = true;
    site->kind = RF_SITE_STRING;
    site->size = op->size / 8;
    if (op->mem.base == ZYDIS_REGISTER_RSI)
        site->flags |= RF_SITE_READS_RSI;
    else
        site->access = access_of(op);
    /* Repeated comparisons stop early, so only their first element is certain. */
    if (raw->attributes & ZYDIS_ATTRIB_HAS_REP)
        site->flags |= RF_SITE_REPEATS;
    else if (raw->attributes & REPEAT_PREFIXES)
        site->flags |= RF_SITE_OVERREADS;
}

static void describe_memory(const ZydisDecodedInstruction *raw, const ZydisDecodedOperand *op,
                            struct insn *insn)
{
    if (op->mem.base == ZYDIS_REGISTER_EIP)
        insn->flow = FLOW_UNMOVABLE;
    if (op->mem.base == ZYDIS_REGISTER_RIP) {
        insn->is_rip_relative = true;
        insn->target = insn_end(insn) + (uint64_t)op->mem.disp.value;
    }
    if (op->mem.segment == ZYDIS_REGISTER_FS || op->mem.segment == ZYDIS_REGISTER_GS)
        insn->segment_prefix = op->mem.segment == ZYDIS_REGISTER_FS ? 0x64 : 0x65;
    if (op->mem.type != ZYDIS_MEMOP_TYPE_MEM || op->mem.segment == ZYDIS_REGISTER_GS ||
        touches_no_data(raw))
        return;
    if (raw->meta.category == ZYDIS_CATEGORY_STRINGOP && raw->address_width == 64)
        describe_string(raw, op, insn);
    else if (op->visibility !=
             ZYDIS_OPERAND_VISIBILITY_HIDDEN) /* not the stack of a push or call */
        describe_access(raw, op, insn);
}

static void describe_special(const ZydisDecodedInstruction *raw,
                             const ZydisDecodedOperand *operands, struct insn *insn)
{
    static const struct {
        ZydisMnemonic mnemonic;
        enum rf_site_kind kind;
    } kinds[] = {
        { ZYDIS_MNEMONIC_SYSCALL, RF_SITE_SYSCALL }, { ZYDIS_MNEMONIC_PAUSE, RF_SITE_PAUSE },
        { ZYDIS_MNEMONIC_MFENCE, RF_SITE_FENCE },    { ZYDIS_MNEMONIC_CPUID, RF_SITE_FENCE },
        { ZYDIS_MNEMONIC_RDTSC, RF_SITE_RDTSC },     { ZYDIS_MNEMONIC_RDTSCP, RF_SITE_RDTSCP },
        { ZYDIS_MNEMONIC_RDRAND, RF_SITE_RDRAND },   { ZYDIS_MNEMONIC_RDSEED, RF_SITE_RDRAND },
    };
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        if (raw->mnemonic != kinds[i].mnemonic)
            continue;
        insn->is_site = true;
        insn->site.kind = kinds[i].kind;
        if (kinds[i].kind == RF_SITE_RDRAND) {
            insn->site.base = register_number(operands[0].reg.value);
            insn->site.size = operands[0].size / 8;
        }
    }
}

bool decode(const uint8_t *bytes, size_t len, remote_addr address, struct insn *insn)
{
    ZydisDecoder decoder = make_decoder();
    ZydisDecoderContext context;
    ZydisDecodedInstruction raw;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    if (ZYAN_FAILED(ZydisDecoderDecodeInstruction(&decoder, &context, bytes, len, &raw)) ||
        ZYAN_FAILED(
            ZydisDecoderDecodeOperands(&decoder, &context, &raw, operands, raw.operand_count)))
        return false;
    *insn = (struct insn){
        .condition = raw.opcode & 0xf,
        .modrm_offset = raw.raw.modrm.offset,
        .rex = raw.attributes & ZYDIS_ATTRIB_HAS_REX ? bytes[raw.raw.rex.offset] : 0,
        .site = { .address = address, .length = raw.length },
    };
    memcpy(insn->bytes, bytes, raw.length);
    outline(&raw, address, insn);
    for (const ZydisDecodedOperand *op = operands; op < operands + raw.operand_count; op++)
        if (op->type == ZYDIS_OPERAND_TYPE_MEMORY)
            describe_memory(&raw, op, insn);
    describe_special(&raw, operands, insn);
    note_registers(&raw, operands, insn);
    note_flags(&raw, insn);
    return true;
}
