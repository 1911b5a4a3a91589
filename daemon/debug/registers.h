/* All of a thread's registers, and the numbers and names that gdb knows them by. */
#pragma once

#include <sys/user.h>

#include "agent/abi.h"
#include "daemon/debug/packet.h"

/* XSAVE areas as Intel lays them out. gdb reads a core's so, whatever processor wrote it. */
#define REGISTERS_AVX_SIZE 832
#define REGISTERS_AVX512_SIZE 2688
/* Enough of an area as this processor lays it out. */
#define REGISTERS_NATIVE_SIZE 4096

#define REGISTER_RIP 16 /* the general registers come before it */

struct registers {
    struct user_regs_struct general;
    uint32_t x87_tags; /* two bits for each register, where XSAVE has one */
    uint8_t vectors[REGISTERS_AVX512_SIZE];
};

struct user_regs_struct registers_from_agent(const struct rf_regs *regs, uint64_t fs_base);
struct rf_regs registers_for_agent(struct user_regs_struct general);
/* From and to this processor's layout. */
void registers_load_vectors(struct registers *registers, const uint8_t *native);
void registers_store_vectors(const struct registers *registers, uint8_t *native);
/* How much of `vectors` this processor has. */
size_t registers_vector_size(void);

/* The target description, in XML. */
void registers_describe(packet_text *text);
/* In hex. False past the last. */
bool registers_put(packet_text *text, const struct registers *registers, uint64_t number);
/* False if there is no such register of that size. */
bool registers_set(struct registers *registers, uint64_t number, const uint8_t *bytes, size_t len);
