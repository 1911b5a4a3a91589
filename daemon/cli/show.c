#include "daemon/cli/command.h"
#include "daemon/report/report.h"
#include "schedules/finding_json.h"

bool show_command(const struct invocation *call, enum exit_status *status, struct error *err)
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
