#include "daemon/trace/guest.h"

#include "daemon/trace/fault.h"
#include "daemon/trace/inject.h"
#include "daemon/trace/launch.h"

static void forget_program(struct guest *guest)
{
    patcher_free(TAKE_PTR(guest->patcher));
    translator_free(TAKE_PTR(guest->translator));
    space_free(&guest->space);
    VEC_FREE(&guest->unloaded);
    VEC_FREE(&guest->frontier);
}

void guest_close(struct guest *guest)
{
    tracee_kill(&guest->runner);
    tracee_kill(&guest->template);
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
    if (!inject(&guest->runner, guest->catalog, &guest->space, err))
        return false;
    VEC_EACH(loaded, &guest->space.modules)
        patcher_note_loaded(guest->patcher, loaded);
    return true;
}

bool guest_launch(struct guest *guest, struct catalog *catalog, const struct spawn *spawn,
                  struct error *err)
{
    guest->catalog = catalog;
    return arena_open(&guest->arena, err) && launch(&guest->runner, spawn, guest->arena.fd, err) &&
           begin_program(guest, err);
}

static bool write_code(void *context, remote_addr to, const void *from, size_t len,
                       struct error *err)
{
    return tracee_write(context, to, from, len, err);
}

bool guest_flush_patches(struct guest *guest, struct error *err)
{
    /* Until the agent has moved the modules there is nowhere to write. */
    return !guest->is_started ||
           (patcher_apply(guest->patcher, err) &&
            code_pages_flush(patcher_pages(guest->patcher), CODE_OF_RUNNER,
                             &(struct code_writer){ &guest->runner, write_code }, err));
}

bool guest_resume(struct guest *guest, struct error *err)
{
    if (!guest_flush_patches(guest, err))
        return false;
    tracee_resume(&guest->runner);
    return true;
}

static void unload(struct guest *guest, remote_addr start, remote_addr end, bool late_only)
{
    for (size_t i = guest->space.modules.len; i-- > 0;) {
        const struct loaded *loaded = &guest->space.modules.items[i];
        if (loaded->start >= end || loaded->end <= start || (late_only && !loaded->is_late))
            continue;
        guest->template_is_stale |= guest->template.pid && !loaded->is_late;
        patcher_note_unloading(guest->patcher, loaded);
        VEC_PUSH(&guest->unloaded, *loaded);
        VEC_REMOVE(&guest->space.modules, i);
    }
}

/* A library that every run loads again, in the same place, keeps its relocated code. */
static void drop_stale_code(struct guest *guest, const struct loaded *loaded)
{
    bool stale = false;
    for (size_t i = guest->unloaded.len; i-- > 0;) {
        const struct loaded *old = &guest->unloaded.items[i];
        bool is_same = old->module == loaded->module;
        if (is_same && old->bias == loaded->bias)
            VEC_REMOVE(&guest->unloaded, i);
        else
            stale |= is_same || (old->start < loaded->end && old->end > loaded->start);
    }
    if (stale) {
        translator_forget(guest->translator);
        guest->unloaded.len = 0;
    }
}

