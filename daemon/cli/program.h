/* Fills in a target from what the user typed, checking each file on the way. A relative name is
 * taken from the current directory. */
#pragma once

#include "daemon/cli/options.h"

/* The program that the command line names, and all its options. `target` must be zeroed. */
MUST_USE bool program_from_options(struct target *target, const struct options *options,
                                   struct error *err);

/* Finds `name` as a shell would. */
MUST_USE bool program_set_path(struct target *target, const char *name, struct error *err);
/* `words` end with NULL. */
void program_set_arguments(struct target *target, char *const *words);
MUST_USE bool program_use_current_directory(struct target *target, struct error *err);
/* Refuses what cannot be read again from the start. */
MUST_USE bool program_set_stdin(struct target *target, const char *path, struct error *err);
/* `variable` is "NAME=VALUE". It replaces a stored value of the same name, in place. */
void program_set_variable(struct target *target, const char *variable);
