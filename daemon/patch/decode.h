/* One x86-64 instruction, reduced to what relocating and probing it need. The only user of Zydis.
 */
#pragma once

#include <stdbool.h>

#include "agent/abi.h"
#include "daemon/os.h"

#define INSN_MAX_LENGTH 15

enum flow {
    FLOW_NEXT,
    FLOW_BRANCH,       /* jcc */
    FLOW_SHORT_BRANCH, /* loop and jrcxz, which have no long form */
    /* After those below, the next instruction is reached only from elsewhere. */
    FLOW_JUMP,
    FLOW_CALL,
    FLOW_INDIRECT_JUMP,
    FLOW_INDIRECT_CALL,
    FLOW_RETURN,
    FLOW_STOP,      /* always traps */
    FLOW_UNMOVABLE, /* works only where it is */
};

struct insn {
    remote_addr address;
    remote_addr target; /* of a direct branch, or of a rip-relative operand */
    uint8_t length;
    enum flow flow;
    bool is_padding;
    /* decode_outline() leaves the rest unset. */
    uint8_t bytes[INSN_MAX_LENGTH];
    uint8_t condition;    /* of a FLOW_BRANCH */
    uint8_t modrm_offset; /* 0 if it has none */
    uint8_t rex, segment_prefix;
    bool is_rip_relative;
    uint8_t spare_register; /* unused by it, and encodable in place of rip */
    bool reads_flags;
    bool sets_flags; /* all six arithmetic ones, whatever its operands */
    uint16_t written_registers;
    bool is_site;
    bool is_vector_read, is_masked;
    struct rf_site site;
};

static inline remote_addr insn_end(const struct insn *insn)
{
    return insn->address + insn->length;
}

static inline bool insn_is_direct_branch(const struct insn *insn)
{
    return insn->flow >= FLOW_BRANCH && insn->flow <= FLOW_CALL;
}

/* False if the bytes are no instruction. */
bool decode(const uint8_t *bytes, size_t len, remote_addr address, struct insn *insn);
/* Several times quicker. */
bool decode_outline(const uint8_t *bytes, size_t len, remote_addr address, struct insn *insn);
