#include "daemon/debug/live_view.h"

static char *describe(void *context, const struct view_thread *thread)
{
    const struct live_scene *scene = context;
    VEC_EACH(place, &scene->run->outcome->failure.threads)
        if (place->thread == thread->id)
            return must_strdup(place->detail ?: place->state);
    return must_strdup("running");
}

static bool read_general(const struct task *task, struct user_regs_struct *general)
{
    struct error ignored;
    struct rf_regs saved;
    if (!tracee_get_registers(&task->tracee, general, &ignored))
        return false;
    if (!commons_is_agent_code(general->rip))
        process_leave_cache(task, general, false);
    else if (tracee_read(&task->tracee, task->record->registers, &saved, sizeof saved))
        *general = registers_from_agent(&saved, general->fs_base);
    general->orig_rax = -1ULL;
    general->gs_base = 0;
    return true;
}

/* Returns 1 + its index, or 0 if its program is not known. It is reached through `task`, since its
 * first thread may have ended. */
static size_t add_process(struct view *view, struct live_scene *scene, const struct task *task)
{
    struct view_process process = { .tracee = must_alloc(1, sizeof(struct tracee)) };
    VEC_PUSH(&scene->tracees, process.tracee);
    process.tracee->pid = task->tracee.pid;
    const struct space *space = &task->process->code->space;
    const struct loaded *program = space_module_at(space, view_auxiliary_value(&process, AT_ENTRY));
    if (!program)
        return 0;
    VEC_PUSH(&process.modules, (struct view_module){ program->module->image, program->bias });
    VEC_EACH(loaded, &space->modules)
        if (loaded != program)
            VEC_PUSH(&process.modules, (struct view_module){ loaded->module->image, loaded->bias });
    VEC_PUSH(&view->processes, process);
    return view->processes.len;
}

static void add_thread(struct view *view, struct live_scene *scene, const struct task *task,
                       struct map *processes)
{
    struct view_thread thread = { .number = (uint32_t)task->tracee.pid,
                                  .process_number = (uint32_t)task->process->tracee.pid,
                                  .id = task->id };
    uint8_t vectors[TRACEE_VECTORS_SIZE];
    struct error ignored;
    size_t size;
    if (!read_general(task, &thread.general) ||
        !tracee_get_vectors(&task->tracee, vectors, &size, &ignored))
        return;
    uint64_t *process = map_slot(processes, thread.process_number);
    if (!(*process = *process ?: add_process(view, scene, task)))
        return;
    thread.process = *process - 1;
    thread.vectors = memcpy(*VEC_PUSH(&scene->vectors, must_alloc(REGISTERS_NATIVE_SIZE, 1)),
                            vectors, REGISTERS_NATIVE_SIZE);
    if (task_read_proc(task, "comm", thread.name, sizeof thread.name))
        thread.name[strcspn(thread.name, "\n")] = '\0';
    VEC_PUSH(&view->threads, thread);
}

static const struct task *failing_task(const struct live_run *run)
{
    const struct failure *failure = &run->outcome->failure;
    const struct task *found = NULL;
    VEC_EACH(task, &run->supervisor.tasks)
        if ((*task)->process &&
            (!found || (failure->threads.len && (*task)->id == failure->threads.items->thread)))
            found = *task;
    return found;
}

struct view_stop live_view_fill(struct view *view, struct live_scene *scene)
{
    const struct failure *failure = &scene->run->outcome->failure;
    const struct task *failing = failing_task(scene->run);
    AUTO(map_free) struct map processes = { 0 };
    view_clear(view);
    view->describe = describe;
    view->context = scene;
    /* Only the forks of one exec have their modules at the same addresses. */
    VEC_EACH(task, &scene->run->supervisor.tasks)
        if ((*task)->process && (*task)->process->code == failing->process->code)
            add_thread(view, scene, *task, &processes);
    if (!view->threads.len)
        return (struct view_stop){ 0 };
    view->program = view->processes.items->modules.items->image;
    return view_stop_at_failure(view, failure,
                                failure->threads.len &&
                                    strcmp(failure->threads.items->state, "crashed") == 0);
}

void live_scene_free(struct live_scene *scene)
{
    VEC_EACH(tracee, &scene->tracees) {
        if ((*tracee)->memory_fd > 0)
            close((*tracee)->memory_fd);
        free(*tracee);
    }
    VEC_EACH(vectors, &scene->vectors)
        free(*vectors);
    VEC_FREE(&scene->tracees);
    VEC_FREE(&scene->vectors);
}
