/* A file that an option names for a result. Opening finds out whether it can be written, so that a
 * long search does not end in a lost result, but nothing is emptied until there is one to write. */
#pragma once

#include <jansson.h>
#include <stdio.h>
#include <sys/stat.h>

#include "schedules/base/error.h"

struct output_file {
    const char *option; /* without the dashes */
    const char *path;   /* NULL: nobody asked for it */
    bool is_private;    /* only its owner may read it */
    bool is_stdout;     /* under whatever name */
    bool is_trial;      /* it exists only until output_file_end_trial() */
    struct stat status;
    int fd;       /* of a pipe or device, kept open because closing a pipe ends it; or -1 */
    FILE *stream; /* between begin and finish */
};

/* The first three members must be set, and `fd` be -1. A missing file is created on trial, so that
 * it can be compared with other paths. */
MUST_USE bool output_file_open(struct output_file *file, struct error *err);
void output_file_end_trial(struct output_file *file);
/* Whether writing `file` would spoil what is at `path`, which may be NULL, or what `other` gets. */
bool output_file_overwrites(const struct output_file *file, const char *path);
bool output_file_collides(const struct output_file *file, const struct output_file *other);

/* Empties the file, which must have been asked for, and lends a stream to it. Call at most once.
 * Writes need no checks: output_file_finish() tells of any that failed. */
MUST_USE FILE *output_file_begin(struct output_file *file, struct error *err);
MUST_USE bool output_file_finish(struct output_file *file, struct error *err);
/* Begins, calls writer(stream, ...) and finishes; or does nothing if nobody asked for the file. */
#define OUTPUT_FILE_WRITE(file, err, writer, ...)      \
    (!(file)->path || (output_file_begin(file, err) && \
                       ((writer)((file)->stream, __VA_ARGS__), output_file_finish(file, err))))
MUST_USE bool json_file_write(struct output_file *file, const json_t *json, struct error *err);
void output_file_close(struct output_file *file);
