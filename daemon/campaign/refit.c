#include "daemon/campaign/refit.h"

#include "daemon/campaign/divergence.h"

#define MAX_CHOICES 40
#define MAX_VARIED_SITES 16

const struct module_name *refit_missing_module(const struct subject *subject,
                                               const struct schedule *schedule)
{
    for (uint32_t i = 0; i < schedule->modules.len; i++)
        if (!catalog_find(subject->catalog, i))
            return &schedule->modules.items[i];
    return NULL;
}

/* Matches the sites from `first` on in one module. Returns how many have a match. */
static size_t match_sites(struct refit *refit, size_t first, const struct module *module)
{
    struct source_map *map = source_map_new(module->image);
    size_t matched = 0;
    for (size_t i = first; i < refit->sites.len; i++) {
        struct refit_site *site = &refit->sites.items[i];
        site->module = module->index;
        landmark_find(schedule_find_label(refit->schedule, site->old), module->image, map,
                      &site->matches);
        matched += site->matches.len > 0;
    }
    source_map_free(map);
    return matched;
}

/* A module of the same name is taken at its word. Otherwise it was renamed, or its code has moved
 * between a library and the program, and the first in which anything matches is taken. */
static void replace_module(struct refit *refit, uint32_t index, struct catalog *catalog)
{
    AUTO(module_table_free) module_table names;
    catalog_copy_names(catalog, &names);
    size_t first = refit->sites.len;
    VEC_EACH(label, &refit->schedule->labels)
        if (site_module(label->site) == index)
            VEC_PUSH(&refit->sites, (struct refit_site){ .old = label->site });
    for (int any_name = 0; any_name < 2; any_name++) {
        for (uint32_t i = (uint32_t)refit->schedule->modules.len; i < names.len; i++) {
            const struct module *module = catalog_find(catalog, i);
            bool has_name = strcmp(names.items[i].name, names.items[index].name) == 0;
            if (module && (any_name || has_name) && (match_sites(refit, first, module) || has_name))
                return;
        }
    }
}

static int compare_sites(const void *key, const void *site)
{
    return COMPARE(*(const site_id *)key, ((const struct refit_site *)site)->old);
}

/* NULL if its module is still there. */
static const struct refit_site *find_site(const struct refit *refit, site_id old)
{
    return refit->sites.len ? bsearch(&old, refit->sites.items, refit->sites.len,
                                      sizeof *refit->sites.items, compare_sites)
                            : NULL;
}

static bool is_lost(const struct refit *refit, site_id old)
{
    const struct refit_site *site = find_site(refit, old);
    return site && !site->matches.len;
}

static const struct point *lost_point(const struct refit *refit, const struct slowdown *slowdown)
{
    const struct point *points[] = { &slowdown->at, &slowdown->other, &slowdown->buffered };
    for (size_t i = 0; i < COUNT_OF(points); i++)
        if (is_lost(refit, points[i]->site))
            return points[i];
    return NULL;
}

static int compare_choices(const void *left, const void *right)
{
    const struct refit_choice *a = left, *b = right;
    return COMPARE(a->cost, b->cost) ?: memcmp(a, b, sizeof *a);
}

static void list_choices(struct refit *refit)
{
    VEC_PUSH(&refit->choices, (struct refit_choice){ 0 });
    for (uint32_t i = 0, varied = 0; i < refit->sites.len && varied < MAX_VARIED_SITES; i++) {
        const landmark_matches *matches = &refit->sites.items[i].matches;
        size_t earlier = refit->choices.len;
        varied += matches->len > 1;
        for (uint32_t match = 1; match < matches->len; match++) {
            for (size_t j = 0; j < earlier; j++) {
                struct refit_choice choice = refit->choices.items[j];
                size_t slot = choice.matches[0] != 0;
                if (choice.matches[slot])
                    continue;
                choice.sites[slot] = i;
                choice.matches[slot] = match;
                choice.cost += 1 + matches->items[match].cost - matches->items[0].cost;
                VEC_PUSH(&refit->choices, choice);
            }
        }
    }
    VEC_SORT(&refit->choices, compare_choices);
    refit->choices.len = MIN(refit->choices.len, MAX_CHOICES);
}

bool refit_find(struct refit *refit, const struct schedule *schedule, const struct subject *subject,
                struct error *why_not)
{
    refit->schedule = schedule;
    for (uint32_t i = 0; i < schedule->modules.len; i++)
        if (!catalog_find(subject->catalog, i))
            replace_module(refit, i, subject->catalog);
    list_choices(refit);
    VEC_EACH(slowdown, &schedule->plan.slowdowns) {
        const struct point *lost = lost_point(refit, slowdown);
        if (lost)
            return divergence_refuse_site(schedule, slowdown, lost->site, why_not);
    }
    return true;
}

static site_id moved_site(const struct refit *refit, const struct refit_choice *choice, site_id old)
{
    const struct refit_site *site = find_site(refit, old);
    uint32_t match = 0;
    if (!site)
        return old;
    for (size_t slot = 0; slot < COUNT_OF(choice->sites); slot++)
        if (choice->matches[slot] && &refit->sites.items[choice->sites[slot]] == site)
            match = choice->matches[slot];
    return site_make(site->module, site->matches.items[match].offset);
}

void refit_apply(const struct refit *refit, size_t choice, struct setting *setting,
                 struct plan *plan)
{
    struct schedule moved = { .setting = *setting, .plan = *plan };
    setting_copy(&moved.setting, &refit->schedule->setting);
    plan_copy(&moved.plan, &refit->schedule->plan);
    for (size_t i = moved.plan.slowdowns.len; i-- > 0;)
        if (lost_point(refit, &moved.plan.slowdowns.items[i]))
            VEC_REMOVE(&moved.plan.slowdowns, i);
    for (size_t i = moved.plan.checked.len; i-- > 0;)
        if (is_lost(refit, moved.plan.checked.items[i]))
            VEC_REMOVE(&moved.plan.checked, i);
    for (size_t i = moved.setting.yields.len; i-- > 0;)
        if (is_lost(refit, moved.setting.yields.items[i].site))
            VEC_REMOVE(&moved.setting.yields, i);

    AUTO_VEC site_slots slots = { 0 };
    schedule_list_sites(&moved, &slots);
    VEC_EACH(slot, &slots)
        **slot = moved_site(refit, &refit->choices.items[choice], **slot);
    *setting = moved.setting;
    *plan = moved.plan;
}

void refit_free(struct refit *refit)
{
    VEC_EACH(site, &refit->sites)
        VEC_FREE(&site->matches);
    VEC_FREE(&refit->sites);
    VEC_FREE(&refit->choices);
}
