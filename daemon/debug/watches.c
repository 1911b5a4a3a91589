#include "daemon/debug/watches.h"

#include <sys/debugreg.h>
#include <sys/ptrace.h>

#define REGISTER(number) (offsetof(struct user, u_debugreg) + (number) * sizeof(long))

static bool poke(const struct tracee *tracee, size_t number, uint64_t value)
{
    return ptrace(PTRACE_POKEUSER, tracee->pid, REGISTER(number), value) == 0;
}

bool watches_are_possible(const struct tracee *tracee)
{
    return poke(tracee, DR_FIRSTADDR, 0);
}

bool watches_set(const struct tracee *tracee, const struct watch_pieces *pieces, struct error *err)
{
    static const uint8_t lengths[] = {
        [1] = DR_LEN_1, [2] = DR_LEN_2, [4] = DR_LEN_4, [8] = DR_LEN_8
    };
    uint64_t control = 0, one_byte_each = 0;
    /* The kernel checks a new address against the old length, even of a register that is off. */
    for (size_t i = 0; i < POINTS_DEBUG_REGISTERS; i++)
        one_byte_each |= (uint64_t)DR_RW_WRITE << (DR_CONTROL_SHIFT + DR_CONTROL_SIZE * i);
    bool ok = poke(tracee, DR_CONTROL, one_byte_each);
    for (size_t i = 0; ok && i < pieces->count; i++) {
        const struct debug_point *piece = &pieces->items[i];
        uint64_t how =
            lengths[piece->length] | (piece->kind == POINT_WRITE ? DR_RW_WRITE : DR_RW_READ);
        control |= how << (DR_CONTROL_SHIFT + DR_CONTROL_SIZE * i) | 1U << DR_ENABLE_SIZE * i;
        ok = poke(tracee, i, piece->address);
    }
    return (ok && poke(tracee, DR_CONTROL, control)) || fail_errno(err, "setting a watchpoint");
}

const struct debug_point *watches_take_hit(const struct tracee *tracee,
                                           const struct watch_pieces *pieces)
{
    long status = pieces->count ? ptrace(PTRACE_PEEKUSER, tracee->pid, REGISTER(DR_STATUS), 0) : 0;
    for (size_t i = 0; status != -1 && i < pieces->count; i++)
        if ((status >> i & 1) && poke(tracee, DR_STATUS, 0))
            return &pieces->items[i];
    return NULL;
}
