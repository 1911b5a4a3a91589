#include "daemon/cli/options.h"

#include <stdio.h>

#include "schedules/search.h"
#include "tests/unit/checks.h"

#define WORDS(...) ((char *[]){ __VA_ARGS__, NULL })
#define AUTO_OPTIONS AUTO(options_free) struct options

static const struct syntax run = { "run", FOR_RUN, OPERANDS_PROGRAM };
static const struct syntax replay = { "replay", FOR_REPLAY, OPERANDS_ID_AND_PROGRAM };
static const struct syntax list = { "list", FOR_LIST, OPERANDS_NONE };

static struct options must_parse(const struct syntax *syntax, char *const *words)
{
    struct options options = { 0 };
    struct error err;
    if (!options_parse(&options, syntax, words, &err))
        fail_msg("%s", err.text);
    return options;
}

static void assert_refused(const struct syntax *syntax, char *const *words, const char *cause)
{
    AUTO_OPTIONS options = { 0 };
    struct error err;
    assert_false(options_parse(&options, syntax, words, &err));
    assert_contains(err.text, cause);
}

static void defaults_apply(void **state)
{
    (void)state;
    AUTO_OPTIONS options = must_parse(&run, WORDS("./test"));
    assert_string_equal(options.corpus, "racefuzz.db");
    assert_int_equal(options.seed, 1);
    assert_int_equal(options.cpus, 4);
    assert_int_equal(options.max_stall_ns, 1000000000);
    assert_int_equal(options.time_ns | options.runs | options.workers | options.timeout_ns, 0);
    assert_false(options.ok_exit.given);
}

static void values_may_be_attached_or_separate(void **state)
{
    (void)state;
    char *strategy = (char *)strategy_name(0);
    AUTO_OPTIONS options = must_parse(&run, WORDS("-j3", "--time=2m", "--runs", "7", "--json", "-",
                                                  "--env=A=b=c", "--env", "D=", "--fail-on=--x",
                                                  "--strategy", strategy, "--keep-going", "p"));
    assert_int_equal(options.workers, 3);
    assert_int_equal(options.time_ns, 120000000000);
    assert_int_equal(options.runs, 7);
    assert_string_equal(options.json, "-");
    assert_int_equal(options.env.len, 2);
    assert_string_equal(options.env.items[0], "A=b=c");
    assert_string_equal(options.fail_on, "--x");
    assert_string_equal(options.strategy, strategy);
    assert_true(options.keep_going);
}

static void options_of_run_end_at_the_program(void **state)
{
    (void)state;
    AUTO_OPTIONS options = must_parse(&run, WORDS("--seed", "2", "xz", "--seed", "3", "--help"));
    assert_int_equal(options.seed, 2);
    assert_false(options.help);
    assert_string_equal(options.program[0], "xz");
    assert_string_equal(options.program[3], "--help");

    AUTO_OPTIONS dashed = must_parse(&run, WORDS("--", "--odd"));
    assert_string_equal(dashed.program[0], "--odd");
}

static void options_of_replay_surround_the_id(void **state)
{
    (void)state;
    AUTO_OPTIONS options =
        must_parse(&replay, WORDS("--times", "5", "9c41", "--corpus", "c.db", "--", "./new", "-x"));
    assert_int_equal(options.times, 5);
    assert_string_equal(options.id, "9c41");
    assert_string_equal(options.corpus, "c.db");
    assert_string_equal(options.program[1], "-x");

    AUTO_OPTIONS latest = must_parse(&replay, WORDS("--", "./new"));
    assert_null(latest.id);
}

static void help_needs_no_program(void **state)
{
    (void)state;
    AUTO_OPTIONS options = must_parse(&run, WORDS("-h", "--nonsense"));
    assert_true(options.help);
}

static void mistyped_options_get_a_suggestion(void **state)
{
    (void)state;
    assert_refused(&run, WORDS("--tmie=5", "p"), "'--tmie'; did you mean '--time'?");
    assert_refused(&run, WORDS("--keep", "p"), "did you mean '--keep-going'?");
    assert_refused(&run, WORDS("-seed", "2", "p"), "did you mean '--seed'?");
    assert_refused(&run, WORDS("-json", "out", "p"), "did you mean '--json'?");
    assert_refused(&run, WORDS("--xyzzy", "p"), "'--xyzzy'; see 'racefuzz help run'");
}

static void misplaced_words_are_named(void **state)
{
    (void)state;
    assert_refused(&run, WORDS("--time"), "--time needs a value");
    assert_refused(&run, WORDS("--json", "--keep-going", "p"), "--json needs a value");
    assert_refused(&run, WORDS("--keep-going=yes", "p"), "--keep-going takes no value");
    assert_refused(&run, WORDS("--times", "2", "p"), "run does not take --times");
    assert_refused(&run, WORDS("--runs", "2"), "no program given");
    assert_refused(&replay, WORDS("9c41", "./new"), "goes after '--'");
    assert_refused(&replay, WORDS("9c41", "--"), "no program given");
    assert_refused(&list, WORDS("9c41"), "unexpected argument '9c41'");
}

static void bad_values_name_their_option(void **state)
{
    (void)state;
    assert_refused(&run, WORDS("--time", "soon", "p"), "--time: 'soon' is not a duration");
    assert_refused(&run, WORDS("--time", "0", "p"), "--time: the duration must be more than 0");
    assert_refused(&run, WORDS("-j0", "p"), "-j: '0' is not a whole number");
    assert_refused(&run, WORDS("--cpus", "1025", "p"), "from 1 to 1024");
    assert_refused(&run, WORDS("--fail-on", "(", "p"), "--fail-on: '(' is not a regular");
    assert_refused(&run, WORDS("--ok-exit", "256", "p"), "--ok-exit: '256'");
    assert_refused(&run, WORDS("--env", "=1", "p"), "NAME=VALUE");
    assert_refused(&run, WORDS("--corpus=", "p"), "--corpus: FILE is empty");
    assert_refused(&run, WORDS("--engine", "xyzzy", "p"), "live");
    assert_refused(&run, WORDS("--strategy", "xyzzy", "p"), strategy_name(0));
}

static void the_reference_names_every_option(void **state)
{
    (void)state;
    static char reference[1 << 16];
    FILE *file = fopen(TEST_SOURCE_DIR "/../docs/commands.md", "re");
    assert_non_null(file);
    assert_true(fread(reference, 1, sizeof reference - 1, file) > 0);
    fclose(file);
    const struct option_row *row;
    for (size_t i = 0; (row = options_row(i)); i++) {
        AUTO_FREE char *term =
            must_format("`--%s%s%s`", row->name, row->argument ? " " : "", row->argument ?: "");
        assert_contains(reference, term);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults_apply),
        cmocka_unit_test(values_may_be_attached_or_separate),
        cmocka_unit_test(options_of_run_end_at_the_program),
        cmocka_unit_test(options_of_replay_surround_the_id),
        cmocka_unit_test(help_needs_no_program),
        cmocka_unit_test(mistyped_options_get_a_suggestion),
        cmocka_unit_test(misplaced_words_are_named),
        cmocka_unit_test(bad_values_name_their_option),
        cmocka_unit_test(the_reference_names_every_option),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
