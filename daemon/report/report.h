/* A finding, told to a person. */
#pragma once

#include "daemon/report/terminal.h"
#include "schedules/finding.h"

/* The headline, the steps, the stacks, the source lines and the end of the program's output. */
void report_finding(struct terminal *out, const struct finding *finding);
/* One line: when it was found, with how many slowdowns, and how well it replays. */
void report_figures(struct terminal *out, const struct finding *finding);
/* The command that replays finding `id`, fit to paste into a shell. `racefuzz` is the name by which
 * this program was called; `corpus` is NULL for the default one. */
void report_replay_command(struct terminal *out, const char *racefuzz, const char *corpus,
                           const char *id);
/* All that running `target` would execute, with its directory and stored environment. */
void report_target(struct terminal *out, const struct target *target);

/* These are for reports that others will read, and so leave out the values given with --env and
 * those of the environment. Both are for free(). The first is the program, its arguments and its
 * input on one line; the second is as report_target(). */
char *report_shared_command(const struct target *target);
char *report_shared_target(const struct target *target);
