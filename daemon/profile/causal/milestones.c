#include "daemon/profile/causal/milestones.h"

#define COZ_GETTER "_coz_get_counter"
#define MAX_NAME_BYTES 512

/* As in coz.h. */
enum { COZ_THROUGHPUT = 1, COZ_BEGIN, COZ_END };

bool milestones_open(struct milestones *milestones, struct study *study, const named_lines *lines,
                     struct error *err)
{
    *milestones = (struct milestones){ .study = study, .lines = lines };
    if (lines->len > MILESTONES_MAX_POINTS)
        return fail(err, "--progress: at most %d lines can be counted", MILESTONES_MAX_POINTS);
    VEC_EACH(named, lines)
        study_add_point(study, named->text, POINT_THROUGHPUT);
    return true;
}

void milestones_close(struct milestones *milestones)
{
    VEC_FREE(&milestones->probes.slowdowns);
    VEC_FREE(&milestones->lookups);
}

static bool mentions_coz(const struct image *image)
{
    const struct image_segment *segment;
    for (unsigned i = 0; (segment = image_segment(image, i)); i++)
        if (memmem(segment->bytes, segment->file_size, COZ_GETTER, strlen(COZ_GETTER)))
            return true;
    return false;
}

void milestones_note_module(struct milestones *milestones, const struct module *module)
{
    uint64_t lookup = image_is_runtime(module->image) ? image_symbol(module->image, "dlsym") : 0;
    if (lookup)
        VEC_PUSH(&milestones->lookups, site_make(module->index, lookup));
    if (!milestones->lines->len && !image_is_runtime(module->image))
        milestones->serves_coz |= mentions_coz(module->image);
}

static bool is_probed(const struct milestones *milestones, site_id site)
{
    VEC_EACH(probe, &milestones->probes.slowdowns)
        if (probe->at.site == site)
            return true;
    return false;
}

static bool place_probes(struct milestones *milestones, struct notice *notice, struct error *err)
{
    struct commons *commons = &notice->supervisor->commons;
    size_t known = milestones->probes.slowdowns.len;
    VEC_EACH(named, milestones->lines)
        VEC_EACH(site, &named->starts)
            if (!is_probed(milestones, *site))
                VEC_PUSH(&milestones->probes.slowdowns, (struct slowdown){ .at.site = *site });
    if (milestones->probes.slowdowns.len > RF_LIVE_MAX_SLOWDOWNS)
        return fail(err,
                    "--progress: the compiler has copied these lines to more than %d places; "
                    "choose one that is not inlined",
                    RF_LIVE_MAX_SLOWDOWNS);
    if (milestones->probes.slowdowns.len > known)
        commons_set_plan(commons, &milestones->probes);
    commons->live->has_started = true;
    return process_patch(notice->process, notice->task, &milestones->probes, NULL, err);
}

static bool trap_lookups(const struct milestones *milestones, struct notice *notice,
                         struct error *err)
{
    notice->process->code->may_jump = false;
    return process_patch(notice->process, notice->task, &milestones->probes, &milestones->lookups,
                         err);
}

/* A long one is cut short. */
static void read_name(const struct task *task, remote_addr from, char name[MAX_NAME_BYTES])
{
    size_t len = 0;
    while (len < MAX_NAME_BYTES - 1 && tracee_read(&task->tracee, from + len, name + len, 1) &&
           name[len])
        len++;
    name[len] = '\0';
}

/* 0 if there are too many, which coz.h takes as not to be counted. */
static remote_addr give_counter(struct study *study, uint32_t type, const char *name)
{
    enum point_kind kind = type == COZ_THROUGHPUT ? POINT_THROUGHPUT : POINT_LATENCY;
    size_t point = 0;
    while (point < study->points.len && (study->points.items[point].kind != kind ||
                                         strcmp(study->points.items[point].name, name) != 0))
        point++;
    if (point == MILESTONES_MAX_POINTS)
        return 0;
    if (point == study->points.len)
        study_add_point(study, name, kind);
    return RF_LIVE_SHARED + offsetof(struct rf_live, counters) +
           (2 * point + (type == COZ_END)) * sizeof(struct rf_live_counter);
}

