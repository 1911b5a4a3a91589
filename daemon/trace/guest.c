#include "daemon/trace/guest.h"

#include "daemon/trace/fault.h"
#include "daemon/trace/inject.h"
#include "daemon/trace/launch.h"
#include "daemon/trace/loading.h"

static void forget_program(struct guest *guest)
{
    patcher_free(TAKE_PTR(guest->patcher));
    translator_free(TAKE_PTR(guest->translator));
    space_free(&guest->space);
    VEC_FREE(&guest->frontier);
    VEC_FREE(&guest->mirror.versions);
    guest->mirror.version = 0;
}

static void end_other(struct guest *guest, size_t index)
{
    struct member *member = guest->others.items[index];
    guest->others.items[index] = guest->others.items[--guest->others.len];
    member_end(member);
    free(member);
}

void guest_end_run(struct guest *guest, bool runner_too)
{
    while (guest->others.len)
        end_other(guest, 0);
    if (guest->arena.base)
        guest->arena.shared->retired_count = 0;
    if (runner_too)
        member_end(&guest->runner);
    guest->stopped = &guest->runner;
}

void guest_close(struct guest *guest)
{
    guest_end_run(guest, true);
    member_end(&guest->template);
    VEC_FREE(&guest->others);
    forget_program(guest);
    dirty_free(&guest->dirty);
    arena_close(&guest->arena);
    *guest = (struct guest){ 0 };
}

static bool begin_program(struct guest *guest, struct error *err)
{
    space_init(&guest->space, guest->arena.cache, guest->arena.shared, arena_agent_entries());
    guest->patcher = patcher_new(&guest->space);
    guest->translator = translator_new(&guest->space);
    guest->stopped = &guest->runner;
    return inject(guest, &guest->runner, err);
}

bool guest_launch(struct guest *guest, struct catalog *catalog, const char *only,
                  const struct spawn *spawn, struct error *err)
{
    guest->catalog = catalog;
    guest->only = only;
    return arena_open(&guest->arena, err) &&
           launch(&guest->runner.tracee, spawn, guest->arena.fd, err) && begin_program(guest, err);
}

static bool is_in_mirror(void *context, remote_addr page)
{
    (void)context;
    return page >= RF_MODULES_END && page < RF_MIRROR_END;
}

static bool write_mirror(void *context, remote_addr to, const void *from, size_t len,
                         struct error *err)
{
    (void)err;
    memcpy(((struct arena *)context)->base + (to - RF_BASE), from, len);
    return true;
}

/* All but the stopped process are asleep, waiting for their turn, so their code can change too. */
bool guest_flush(struct guest *guest, struct error *err)
{
    struct code_pages *pages = patcher_pages(guest->patcher);
    bool ok =
        patcher_apply(guest->patcher, err) &&
        code_pages_flush(pages, &guest->mirror,
                         &(struct code_writer){ &guest->arena, is_in_mirror, write_mirror }, err) &&
        member_flush(&guest->runner, &guest->space, pages, err);
    VEC_EACH(member, &guest->others)
        ok = ok && member_flush(*member, &guest->space, pages, err);
    return ok;
}

bool guest_resume(struct guest *guest, struct error *err)
{
    if (guest->stopped && !guest_flush(guest, err))
        return false;
    if (guest->stopped)
        tracee_resume(&TAKE_PTR(guest->stopped)->tracee);
    return true;
}

struct member *guest_member(const struct guest *guest, pid_t pid)
{
    VEC_EACH(member, &guest->others)
        if ((*member)->tracee.pid == pid)
            return *member;
    return guest->runner.tracee.pid == pid ? (struct member *)&guest->runner : NULL;
}

struct member *guest_member_at(const struct guest *guest, size_t index)
{
    if (index == 0)
        return (struct member *)&guest->runner;
    return index <= guest->others.len ? guest->others.items[index - 1] : NULL;
}

const struct tracee *guest_find(const struct guest *guest, pid_t pid)
{
    const struct member *member = pid ? guest_member(guest, pid) : NULL;
    return member ? &member->tracee : NULL;
}

