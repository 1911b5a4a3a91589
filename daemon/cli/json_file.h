/* Where --json goes. Opening finds out whether it can be written, so that a long search does not
 * end in a lost result, but nothing is created or emptied until there is a result to write. */
#pragma once

#include <jansson.h>

#include "daemon/cli/options.h"

struct json_file {
    const char *path; /* NULL: nobody asked for JSON */
    int fd;           /* kept open, because closing a pipe ends it; -1 for a file yet to be made */
    bool is_stdout;   /* under whatever name */
};

/* Refuses a path that names the corpus or another of the command's own inputs. */
MUST_USE bool json_file_open(struct json_file *file, const struct options *options,
                             struct error *err);
/* Call at most once. */
MUST_USE bool json_file_write(struct json_file *file, const json_t *json, struct error *err);
void json_file_close(struct json_file *file);
