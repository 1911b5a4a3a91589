/* The one relocator. It copies instructions into the cache so that they behave as they did in
 * place: calls push the original return address, operands keep their targets, and the flags, the
 * red zone and the vector registers are never disturbed. A probe goes before any instruction that
 * is given a site. */
#pragma once

#include "daemon/patch/cache.h"
#include "daemon/patch/decode.h"

struct relocator {
    struct cache *cache;
    /* For code that stays in the cache: emits the displacement of a branch to the original address
     * `target`. If NULL, every branch goes back to the original code. */
    void (*link)(void *context, remote_addr target);
    void *context;
    bool notes_calls; /* in rf_slots.caller */
};

/* Copies `insns[0]`. `site` is its index in rf_shared.sites, which must describe it, or 0 for no
 * probe. The rest of the `count` instructions follow it, and only tell whether flags are live. */
void relocate(const struct relocator *relocator, const struct insn *insns, size_t count,
              uint32_t site);
/* Goes on at an original address. */
void relocate_push(struct cache *cache, uint64_t value);
void relocate_jump(const struct relocator *relocator, remote_addr target);

/* Move a register to and from a slot, such as RF_SLOT_RCX. */
void relocate_save(struct cache *cache, uint8_t reg, unsigned slot);
void relocate_restore(struct cache *cache, uint8_t reg, unsigned slot);
/* Saves %rcx. Then `jmp r/m` or `call r/m` becomes `mov r/m, %rcx`. */
void relocate_load_destination(struct cache *cache, const struct insn *insn);

/* Emits code that goes to the relocated form of `target` by the lookup table, and returns it. */
remote_addr relocate_lookup(struct cache *cache, remote_addr target);
/* Emits code that executes `insn` and enters the agent as PASSED. Returns its offset, or 0 for a
 * branch. */
uint32_t relocate_step(struct cache *cache, const struct insn *insn);
/* Emits code that sets a byte of rf_shared.block_seen. */
void relocate_mark_seen(struct cache *cache, uint32_t block);
