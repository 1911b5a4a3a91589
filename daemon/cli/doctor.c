#include "daemon/cli/command.h"
#include "daemon/cli/probe.h"
#include "schedules/json_field.h"

#define VERDICT_WIDTH 9
#define NAME_WIDTH 19

static const struct {
    const char *name, *verdict;
} needs[] = {
    [PROBE_REQUIRED] = { "required", "MISSING" },
    [PROBE_FOR_SPEED] = { "only faster", "slower" },
    [PROBE_OPTIONAL] = { "optional", "absent" },
};

static void print_probe(struct terminal *out, const struct probe *probe, const char *problem)
{
    if (!problem)
        terminal_cell(out, STYLE_GOOD, "ok", VERDICT_WIDTH);
    else
        terminal_cell(out, probe->need == PROBE_REQUIRED ? STYLE_BAD : STYLE_WARNING,
                      needs[probe->need].verdict, VERDICT_WIDTH);
    terminal_cell(out, STYLE_STRONG, probe->name, NAME_WIDTH);
    AUTO_FREE char *purpose = must_format("%s: %s", needs[probe->need].name, probe->purpose);
    terminal_paragraph(out, VERDICT_WIDTH + NAME_WIDTH, purpose);
    if (!problem)
        return;
    terminal_put(out, STYLE_PLAIN, "%*s", VERDICT_WIDTH + NAME_WIDTH, "found: ");
    terminal_paragraph(out, VERDICT_WIDTH + NAME_WIDTH, problem);
    terminal_put(out, STYLE_PLAIN, "%*s", VERDICT_WIDTH + NAME_WIDTH, "remedy: ");
    terminal_paragraph(out, VERDICT_WIDTH + NAME_WIDTH, probe->remedy);
}

static json_t *probe_to_json(const struct probe *probe, const char *problem)
{
    return json_pack("{ss sb sb so ss?}", "name", probe->name, "required",
                     probe->need == PROBE_REQUIRED, "ok", !problem, "problem", json_text(problem),
                     "remedy", problem ? probe->remedy : NULL);
}

static bool carry_out(const struct invocation *call, enum exit_status *status, struct error *err)
{
    json_t *checks = json_array();
    const struct probe *probe, *first_missing = NULL;
    for (size_t i = 0; (probe = probe_row(i)); i++) {
        struct error why;
        const char *problem = probe_run(probe, &why) ? NULL : why.text;
        print_probe(call->report, probe, problem);
        json_array_append_new(checks, probe_to_json(probe, problem));
        if (problem && probe->need == PROBE_REQUIRED && !first_missing)
            first_missing = probe;
    }
    json_auto_t *json = json_pack("{sb so}", "ok", !first_missing, "checks", checks);
    if (!json_file_write(call->json, json, err))
        return false;
    if (first_missing)
        return fail(err, "this machine lacks something required: %s", first_missing->name);
    *status = STATUS_CLEAN;
    return true;
}

const struct command doctor_command = {
    .syntax = { "doctor", FOR_DOCTOR, OPERANDS_NONE },
    .run = carry_out,
    .usage = "[OPTIONS]",
    .summary = "check what this machine allows",
    .description = "Tries each kernel and CPU feature that racefuzz uses, and gives the remedy "
                   "for any that is missing. Exits 2 if a required one is.",
};
