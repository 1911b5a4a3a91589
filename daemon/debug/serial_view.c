#include "daemon/debug/serial_view.h"

static const struct rf_thread *source_of(const struct serial_scene *scene, size_t index)
{
    return &scene->stepper.engine->guest.arena.bulk->threads[index];
}

/* The daemon's way to part of a fiber. NULL if the address is not in one. */
static uint8_t *in_scratch(const struct guest *guest, uint64_t address)
{
    bool is_inside = address >= RF_SCRATCH && address <= RF_BULK - REGISTERS_NATIVE_SIZE;
    return is_inside ? guest->arena.base + (address - RF_BASE) : NULL;
}

static char *describe(void *context, const struct view_thread *thread)
{
    struct serial_scene *scene = context;
    const struct rf_thread source = *source_of(scene, thread->source);
    const struct place *failing = scene->failure.threads.len ? scene->failure.threads.items : NULL;
    switch (source.state) {
    case RF_PARKED:
        return diagnose_describe_wait(scene->stepper.engine, &scene->inspector, &source);
    case RF_READY:
        return must_strdup("ready");
    case RF_HELD:
        return must_strdup("held");
    case RF_SPINNING:
        return must_strdup("spinning");
    default:
        return must_strdup(failing && failing->thread == source.id ? failing->state : "running");
    }
}

/* Returns 1 + its index. */
static size_t add_process(struct view *view, const struct guest *guest, struct member *member)
{
    struct view_process process = { .tracee = &member->tracee,
                                    .is_asleep = member != guest->stopped,
                                    .first_sp = RF_FIRST_SP };
    VEC_PUSH(&process.modules,
             (struct view_module){ member->program->image, member->program_bias });
    VEC_EACH(index, &member->modules) {
        const struct loaded *loaded = &guest->space.modules.items[*index];
        if (loaded->module != member->program)
            VEC_PUSH(&process.modules, (struct view_module){ loaded->module->image, loaded->bias });
    }
    VEC_PUSH(&view->processes, process);
    return view->processes.len;
}

static bool is_failing(const struct serial_scene *scene, thread_id thread)
{
    return scene->failure.threads.len && scene->failure.threads.items->thread == thread;
}

bool serial_view_fill(struct view *view, struct serial_scene *scene, struct error *err)
{
    const struct stepper *stepper = &scene->stepper;
    const struct guest *guest = &stepper->engine->guest;
    size_t count = stepper->halt.kind == HALT_END ? stepper->engine->ending.threads
                                                  : guest->arena.shared->debug.threads;
    AUTO(map_free) struct map processes = { 0 };
    view_clear(view);
    view->describe = describe;
    view->context = scene;
    for (size_t i = 0; i < MIN(count, RF_MAX_THREADS); i++) {
        const struct rf_thread source = *source_of(scene, i);
        struct member *member =
            source.real_pid ? guest_member(guest, (pid_t)source.real_pid) : NULL;
        if (!member || !member->program || !in_scratch(guest, source.vectors_at) ||
            (i > 0 && !stepper_shows(stepper, member) && !is_failing(scene, source.id) &&
             !map_get(&processes, source.real_pid)))
            continue;
        uint64_t *process = map_slot(&processes, source.real_pid);
        *process = *process ?: add_process(view, guest, member);
        struct view_thread thread = { .number = source.tid,
                                      .process_number = source.pid,
                                      .id = source.id,
                                      .process = *process - 1,
                                      .source = i,
                                      .general = registers_from_agent(&source.regs, source.fs_base),
                                      .vectors = in_scratch(guest, source.vectors_at) };
        memcpy(thread.name, source.name, sizeof source.name);
        VEC_PUSH(&view->threads, thread);
    }
    return view->threads.len || fail(err, "the program overwrote racefuzz's memory");
}

void serial_view_commit(const struct view *view, const struct serial_scene *scene)
{
    const struct guest *guest = &scene->stepper.engine->guest;
    VEC_EACH(thread, &view->threads) {
        uint8_t *saved = in_scratch(guest, source_of(scene, thread->source)->regs_at);
        if (!thread->edited || !saved || thread->is_stand_in)
            continue;
        struct rf_regs regs = registers_for_agent(thread->edited->general);
        memcpy(saved, &regs, sizeof regs);
        registers_store_vectors(thread->edited, (uint8_t *)thread->vectors);
    }
}

struct view_stop serial_view_failure(const struct view *view, const struct serial_scene *scene)
{
    const struct stepper *stepper = &scene->stepper;
    bool by_signal =
        stepper->halt.kind == HALT_END && engine_last_result(stepper->engine)->end == RF_END_SIGNAL;
    return view_stop_at_failure(view, &scene->failure, by_signal);
}
