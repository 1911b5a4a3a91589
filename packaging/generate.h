/* The man page and the shell completions, which the build writes from the tables of commands and
 * options. */
#pragma once

#include "daemon/cli/command.h"

void generate_man_page(FILE *out);
void generate_bash_completion(FILE *out);
void generate_zsh_completion(FILE *out);
