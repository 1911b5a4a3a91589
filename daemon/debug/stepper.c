#include "daemon/debug/stepper.h"

#include "daemon/trace/fault.h"

#define STOPS_PER_LOOK 256

static struct guest *guest_of(const struct stepper *stepper)
{
    return &stepper->engine->guest;
}

static void forget_program(struct stepper *stepper)
{
    guest_of(stepper)->is_debugged = guest_of(stepper)->space.cache.notes_arrivals = true;
    traps_free(&stepper->traps);
    map_clear(&stepper->watching);
}

bool stepper_begin(struct stepper *stepper, const struct schedule *schedule, struct error *err)
{
    stepper->order = (struct order){ .plan = &schedule->plan };
    stepper->batch =
        (struct batch){ .setting = &schedule->setting, .orders = &stepper->order, .count = 1 };
    stepper->running_ns = 0;
    stepper->excused.len = 0;
    if (!engine_begin(stepper->engine, &stepper->batch, err))
        return false;
    forget_program(stepper);
    return true;
}

void stepper_free(struct stepper *stepper)
{
    VEC_FREE(&stepper->also_shown);
    VEC_FREE(&stepper->breakpoints);
    VEC_FREE(&stepper->shown);
    VEC_FREE(&stepper->excused);
    traps_free(&stepper->traps);
    map_free(&stepper->watching);
}

bool stepper_shows(const struct stepper *stepper, const struct member *member)
{
    if (!member->is_started || !member->tracee.pid)
        return false;
    if (member->program == stepper->program)
        return true;
    /* Its addresses mean something else in the program that gdb has open. */
    if (member->is_foreign || stepper->motion.seeks_start)
        return false;
    VEC_EACH(program, &stepper->also_shown)
        if (*program == member->program)
            return true;
    return !member->is_tool;
}

static void list_shown(struct stepper *stepper)
{
    stepper->shown.len = 0;
    GUEST_EACH(member, guest_of(stepper))
    {
        if (stepper_shows(stepper, member))
            VEC_PUSH(&stepper->shown, member);
        else if (member->tracee.pid && map_get(&stepper->watching, (uint64_t)member->tracee.pid))
            *map_slot(&stepper->watching, (uint64_t)member->tracee.pid) = 0; /* it has exec'd */
        if (member->program && !member->is_tool && !member->is_client)
            stepper->last_own_program = member->program;
    }
}

static bool is_urgent(const struct stepper *stepper)
{
    return stepper->wanted.kind == HALT_INTERRUPT || stepper->wanted.kind == HALT_TIMEOUT;
}

static bool is_wanted_here(const struct stepper *stepper)
{
    return is_urgent(stepper) ||
           (stepper->wanted.kind && stepper_shows(stepper, guest_of(stepper)->stopped));
}

static bool is_awaited(const struct stepper *stepper, thread_id thread)
{
    for (size_t i = 0; stepper->motion.awaited && i < stepper->motion.awaited->len; i++)
        if (stepper->motion.awaited->items[i] == thread)
            return true;
    return false;
}

static uint64_t pause_also(uint64_t pauses, thread_id thread)
{
    return !pauses || pauses == thread ? thread : RF_PAUSE_ALL;
}

static uint64_t thread_to_pause(const struct stepper *stepper)
{
    const struct motion *motion = &stepper->motion;
    if (is_urgent(stepper) || (stepper->wanted.kind && stepper->shown.len))
        return RF_PAUSE_ALL;
    uint64_t pauses = motion->steps;
    VEC_EACH(place, &stepper->excused)
        pauses = pause_also(pauses, place->thread);
    for (size_t i = 0; motion->awaited && i < motion->awaited->len; i++)
        pauses = pause_also(pauses, motion->awaited->items[i]);
    return pauses;
}

/* The address that it is excused at, or 0. */
static remote_addr take_excuse(struct stepper *stepper, thread_id thread)
{
    for (size_t i = 0; i < stepper->excused.len; i++) {
        struct shown_at place = stepper->excused.items[i];
        if (place.thread == thread) {
            VEC_REMOVE(&stepper->excused, i);
            return place.address;
        }
    }
    return 0;
}

