#include "packaging/generate.h"

static bool takes_file(const struct option_row *row)
{
    return row->argument && strcmp(row->argument, "FILE") == 0;
}

static void put_choices(FILE *out, const struct option_row *row)
{
    for (size_t i = 0; row->choice(i); i++)
        fprintf(out, "%s%s", i ? " " : "", row->choice(i));
}

static void put_bash_command(FILE *out, const struct syntax *syntax)
{
    const struct option_row *row;
    fprintf(out, "    %s) options='", syntax->command);
    for (size_t i = 0; (row = options_row(i)); i++)
        if (row->commands & syntax->scope)
            fprintf(out, "--%s ", row->name);
    fprintf(out, "' operand=%s ;;\n", syntax->operands == OPERANDS_PROGRAM ? "program" : "file");
}

static void put_bash_values(FILE *out)
{
    const struct option_row *row;
    for (size_t i = 0; (row = options_row(i)); i++) {
        if (!row->argument)
            continue;
        fprintf(out, "    --%s", row->name);
        if (row->letter)
            fprintf(out, " | -%c", row->letter);
        fputs(") kind=(", out);
        if (row->choice) {
            fputs("-W '", out);
            put_choices(out, row);
            fputc('\'', out);
        } else {
            fputs(takes_file(row) ? "-f" : "-W ''", out);
        }
        fputs(") ;;\n", out);
    }
}

void generate_bash_completion(FILE *out)
{
    const struct command *command;
    fputs("# shellcheck shell=bash\n\n"
          "# Sets `kind` to compgen's arguments for the value of an option; fails for a flag.\n"
          "_racefuzz_value() {\n    case $1 in\n",
          out);
    put_bash_values(out);
    fputs("    *) return 1 ;;\n    esac\n}\n\n_racefuzz() {\n"
          "    local word=${COMP_WORDS[COMP_CWORD]} options operand i\n"
          "    local -a kind=(-W 'help",
          out);
    for (size_t i = 0; (command = command_row(i)); i++)
        fprintf(out, " %s", command->syntax.command);
    fputs("')\n    case ${COMP_WORDS[1]} in\n", out);
    for (size_t i = 0; (command = command_row(i)); i++)
        put_bash_command(out, &command->syntax);
    fputs("    esac\n"
          "    for ((i = 2; i <= COMP_CWORD && ${#options}; i++)); do\n"
          "        if ((i == COMP_CWORD)); then\n"
          "            kind=(-f)\n"
          "            [[ $operand == program ]] && kind=(-c -d)\n"
          "            [[ $word == -* ]] && kind=(-W \"$options\")\n"
          "        elif _racefuzz_value \"${COMP_WORDS[i]}\"; then\n"
          "            # bash makes a word of each = and :, also inside a value.\n"
          "            [[ ${COMP_WORDS[++i]} == = ]] && ((i++))\n"
          "            while [[ ${COMP_WORDS[i + 1]} == [=:] ]]; do ((i += 2)); done\n"
          "        elif [[ ${COMP_WORDS[i]} == -- ]] && ((i + 1 == COMP_CWORD)); then\n"
          "            kind=(-c -d)\n"
          "            break\n"
          "        elif [[ ${COMP_WORDS[i]} == -- || $operand == program && ${COMP_WORDS[i]} != -* "
          "]]; then\n"
          "            kind=(-f)\n"
          "            break\n"
          "        fi\n"
          "    done\n"
          "    mapfile -t COMPREPLY < <(compgen \"${kind[@]}\" -- \"${word#=}\")\n"
          "}\n\n"
          "complete -o filenames -F _racefuzz racefuzz\n",
          out);
}

/* Inside single quotes, and inside _arguments' brackets. */
static void put_zsh_text(FILE *out, const char *text)
{
    for (; *text; text++) {
        if (strchr("[]:\\", *text))
            fputc('\\', out);
        if (*text == '\'')
            fputs("'\\'", out);
        fputc(*text, out);
    }
}

static void put_zsh_option(FILE *out, const struct option_row *row)
{
    if (row->letter)
        fprintf(out, "        {-%c,--%s%s}'[", row->letter, row->name, row->argument ? "=" : "");
    else
        fprintf(out, "        '*--%s%s[", row->name, row->argument ? "=" : "");
    put_zsh_text(out, row->help);
    fputc(']', out);
    if (row->argument) {
        fputc(':', out);
        put_zsh_text(out, row->argument);
        fputs(takes_file(row) ? ":_files" : row->choice ? ":(" : ": ", out);
    }
    if (row->choice) {
        put_choices(out, row);
        fputc(')', out);
    }
    fputs("' \\\n", out);
}

void generate_zsh_completion(FILE *out)
{
    const struct command *command;
    const struct option_row *row;
    fputs("#compdef racefuzz\n\nlocal -a verbs=(\n", out);
    for (size_t i = 0; (command = command_row(i)); i++) {
        fprintf(out, "    '%s:", command->syntax.command);
        put_zsh_text(out, command->summary);
        fputs("'\n", out);
    }
    fputs(")\nif ((CURRENT == 2)) || [[ $words[2] == help ]]; then\n"
          "    _describe command verbs\n    return\nfi\n"
          "shift words\n((CURRENT--))\ncase $words[1] in\n",
          out);
    for (size_t i = 0; (command = command_row(i)); i++) {
        fprintf(out, "%s)\n    _arguments -S \\\n", command->syntax.command);
        for (size_t j = 0; (row = options_row(j)); j++)
            if (row->commands & command->syntax.scope)
                put_zsh_option(out, row);
        fprintf(out, "        '%s'\n    ;;\n",
                command->syntax.operands == OPERANDS_PROGRAM ? "(-)*::program:_normal"
                                                             : "*:file:_files");
    }
    fputs("esac\n", out);
}
