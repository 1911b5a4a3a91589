#include "daemon/profile/function_names.h"

#include "daemon/report/suggestion.h"
#include "schedules/base/excerpt.h"

void function_names_free(named_functions *names)
{
    VEC_EACH(named, names)
        VEC_FREE(&named->sites);
    VEC_FREE(names);
}

/* Of "FILE" in "FILE:NAME", or 0. */
static size_t file_length(const char *name)
{
    size_t len = strcspn(name, ":");
    return name[len] == ':' && name[len + 1] != ':' ? len : 0;
}

/* "libz.so" stands for "libz.so.1.3". */
static bool is_in_file(const char *name, const struct module *module)
{
    size_t len = file_length(name);
    const char *file = image_name(module->image);
    return strncmp(name, file, len) == 0 && (file[len] == '\0' || file[len] == '.');
}

static void search(struct named_function *named, const char *name, struct rewriter *rewriter,
                   const struct module *module)
{
    AUTO_VEC source_functions found = { 0 };
    VEC_EACH(site, &named->sites)
        if (site_module(*site) == module->index)
            return;
    source_map_functions_named(rewriter_source(rewriter, module), name, &found);
    VEC_EACH(function, &found)
        VEC_PUSH(&named->sites, site_make(module->index, function->start));
}

static bool explain(const char *name, struct rewriter *rewriter, const struct module *program,
                    struct error *err)
{
    struct source_map *source = rewriter_source(rewriter, program);
    const char *file = image_name(program->image);
    if (!source_map_has_symbols(source))
        return fail(err,
                    "no function '%s': %s has no symbols. Use a build that is not stripped, "
                    "install its debug symbols, or name it FILE+0xSTART as `racefuzz profile` does",
                    excerpt_of(name).text, file);
    AUTO_VEC source_functions all = { 0 };
    struct suggestion suggestion = { .typed = name };
    AUTO_FREE char *best = NULL;
    source_map_functions_named(source, NULL, &all);
    VEC_EACH(function, &all) {
        char *known = source_map_function_name(source, function);
        suggestion_offer(&suggestion, known);
        free(suggestion.best == known ? best : known);
        best = (char *)suggestion.best;
    }
    if (best)
        return fail(err, "no function '%s' in %s or its libraries; did you mean '%s'?",
                    excerpt_of(name).text, file, best);
    return fail(err,
                "no function '%s' in %s or its libraries. It may have been inlined; for one in "
                "a plugin or a child program, write FILE:NAME",
                excerpt_of(name).text, file);
}

static const struct module *program_of(const struct live_code *code, const char *path)
{
    VEC_EACH(loaded, &code->space.modules)
        if (path && strcmp(image_path(loaded->module->image), path) == 0)
            return loaded->module;
    return code->space.modules.items[0].module;
}

bool function_names_find(named_functions *names, struct rewriter *rewriter, const struct task *task,
                         size_t first, struct error *err)
{
    const struct live_code *code = task->process->code;
    if (first == code->space.modules.len)
        return true;
    AUTO_FREE char *path = tracee_read_link(&task->tracee, "exe");
    const struct module *program = program_of(code, path);
    bool has_libraries = first > 0 || image_is_static_program(program->image);
    VEC_EACH(named, names) {
        size_t file_len = file_length(named->name);
        bool is_open = !file_len && !named->sites.len;
        for (size_t i = first; (file_len || is_open) && i < code->space.modules.len; i++) {
            const struct module *module = code->space.modules.items[i].module;
            if (!image_is_loader(module->image) && (!file_len || is_in_file(named->name, module)))
                search(named, named->name + file_len + (file_len > 0), rewriter, module);
        }
        if (is_open && !named->sites.len && has_libraries)
            return explain(named->name, rewriter, program, err);
    }
    return true;
}
