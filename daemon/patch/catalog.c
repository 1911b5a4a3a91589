#include "daemon/patch/catalog.h"

#include <pthread.h>
#include <sys/stat.h>

#include "daemon/patch/hooks.h"
#include "schedules/base/mix.h"

struct entry {
    uint64_t file_key;
    struct module *module;
};

struct catalog {
    pthread_mutex_t lock;
    module_table names;
    VEC(struct entry) entries;
};

struct catalog *catalog_new(const module_table *known)
{
    struct catalog *catalog = must_alloc(1, sizeof *catalog);
    pthread_mutex_init(&catalog->lock, NULL);
    for (size_t i = 0; known && i < known->len; i++)
        catalog_intern(catalog, &known->items[i]);
    return catalog;
}

void catalog_free(struct catalog *catalog)
{
    if (!catalog)
        return;
    VEC_EACH(entry, &catalog->entries) {
        image_close(entry->module->image);
        VEC_FREE(&entry->module->hooks);
        free(entry->module);
    }
    VEC_FREE(&catalog->entries);
    module_table_free(&catalog->names);
    free(catalog);
}

static bool is_same_build(const struct image *a, const struct image *b)
{
    return strcmp(image_identity(a), image_identity(b)) == 0 &&
           strcmp(image_name(a), image_name(b)) == 0;
}

static const struct module *find_or_add(struct catalog *catalog, const char *path,
                                        uint64_t file_key, struct error *err)
{
    VEC_EACH(entry, &catalog->entries)
        if (entry->file_key == file_key)
            return entry->module;
    struct image *image = image_open(path, err);
    if (!image)
        return NULL;
    /* A file that each run makes anew would otherwise be held open once for every run. */
    VEC_EACH(entry, &catalog->entries)
        if (is_same_build(entry->module->image, image)) {
            image_close(image);
            return entry->module;
        }
    struct module *module = must_alloc(1, sizeof *module);
    module->image = image;
    module->index = module_table_intern(&catalog->names, image_identity(image), image_name(image));
    hooks_find(module);
    VEC_PUSH(&catalog->entries, (struct entry){ file_key, module });
    return module;
}

const struct module *catalog_open(struct catalog *catalog, const char *path, struct error *err)
{
    struct stat status;
    if (stat(path, &status) < 0) {
        error_set_errno(err, "%s", path);
        return NULL;
    }
    uint64_t file_key = mix_in(mix_in(status.st_dev, status.st_ino),
                               mix_bytes(0, &status.st_mtim, sizeof status.st_mtim));
    pthread_mutex_lock(&catalog->lock);
    const struct module *module = find_or_add(catalog, path, file_key, err);
    pthread_mutex_unlock(&catalog->lock);
    return module;
}

const struct module *catalog_find(struct catalog *catalog, uint32_t index)
{
    const struct module *found = NULL;
    pthread_mutex_lock(&catalog->lock);
    VEC_EACH(entry, &catalog->entries)
        if (entry->module->index == index)
            found = entry->module;
    pthread_mutex_unlock(&catalog->lock);
    return found;
}

uint32_t catalog_intern(struct catalog *catalog, const struct module_name *name)
{
    pthread_mutex_lock(&catalog->lock);
    uint32_t index = module_table_intern(&catalog->names, name->identity, name->name);
    pthread_mutex_unlock(&catalog->lock);
    return index;
}

void catalog_copy_names(struct catalog *catalog, module_table *names)
{
    *names = (module_table){ 0 };
    pthread_mutex_lock(&catalog->lock);
    VEC_EACH(name, &catalog->names)
        module_table_intern(names, name->identity, name->name);
    pthread_mutex_unlock(&catalog->lock);
}
