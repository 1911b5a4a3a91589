#include "agent/signal_frame.h"

#include <asm/sigcontext.h>
#include <linux/signal.h>

#define RED_ZONE 128
#define SOFTWARE_BYTES_OFFSET 464 /* of struct _fpx_sw_bytes in an XSAVE area */
#define CONTEXT_HAS_XSTATE_AND_SS 7
#define USER_CS 0x33
#define USER_SS 0x2b
#define FLAG_DIRECTION 0x400
#define FLAGS_RESTORED 0xcd5
#define PAGE_FAULT_TRAP 14

/* The kernel's struct rt_sigframe. */
struct signal_frame {
    uint64_t restorer;
    uint64_t context_flags, link;
    struct alt_stack alt_stack;
    uint64_t r[16], rip, flags;
    uint16_t cs, gs, fs, ss;
    uint64_t error, trap, old_mask, fault_address, vector_state, reserved[8];
    uint64_t mask;
    struct whole_signal_info whole;
};

_Static_assert(sizeof(struct signal_frame) == 440, "not the kernel's layout");

/* The order of the registers in struct sigcontext. */
static const uint8_t frame_order[16] = { RF_R8,  RF_R9,  RF_R10, RF_R11, RF_R12, RF_R13,
                                         RF_R14, RF_R15, RF_RDI, RF_RSI, RF_RBP, RF_RBX,
                                         RF_RDX, RF_RAX, RF_RCX, RF_RSP };

static bool is_on_alt_stack(void)
{
    const struct alt_stack *alt = &self->alt_stack;
    return !(alt->flags & SS_AUTODISARM) && self->regs.r[RF_RSP] - alt->base - 1 < alt->size;
}

static struct alt_stack describe_alt_stack(void)
{
    struct alt_stack alt = self->alt_stack;
    alt.flags |= !alt.size ? SS_DISABLE : is_on_alt_stack() ? SS_ONSTACK : 0;
    return alt;
}

static long set_alt_stack(struct alt_stack alt)
{
    int mode = alt.flags & ~(int)SS_AUTODISARM;
    if (is_on_alt_stack())
        return -EPERM;
    if (mode != 0 && mode != SS_DISABLE && mode != SS_ONSTACK)
        return -EINVAL;
    if (mode != SS_DISABLE && alt.size < MINSIGSTKSZ)
        return -ENOMEM;
    alt.flags &= (int)SS_AUTODISARM;
    self->alt_stack = mode == SS_DISABLE ? (struct alt_stack){ 0 } : alt;
    return 0;
}

long on_sigaltstack(struct call *call)
{
    struct alt_stack old = describe_alt_stack(), new;
    if (call->arg[0]) {
        long error = PEEK(&new, call->arg[0]) ? set_alt_stack(new) : -EFAULT;
        if (error)
            return error;
    }
    return !call->arg[1] || POKE(call->arg[1], &old) ? 0 : -EFAULT;
}

static bool push_vectors(uint64_t address)
{
    uint32_t size = (uint32_t)fiber_vector_size(), end_marker = FP_XSTATE_MAGIC2;
    struct _fpx_sw_bytes description = { .magic1 = FP_XSTATE_MAGIC1,
                                         .extended_size = size + sizeof end_marker,
                                         .xfeatures = fiber_vector_features(),
                                         .xstate_size = size };
    fiber_save_vectors();
    return sys_copy((void *)address, self->vector_state, size) &&
           POKE(address + SOFTWARE_BYTES_OFFSET, &description) && POKE(address + size, &end_marker);
}

bool signal_frame_push(const struct signal_info *info, const struct signal_action *action,
                       uint64_t mask_to_restore)
{
    struct rf_regs *regs = &self->regs;
    uint64_t top = regs->r[RF_RSP] - RED_ZONE;
    if ((action->flags & SA_ONSTACK) && self->alt_stack.size && !is_on_alt_stack())
        top = self->alt_stack.base + self->alt_stack.size;
    uint64_t vectors = (top - fiber_vector_size() - sizeof(uint32_t)) & ~(uint64_t)63;
    uint64_t address = ((vectors - sizeof(struct signal_frame)) & ~(uint64_t)15) - 8;
    bool is_page_fault = info->code > 0 && (info->number == SIGSEGV || info->number == SIGBUS);
    struct signal_frame frame = {
        .restorer = action->restorer,
        .context_flags = CONTEXT_HAS_XSTATE_AND_SS,
        .alt_stack = describe_alt_stack(),
        .rip = regs->rip,
        .flags = regs->flags,
        .cs = USER_CS,
        .ss = USER_SS,
        .trap = is_page_fault ? PAGE_FAULT_TRAP : 0,
        .old_mask = mask_to_restore,
        .fault_address = is_page_fault ? info->address : 0,
        .vector_state = vectors,
        .mask = mask_to_restore,
        .whole.info = *info,
    };
    for (size_t i = 0; i < COUNT_OF(frame_order); i++)
        frame.r[i] = regs->r[frame_order[i]];
    if (!push_vectors(vectors) || !POKE(address, &frame))
        return false;
    if (self->alt_stack.flags & SS_AUTODISARM)
        self->alt_stack = (struct alt_stack){ 0 };
    fiber_clean_vectors(0);
    fiber_load_vectors();
    regs->r[RF_RSP] = address;
    regs->r[RF_RAX] = 0;
    regs->r[RF_RDI] = (uint64_t)info->number;
    regs->r[RF_RSI] = address + offsetof(struct signal_frame, whole);
    regs->r[RF_RDX] = address + offsetof(struct signal_frame, context_flags);
    regs->rip = action->handler;
    regs->flags &= ~(uint64_t)FLAG_DIRECTION;
    self->handler_depth++;
    return true;
}

long on_rt_sigreturn(struct call *call)
{
    struct signal_frame frame;
    (void)call;
    /* The handler's `ret` has popped the restorer. */
    if (!PEEK(&frame, self->regs.r[RF_RSP] - sizeof frame.restorer)) {
        signals_raise_fault(&(struct rf_fault){ .signal = SIGSEGV, .code = SI_KERNEL });
        return 0;
    }
    for (size_t i = 0; i < COUNT_OF(frame_order); i++)
        self->regs.r[frame_order[i]] = frame.r[i];
    self->regs.rip = frame.rip;
    self->regs.flags =
        (self->regs.flags & ~(uint64_t)FLAGS_RESTORED) | (frame.flags & FLAGS_RESTORED);
    bool has_vectors =
        frame.vector_state &&
        sys_copy(self->vector_state, (const void *)frame.vector_state, fiber_vector_size());
    fiber_clean_vectors(has_vectors ? ~(uint64_t)0 : 0);
    fiber_load_vectors();
    set_alt_stack(frame.alt_stack);
    signals_set_mask(frame.mask);
    self->handler_depth -= self->handler_depth > 0;
    return 0;
}
