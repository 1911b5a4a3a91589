#include "daemon/profile/slow_report.h"

#include <math.h>

#include "daemon/report/text.h"
#include "schedules/json_field.h"

#define HOTTEST 6
#define LEAST_SAMPLES 10
#define NAME_COLUMNS 44
#define DEVIATIONS 2 /* in a margin of error */
#define MISS 0.05

static bool has_names(const struct slow_report *report)
{
    return report->order->names && report->order->names->len;
}

static void add_to(struct slow_row *row, const struct slowed_function *function)
{
    row->native_ns += function->native_ns;
    row->actual_ns += function->actual_ns;
    row->native_variance += function->native_variance;
    row->samples += function->samples;
    row->is_refused |= function->is_refused;
    if (row->name)
        VEC_PUSH(&row->parts, function);
}

static void list_named(struct slow_report *report)
{
    VEC_EACH(named, report->order->names) {
        struct slow_row *row =
            VEC_PUSH(&report->rows, (struct slow_row){ must_strdup(named->name),
                                                       .is_missing = !named->sites.len });
        VEC_EACH(site, &named->sites)
            VEC_EACH(function, &report->result.functions)
                if (function->site == *site)
                    add_to(row, function);
    }
}

static int compare_functions(const void *left, const void *right)
{
    const struct slowed_function *a = left, *b = right;
    return COMPARE(b->native_ns, a->native_ns);
}

static void list_hottest(struct slow_report *report, struct catalog *catalog)
{
    slowed_functions *functions = &report->result.functions;
    AUTO(rewriter_free) struct rewriter sources = { 0 };
    VEC_SORT(functions, compare_functions);
    for (size_t i = 0;
         i < MIN(functions->len, HOTTEST) && functions->items[i].samples >= LEAST_SAMPLES; i++) {
        site_id site = functions->items[i].site;
        struct source_map *source =
            rewriter_source(&sources, catalog_find(catalog, site_module(site)));
        struct source_function function = { .start = site_offset(site) };
        source_map_function_at(source, site_offset(site), &function);
        add_to(VEC_PUSH(&report->rows,
                        (struct slow_row){ .name = source_map_function_name(source, &function) }),
               &functions->items[i]);
    }
}

void slow_report_make(struct slow_report *report, const struct slowing_order *order,
                      const struct slowing_result *result, const struct runner_outcome *outcome,
                      struct catalog *catalog)
{
    *report = (struct slow_report){ order, catalog, *result, .outcome = *outcome };
    if (has_names(report))
        list_named(report);
    else if (result->is_measured)
        list_hottest(report, catalog);
}

void slow_report_free(struct slow_report *report)
{
    VEC_EACH(row, &report->rows) {
        free(row->name);
        VEC_FREE(&row->parts);
    }
    VEC_FREE(&report->rows);
    slowing_result_free(&report->result);
}

/* A factor that was reached. Both are NAN if it could not be measured. */
struct reached {
    double factor, margin;
};

static struct reached reached_by_whole(const struct slowing_result *result)
{
    double factor = result->is_measured ? result->actual_ns / result->native_ns : NAN;
    return (struct reached){ factor,
                             DEVIATIONS * factor * result->native_error_ns / result->native_ns };
}

static struct reached reached_by(const struct slowing_result *result, const struct slow_row *row)
{
    if (!result->is_measured || row->samples < LEAST_SAMPLES)
        return (struct reached){ NAN, NAN };
    double factor = row->actual_ns / row->native_ns;
    double own = sqrt(row->native_variance) / row->native_ns;
    return (struct reached){ factor, DEVIATIONS * factor *
                                         hypot(own, result->native_error_ns / result->native_ns) };
}

static struct reached reached_in_all(const struct slow_report *report)
{
    if (!has_names(report))
        return reached_by_whole(&report->result);
    struct slow_row all = { 0 };
    VEC_EACH(function, &report->result.functions)
        add_to(&all, function);
    return reached_by(&report->result, &all);
}

static double sampled_ns(const struct slow_report *report, bool is_native)
{
    if (has_names(report))
        return is_native ? report->result.native_ns : report->result.actual_ns;
    double sum = 1;
    VEC_EACH(function, &report->result.functions)
        sum += is_native ? function->native_ns : function->actual_ns;
    return sum;
}

static const char *why_not(const struct slow_report *report, const struct slow_row *row)
{
    if (row->is_missing)
        return "not found in any file that was loaded";
    if (row->is_refused)
        return "not padded: its code cannot be moved";
    if (row->actual_ns <= 0)
        return "never seen running; it may have been inlined";
    return isnan(reached_by(&report->result, row).factor) ? "ran too briefly to measure" : NULL;
}

