#include "daemon/cli/options.h"

#include <ctype.h>

#include "daemon/report/suggestion.h"

static bool store(struct options *options, const struct option_row *row, const char *text,
                  struct error *err)
{
    return row->parse(row, text, (char *)options + row->offset, err);
}

static bool refuse_unknown(const struct syntax *syntax, const char *word, struct error *err)
{
    AUTO_FREE char *typed = must_format("%.*s", (int)strcspn(word, "="), word);
    struct suggestion suggestion = { .typed = typed + strspn(typed, "-") };
    const struct option_row *row;
    for (size_t i = 0; (row = options_row(i)); i++)
        if (row->commands & syntax->scope)
            suggestion_offer(&suggestion, row->name);
    if (suggestion.best)
        return fail(err, "unknown option '%s'; did you mean '--%s'?", typed, suggestion.best);
    return fail(err, "unknown option '%.80s'; see 'racefuzz help %s'", typed, syntax->command);
}

/* Knows --name, --name=VALUE, -l and -lVALUE. `*attached` is that value, or NULL. */
static const struct option_row *find_row(const char *word, const char **attached)
{
    const struct option_row *row;
    for (size_t i = 0; (row = options_row(i)); i++) {
        size_t len = strlen(row->name);
        if (word[1] == '-' && strcspn(word + 2, "=") == len &&
            strncmp(word + 2, row->name, len) == 0) {
            *attached = word[2 + len] ? word + 2 + len + 1 : NULL;
            return row;
        }
        /* A value joined to a letter starts with a digit, so that "-json" is not "-j son". */
        if (word[1] == row->letter && (!word[2] || isdigit((uint8_t)word[2]))) {
            *attached = word[2] ? word + 2 : NULL;
            return row;
        }
    }
    return NULL;
}

/* So that "--json --keep-going" is a missing value, and not a file with an odd name. */
static bool is_value(const char *word)
{
    return word && strncmp(word, "--", 2) != 0;
}

/* Takes the option at `*words`, and moves past it and its value. */
static bool take_option(struct options *options, const struct syntax *syntax, char *const **words,
                        struct error *err)
{
    const char *word = *(*words)++, *value = NULL;
    const struct option_row *row = find_row(word, &value);
    if (!row)
        return refuse_unknown(syntax, word, err);
    int spelt = word[1] == '-' ? (int)strcspn(word, "=") : 2;
    if (!(row->commands & syntax->scope))
        return fail(err, "%s does not take %.*s; see 'racefuzz help %s'", syntax->command, spelt,
                    word, syntax->command);
    if (!row->argument && value)
        return fail(err, "%.*s takes no value", spelt, word);
    if (row->argument && !value) {
        if (!is_value(**words))
            return fail(err, "%s needs a value: %s %s", word, word, row->argument);
        value = *(*words)++;
    }
    return store(options, row, value, err) || fail_while(err, "%.*s", spelt, word);
}

static bool take_id(struct options *options, const struct syntax *syntax, const char *word,
                    struct error *err)
{
    if (syntax->operands == OPERANDS_FILES) {
        VEC_PUSH(&options->files, word);
        return true;
    }
    if (syntax->operands != OPERANDS_NONE && !options->id) {
        options->id = word;
        return true;
    }
    if (syntax->operands == OPERANDS_ID_AND_PROGRAM)
        return fail(err, "unexpected argument '%.80s'; a moved program goes after '--'", word);
    return fail(err, "unexpected argument '%.80s'; see 'racefuzz help %s'", word, syntax->command);
}

/* `words` are what follows the options. */
static bool take_rest(struct options *options, const struct syntax *syntax, char *const *words,
                      struct error *err)
{
    bool dashes = *words && strcmp(*words, "--") == 0;
    words += dashes;
    if (syntax->operands == OPERANDS_PROGRAM ||
        (syntax->operands == OPERANDS_ID_AND_PROGRAM && dashes)) {
        if (!*words)
            return fail(err, "no program given; see 'racefuzz help %s'", syntax->command);
        options->program = words;
        return true;
    }
    for (; *words; words++)
        if (!take_id(options, syntax, *words, err))
            return false;
    return true;
}

bool options_parse(struct options *options, const struct syntax *syntax, char *const *words,
                   struct error *err)
{
    const struct option_row *row;
    for (size_t i = 0; (row = options_row(i)); i++)
        if (row->initial && !store(options, row, row->initial, err))
            return false;

    while (*words && strcmp(*words, "--") != 0) {
        bool is_option = (*words)[0] == '-' && (*words)[1];
        if (!is_option && syntax->operands == OPERANDS_PROGRAM)
            break;
        if (is_option ? !take_option(options, syntax, &words, err)
                      : !take_id(options, syntax, *words++, err))
            return false;
        if (options->help)
            return true;
    }
    return take_rest(options, syntax, words, err);
}

void options_free(struct options *options)
{
    VEC_FREE(&options->env);
    VEC_FREE(&options->gdb_arguments);
    VEC_FREE(&options->functions);
    VEC_FREE(&options->progress);
    VEC_FREE(&options->lines);
    VEC_FREE(&options->files);
}
