#include "daemon/campaign/seeds.h"

#define MAX_KEPT 32

static bool translate_site(struct hunt *hunt, const struct schedule *seed, site_id *site)
{
    if (!*site)
        return true;
    uint32_t module =
        catalog_intern(hunt->subject.catalog, &seed->modules.items[site_module(*site)]);
    *site = site_make(module, site_offset(*site));
    return catalog_find(hunt->subject.catalog, module);
}

void seeds_suggest(struct hunt *hunt)
{
    AUTO(plan_free) struct plan plan = { 0 };
    VEC_EACH(seed, hunt->options->seeds) {
        bool applies = true;
        VEC_ASSIGN(&plan.slowdowns, &seed->plan.slowdowns);
        VEC_EACH(slowdown, &plan.slowdowns)
            applies = applies && translate_site(hunt, seed, &slowdown->at.site) &&
                      translate_site(hunt, seed, &slowdown->other.site) &&
                      translate_site(hunt, seed, &slowdown->buffered.site);
        if (applies)
            search_suggest(hunt->search, &plan);
    }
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
