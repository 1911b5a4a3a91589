#include "daemon/live/witness.h"

#include <sys/uio.h>

#define MAX_KEPT 128    /* of the accesses during one hold */
#define MAX_FOLLOWED 32 /* of the held thread's, after it */

static bool describe(const struct task *task, struct user_regs_struct *regs, struct touch *touch)
{
    const struct loaded *loaded = space_module_at(&task->process->code->space, regs->rip);
    struct insn insn;
    if (!loaded || !loaded_decode(loaded, regs->rip, &insn) || !insn.is_site ||
        insn.site.kind != RF_SITE_ACCESS)
        return false;
    const struct rf_site *site = &insn.site;
    remote_addr address =
        (uint64_t)site->displacement + (site->flags & RF_SITE_FS ? regs->fs_base : 0);
    if (site->base < RF_NO_REGISTER)
        address += *tracee_register(regs, site->base);
    if (site->index < RF_NO_REGISTER)
        address += *tracee_register(regs, site->index) * site->scale;
    *touch = (struct touch){ loaded_site(loaded, regs->rip), address, site->size, site->access };
    return true;
}

static bool conflicts(const struct touch *touch, const struct rf_live_sighting *other)
{
    return ((touch->access | other->access) & RF_WRITE) &&
           touch->address < other->address + other->size &&
           other->address < touch->address + touch->size;
}

static void publish(struct live_run *run, const struct rf_live_sighting *sighting)
{
    struct rf_live *live = run->supervisor.commons.live;
    live->sightings[__atomic_fetch_add(&live->sighted, 1, __ATOMIC_SEQ_CST) % RF_LIVE_SIGHTINGS] =
        *sighting;
}

static void note_overtaking(struct live_run *run, struct task *held, const struct task *task,
                            struct user_regs_struct *regs, const struct touch *touch)
{
    if (held->overtaken_ticket != held->record->ticket)
        held->overtakers.len = 0;
    if (held->overtakers.len == MAX_KEPT)
        VEC_REMOVE(&held->overtakers, 0);
    held->overtaken_ticket = held->record->ticket;
    held->touches_since = 0;
    struct rf_live_sighting *sighting =
        VEC_PUSH(&held->overtakers, (struct rf_live_sighting){ .regs.rip = regs->rip,
                                                               .thread = task->id,
                                                               .held = held->id,
                                                               .slowdown = held->record->slowdown,
                                                               .address = touch->address,
                                                               .size = touch->size,
                                                               .access = touch->access });
    for (unsigned i = 0; i < RF_NO_REGISTER; i++)
        sighting->regs.r[i] = *tracee_register(regs, i);
    struct iovec to = { sighting->stack, RF_LIVE_STACK_BYTES };
    struct iovec from = { (void *)regs->rsp, RF_LIVE_STACK_BYTES };
    ssize_t copied = process_vm_readv(task->tracee.pid, &to, 1, &from, 1, 0);
    sighting->stack_bytes = (uint32_t)MAX(copied, 0);
    /* The instruction that it is held before has trapped already. */
    const struct plan *plan = run->order->plan;
    if (sighting->slowdown < plan->slowdowns.len &&
        plan->slowdowns.items[sighting->slowdown].at.site == held->last_touch.site &&
        conflicts(&held->last_touch, sighting)) {
        publish(run, sighting);
        held->overtakers.len = 0;
    }
}

void witness_note_trap(struct live_run *run, struct task *task, struct user_regs_struct *regs)
{
    struct touch touch;
    if (!describe(task, regs, &touch))
        return;
    task->last_touch = touch;
    if (task->overtaken_ticket != task->record->ticket || ++task->touches_since > MAX_FOLLOWED)
        task->overtakers.len = 0;
    for (size_t i = task->overtakers.len; i-- > 0;) {
        if (conflicts(&touch, &task->overtakers.items[i])) {
            publish(run, &task->overtakers.items[i]);
            task->overtakers.len = 0;
            break;
        }
    }
    VEC_EACH(other, &run->supervisor.tasks)
        if (*other != task && (*other)->record && (*other)->record->state == RF_LIVE_HELD)
            note_overtaking(run, *other, task, regs, &touch);
}
