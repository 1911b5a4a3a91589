#include "daemon/cli/command.h"
#include "daemon/profile/calibration.h"

static void print(struct terminal *out, const struct calibration *calibration)
{
    terminal_line(out, STYLE_STRONG, "%s", calibration->cpu);
    terminal_line(out, STYLE_FAINT, "%4s  %-9s %-12s %9s %8s %12s", "rank", "filler", "placement",
                  "each", "error", "disturbance");
    for (size_t i = 0; i < CALIBRATION_STYLES; i++) {
        const struct calibrated_style *row = &calibration->ranking[i];
        terminal_line(
            out, i ? STYLE_PLAIN : STYLE_GOOD, "%4zu  %-9s %-12s %6.2f ns %7.1f%% %11.1f%%", i + 1,
            filler_name(row->style.filler), filler_placement_name(row->style.placement),
            calibration->filler_ns[row->style.filler], 100 * row->error, 100 * row->disturbance);
    }
    terminal_paragraph(out, 0,
                       "Error is the mean miss of targets of 1.5, 2 and 4 times slower. "
                       "Disturbance is the mean change in the time of unpadded code nearby.");
}

static bool carry_out(const struct invocation *call, enum exit_status *status, struct error *err)
{
    struct calibration calibration;
    if (!calibration_measure(&calibration, err))
        return false;
    print(call->report, &calibration);
    terminal_flush(call->report);
    AUTO_FREE char *path = calibration_save(&calibration);
    if (path)
        terminal_line(call->status, STYLE_FAINT, "saved in %s", path);
    else
        terminal_line(call->status, STYLE_WARNING,
                      "note: not saved, since neither $XDG_CACHE_HOME nor ~/.cache can be written");
    json_auto_t *json = calibration_to_json(&calibration);
    *status = STATUS_CLEAN;
    return json_file_write(call->json, json, err);
}

const struct command calibrate_command = {
    .syntax = { "calibrate", FOR_CALIBRATE, OPERANDS_NONE },
    .run = carry_out,
    .usage = "[OPTIONS]",
    .summary = "rank the ways to pad code on this processor",
    .description = "Tries each filler instruction at the start of blocks, at their end and "
                   "interleaved, and ranks them by how exactly they reach a target and how little "
                   "they disturb other code. slow, audit and the live engine use the saved result.",
};
