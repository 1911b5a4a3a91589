#include "daemon/cli/help.h"

#define COMMAND_WIDTH 13
#define OPTION_WIDTH 26

const char help_purpose[] =
    "Finds concurrency bugs in unmodified Linux x86-64 programs, and keeps each "
    "as a small schedule that replays. Start with: racefuzz run ./my_test";

const char *const help_statuses[] = {
    [STATUS_CLEAN] = "nothing failed",
    [STATUS_FINDING] = "a finding, or it reproduced",
    [STATUS_ERROR] = "a usage or set-up error",
    [STATUS_UNTESTED] = "nothing was tested: no second thread, or the schedule no longer applies",
};

static void print_entry(struct terminal *out, const char *term, size_t width, const char *meaning)
{
    terminal_put(out, STYLE_PLAIN, "  ");
    terminal_cell(out, STYLE_STRONG, term, width - 2);
    terminal_paragraph(out, width, meaning);
}

static void print_heading(struct terminal *out, const char *heading)
{
    terminal_newline(out);
    terminal_line(out, STYLE_PLAIN, "%s:", heading);
}

void help_print_overview(struct terminal *out)
{
    terminal_line(out, STYLE_PLAIN, "usage: racefuzz COMMAND [OPTIONS] ...");
    terminal_line(out, STYLE_PLAIN, "       racefuzz --help | --version");
    terminal_newline(out);
    terminal_paragraph(out, 0, help_purpose);
    print_heading(out, "commands");
    const struct command *command;
    for (size_t i = 0; (command = command_row(i)); i++)
        print_entry(out, command->syntax.command, COMMAND_WIDTH, command->summary);
    print_entry(out, "help", COMMAND_WIDTH, "describe a command and its options: help COMMAND");

    print_heading(out, "exit status");
    for (size_t i = 0; i < COUNT_OF(help_statuses); i++)
        print_entry(out, (char[]){ (char)('0' + i), '\0' }, COMMAND_WIDTH, help_statuses[i]);
}

char *help_option_meaning(const struct option_row *row)
{
    AUTO_FREE char *choices = row->choice ? options_choices(row) : NULL;
    AUTO_FREE char *meaning = choices ? must_format("%s: %s", row->help, choices) : NULL;
    const char *text = meaning ?: row->help;
    return row->initial ? must_format("%s (default: %s)", text, row->initial) : must_strdup(text);
}

char *help_option_term(const struct option_row *row)
{
    const char letter[] = { '-', row->letter, ',', ' ', '\0' };
    return must_format("%s--%s %s", row->letter ? letter : "", row->name, row->argument ?: "");
}

static void print_option(struct terminal *out, const struct option_row *row)
{
    AUTO_FREE char *term = help_option_term(row);
    AUTO_FREE char *meaning = help_option_meaning(row);
    print_entry(out, term, OPTION_WIDTH, meaning);
}

void help_print_command(struct terminal *out, const struct command *command)
{
    terminal_line(out, STYLE_PLAIN, "usage: racefuzz %s %s", command->syntax.command,
                  command->usage);
    terminal_newline(out);
    terminal_paragraph(out, 0, command->description);
    print_heading(out, "options");
    const struct option_row *row;
    for (size_t i = 0; (row = options_row(i)); i++)
        if (row->commands & command->syntax.scope)
            print_option(out, row);
}
