#include "daemon/cli/outputs.h"

#include <assert.h>

#include "daemon/report/formats.h"

struct output_row {
    const char *option;
    size_t offset;         /* of the path in struct options */
    result_writer *writer; /* for a report format; other files are written by their command */
    bool is_private;
};

#define OPTION(name) .option = #name, .offset = offsetof(struct options, name)

static const struct output_row rows[] = {
    { OPTION(json), .writer = json_report_write },
    { OPTION(junit), .writer = junit_report_write },
    { OPTION(sarif), .writer = sarif_report_write },
    { OPTION(html), .writer = html_report_write },
    { OPTION(output) },
    { OPTION(core), .is_private = true }, /* it holds the program's memory */
    { OPTION(folded) },
    { OPTION(llvm) },
    { OPTION(coz) },
};

struct outputs {
    struct output_file files[COUNT_OF(rows)];
};

bool outputs_spare(const struct outputs *outputs, const char *path, const char *what,
                   struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const struct output_file *file = &outputs->files[i];
        if (output_file_overwrites(file, path))
            return fail(err, "--%s %s would overwrite %s", file->option, file->path, what);
    }
    return true;
}

bool outputs_spare_target(const struct outputs *outputs, const struct target *target,
                          struct error *err)
{
    return outputs_spare(outputs, target->path, "the program", err) &&
           outputs_spare(outputs, target->stdin_path, "the --stdin file", err);
}

static bool spare_inputs(const struct outputs *outputs, const struct options *options,
                         struct error *err)
{
    static const char *const corpus_files[] = { "", "-journal", "-wal", "-shm" };
    for (size_t i = 0; i < COUNT_OF(corpus_files); i++) {
        AUTO_FREE char *path = must_format("%s%s", options->corpus, corpus_files[i]);
        if (!outputs_spare(outputs, path, "the corpus", err))
            return false;
    }
    VEC_EACH(path, &options->files)
        if (!outputs_spare(outputs, *path, "an input", err))
            return false;
    return outputs_spare(outputs, options->stdin_path, "the --stdin file", err) &&
           outputs_spare(outputs, options->program ? options->program[0] : NULL, "the program",
                         err);
}

static bool open_files(struct outputs *outputs, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct output_file *file = &outputs->files[i];
        if (!file->path)
            continue;
        if (!output_file_open(file, err))
            return false;
        for (const struct output_file *other = outputs->files; other < file; other++)
            if (output_file_collides(file, other))
                return fail(err, "--%s and --%s would both write to %s", other->option,
                            file->option, file->is_stdout ? "standard output" : file->path);
    }
    return true;
}

struct outputs *outputs_open(const struct options *options, struct error *err)
{
    AUTO(outputs_cleanup) struct outputs *outputs = must_alloc(1, sizeof *outputs);
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        outputs->files[i] = (struct output_file){
            .option = rows[i].option,
            .path = *(const char *const *)((const char *)options + rows[i].offset),
            .is_private = rows[i].is_private,
            .fd = -1,
        };
    /* The trial files also show whether a corpus that does not exist yet goes by the same name. */
    if (!open_files(outputs, err) || !spare_inputs(outputs, options, err))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        output_file_end_trial(&outputs->files[i]);
    return TAKE_PTR(outputs);
}

void outputs_cleanup(struct outputs **outputs)
{
    for (size_t i = 0; *outputs && i < COUNT_OF(rows); i++)
        output_file_close(&(*outputs)->files[i]);
    free(TAKE_PTR(*outputs));
}

struct output_file *outputs_file(struct outputs *outputs, const char *option)
{
    size_t i = 0;
    while (i < COUNT_OF(rows) && strcmp(rows[i].option, option) != 0)
        i++;
    assert(i < COUNT_OF(rows));
    return &outputs->files[i];
}

bool outputs_take_stdout(const struct outputs *outputs)
{
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (outputs->files[i].is_stdout)
            return true;
    return false;
}

static bool write_report(struct output_file *file, result_writer *writer,
                         const struct result *result, struct error *err)
{
    return OUTPUT_FILE_WRITE(file, err, writer, result);
}

bool outputs_write_reports(struct outputs *outputs, const struct result *result, struct error *err)
{
    bool written = true;
    struct error later;
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (rows[i].writer)
            written &=
                write_report(&outputs->files[i], rows[i].writer, result, written ? err : &later);
    return written;
}
