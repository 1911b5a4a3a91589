#include "daemon/report/report.h"

#include <unistd.h>

#include "daemon/report/location.h"
#include "daemon/report/source.h"
#include "daemon/report/stacks.h"
#include "daemon/report/steps.h"
#include "daemon/report/text.h"
#include "schedules/secrets.h"

#define OUTPUT_LINES 12
#define SANITIZER_OUTPUT_LINES 80 /* its report is the explanation */
#define MAX_OUTPUT_WIDTH 400

void report_figures(struct terminal *out, const struct finding *finding)
{
    terminal_put(out, STYLE_PLAIN, "found in run %s after %s; ",
                 text_count(finding->first_run).text, text_seconds(finding->first_seconds).text);
    size_t slowdowns = MAX(finding->slowdowns.len, finding->schedule.plan.slowdowns.len);
    if (slowdowns == 0)
        terminal_put(out, STYLE_WARNING, "fails with no slowdown at all");
    else
        terminal_put(out, STYLE_PLAIN, "%zu slowdown%s", slowdowns, text_plural(slowdowns));
    terminal_put(out, STYLE_PLAIN, "; replays %u/%u%s", finding->reproduced, finding->tried,
                 finding->pace == PACE_SERVED ? " under outside traffic" : "");
    if (finding->pace != PACE_SERIAL)
        terminal_put(out, STYLE_PLAIN, "; live engine");
    if (finding->live_tried)
        terminal_put(out, STYLE_PLAIN, "; on real threads %u/%u", finding->live_reproduced,
                     finding->live_tried);
    terminal_newline(out);
}

static void print_output(struct terminal *out, const char *output, unsigned max_lines)
{
    const char *end = output + strlen(output);
    while (end > output && end[-1] == '\n')
        end--;
    if (end == output)
        return;
    const char *start = end;
    for (unsigned lines = 0; start > output; start--)
        if (start[-1] == '\n' && ++lines == max_lines)
            break;

    terminal_newline(out);
    terminal_line(out, STYLE_STRONG, "  the end of the program's output");
    while (start < end) {
        size_t len = strcspn(start, "\n");
        AUTO_FREE char *line = text_from_line(start, len);
        AUTO_FREE char *shown = text_clip(line, MAX_OUTPUT_WIDTH);
        /* The bar keeps a program from writing lines that pass for part of the report. */
        terminal_put(out, STYLE_FAINT, "  |");
        terminal_line(out, STYLE_PLAIN, "%s%s", *shown ? " " : "", shown);
        start += len + 1;
    }
}

void report_finding(struct terminal *out, const struct finding *finding)
{
    AUTO_FREE char *headline = location_headline(finding);
    terminal_put(out, STYLE_BAD, "%s %s:", failure_kind_name(finding->kind), finding->id);
    terminal_line(out, STYLE_STRONG, " %s", headline);
    report_figures(out, finding);
    steps_print(out, finding);
    stacks_print(out, finding);
    source_print(out, finding);
    if (finding->output)
        print_output(out, finding->output,
                     finding->kind == FAILURE_SANITIZER ? SANITIZER_OUTPUT_LINES : OUTPUT_LINES);
}

static void put_word(struct terminal *out, const char *before, const char *word)
{
    if (!word)
        return;
    AUTO_FREE char *quoted = text_shell_quote(word);
    terminal_put(out, STYLE_PLAIN, "%s%s", before, quoted);
}

void report_replay_command(struct terminal *out, const char *racefuzz, const char *corpus,
                           const char *id)
{
    terminal_newline(out);
    put_word(out, "replay: ", racefuzz);
    put_word(out, " replay ", id);
    put_word(out, " --corpus ", corpus);
    terminal_newline(out);
}

static void print_setting(struct terminal *out, const char *label, const char *value)
{
    if (!value)
        return;
    put_word(out, label, value);
    terminal_newline(out);
}

static void put_command(struct terminal *out, const char *label, const struct target *target)
{
    AUTO_FREE char *command = text_shell_command(target->path, target);
    terminal_put(out, STYLE_PLAIN, "%s%s", label, command);
    put_word(out, " < ", target->stdin_path);
}

void report_target(struct terminal *out, const struct target *target)
{
    put_command(out, "command: ", target);
    terminal_newline(out);
    print_setting(out, "     in: ", target->directory);
    print_setting(out, " client: ", target->client);
    print_setting(out, "network: ", target->network_host ? "host" : NULL);
    VEC_EACH(variable, &target->env)
        print_setting(out, "    env: ", *variable);
    print_setting(out, "  setup: ", target->setup);
    print_setting(out, "  check: ", target->check);
}

/* A shell may have put a variable's value into an argument or a command. */
static struct target fit_to_share(const struct target *target)
{
    struct target shared = { 0 };
    target_copy(&shared, target);
    VEC_EACH(variable, &shared.env) {
        AUTO_FREE char *name = must_format("%.*s", (int)strcspn(*variable, "="), *variable);
        if (!target_env_is_stored(name)) {
            free(*variable);
            *variable = must_format("%s=...", name);
        }
    }
    AUTO(secrets_cleanup) struct secrets *secrets = secrets_new(target, environ);
    VEC_EACH(argument, &shared.argv)
        secrets_mask(secrets, argument);
    secrets_mask(secrets, &shared.setup);
    secrets_mask(secrets, &shared.check);
    secrets_mask(secrets, &shared.client);
    return shared;
}

char *report_shared_command(const struct target *target)
{
    AUTO(target_free) struct target shared = fit_to_share(target);
    struct transcript transcript;
    put_command(transcript_open(&transcript), "", &shared);
    return transcript_close(&transcript);
}

char *report_shared_target(const struct target *target)
{
    AUTO(target_free) struct target shared = fit_to_share(target);
    struct transcript transcript;
    report_target(transcript_open(&transcript), &shared);
    return transcript_close(&transcript);
}