static bool report_breakage(const struct rf_request *request, struct error *err)
{
    errno = (int)request->args[1];
    switch (request->args[0]) {
    case RF_BROKEN_FORK:
        return fail_errno(err, "forking the program");
    case RF_BROKEN_PROCESSOR:
        return fail(err, "this processor or kernel lacks XSAVE");
    default:
        return fail_errno(err, "laying out the program's memory (see `racefuzz doctor`)");
    }
}

bool guest_fork_again(struct guest *guest, struct error *err)
{
    struct tracee *template = &guest->template.tracee;
    guest_end_run(guest, true);
    if (!member_flush(&guest->template, &guest->space, patcher_pages(guest->patcher), err))
        return false;
    struct stop stop;
    do {
        tracee_resume(template);
        if (!tracee_await(template, &stop, err))
            return false;
        const struct rf_request request = guest->arena.shared->request;
        if (stop.kind == STOP_SIGNAL && request.ask == RF_ASK_BROKEN)
            return report_breakage(&request, err);
    } while (stop.kind != STOP_FORK);
    member_fork(&guest->runner, &guest->template, stop.number);
    return tracee_await(&guest->runner.tracee, &stop, err);
}

static bool become_template(struct guest *guest, struct error *err)
{
    if (guest->template.tracee.pid || guest->stopped != &guest->runner)
        return fail(err, "the program overwrote racefuzz's memory");
    guest->template = guest->runner;
    guest->runner = (struct member){ 0 };
    return guest_fork_again(guest, err);
}

static bool answer(struct guest *guest, enum guest_event *event, struct error *err)
{
    const struct rf_request request = guest->arena.shared->request;
    uint64_t *reply = &guest->arena.shared->request.answer;
    struct member *member = guest->stopped;
    switch (request.ask) {
    case RF_ASK_STARTED:
        return member->is_started = true;
    case RF_ASK_FORK:
        return become_template(guest, err);
    case RF_ASK_BATCH:
        *event = GUEST_BATCH_DONE;
        return true;
    case RF_ASK_MARK:
        *event = GUEST_AT_MARK;
        return true;
    case RF_ASK_DEBUG:
    case RF_ASK_OUTPUT:
        *event = GUEST_ASKS_DEBUGGER;
        return true;
    case RF_ASK_CLIENT:
        *event = GUEST_WANTS_CLIENT;
        return true;
    case RF_ASK_REAP:
        guest_end_run(guest, false);
        return true;
    case RF_ASK_DIRTY:
        if (!dirty_list(&guest->dirty, &member->tracee, &guest->template.tracee, &guest->arena,
                        err))
            *event = GUEST_CANNOT_REWIND;
        return true;
    case RF_ASK_RELOCATE:
        *reply = member_module_at(member, &guest->space, request.args[0]) ||
                         !space_module_at(&guest->space, request.args[0])
                     ? translator_resolve(guest->translator, request.args[0])
                     : request.args[0];
        return true;
    case RF_ASK_PLACE:
        *reply = loading_place(guest, member, (int)request.args[0], request.args[1]);
        return true;
    case RF_ASK_MAPPED:
        loading_note_mapped(guest, member, request.args[0], (int)request.args[1], request.args[2]);
        return true;
    case RF_ASK_UNMAPPED:
        member_note_unmapped(member, &guest->space, request.args[0],
                             request.args[0] + request.args[1]);
        return true;
    case RF_ASK_DIGEST:
        /* Without a page map no two digests agree, and the timeout finds the hang instead. */
        if (!dirty_digest(&guest->dirty, &member->tracee, reply, err))
            *reply = os_now_ns();
        return true;
    default:
        return report_breakage(&request, err);
    }
}

