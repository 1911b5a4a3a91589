/* All the files that one command writes. None may be the corpus, an input, or another of them. */
#pragma once

#include "daemon/cli/options.h"
#include "daemon/report/output_file.h"
#include "daemon/report/result.h"

struct outputs;

/* Checks every file that `options` names, and leaves each as it was. */
MUST_USE struct outputs *outputs_open(const struct options *options, struct error *err);
/* For AUTO(outputs_cleanup). */
void outputs_cleanup(struct outputs **outputs);
/* The file of the option with this name, such as "html". Its `path` is NULL if it was not given. */
struct output_file *outputs_file(struct outputs *outputs, const char *option);
bool outputs_take_stdout(const struct outputs *outputs);
/* Refuses to go on if an output is `path`: an input that the command line does not name. `what` is
 * for the error, as in "the program". */
MUST_USE bool outputs_spare(const struct outputs *outputs, const char *path, const char *what,
                            struct error *err);
/* The same for the program and the input of `target`. */
MUST_USE bool outputs_spare_target(const struct outputs *outputs, const struct target *target,
                                   struct error *err);
/* Writes `result` in every format that was asked for. One that fails does not stop the others. */
MUST_USE bool outputs_write_reports(struct outputs *outputs, const struct result *result,
                                    struct error *err);