static bool is_lookup(const struct milestones *milestones, const struct notice *notice)
{
    const struct loaded *loaded = space_module_at(&notice->process->code->space, notice->regs->rip);
    VEC_EACH(site, &milestones->lookups)
        if (loaded && *site == loaded_site(loaded, notice->regs->rip))
            return true;
    return false;
}

/* The getter that the program is given is dlsym() itself, since that traps already. The getter's
 * first argument is a type of counter, which no handle can be. */
static void answer_lookup(struct milestones *milestones, struct notice *notice)
{
    struct user_regs_struct *regs = notice->regs;
    char name[MAX_NAME_BYTES];
    remote_addr back;
    read_name(notice->task, regs->rsi, name);
    bool is_getter = regs->rdi >= COZ_THROUGHPUT && regs->rdi <= COZ_END;
    if ((!is_getter && strcmp(name, COZ_GETTER) != 0) ||
        !tracee_read(&notice->task->tracee, regs->rsp, &back, sizeof back))
        return;
    regs->rax = is_getter ? give_counter(milestones->study, (uint32_t)regs->rdi, name) : regs->rip;
    regs->rip = back;
    regs->rsp += sizeof back;
    notice->is_taken = true;
}

static bool notify(void *context, struct notice *notice, struct error *err)
{
    struct milestones *milestones = context;
    switch (notice->kind) {
    case NOTICE_MODULES:
        return milestones->lines->len
                   ? place_probes(milestones, notice, err)
                   : !milestones->serves_coz || trap_lookups(milestones, notice, err);
    case NOTICE_TRAP:
        if (milestones->serves_coz && is_lookup(milestones, notice))
            answer_lookup(milestones, notice);
        return true;
    case NOTICE_THREAD_END:
        for (size_t i = 0; i < milestones->probes.slowdowns.len; i++)
            milestones->ended_arrivals[i] += notice->task->record->arrivals[i][0];
        return true;
    default:
        return true;
    }
}

struct observer milestones_observer(struct milestones *milestones)
{
    milestones->probes.slowdowns.len = 0;
    memset(milestones->ended_arrivals, 0, sizeof milestones->ended_arrivals);
    return (struct observer){ notify, milestones };
}

static uint64_t arrivals_at(const struct milestones *milestones,
                            const struct supervisor *supervisor, site_id site)
{
    uint64_t arrivals = 0;
    for (size_t i = 0; i < milestones->probes.slowdowns.len; i++) {
        if (milestones->probes.slowdowns.items[i].at.site != site)
            continue;
        arrivals += milestones->ended_arrivals[i];
        VEC_EACH(task, &supervisor->tasks)
            arrivals += (*task)->record ? (*task)->record->arrivals[i][0] : 0;
    }
    return arrivals;
}

struct visits milestones_read(const struct milestones *milestones,
                              const struct supervisor *supervisor, size_t point)
{
    struct visits visits = { 0 };
    if (point < milestones->lines->len) {
        VEC_EACH(site, &milestones->lines->items[point].starts)
            visits.begun += arrivals_at(milestones, supervisor, *site);
        visits.ended = visits.begun;
        return visits;
    }
    const struct rf_live_counter *counters = &supervisor->commons.live->counters[2 * point];
    bool is_latency = milestones->study->points.items[point].kind == POINT_LATENCY;
    visits.ended = __atomic_load_n(&counters[is_latency].count, __ATOMIC_ACQUIRE);
    visits.begun =
        is_latency ? __atomic_load_n(&counters[0].count, __ATOMIC_ACQUIRE) : visits.ended;
    return visits;
}
