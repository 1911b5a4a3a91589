/* The source lines that a finding names, read from disk as they are now.
 *
 * A stored finding may come from anyone, and a report may go back to them, so its word is not
 * enough to open a file. The file must be source code of the project that racefuzz is used in, or
 * the program's own debug information must bear out each place named in it. */
#pragma once

#include "daemon/report/terminal.h"
#include "schedules/finding.h"

struct source_line {
    uint32_t number;
    bool is_marked;
    char *text;
};

struct source_file {
    const char *name; /* as the finding has it; lent */
    char *path;       /* where it was read */
    VEC(struct source_line) lines;
};

typedef VEC(struct source_file) source_list;

/* The marked lines, and `context` lines around each. A file that cannot or may not be read is
 * passed over in silence. */
source_list source_read(const struct finding *finding, uint32_t context);
void source_list_free(source_list *files);
/* Each file starts with a blank line. */
void source_print(struct terminal *out, const struct finding *finding);
