#include "daemon/cli/options.h"
#include "daemon/cli/value.h"
#include "daemon/patch/filler.h"
#include "daemon/report/suggestion.h"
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

static bool as_word(const struct option_row *row, const char *text, void *member, struct error *err)
{
    word_list *words = member;
    return as_text(row, text, VEC_PUSH(words, text), err);
}

static bool as_variable(const struct option_row *row, const char *text, void *member,
                        struct error *err)
{
    if (text[0] == '=' || !strchr(text, '='))
        return fail(err, "'%.80s' is not of the form %s", text, row->argument);
    return as_word(row, text, member, err);
}

static bool as_factor(const struct option_row *row, const char *text, void *member,
                      struct error *err)
{
    return value_decimal(text, (double)row->min, (double)row->max, member, err);
}

static bool as_shard(const struct option_row *row, const char *text, void *member,
                     struct error *err)
{
    struct shard *shard = member;
    const char *slash = strchr(text, '/');
    if (!slash)
        return fail(err, "'%.80s' is not of the form %s, such as 1/4", text, row->argument);
    AUTO_FREE char *index = must_format("%.*s", (int)(slash - text), text);
    return (value_number(slash + 1, 1, row->max, &shard->count, err) &&
            value_number(index, 1, shard->count, &shard->index, err)) ||
           fail_while(err, "shards count from 1/N to N/N");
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

#define CHOICES(function, ...)                                \
    static const char *function(size_t index)                 \
    {                                                         \
        static const char *const names[] = { __VA_ARGS__ };   \
        return index < COUNT_OF(names) ? names[index] : NULL; \
    }

CHOICES(engine_name, "serial", "live")
CHOICES(network_name, "host")
CHOICES(mode_name, "samples", "counts")
CHOICES(sampler_name, "bpf", "timer")
CHOICES(profiler_name, "racefuzz", "perf")

#define INTO(member, parser) .parse = (parser), .offset = offsetof(struct options, member)

/* clang-format off */
static const struct option_row rows[] = {
    { "time", "DURATION", FOR_SEARCH | FOR_DAEMON | FOR_REGRESS | FOR_CAUSAL,
      INTO(time_ns, as_duration), .min = 1,
      .help = "stop after this long: 90, 1.5s, 30m, 8h" },
    { "runs", "N", FOR_SEARCH | FOR_REGRESS | FOR_PROFILE | FOR_CAUSAL | FOR_AUDIT,
      INTO(runs, as_number), .min = 1, .max = UINT64_MAX,
      .help = "stop after this many runs. For profile: measure the overhead with N more each way" },
    { "keep-going", NULL, FOR_SEARCH, INTO(keep_going, as_flag),
      .help = "go on after a finding" },
    { "jobs", "N", FOR_SEARCH | FOR_DAEMON | FOR_REGRESS,
      'j', INTO(workers, as_number), .min = 1, .max = MAX_CPUS,
      .help = "workers (default: the CPUs allowed)" },
    { "seed", "N", FOR_SEARCH | FOR_REGRESS | FOR_CAUSAL,
      INTO(seed, as_number), .max = UINT64_MAX, .initial = "1",
      .help = "with -j 1, the same seed repeats the search" },
    { "shard", "I/N", FOR_SEARCH, INTO(shard, as_shard), .max = 65536,
      .help = "do only the I-th of N parts of the search, counted from 1" },
    { "strategy", "NAME", FOR_SEARCH, INTO(strategy, as_choice), .choice = strategy_name,
      .help = "use only this search strategy" },
    { "preemptions", "N", FOR_SEARCH, INTO(preemptions, as_number), .max = 100, .initial = "3",
      .help = "the bound at which --strategy bounded ends" },
    { "engine", "NAME", FOR_SEARCH | FOR_REPLAY, INTO(engine, as_choice), .choice = engine_name,
      .help = "how schedules are carried out (default: serial while it can; for replay, the "
              "finding's own)" },
    { "client", "CMD", FOR_SEARCH, INTO(client, as_text),
      .help = "shell command started once the program listens, under the same scheduler; "
              "its failure is a finding" },
    { "only", "GLOB", FOR_SEARCH, INTO(only, as_text),
      .help = "slow down only the programs whose path or name matches" },
    { "network", "NAME", FOR_SEARCH, INTO(network, as_choice), .choice = network_name,
      .help = "host: let the program reach other hosts" },
    { "setup", "CMD", FOR_SEARCH, INTO(setup, as_text),
      .help = "shell command to run before each run" },
    { "check", "CMD", FOR_SEARCH, INTO(check, as_text),
      .help = "shell command to run after each run; its failure is a finding. "
              "$RACEFUZZ_STDOUT names a file with the program's output" },
    { "ok-exit", "LIST", FOR_SEARCH | FOR_CAUSAL | FOR_AUDIT, INTO(ok_exit, as_exit_list),
      .help = "the exit codes that pass, such as 0,1,3-5 (default: 0)" },
    { "fail-on", "REGEX", FOR_SEARCH, INTO(fail_on, as_regex),
      .help = "output that matches this POSIX extended regular expression is a finding" },
    { "stdin", "FILE", FOR_SEARCH | FOR_REPLAY | FOR_MEASURING,
      INTO(stdin_path, as_text),
      .help = "the program's input, read from the start in every run" },
    { "env", "NAME=VALUE", FOR_SEARCH | FOR_REPLAY | FOR_REGRESS | FOR_MEASURING,
      INTO(env, as_variable),
      .help = "set a variable for the program; may be repeated. run stores it with each finding, "
              "and replay overrides what is stored" },
    { "timeout", "DURATION", FOR_SEARCH, INTO(timeout_ns, as_duration), .min = 1,
      .help = "real time that one run may take (default: chosen from the length of a plain run)" },
    { "max-stall", "DURATION", FOR_SEARCH, INTO(max_stall_ns, as_duration), .initial = "1s",
      .help = "assertions, exit codes and checks count only if no thread was held for longer" },
    { "cpus", "N", FOR_SEARCH, INTO(cpus, as_number), .min = 1, .max = MAX_CPUS, .initial = "4",
      .help = "the number of CPUs that the program sees" },
    { "times", "N", FOR_REPLAY, INTO(times, as_number), .min = 1, .max = UINT32_MAX, .initial = "1",
      .help = "repeat, each time in a fresh process" },
    { "gdb", NULL, FOR_REPLAY, INTO(gdb, as_flag),
      .help = "debug the replay in gdb" },
    { "gdb-arg", "ARG", FOR_REPLAY, INTO(gdb_arguments, as_word),
      .help = "pass ARG to gdb, as in --gdb-arg=-batch; may be repeated" },
    { "gdb-socket", "FILE", FOR_REPLAY, INTO(gdb_socket, as_text),
      .help = "wait for a debugger of your own on this Unix socket" },
    { "core", "FILE", FOR_REPLAY, INTO(core, as_text),
      .help = "write a core file with all threads at the failure" },
    { "output", "FILE", FOR_EXPORT, 'o', INTO(output, as_text),
      .help = "where to write it (default: standard output)" },
    { "reason", "TEXT", FOR_IGNORE, INTO(reason, as_text),
      .help = "why, for those who come later" },
    { "undo", NULL, FOR_IGNORE, INTO(undo, as_flag),
      .help = "report the finding again" },
    { "slice", "DURATION", FOR_DAEMON, INTO(slice_ns, as_duration), .min = 1, .initial = "10s",
      .help = "the shortest turn that a job gets" },
    { "until-idle", NULL, FOR_DAEMON, INTO(until_idle, as_flag),
      .help = "exit when no job is left" },
    { "factor", "F", FOR_SLOW | FOR_AUDIT, INTO(factor, as_factor), .min = 1, .max = 100,
      .help = "how many times slower" },
    { "function", "NAME", FOR_SLOW | FOR_AUDIT, INTO(functions, as_word),
      .help = "slow down only this function; may be repeated" },
    { "filler", "NAME", FOR_SLOW, INTO(filler, as_choice), .choice = filler_name,
      .help = "the padding instruction (default: the best that calibrate found)" },
    { "placement", "NAME", FOR_SLOW, INTO(placement, as_choice),
      .choice = filler_placement_name,
      .help = "where in a block the padding goes (default: the best that calibrate found)" },
    { "mode", "NAME", FOR_PROFILE, INTO(mode, as_choice), .choice = mode_name, .initial = "samples",
      .help = "sample where the time goes, or count exactly" },
    { "sampler", "NAME", FOR_PROFILE | FOR_AUDIT, INTO(sampler, as_choice), .choice = sampler_name,
      .help = "what takes the samples (default: bpf where it is allowed)" },
    { "rate", "HZ", FOR_PROFILE | FOR_CAUSAL | FOR_AUDIT, INTO(rate_hz, as_number), .min = 1, .max = 10000,
      .help = "samples a second of each thread's processor time" },
    { "top", "N", FOR_PROFILE | FOR_CAUSAL, INTO(top, as_number), .min = 1, .max = UINT32_MAX,
      .initial = "20", .help = "rows in each table" },
    { "progress", "FILE:LINE", FOR_CAUSAL, INTO(progress, as_word),
      .help = "a line that marks a unit of work; may be repeated (default: the program's coz.h "
              "points, or else the whole run)" },
    { "line", "FILE:LINE", FOR_CAUSAL, INTO(lines, as_word),
      .help = "try only this line; may be repeated" },
    { "profiler", "NAME", FOR_AUDIT, INTO(profiler, as_choice), .choice = profiler_name,
      .help = "the profiler to check (default: racefuzz)" },
    { "profiler-command", "CMD", FOR_AUDIT, INTO(profiler_command, as_text),
      .help = "shell command that runs another profiler" },
    { "folded", "FILE", FOR_PROFILE, INTO(folded, as_text),
      .help = "write folded stacks" },
    { "llvm", "FILE", FOR_PROFILE, INTO(llvm, as_text),
      .help = "write a profile for clang -fprofile-sample-use" },
    { "coz", "FILE", FOR_CAUSAL, INTO(coz, as_text),
      .help = "write a profile that Coz's viewer opens" },
    { "junit", "FILE", FOR_REPORTS, INTO(junit, as_text),
      .help = "write a JUnit XML report" },
    { "sarif", "FILE", FOR_REPORTS, INTO(sarif, as_text),
      .help = "write a SARIF 2.1.0 report" },
    { "html", "FILE", FOR_REPORTS | FOR_REPLAY | FOR_PROFILE | FOR_CAUSAL, INTO(html, as_text),
      .help = "write the result as one self-contained page" },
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
