#include "daemon/campaign/seeds.h"

#include "daemon/campaign/landmark.h"

#define MAX_KEPT 32

/* Finds the seeds' sites among the modules that the first run has loaded. */
struct translation {
    struct catalog *catalog;
    module_table names;            /* the catalog's */
    VEC(struct source_map *) maps; /* for each of those, once it is needed */
    struct map moved;              /* a site of another build: where it is now, or NOWHERE */
    landmark_matches matches;
};

#define NOWHERE UINT64_MAX

static void translation_free(struct translation *translation)
{
    module_table_free(&translation->names);
    VEC_EACH(map, &translation->maps)
        if (*map)
            source_map_free(*map);
    VEC_FREE(&translation->maps);
    map_free(&translation->moved);
    VEC_FREE(&translation->matches);
}

static site_id find_moved(struct translation *translation, const struct schedule *seed,
                          site_id site)
{
    const struct site_label *label = schedule_find_label(seed, site);
    for (uint32_t i = 0; label && i < translation->names.len; i++) {
        const struct module *module = catalog_find(translation->catalog, i);
        if (!module || strcmp(translation->names.items[i].name,
                              seed->modules.items[site_module(site)].name) != 0)
            continue;
        struct source_map **map = &translation->maps.items[i];
        *map = *map ?: source_map_new(module->image);
        landmark_find(label, module->image, *map, &translation->matches);
        if (translation->matches.len)
            return site_make(i, translation->matches.items[0].offset);
    }
    return NOWHERE;
}

static bool translate_site(struct translation *translation, const struct schedule *seed,
                           site_id *site)
{
    if (!*site)
        return true;
    const char *identity = seed->modules.items[site_module(*site)].identity;
    for (uint32_t i = 0; i < translation->names.len; i++) {
        if (strcmp(translation->names.items[i].identity, identity) == 0) {
            *site = site_make(i, site_offset(*site));
            return true;
        }
    }
    uint64_t *moved = map_slot(&translation->moved, mix_text(site_offset(*site), identity) | 1);
    *moved = *moved ?: find_moved(translation, seed, *site);
    *site = *moved;
    return *site != NOWHERE;
}

/* A seed runs under analysis, which checks every site against the heap, so it needs no more. */
static bool translate(struct translation *translation, const struct schedule *seed,
                      struct plan *plan)
{
    VEC_ASSIGN(&plan->slowdowns, &seed->plan.slowdowns);
    VEC_EACH(slowdown, &plan->slowdowns)
        if (!translate_site(translation, seed, &slowdown->at.site) ||
            !translate_site(translation, seed, &slowdown->other.site) ||
            !translate_site(translation, seed, &slowdown->buffered.site))
            return false;
    return true;
}

/* What decides whether a plan passes: the code, how its first run went, and who judges. */
static uint64_t salt_for(const struct hunt *hunt, const module_table *modules, uint64_t trace)
{
    const struct target *target = hunt->subject.target;
    const char *judges[] = { target->check ?: "", target->fail_on ?: "" };
    uint64_t salt = mix_in(mix_in(trace, hunt->options->seed), target->max_stall_ns);
    for (size_t i = 0; i < COUNT_OF(judges); i++)
        salt = mix_text(salt, judges[i]);
    VEC_EACH(module, modules)
        salt = mix_text(salt, module->identity);
    return mix_bytes(salt, target->ok_exit, sizeof target->ok_exit);
}

void seeds_suggest(struct hunt *hunt, uint64_t trace)
{
    AUTO(translation_free) struct translation translation = { .catalog = hunt->subject.catalog };
    AUTO(plan_free) struct plan plan = { 0 };
    AUTO(map_free) struct map suggested = { 0 };
    catalog_copy_names(translation.catalog, &translation.names);
    hunt->tried.salt = salt_for(hunt, &translation.names, trace);
    while (translation.maps.len < translation.names.len)
        VEC_PUSH(&translation.maps, NULL);
    VEC_EACH(seed, hunt->options->seeds)
        if (translate(&translation, seed, &plan) &&
            !(*map_slot(&suggested, tried_hash_plan(&plan) | 1))++)
            search_suggest(hunt->search, &plan);
}

static int compare_coverage(const void *left, const void *right)
{
    return COMPARE((*(struct base *const *)right)->coverage,
                   (*(struct base *const *)left)->coverage);
}

void seeds_keep(struct hunt *hunt, schedule_list *kept)
{
    AUTO(module_table_free) module_table names;
    AUTO_VEC VEC(struct base *) bases = { 0 };
    catalog_copy_names(hunt->subject.catalog, &names);
    VEC_ASSIGN(&bases, &search_knowledge(hunt->search)->bases);
    VEC_SORT(&bases, compare_coverage);
    VEC_EACH(base, &bases) {
        bool is_storable = (*base)->coverage && (*base)->plan.slowdowns.len && kept->len < MAX_KEPT;
        VEC_EACH(slowdown, &(*base)->plan.slowdowns)
            is_storable &= slowdown->at.site && slowdown->at.arrival;
        if (is_storable)
            schedule_assemble(VEC_PUSH(kept, (struct schedule){ 0 }), &names, &hunt->setting,
                              &(*base)->plan);
    }
}

static site_id in_catalog(struct hunt *hunt, const struct schedule *schedule, site_id site)
{
    const struct module_name *name = &schedule->modules.items[site_module(site)];
    return site_make(catalog_intern(hunt->subject.catalog, name), site_offset(site));
}

void seeds_label(struct hunt *hunt, schedule_list *kept)
{
    /* Reading debug information is slow, so all the sites that are new are labelled at once. */
    AUTO(schedule_free) struct schedule fresh = { 0 };
    VEC_EACH(schedule, kept)
        VEC_EACH(label, &schedule->labels)
            if (!schedule_find_label(&hunt->labelled, in_catalog(hunt, schedule, label->site)))
                schedule_label(&fresh, in_catalog(hunt, schedule, label->site));
    catalog_copy_names(hunt->subject.catalog, &fresh.modules);
    if (fresh.labels.len)
        landmark_label_sites(hunt->subject.catalog, &fresh);
    VEC_EACH(label, &fresh.labels)
        *schedule_label(&hunt->labelled, label->site) = *label;
    fresh.labels.len = 0;

    VEC_EACH(schedule, kept) {
        VEC_EACH(label, &schedule->labels) {
            site_id site = label->site;
            *label = *schedule_find_label(&hunt->labelled, in_catalog(hunt, schedule, site));
            label->site = site;
            label->function = must_strdup(label->function);
            label->file = must_strdup(label->file);
            label->landmark.symbol = must_strdup(label->landmark.symbol);
        }
    }
}
