#include "schedules/site.h"

uint32_t module_table_intern(module_table *table, const char *identity, const char *name)
{
    for (uint32_t i = 0; i < table->len; i++)
        if (strcmp(table->items[i].identity, identity) == 0)
            return i;
    VEC_PUSH(table, (struct module_name){ must_strdup(identity), must_strdup(name) });
    return (uint32_t)table->len - 1;
}

void module_table_free(module_table *table)
{
    VEC_EACH(module, table) {
        free(module->identity);
        free(module->name);
    }
    VEC_FREE(table);
}