static void print_rows(struct terminal *out, const struct slow_report *report)
{
    size_t width = strlen("function");
    VEC_EACH(row, &report->rows)
        width = MAX(width, MIN(text_width(row->name), NAME_COLUMNS));
    if (report->rows.len)
        terminal_line(out, STYLE_FAINT, "  %-*s  %7s %7s  %s", (int)width, "function", "native",
                      "slowed", "factor");
    VEC_EACH(row, &report->rows) {
        AUTO_FREE char *name = text_clip(row->name, width);
        struct reached reached = reached_by(&report->result, row);
        terminal_put(out, STYLE_PLAIN, "  ");
        terminal_cell(out, STYLE_PLAIN, name, width + 2);
        if (why_not(report, row))
            terminal_line(out, STYLE_WARNING, "%s", why_not(report, row));
        else
            terminal_line(out, STYLE_PLAIN, "%6.1f%% %6.1f%%  %.2f +/- %.2f",
                          100 * row->native_ns / sampled_ns(report, true),
                          100 * row->actual_ns / sampled_ns(report, false), reached.factor,
                          reached.margin);
    }
}

void slow_report_print(struct terminal *out, const struct slow_report *report)
{
    const struct slowing_order *order = report->order;
    const struct slowing_result *result = &report->result;
    struct reached reached = reached_in_all(report);
    if (!result->is_measured) {
        terminal_line(
            out, STYLE_WARNING,
            "racefuzz slow: too short to measure: the program used %.0f ms of processor time, "
            "and should need 100 ms or more in compiled code; give it more work",
            (double)(report->outcome.user_ns + report->outcome.system_ns) / 1e6);
        return;
    }
    if (isnan(reached.factor))
        terminal_line(out, STYLE_WARNING,
                      "racefuzz slow: the chosen functions ran too briefly to "
                      "measure; they should need 20 ms or more");
    else
        terminal_line(
            out, fabs(reached.factor / order->factor - 1) > MISS ? STYLE_WARNING : STYLE_STRONG,
            "racefuzz slow: reached %.2f +/- %.2f of a factor of %g (%s, %s)", reached.factor,
            reached.margin, order->factor, filler_name(order->style.filler),
            filler_placement_name(order->style.placement));
    terminal_line(out, STYLE_PLAIN, "  processor time %s; unslowed, an estimated %s",
                  text_seconds(result->actual_ns / 1e9).text,
                  text_seconds(result->native_ns / 1e9).text);
    print_rows(out, report);
}

static json_t *number_or_null(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

static json_t *code_to_json(const struct slow_report *report, const struct slow_row *row)
{
    json_t *parts = json_array();
    VEC_EACH(entry, &row->parts) {
        const struct slowed_function *part = *entry;
        const struct module *module = catalog_find(report->catalog, site_module(part->site));
        json_t *copies = json_array();
        VEC_EACH(copy, &part->copies)
            json_push(copies, json_pack("[oo]", json_hex(copy->start),
                                        json_count(copy->end - copy->start)));
        json_push(parts, json_pack("{so so so so}", "module", json_text(image_name(module->image)),
                                   "offset", json_hex(site_offset(part->site)), "bytes",
                                   json_count(part->size), "copies", copies));
    }
    return parts;
}

json_t *slow_report_to_json(const struct slow_report *report)
{
    const struct slowing_result *result = &report->result;
    const struct runner_outcome *outcome = &report->outcome;
    json_t *functions = json_array();
    VEC_EACH(row, &report->rows) {
        struct reached reached = reached_by(result, row);
        json_array_append_new(
            functions,
            json_pack("{so so so sf sf ss? so}", "name", json_text(row->name), "reached",
                      number_or_null(reached.factor), "margin", number_or_null(reached.margin),
                      "native_seconds", row->native_ns / 1e9, "seconds", row->actual_ns / 1e9,
                      "problem", why_not(report, row), "code", code_to_json(report, row)));
    }
    struct reached reached = reached_in_all(report);
    return json_pack(
        "{sf so so ss ss so sf sf sf sf sf ss si so}", "factor", report->order->factor, "reached",
        number_or_null(reached.factor), "margin", number_or_null(reached.margin), "filler",
        filler_name(report->order->style.filler), "placement",
        filler_placement_name(report->order->style.placement), "native_cpu_seconds",
        number_or_null(result->is_measured ? result->native_ns / 1e9 : NAN), "cpu_seconds",
        result->actual_ns / 1e9, "wall_seconds", (double)outcome->wall_ns / 1e9, "user_seconds",
        (double)outcome->user_ns / 1e9, "system_seconds", (double)outcome->system_ns / 1e9,
        "padded_share", result->padded_share, "sampler",
        result->has_fine_samples ? "perf_event" : "ptrace", "exit_status",
        runner_exit_code(outcome), "functions", functions);
}