static void instruct_agent(const struct stepper *stepper)
{
    struct rf_debug *debug = &guest_of(stepper)->arena.shared->debug;
    debug->is_on = true;
    debug->tells_output = stepper->on_output != NULL;
    debug->stops_at_holds = stepper->motion.stops_at_holds;
    debug->pauses = thread_to_pause(stepper);
}

static bool update_watches(struct stepper *stepper, struct error *err)
{
    const struct watch_pieces *pieces = &stepper->pieces;
    uint64_t hash = 0;
    for (const struct debug_point *piece = pieces->items; piece < pieces->items + pieces->count;
         piece++)
        hash = mix_in(mix_in(hash, piece->address), piece->length * POINT_COUNT + piece->kind) | 1;
    VEC_EACH(member, &stepper->shown) {
        struct tracee *tracee = &(*member)->tracee;
        bool is_asleep = *member != guest_of(stepper)->stopped;
        if (map_get(&stepper->watching, (uint64_t)tracee->pid) == hash)
            continue;
        if ((is_asleep && !tracee_halt(tracee, err)) || !watches_set(tracee, pieces, err))
            return false;
        if (is_asleep)
            tracee_resume(tracee);
        *map_slot(&stepper->watching, (uint64_t)tracee->pid) = hash;
    }
    return true;
}

static bool let_go(struct stepper *stepper, struct error *err)
{
    struct guest *guest = guest_of(stepper);
    if (!guest->stopped)
        return true;
    list_shown(stepper);
    instruct_agent(stepper);
    if (!guest_flush(guest, err) || !update_watches(stepper, err))
        return false;
    if (stepper->walker)
        traps_lift(&stepper->traps, guest, &stepper->shown);
    else
        traps_plant(&stepper->traps, guest, &stepper->shown, &stepper->breakpoints);
    const struct tracee *tracee = &TAKE_PTR(guest->stopped)->tracee;
    (tracee->pid == stepper->walker ? tracee_step : tracee_resume)(tracee);
    return true;
}

/* The stepped thread has come to `address`, with `rip` or else inside the agent. One instruction
 * can have several copies, so a way from one to another is no step. */
static bool ends_step(struct stepper *stepper, remote_addr address, remote_addr rip)
{
    struct motion *motion = &stepper->motion;
    bool has_moved = address != motion->from || (rip && rip == stepper->last_arrival_rip);
    motion->from = address;
    stepper->last_arrival_rip = rip;
    return has_moved && (address < motion->range_start || address >= motion->range_end ||
                         (motion->points && points_break_at(motion->points, address)));
}

/* Sends the thread into the agent, to be described there as standing at `address`, or with 0
 * where it stood when it was last inside. */
static void stop_thread(struct stepper *stepper, struct user_regs_struct *regs, remote_addr address,
                        struct halt why)
{
    struct rf_shared *shared = guest_of(stepper)->arena.shared;
    shared->slots.target = address;
    shared->slots.site = RF_ENTER_DEBUG;
    shared->debug.going_to = regs->rip;
    regs->rip = arena_agent_entries()->enter;
    stepper->entering = why;
    stepper->passes = 0;
    stepper->walker = 0;
    stepper->walks_stepped_thread = false;
}

/* Decides about a thread that is outside the agent. `must_move`: by at least one instruction. */
static void steer(struct stepper *stepper, struct user_regs_struct *regs, bool must_move)
{
    const struct guest *guest = guest_of(stepper);
    remote_addr address = traps_arrival(guest, guest->stopped, regs->rip);
    bool is_entering = regs->rip == arena_agent_entries()->enter;
    stepper->walks_stepped_thread &= !is_entering;
    if (stepper->passes)
        must_move = !address || address == stepper->passes;
    if (address || is_entering)
        stepper->passes = 0;
    bool walks = must_move || is_wanted_here(stepper) || stepper->walks_stepped_thread;
    stepper->walker = walks && !is_entering ? guest->stopped->tracee.pid : 0;
    if (address && is_wanted_here(stepper))
        stop_thread(stepper, regs, address, stepper->wanted);
    else if (address && stepper->walks_stepped_thread && ends_step(stepper, address, regs->rip))
        stop_thread(stepper, regs, address, (struct halt){ .kind = HALT_STEP });
}

