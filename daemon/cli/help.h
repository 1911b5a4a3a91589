/* Help, made from the tables of commands and options. */
#pragma once

#include "daemon/cli/command.h"

void help_print_overview(struct terminal *out);
void help_print_command(struct terminal *out, const struct command *command);
