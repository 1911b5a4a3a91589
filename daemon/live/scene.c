#include "daemon/live/scene.h"

#include "daemon/campaign/explain.h"
#include "schedules/thread_name.h"

#define MAX_THREADS_SHOWN 1024
#define MUTEX_OWNER_WORD 2 /* in glibc's pthread_mutex_t */

void scene_free(struct scene *scene)
{
    VEC_EACH(entry, &scene->codes)
        debuginfo_free(entry->info);
    VEC_FREE(&scene->codes);
}

static struct debuginfo *info_for(struct scene *scene, const struct live_code *code)
{
    VEC_EACH(entry, &scene->codes)
        if (entry->code == code)
            return entry->info;
    struct debuginfo *info = debuginfo_new();
    VEC_EACH(loaded, &code->space.modules)
        debuginfo_add_module(info, loaded->module->image, loaded->bias);
    return VEC_PUSH(&scene->codes, (struct scene_code){ code, info })->info;
}

static bool read_task(void *context, remote_addr from, void *to, size_t len)
{
    return tracee_read(context, from, to, len);
}

static bool read_sighting(void *context, remote_addr from, void *to, size_t len)
{
    const struct rf_live_sighting *sighting = context;
    uint64_t offset = from - sighting->regs.r[RF_RSP];
    uint64_t size = MIN(sighting->stack_bytes, RF_LIVE_STACK_BYTES);
    if (offset > size || len > size - offset)
        return false;
    memcpy(to, sighting->stack + offset, len);
    return true;
}

/* As they would be in the original code. */
static bool read_registers(const struct task *task, struct rf_regs *out)
{
    struct user_regs_struct regs;
    struct error ignored;
    if (!tracee_get_registers(&task->tracee, &regs, &ignored))
        return false;
    if (commons_is_agent_code(regs.rip))
        return tracee_read(&task->tracee, task->record->registers, out, sizeof *out);
    process_leave_cache(task, &regs, false);
    for (unsigned i = 0; i < RF_NO_REGISTER; i++)
        out->r[i] = *tracee_register(&regs, i);
    out->rip = regs.rip;
    return true;
}

static const struct task *task_with_tid(const struct live_run *run, uint32_t tid)
{
    VEC_EACH(task, &run->supervisor.tasks)
        if ((uint32_t)(*task)->tracee.pid == tid)
            return *task;
    return NULL;
}

/* A joiner waits on a word that holds the other's id, and a mutex holds its owner's. */
static char *describe_wait(struct scene *scene, const struct task *task)
{
    uint32_t words[MUTEX_OWNER_WORD + 1] = { 0 };
    if (!task->futex || !tracee_read(&task->tracee, task->futex, words, sizeof words))
        return must_strdup(task->activity == ACTIVITY_TIMED   ? "sleeps"
                           : task->activity == ACTIVITY_STUCK ? "waits for a child process to end"
                                                              : "waits in a system call");
    const struct task *joined = task_with_tid(scene->run, words[0]);
    if (joined)
        return must_format("waits for %s to end", thread_name_of(joined->id).text);
    const struct task *owner = task_with_tid(scene->run, words[MUTEX_OWNER_WORD]);
    AUTO_FREE char *name =
        debuginfo_variable(info_for(scene, task->process->code), task->futex, sizeof *words)
            ?: must_format("%#lx", task->futex);
    return must_format("waits for `%s`%s%s%s", name, owner ? ", held by " : "",
                       owner ? thread_name_of(owner->id).text : "",
                       task->activity == ACTIVITY_TIMED ? ", with a timeout" : "");
}

struct place scene_thread(struct scene *scene, const struct task *task, const char *state)
{
    struct place place = { .thread = task->id };
    struct rf_regs regs;
    if (!state && (task->phase == TASK_UNBORN || task->record->state != RF_LIVE_RUNNING))
        state = "held";
    if (!state && task->activity != ACTIVITY_BUSY) {
        state = "blocked";
        place.detail = describe_wait(scene, task);
    }
    place.state = must_strdup(state ?: "running");
    if (read_registers(task, &regs))
        inspector_unwind_registers(info_for(scene, task->process->code), &regs,
                                   &(struct memory_reader){ (void *)&task->tracee, read_task },
                                   &place.stack);
    return place;
}

void scene_describe_fault(const struct task *task, struct death *death)
{
    struct rf_regs regs;
    if (read_registers(task, &regs)) {
        death->rip = regs.rip;
        death->space = &task->process->code->space;
    }
}

void scene_add_threads(struct scene *scene, const struct task *known)
{
    struct failure *failure = &scene->run->outcome->failure;
    VEC_EACH(task, &scene->run->supervisor.tasks)
        if (*task != known && (*task)->record && (*task)->activity != ACTIVITY_GONE &&
            failure->threads.len < MAX_THREADS_SHOWN)
            VEC_PUSH(&failure->threads, scene_thread(scene, *task, NULL));
}