static void on_leaving_agent(struct stepper *stepper, struct user_regs_struct *regs)
{
    const struct guest *guest = guest_of(stepper);
    const struct rf_debug debug = guest->arena.shared->debug;
    regs->rip = debug.going_to;
    stepper->passes = take_excuse(stepper, debug.leaver);
    stepper->walks_stepped_thread = debug.leaver == stepper->motion.steps;
    if (is_awaited(stepper, debug.leaver))
        stop_thread(stepper, regs, 0, (struct halt){ .kind = HALT_AWAITED });
    else
        steer(stepper, regs, false);
}

static bool is_in_agent(remote_addr rip)
{
    return rip - RF_BASE < arena_agent_size();
}

static void note_watch_hit(struct stepper *stepper, remote_addr rip)
{
    const struct debug_point *hit =
        watches_take_hit(&guest_of(stepper)->stopped->tracee, &stepper->pieces);
    /* The agent's writes are made for the program, as by free(). Its reads are its own business. */
    if (hit && !stepper->wanted.kind &&
        (hit->kind == POINT_WRITE || !is_in_agent(rip) || stepper->walker))
        stepper->wanted = (struct halt){ .kind = HALT_WATCHPOINT, .watch = *hit };
}

static bool on_trap(struct stepper *stepper, struct user_regs_struct *regs, struct error *err)
{
    struct guest *guest = guest_of(stepper);
    bool is_walker = guest->stopped->tracee.pid == stepper->walker;
    siginfo_t info;
    if (!tracee_get_signal(&guest->stopped->tracee, &info, err))
        return false;
    remote_addr address = traps_address(&stepper->traps, regs->rip - 1);
    if (info.si_code == SI_KERNEL && regs->rip == arena_agent_entries()->paused) {
        on_leaving_agent(stepper, regs);
    } else if (info.si_code == SI_KERNEL && address) {
        regs->rip--;
        if (stepper_shows(stepper, guest->stopped))
            stop_thread(stepper, regs, address, (struct halt){ .kind = HALT_BREAKPOINT });
        else
            steer(stepper, regs, true);
    } else if (info.si_code == TRAP_HWBKPT || (info.si_code == TRAP_TRACE && is_walker)) {
        note_watch_hit(stepper, regs->rip);
        if (is_walker || !is_in_agent(regs->rip))
            steer(stepper, regs, false);
    } else if (info.si_code != TRAP_BRKPT || !is_walker) { /* else it skipped a system call */
        if (!fault_on_signal(guest, regs, err))
            return false;
        if (is_walker)
            steer(stepper, regs, false);
    }
    return true;
}

static void pass_output_on(const struct stepper *stepper, remote_addr address, uint64_t len)
{
    char bytes[RF_PAGE];
    for (size_t part; (part = MIN(len, sizeof bytes)); address += part, len -= part) {
        if (!stepper->on_output ||
            !tracee_read(&guest_of(stepper)->stopped->tracee, address, bytes, part))
            return;
        stepper->on_output(stepper->context, bytes, part);
    }
}

static void on_going_on(struct stepper *stepper, const struct rf_thread *thread)
{
    if (is_wanted_here(stepper))
        stepper->halt = stepper->wanted;
    else if (is_awaited(stepper, thread->id))
        stepper->halt.kind = HALT_AWAITED;
    else if (thread->id == stepper->motion.steps && ends_step(stepper, thread->regs.rip, 0))
        stepper->halt.kind = HALT_STEP;
}

static void on_request(struct stepper *stepper)
{
    const struct rf_request request = guest_of(stepper)->arena.shared->request;
    const struct rf_thread *thread = &guest_of(stepper)->arena.bulk->threads[0];
    uint64_t event = request.args[0];
    if (request.ask == RF_ASK_OUTPUT) {
        pass_output_on(stepper, request.args[0], request.args[1]);
        return;
    }
    if (event == RF_DEBUG_HELD || event == RF_DEBUG_RELEASED) {
        stepper->halt = (struct halt){ .kind = event == RF_DEBUG_HELD ? HALT_HELD : HALT_RELEASED,
                                       .slowdown = (uint32_t)request.args[1] };
        return;
    }
    if (event == RF_DEBUG_ENTERED)
        stepper->halt = stepper->entering;
    else
        on_going_on(stepper, thread);
    if (stepper->halt.kind) {
        take_excuse(stepper, thread->id);
        VEC_PUSH(&stepper->excused, (struct shown_at){ thread->id, thread->regs.rip });
    }
}

