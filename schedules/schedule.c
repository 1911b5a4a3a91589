#include "schedules/schedule.h"

#include <assert.h>

void plan_copy(struct plan *to, const struct plan *from)
{
    if (to == from)
        return;
    VEC_ASSIGN(&to->slowdowns, &from->slowdowns);
    VEC_ASSIGN(&to->checked, &from->checked);
}

void setting_copy(struct setting *to, const struct setting *from)
{
    struct setting copy = *from;
    copy.yields = to->yields;
    VEC_ASSIGN(&copy.yields, &from->yields);
    copy.deaths = to->deaths;
    VEC_ASSIGN(&copy.deaths, &from->deaths);
    *to = copy;
}

void plan_free(struct plan *plan)
{
    VEC_FREE(&plan->slowdowns);
    VEC_FREE(&plan->checked);
}

void setting_free(struct setting *setting)
{
    VEC_FREE(&setting->yields);
    VEC_FREE(&setting->deaths);
}

void site_label_free(struct site_label *label)
{
    free(label->function);
    free(label->file);
    free(label->landmark.symbol);
}

void schedule_free(struct schedule *schedule)
{
    module_table_free(&schedule->modules);
    setting_free(&schedule->setting);
    plan_free(&schedule->plan);
    VEC_EACH(label, &schedule->labels)
        site_label_free(label);
    VEC_FREE(&schedule->labels);
    *schedule = (struct schedule){ 0 };
}

void schedule_list_free(schedule_list *list)
{
    VEC_EACH(schedule, list)
        schedule_free(schedule);
    VEC_FREE(list);
}

void schedule_list_sites(struct schedule *schedule, site_slots *slots)
{
    VEC_EACH(slowdown, &schedule->plan.slowdowns) {
        VEC_PUSH(slots, &slowdown->at.site);
        VEC_PUSH(slots, &slowdown->other.site);
        VEC_PUSH(slots, &slowdown->buffered.site);
    }
    VEC_EACH(site, &schedule->plan.checked)
        VEC_PUSH(slots, site);
    VEC_EACH(yield, &schedule->setting.yields)
        VEC_PUSH(slots, &yield->site);
}

/* Turns an index into `modules` into one into the schedule's own table. */
static void adopt_site(struct schedule *schedule, const module_table *modules, site_id *site)
{
    if (!*site)
        return;
    assert(site_module(*site) < modules->len);
    const struct module_name *module = &modules->items[site_module(*site)];
    uint32_t index = module_table_intern(&schedule->modules, module->identity, module->name);
    *site = site_make(index, site_offset(*site));
    schedule_label(schedule, *site);
}

void schedule_assemble(struct schedule *to, const module_table *modules,
                       const struct setting *setting, const struct plan *plan)
{
    *to = (struct schedule){ 0 };
    setting_copy(&to->setting, setting);
    plan_copy(&to->plan, plan);
    AUTO_VEC site_slots slots = { 0 };
    schedule_list_sites(to, &slots);
    VEC_EACH(slot, &slots)
        adopt_site(to, modules, *slot);
}

/* The index of the first label whose site is not below `site`. */
static size_t label_position(const struct schedule *schedule, site_id site)
{
    size_t low = 0, high = schedule->labels.len;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (schedule->labels.items[middle].site < site)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct site_label *schedule_label(struct schedule *schedule, site_id site)
{
    size_t at = label_position(schedule, site), len = schedule->labels.len;
    if (at < len && schedule->labels.items[at].site == site)
        return &schedule->labels.items[at];
    VEC_PUSH(&schedule->labels, (struct site_label){ 0 });
    struct site_label *label = &schedule->labels.items[at];
    memmove(label + 1, label, (len - at) * sizeof *label);
    *label = (struct site_label){ .site = site };
    return label;
}

const struct site_label *schedule_find_label(const struct schedule *schedule, site_id site)
{
    size_t at = label_position(schedule, site);
    if (at < schedule->labels.len && schedule->labels.items[at].site == site)
        return &schedule->labels.items[at];
    return NULL;
}
