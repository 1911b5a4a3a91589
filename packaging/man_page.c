#include "daemon/cli/help.h"
#include "packaging/generate.h"

/* One line of text, in which roff finds no request, escape or hyphen. */
static void put_line(FILE *out, const char *text)
{
    fputs("\\&", out);
    for (; *text; text++) {
        if (*text == '\\' || *text == '-' || *text == '\'')
            fputs(*text == '\\' ? "\\e" : *text == '-' ? "\\-" : "\\(aq", out);
        else
            fputc(*text, out);
    }
    fputc('\n', out);
}

static void put_entry(FILE *out, const char *term, const char *meaning)
{
    fputs(".TP\n.B ", out);
    put_line(out, term);
    put_line(out, meaning);
}

static void put_options(FILE *out, unsigned scope)
{
    const struct option_row *row;
    for (size_t i = 0; (row = options_row(i)); i++) {
        if (!(row->commands & scope) || (row->commands == FOR_ALL) != (scope == FOR_ALL))
            continue;
        AUTO_FREE char *term = help_option_term(row);
        AUTO_FREE char *meaning = help_option_meaning(row);
        put_entry(out, term, meaning);
    }
}

void generate_man_page(FILE *out)
{
    fputs(".TH RACEFUZZ 1 \"\" \"racefuzz " RACEFUZZ_VERSION "\" \"User Commands\"\n.nh\n.ad l\n"
          ".SH NAME\nracefuzz \\- find races in unmodified programs\n"
          ".SH SYNOPSIS\n.B racefuzz\n.I COMMAND\n[OPTIONS] ...\n.SH DESCRIPTION\n",
          out);
    put_line(out, help_purpose);
    fputs(".SH OPTIONS\nEvery command takes these.\n", out);
    put_options(out, FOR_ALL);

    fputs(".SH COMMANDS\n", out);
    const struct command *command;
    for (size_t i = 0; (command = command_row(i)); i++) {
        AUTO_FREE char *usage = must_format("%s %s", command->syntax.command, command->usage);
        fputs(".SS ", out);
        put_line(out, usage);
        put_line(out, command->description);
        put_options(out, command->syntax.scope);
    }

    fputs(".SH EXIT STATUS\n", out);
    for (size_t i = 0; i < COUNT_OF(help_statuses); i++)
        put_entry(out, (char[]){ (char)('0' + i), '\0' }, help_statuses[i]);
    fputs(".SH SEE ALSO\nThe full manual is in\n.IR share/doc/racefuzz .\n", out);
}