/* For the events after which a thread's registers matter. */
static bool look_at_thread(struct stepper *stepper, enum guest_event event, struct error *err)
{
    const struct member *member = guest_of(stepper)->stopped;
    struct user_regs_struct regs;
    if (!tracee_get_registers(&member->tracee, &regs, err))
        return false;
    remote_addr rip = regs.rip;
    if (event == GUEST_TRAPPED && !on_trap(stepper, &regs, err))
        return false;
    /* A trap may be on its way too, so its place is judged only after a step. */
    if (event == GUEST_INTERRUPTED && is_urgent(stepper) && member->is_started && !is_in_agent(rip))
        stepper->walker = member->tracee.pid;
    if (event == GUEST_NOTHING)
        steer(stepper, &regs, false);
    return regs.rip == rip || tracee_set_registers(&member->tracee, &regs, err);
}

static bool handle(struct stepper *stepper, enum guest_event event, struct error *err)
{
    const struct member *member = guest_of(stepper)->stopped;
    if (event == GUEST_BATCH_DONE) {
        stepper->halt.kind = HALT_END;
        return engine_collect(stepper->engine, &stepper->batch, err);
    }
    if (!engine_attend(stepper->engine, &stepper->batch, event, err))
        return false;
    if (event == GUEST_EXECED)
        forget_program(stepper);
    if (event == GUEST_ASKS_DEBUGGER)
        on_request(stepper);
    bool matters = event == GUEST_TRAPPED || event == GUEST_INTERRUPTED ||
                   (event == GUEST_NOTHING && member && member->tracee.pid == stepper->walker);
    return !matters || look_at_thread(stepper, event, err);
}

static void look_outside(struct stepper *stepper)
{
    if (stepper->is_interrupted(stepper->context)) {
        stepper->wanted.kind = HALT_INTERRUPT;
    } else if (stepper->timeout_ns && stepper->running_ns > stepper->timeout_ns) {
        stepper->wanted.kind = HALT_TIMEOUT;
        stepper->running_ns = 0;
    }
    if (!is_urgent(stepper) || stepper->walker)
        return;
    instruct_agent(stepper);
    GUEST_EACH(member, guest_of(stepper))
    tracee_interrupt(&member->tracee);
}

static bool supervise(struct stepper *stepper, struct error *err)
{
    for (uint32_t stops = 1; !stepper->halt.kind; stops++) {
        enum guest_event event;
        uint64_t since_ns = os_now_ns();
        if (!let_go(stepper, err) || !guest_serve(guest_of(stepper), &event, err))
            return false;
        stepper->running_ns += stepper->walker ? 0 : os_now_ns() - since_ns;
        if (!handle(stepper, event, err))
            return false;
        if (!stepper->halt.kind && (event == GUEST_TICK || stops % STOPS_PER_LOOK == 0))
            look_outside(stepper);
        if (atomic_load(stepper->engine->cancel) && event == GUEST_TICK && is_urgent(stepper))
            return fail(err, "stopped");
    }
    return true;
}

bool stepper_go(struct stepper *stepper, const struct motion *motion, struct error *err)
{
    static const struct points none;
    const struct points *points = motion->points ?: &none;
    stepper->motion = *motion;
    stepper->halt = stepper->entering = (struct halt){ 0 };
    stepper->wanted = (struct halt){ .kind = motion->seeks_start ? HALT_START : HALT_NONE };
    stepper->walker = 0;
    stepper->walks_stepped_thread = false;
    stepper->last_arrival_rip = stepper->passes = 0;
    stepper->breakpoints.len = 0;
    VEC_EACH(point, &points->list)
        if (!point_is_watch(point))
            VEC_PUSH(&stepper->breakpoints, point->address);
    if (motion->extra_breakpoint)
        VEC_PUSH(&stepper->breakpoints, motion->extra_breakpoint);
    points_cut_watches(points, &stepper->pieces);
    ticker_set(&stepper->engine->ticker, true);
    bool supervised = supervise(stepper, err);
    ticker_set(&stepper->engine->ticker, false);
    list_shown(stepper);
    traps_lift(&stepper->traps, guest_of(stepper), &stepper->shown);
    stepper->motion.seeks_start = false;
    return supervised;
}
