/* What the command line asks of a replay, besides repeating it. */
#pragma once

#include "daemon/report/output_file.h"
#include "daemon/report/terminal.h"

struct debug_wishes {
    bool is_live;
    bool gdb;
    const char *const *gdb_arguments;
    size_t gdb_argument_count;
    const char *gdb_socket;   /* in place of starting gdb; or NULL */
    struct output_file *core; /* its path is NULL if none is wanted */
    bool is_stdout_taken;     /* by a document, so gdb must keep out of it */
    struct terminal *status;
};

static inline bool debug_wishes_debugger(const struct debug_wishes *wishes)
{
    return wishes->gdb || wishes->gdb_argument_count || wishes->gdb_socket;
}

static inline bool debug_is_wished(const struct debug_wishes *wishes)
{
    return debug_wishes_debugger(wishes) || wishes->core->path;
}