static const struct live_code *code_at(const struct live_run *run, remote_addr address)
{
    VEC_EACH(process, &run->supervisor.processes)
        if (space_module_at(&(*process)->code->space, address))
            return (*process)->code;
    VEC_EACH(code, &run->codes)
        if (space_module_at(&(*code)->space, address))
            return *code;
    return NULL;
}

static bool is_hold(const struct rf_live_sighting *sighting)
{
    return sighting->thread == sighting->held;
}

static char *describe_sighting(struct debuginfo *info, const struct rf_live_sighting *sighting)
{
    if (!info || !sighting->access)
        return must_strdup(is_hold(sighting) ? "held here" : "passes here");
    AUTO_FREE char *name = debuginfo_variable(info, sighting->address, sighting->size)
                               ?: must_format("%#lx", sighting->address);
    return must_format("%s `%s`",
                       !(sighting->access & RF_WRITE) ? "reads"
                       : sighting->access & RF_READ   ? "updates"
                                                      : "writes",
                       name);
}

static struct place place_of(struct scene *scene, const struct rf_live_sighting *sighting)
{
    const struct live_code *code = code_at(scene->run, sighting->regs.rip);
    struct debuginfo *info = code ? info_for(scene, code) : NULL;
    struct place place = { .thread = sighting->thread,
                           .detail = describe_sighting(info, sighting) };
    if (info)
        inspector_unwind_registers(info, &sighting->regs,
                                   &(struct memory_reader){ (void *)sighting, read_sighting },
                                   &place.stack);
    return place;
}

static struct place copy_place(const struct place *from, const char *detail)
{
    struct place place = { .thread = from->thread, .detail = must_strdup(detail) };
    call_stack_copy(&place.stack, &from->stack);
    return place;
}

static bool is_still_held(const struct live_run *run, const struct rf_live_sighting *sighting)
{
    VEC_EACH(task, &run->supervisor.tasks)
        if ((*task)->record && (*task)->id == sighting->held)
            return (*task)->record->state == RF_LIVE_HELD &&
                   (*task)->record->slowdown == sighting->slowdown;
    return false;
}

typedef VEC(const struct rf_live_sighting *) sighting_list;

/* The latest hold of each slowdown, and what overtook it; oldest first. Of a server's many holds,
 * only the failing thread's last and one that is not over. */
static void choose_sightings(const struct live_run *run, sighting_list *chosen)
{
    const struct rf_live *live = run->supervisor.commons.live;
    const struct failure *failure = &run->outcome->failure;
    bool is_served = run->order->pace == PACE_SERVED;
    uint32_t end = live->sighted, count = MIN(end - run->first_sighting, RF_LIVE_SIGHTINGS);
    enum { NOTHING, OVERTAKER, HOLD };
    AUTO(map_free) struct map seen = { 0 };
    for (uint32_t age = 1; age <= count; age++) {
        const struct rf_live_sighting *sighting = &live->sightings[(end - age) % RF_LIVE_SIGHTINGS];
        uint64_t *stage =
            map_slot(&seen, mix64(is_served ? sighting->held : sighting->slowdown) | 1);
        if (*stage >= (is_hold(sighting) ? HOLD : OVERTAKER) ||
            (is_served && failure->threads.len &&
             failure->threads.items[0].thread != sighting->held && !is_still_held(run, sighting)))
            continue;
        *stage = is_hold(sighting) ? HOLD : OVERTAKER;
        VEC_PUSH(chosen, NULL);
        memmove(chosen->items + 1, chosen->items, (chosen->len - 1) * sizeof *chosen->items);
        chosen->items[0] = sighting;
    }
}

static void explain_hold(struct scene *scene, const sighting_list *chosen, size_t index)
{
    const struct rf_live_sighting *hold = chosen->items[index];
    const struct failure *failure = &scene->run->outcome->failure;
    struct explained_slowdown slowdown = { .held = place_of(scene, hold) };
    for (size_t i = index + 1; i < chosen->len && !slowdown.was_overtaken; i++)
        if ((slowdown.was_overtaken =
                 !is_hold(chosen->items[i]) && chosen->items[i]->slowdown == hold->slowdown))
            slowdown.overtaken_by = place_of(scene, chosen->items[i]);
    if (!slowdown.was_overtaken && failure->threads.len && is_still_held(scene->run, hold)) {
        slowdown.was_overtaken = true;
        slowdown.overtaken_by = copy_place(&failure->threads.items[0], "fails");
    }
    VEC_PUSH(&scene->run->outcome->story.slowdowns, slowdown);
}

void scene_tell_story(struct scene *scene)
{
    struct live_outcome *outcome = scene->run->outcome;
    AUTO_VEC sighting_list chosen = { 0 };
    choose_sightings(scene->run, &chosen);
    for (size_t i = 0; i < chosen.len; i++) {
        if (is_hold(chosen.items[i]))
            explain_hold(scene, &chosen, i);
        VEC_PUSH(&outcome->story.steps, place_of(scene, chosen.items[i]));
    }
    explain_add_last_steps(&outcome->failure, &outcome->story);
}
