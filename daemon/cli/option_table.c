#include "daemon/cli/options.h"
#include "daemon/cli/suggestion.h"
#include "daemon/cli/value.h"
#include "schedules/search.h"

#define MAX_CPUS 1024 /* what a cpu_set_t holds */

static bool as_flag(const struct option_row *row, const char *text, void *member, struct error *err)
{
    (void)row, (void)text, (void)err;
    *(bool *)member = true;
    return true;
}

static bool as_text(const struct option_row *row, const char *text, void *member, struct error *err)
{
    if (!*text)
        return fail(err, "%s is empty", row->argument);
    *(const char **)member = text;
    return true;
}

static bool as_number(const struct option_row *row, const char *text, void *member,
                      struct error *err)
{
    return value_number(text, row->min, row->max, member, err);
}

static bool as_duration(const struct option_row *row, const char *text, void *member,
                        struct error *err)
{
    if (!value_duration(text, member, err))
        return false;
    return *(uint64_t *)member >= row->min || fail(err, "the duration must be more than 0");
}

static bool as_regex(const struct option_row *row, const char *text, void *member,
                     struct error *err)
{
    return as_text(row, text, member, err) && value_check_regex(text, err);
}

static bool as_exit_list(const struct option_row *row, const char *text, void *member,
                         struct error *err)
{
    (void)row;
    struct exit_codes *codes = member;
    codes->given = true;
    return value_exit_list(text, codes->listed, err);
}

static bool as_variable(const struct option_row *row, const char *text, void *member,
                        struct error *err)
{
    if (text[0] == '=' || !strchr(text, '='))
        return fail(err, "'%.80s' is not of the form %s", text, row->argument);
    __typeof__((struct options){ 0 }.env) *env = member;
    VEC_PUSH(env, text);
    return true;
}

char *options_choices(const struct option_row *row)
{
    char *list = must_strdup(row->choice(0));
    for (size_t i = 1; row->choice(i); i++) {
        AUTO_FREE char *earlier = list;
        list = must_format("%s, %s", earlier, row->choice(i));
    }
    return list;
}

static bool as_choice(const struct option_row *row, const char *text, void *member,
                      struct error *err)
{
    struct suggestion suggestion = { .typed = text };
    for (size_t i = 0; row->choice(i); i++) {
        if (strcmp(text, row->choice(i)) == 0)
            return as_text(row, text, member, err);
        suggestion_offer(&suggestion, row->choice(i));
    }
    if (suggestion.best)
        return fail(err, "unknown %s '%s'; did you mean '%s'?", row->name, text, suggestion.best);
    AUTO_FREE char *choices = options_choices(row);
    return fail(err, "unknown %s '%.80s'; choose from: %s", row->name, text, choices);
}

static const char *engine_name(size_t index)
{
    return index == 0 ? "serial" : index == 1 ? "live" : NULL;
}

static const char *network_name(size_t index)
{
    return index == 0 ? "host" : NULL;
}

#define INTO(member, parser) .parse = (parser), .offset = offsetof(struct options, member)

/* clang-format off */
static const struct option_row rows[] = {
    { "time", "DURATION", FOR_RUN, INTO(time_ns, as_duration), .min = 1,
      .help = "stop after this long: 90, 1.5s, 30m, 8h (default: at the first finding or Ctrl-C)" },
    { "runs", "N", FOR_RUN, INTO(runs, as_number), .min = 1, .max = UINT64_MAX,
      .help = "stop after this many runs" },
    { "keep-going", NULL, FOR_RUN, INTO(keep_going, as_flag),
      .help = "go on after a finding" },
    { "jobs", "N", FOR_RUN, 'j', INTO(workers, as_number), .min = 1, .max = MAX_CPUS,
      .help = "workers (default: the CPUs allowed)" },
    { "seed", "N", FOR_RUN, INTO(seed, as_number), .max = UINT64_MAX, .initial = "1",
      .help = "with -j 1, the same seed repeats the search" },
    { "strategy", "NAME", FOR_RUN, INTO(strategy, as_choice), .choice = strategy_name,
      .help = "use only this search strategy" },
    { "preemptions", "N", FOR_RUN, INTO(preemptions, as_number), .max = 100, .initial = "3",
      .help = "the bound at which --strategy bounded ends" },
    { "engine", "NAME", FOR_RUN | FOR_REPLAY, INTO(engine, as_choice), .choice = engine_name,
      .help = "how schedules are carried out (default: serial while it can; for replay, the "
              "finding's own)" },
    { "client", "CMD", FOR_RUN, INTO(client, as_text),
      .help = "shell command started once the program listens, under the same scheduler; "
              "its failure is a finding" },
    { "only", "GLOB", FOR_RUN, INTO(only, as_text),
      .help = "slow down only the programs whose path or name matches" },
    { "network", "NAME", FOR_RUN, INTO(network, as_choice), .choice = network_name,
      .help = "host: let the program reach other hosts" },
    { "setup", "CMD", FOR_RUN, INTO(setup, as_text),
      .help = "shell command to run before each run" },
    { "check", "CMD", FOR_RUN, INTO(check, as_text),
      .help = "shell command to run after each run; its failure is a finding. "
              "$RACEFUZZ_STDOUT names a file with the program's output" },
    { "ok-exit", "LIST", FOR_RUN, INTO(ok_exit, as_exit_list),
      .help = "the exit codes that pass, such as 0,1,3-5 (default: 0)" },
    { "fail-on", "REGEX", FOR_RUN, INTO(fail_on, as_regex),
      .help = "output that matches this POSIX extended regular expression is a finding" },
    { "stdin", "FILE", FOR_RUN | FOR_REPLAY, INTO(stdin_path, as_text),
      .help = "the program's input, read from the start in every run" },
    { "env", "NAME=VALUE", FOR_RUN | FOR_REPLAY, INTO(env, as_variable),
      .help = "set a variable for the program; may be repeated. run stores it with each finding, "
              "and replay overrides what is stored" },
    { "timeout", "DURATION", FOR_RUN, INTO(timeout_ns, as_duration), .min = 1,
      .help = "real time that one run may take (default: chosen from the length of a plain run)" },
    { "max-stall", "DURATION", FOR_RUN, INTO(max_stall_ns, as_duration), .initial = "1s",
      .help = "assertions, exit codes and checks count only if no thread was held for longer" },
    { "cpus", "N", FOR_RUN, INTO(cpus, as_number), .min = 1, .max = MAX_CPUS, .initial = "4",
      .help = "the number of CPUs that the program sees" },
    { "times", "N", FOR_REPLAY, INTO(times, as_number), .min = 1, .max = UINT32_MAX, .initial = "1",
      .help = "repeat, each time in a fresh process" },
    { "corpus", "FILE", FOR_ALL, INTO(corpus, as_text), .initial = OPTIONS_DEFAULT_CORPUS,
      .help = "the SQLite file that holds findings" },
    { "json", "FILE", FOR_ALL, INTO(json, as_text),
      .help = "write the result as JSON; - is standard output" },
    { "help", NULL, FOR_ALL, 'h', INTO(help, as_flag),
      .help = "show this help" },
};
/* clang-format on */

const struct option_row *options_row(size_t index)
{
    return index < COUNT_OF(rows) ? &rows[index] : NULL;
}