/* A file that is not an ELF module is code like a JIT's: it runs, but has no sites. */
static void load(struct guest *guest, remote_addr address, int fd, uint64_t file_offset)
{
    AUTO_FREE char *link = must_format("fd/%d", fd);
    AUTO_FREE char *path = tracee_read_link(&guest->runner, link);
    struct error ignored;
    const struct module *module = path ? catalog_open(guest->catalog, path, &ignored) : NULL;
    const struct image_segment *segment;
    for (unsigned i = 0; module && (segment = image_segment(module->image, i)); i++) {
        if (!segment->executable || segment->file_offset / RF_PAGE * RF_PAGE != file_offset)
            continue;
        uint64_t bias = address - segment->address / RF_PAGE * RF_PAGE;
        VEC_EACH(known, &guest->space.modules)
            if (known->module == module && known->bias == bias)
                return;
        struct loaded *loaded = space_add_module(&guest->space, module, bias);
        loaded->is_late = guest->template.pid;
        drop_stale_code(guest, loaded);
        patcher_note_loaded(guest->patcher, loaded);
        return;
    }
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

static bool wait_for(struct tracee *tracee, struct stop *stop, struct error *err)
{
    do {
        if (!tracee_wait(tracee, stop, err))
            return false;
    } while (stop->kind == STOP_NONE);
    return tracee->pid || fail(err, "the program was killed from outside");
}

bool guest_fork_again(struct guest *guest, struct error *err)
{
    struct code_pages *pages = patcher_pages(guest->patcher);
    tracee_kill(&guest->runner);
    unload(guest, 0, UINT64_MAX, true);
    if (!code_pages_flush(pages, CODE_OF_TEMPLATE,
                          &(struct code_writer){ &guest->template, write_code }, err))
        return false;
    struct stop stop;
    do {
        tracee_resume(&guest->template);
        if (!wait_for(&guest->template, &stop, err))
            return false;
        const struct rf_request request = guest->arena.shared->request;
        if (stop.kind == STOP_SIGNAL && request.ask == RF_ASK_BROKEN)
            return report_breakage(&request, err);
    } while (stop.kind != STOP_FORK);
    guest->runner = (struct tracee){ .pid = stop.number };
    code_pages_note_copied(pages, CODE_OF_RUNNER);
    return wait_for(&guest->runner, &stop, err);
}

static bool become_template(struct guest *guest, struct error *err)
{
    guest->template = guest->runner;
    guest->runner = (struct tracee){ 0 };
    code_pages_note_copied(patcher_pages(guest->patcher), CODE_OF_TEMPLATE);
    return guest_fork_again(guest, err);
}

static bool answer(struct guest *guest, enum guest_event *event, struct error *err)
{
    const struct rf_request request = guest->arena.shared->request;
    uint64_t *reply = &guest->arena.shared->request.answer;
    switch (request.ask) {
    case RF_ASK_STARTED:
        guest->is_started = true;
        return true;
    case RF_ASK_FORK:
        return !guest->template.pid ? become_template(guest, err)
                                    : fail(err, "the program overwrote racefuzz's memory");
    case RF_ASK_BATCH:
        *event = GUEST_BATCH_DONE;
        return true;
    case RF_ASK_MARK:
        *event = GUEST_AT_MARK;
        return true;
    case RF_ASK_DIRTY:
        if (!dirty_list(&guest->dirty, &guest->runner, &guest->template, &guest->arena, err))
            *event = GUEST_CANNOT_REWIND;
        return true;
    case RF_ASK_RELOCATE:
        *reply = translator_resolve(guest->translator, request.args[0]);
        return true;
    case RF_ASK_MAPPED:
        load(guest, request.args[0], (int)request.args[1], request.args[2]);
        return true;
    case RF_ASK_UNMAPPED:
        unload(guest, request.args[0], request.args[0] + request.args[1], false);
        return true;
    case RF_ASK_DIGEST:
        /* Without a page map no two digests agree, and the timeout finds the hang instead. */
        if (!dirty_digest(&guest->dirty, &guest->runner, reply, err))
            *reply = os_now_ns();
        return true;
    default:
        return report_breakage(&request, err);
    }
}

static bool on_signal(struct guest *guest, int number, enum guest_event *event, struct error *err)
{
    struct user_regs_struct regs;
    if (!tracee_get_registers(&guest->runner, &regs, err))
        return false;
    if (number == SIGTRAP && regs.rip == arena_agent_entries()->request)
        return answer(guest, event, err);
    return fault_on_signal(guest, &regs, err);
}

static bool on_exec(struct guest *guest, enum guest_event *event, struct error *err)
{
    forget_program(guest);
    guest->is_started = false;
    *event = GUEST_EXECED;
    return arena_reset(&guest->arena, err) && begin_program(guest, err);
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
    case STOP_PAUSED:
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
    struct stop stop;
    *event = GUEST_NOTHING;
    return tracee_wait(&guest->runner, &stop, err) && serve_stop(guest, stop, event, err);
}
