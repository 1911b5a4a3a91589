#include "daemon/cli/command.h"
#include "daemon/report/exchange.h"

static bool write_to(struct output_file *file, const struct finding *finding, struct error *err)
{
    return OUTPUT_FILE_WRITE(file, err, exchange_print, finding);
}

static bool carry_out(const struct invocation *call, enum exit_status *status, struct error *err)
{
    AUTO(finding_free) struct finding finding = { 0 };
    if (!command_load_finding(call, &finding, err) ||
        !outputs_spare_target(call->outputs, &finding.target, err))
        return false;
    *status = STATUS_CLEAN;
    struct output_file *file = outputs_file(call->outputs, "output");
    if (!file->path && !call->json->path)
        return write_to(&(struct output_file){ .path = "-", .is_stdout = true, .fd = -1 }, &finding,
                        err);
    if (!write_to(file, &finding, err) || !write_to(call->json, &finding, err))
        return false;
    terminal_line(call->report, STYLE_PLAIN, "wrote %s %s to %s", failure_kind_name(finding.kind),
                  finding.id, file->path ?: call->json->path);
    return true;
}

const struct command export_command = {
    .syntax = { "export", FOR_EXPORT, OPERANDS_ID },
    .run = carry_out,
    .usage = "[ID] [OPTIONS]",
    .summary = "write a finding as one JSON file",
    .description = "Writes a finding, the latest by default, as a file to attach to a bug report; "
                   "import and replay read it. It holds the command, the schedule, the stacks and "
                   "the end of the program's output, but no source code.",
};
