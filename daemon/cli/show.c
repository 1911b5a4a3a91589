#include "daemon/cli/command.h"
#include "daemon/report/report.h"
#include "schedules/finding_json.h"

static bool carry_out(const struct invocation *call, enum exit_status *status, struct error *err)
{
    AUTO(finding_free) struct finding finding = { 0 };
    if (!command_load_finding(call, &finding, err))
        return false;
    report_finding(call->report, &finding);
    terminal_newline(call->report);
    report_target(call->report, &finding.target);
    command_print_replay_hint(call, finding.id);

    *status = STATUS_CLEAN;
    json_auto_t *json = finding_to_json(&finding);
    return json_file_write(call->json, json, err);
}

const struct command show_command = {
    .syntax = { "show", FOR_SHOW, OPERANDS_ID },
    .run = carry_out,
    .usage = "[ID] [OPTIONS]",
    .summary = "print the report of a stored finding",
    .description = "Prints the report of a finding, the latest by default, and the command "
                   "that replay would run. Runs nothing. The start of an ID is enough.",
};
