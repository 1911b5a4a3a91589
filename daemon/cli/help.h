/* Help, made from the tables of commands and options. */
#pragma once

#include "daemon/cli/command.h"

void help_print_overview(struct terminal *out);
void help_print_command(struct terminal *out, const struct command *command);

/* The parts that the man page has too. Results are the caller's to free. */
extern const char help_purpose[];
extern const char *const help_statuses[STATUS_UNTESTED + 1];
char *help_option_term(const struct option_row *row);
char *help_option_meaning(const struct option_row *row);
