#include "corpus/jobs.h"
#include "daemon/cli/command.h"
#include "daemon/cli/value.h"

static bool carry_out(const struct invocation *call, enum exit_status *status, struct error *err)
{
    const struct options *options = call->options;
    AUTO_VEC VEC(uint32_t) numbers = { 0 };
    if (!options->files.len)
        return fail(err, "no job given; 'racefuzz status' shows their numbers");
    VEC_EACH(word, &options->files) {
        uint64_t number;
        if (!value_number(*word, 1, INT32_MAX, &number, err))
            return fail_while(err, "a job goes by its number");
        VEC_PUSH(&numbers, (uint32_t)number);
    }
    /* Opened for reading first, so that a mistyped name creates no file. */
    AUTO(corpus_cleanup) struct corpus *existing = corpus_open(options->corpus, CORPUS_READ, err);
    AUTO(corpus_cleanup)
    struct corpus *corpus = existing ? corpus_open(options->corpus, CORPUS_WRITE, err) : NULL;
    if (!corpus || !corpus_cancel_jobs(corpus, numbers.items, numbers.len, err))
        return false;

    json_t *cancelled = json_array();
    VEC_EACH(number, &numbers) {
        terminal_line(call->report, STYLE_PLAIN, "job %u is cancelled", *number);
        json_array_append_new(cancelled, json_integer(*number));
    }
    json_auto_t *json = json_pack("{so}", "cancelled", cancelled);
    *status = STATUS_CLEAN;
    return json_file_write(call->json, json, err);
}

const struct command cancel_command = {
    .syntax = { "cancel", FOR_CANCEL, OPERANDS_FILES },
    .run = carry_out,
    .usage = "JOB... [OPTIONS]",
    .summary = "end jobs of the daemon",
    .description = "Ends each JOB for good, stopping it if it is running. Its findings stay.",
};