static bool on_signal(struct guest *guest, int number, enum guest_event *event, struct error *err)
{
    struct user_regs_struct regs;
    if (!tracee_get_registers(&guest->stopped->tracee, &regs, err))
        return false;
    if (number == SIGTRAP && regs.rip == arena_agent_entries()->request)
        return answer(guest, event, err);
    if (number != SIGTRAP || !guest->is_debugged)
        return fault_on_signal(guest, &regs, err);
    *event = GUEST_TRAPPED;
    return true;
}

static bool join_run(struct guest *guest, struct member *member, struct error *err)
{
    if (!inject(guest, member, err))
        return false;
    guest->arena.shared->launch.joins = true;
    return true;
}

static bool on_exec(struct guest *guest, enum guest_event *event, struct error *err)
{
    member_forget_program(guest->stopped);
    if (guest->stopped != &guest->runner)
        return join_run(guest, guest->stopped, err);
    forget_program(guest);
    *event = GUEST_EXECED;
    return arena_reset(&guest->arena, err) && begin_program(guest, err);
}

static struct member *add_member(struct guest *guest)
{
    struct rf_shared *shared = guest->arena.shared;
    for (size_t i = 0; i < MIN(shared->retired_count, RF_MAX_LISTED); i++)
        for (size_t j = 0; j < guest->others.len; j++)
            if ((uint32_t)guest->others.items[j]->tracee.pid == shared->retired[i] &&
                guest->others.items[j] != guest->stopped)
                end_other(guest, j);
    shared->retired_count = 0;
    return *VEC_PUSH(&guest->others, must_alloc(1, sizeof(struct member)));
}

static bool serve_stop(struct guest *guest, struct stop stop, enum guest_event *event,
                       struct error *err)
{
    switch (stop.kind) {
    case STOP_NONE:
        *event = GUEST_TICK;
        return true;
    case STOP_SIGNAL:
        return on_signal(guest, stop.number, event, err);
    case STOP_SYSCALL:
        return fault_on_syscall(guest, err);
    case STOP_EXEC:
        return on_exec(guest, event, err);
    case STOP_FORK:
        member_fork(add_member(guest), guest->stopped, stop.number);
        return true;
    case STOP_PAUSED:
        *event = guest->is_debugged ? GUEST_INTERRUPTED : GUEST_NOTHING;
        return true;
    case STOP_EXITED:
        return fail(err, "the program left racefuzz's control, with status %d", stop.number);
    case STOP_KILLED:
        return fail(err, "the program was killed from outside by SIG%s%s",
                    sigabbrev_np(stop.number),
                    stop.number == SIGKILL ? "; is the machine out of memory?" : "");
    }
    return true;
}

bool guest_serve(struct guest *guest, enum guest_event *event, struct error *err)
{
    pid_t pid = guest->others.len ? tracee_next_to_report() : guest->runner.tracee.pid;
    struct member *member = pid ? guest_member(guest, pid) : NULL;
    /* A new child may stop before its parent has told of it. All that it will do is wait its turn.
     */
    struct tracee stranger = { .pid = pid };
    struct stop stop = { STOP_NONE, 0 };
    *event = GUEST_NOTHING;
    if (pid && !tracee_wait(member ? &member->tracee : &stranger, &stop, err))
        return false;
    if (!member && stranger.pid)
        tracee_resume(&stranger);
    guest->stopped = stop.kind == STOP_NONE ? NULL : member;
    return (pid && !member) || serve_stop(guest, stop, event, err);
}

bool guest_launch_client(struct guest *guest, const struct spawn *spawn, struct error *err)
{
    struct member *asker = guest->stopped, *client = add_member(guest);
    enum guest_event ignored;
    struct stop stop;
    client->is_client = true;
    if (!launch(&client->tracee, spawn, guest->arena.fd, err) || !join_run(guest, client, err))
        return false;
    /* Until it has started it is not taking turns, so the asker stays stopped. */
    for (guest->stopped = client; guest_resume(guest, err);) {
        guest->stopped = client->is_started ? asker : client;
        if (client->is_started)
            return true;
        if (!tracee_await(&client->tracee, &stop, err) || !serve_stop(guest, stop, &ignored, err))
            break;
    }
    return false;
}
