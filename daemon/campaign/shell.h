/* The commands that run beside the engine: --setup, --check, and the program itself run plainly. */
#pragma once

#include "daemon/campaign/workspace.h"

/* Bytes that a run wrote. */
struct output {
    const char *bytes;
    size_t len;
};

/* Does nothing without --setup. Its failure is a set-up error. */
MUST_USE bool shell_run_setup(const struct subject *subject, const struct workspace *workspace,
                              const atomic_bool *cancel, struct error *err);

/* Applies --fail-on and --check to standard output and standard error. `complaint` is left NULL if
 * they pass, and is otherwise one line for the caller to free. */
MUST_USE bool shell_judge_output(const struct subject *subject, const struct workspace *workspace,
                                 const struct output streams[2], const atomic_bool *cancel,
                                 char **complaint, struct error *err);

/* Runs the program once without racefuzz in it. `status` is as for subprocess_run(), and
 * `complaint` as above, for a run whose status passes. */
MUST_USE bool shell_run_plainly(const struct subject *subject, const struct workspace *workspace,
                                uint64_t timeout_ns, const atomic_bool *cancel, int *status,
                                char **complaint, struct error *err);

/* The last line that is not blank, cut short if it is long. The caller frees it. */
char *output_last_line(struct output output);
