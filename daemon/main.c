#include <fcntl.h>

#include "daemon/cli/help.h"
#include "daemon/cli/signals.h"
#include "daemon/os.h"

/* Otherwise, after `>&-`, the corpus could be opened as standard output and printed into. */
static void fill_standard_descriptors(void)
{
    int fd;
    do
        fd = open("/dev/null", O_RDWR);
    while (fd >= 0 && fd <= STDERR_FILENO);
    cleanup_close(&fd);
}

static bool is_one_of(const char *word, const char *a, const char *b)
{
    return strcmp(word, a) == 0 || strcmp(word, b) == 0;
}

static bool asks_for_help(const char *word)
{
    return strcmp(word, "help") == 0 || is_one_of(word, "--help", "-h");
}

static bool print_help(struct terminal *out, char *const *words, struct error *err)
{
    if (!words[0] || asks_for_help(words[0])) {
        help_print_overview(out);
        return true;
    }
    const struct command *command = command_find(words[0], err);
    if (command)
        help_print_command(out, command);
    return command != NULL;
}

static bool invoke(const struct command *command, struct invocation call, char *const *words,
                   enum exit_status *status, struct error *err)
{
    AUTO(options_free) struct options options = { 0 };
    if (!options_parse(&options, &command->syntax, words, err))
        return false;
    if (options.help) {
        help_print_command(call.report, command);
        return true;
    }
    AUTO(outputs_cleanup) struct outputs *outputs = outputs_open(&options, err);
    if (!outputs)
        return false;
    struct terminal nowhere = { .columns = call.report->columns };
    if (outputs_take_stdout(outputs))
        call.report = command->always_reports ? call.status : &nowhere;
    call.options = &options;
    call.outputs = outputs;
    call.json = outputs_file(outputs, "json");
    return command->run(&call, status, err);
}

static bool dispatch(const struct invocation *call, char *const *words, enum exit_status *status,
                     struct error *err)
{
    if (!words[0])
        return fail(err, "no command given; try 'racefuzz run PROGRAM' or 'racefuzz --help'");
    if (asks_for_help(words[0]))
        return print_help(call->report, words + 1, err);
    if (is_one_of(words[0], "--version", "-V")) {
        terminal_line(call->report, STYLE_PLAIN, "racefuzz %s", RACEFUZZ_VERSION);
        return true;
    }
    if (words[0][0] == '-')
        return fail(err, "expected a command before '%.80s'; see 'racefuzz --help'", words[0]);
    const struct command *command = command_find(words[0], err);
    return command && invoke(command, *call, words + 1, status, err);
}

/* A reader that has seen enough and closed the pipe is no error. */
static bool check_written(const struct terminal *out, struct error *err)
{
    errno = out->write_errno;
    return errno == 0 || errno == EPIPE || fail_errno(err, "cannot write to standard output");
}

int main(int argc, char **argv)
{
    uint64_t started_ns = os_now_ns();
    fill_standard_descriptors();
    signals_prepare();
    setvbuf(stderr, NULL, _IOLBF, 0); /* so that a line is one write, and does not flicker */
    struct terminal out = terminal_of(stdout), errors = terminal_of(stderr);
    struct invocation call = {
        .racefuzz = argc > 0 && *argv[0] ? argv[0] : "racefuzz",
        .started_ns = started_ns,
        .report = &out,
        .status = &errors,
    };

    enum exit_status status = STATUS_CLEAN;
    struct error err;
    bool done = dispatch(&call, argv + (argc > 0), &status, &err);
    terminal_flush(&out);
    if (done && check_written(&out, &err))
        return (int)status;
    terminal_line(&errors, STYLE_PLAIN, "racefuzz: %s", err.text);
    return STATUS_ERROR;
}
