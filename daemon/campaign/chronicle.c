#include "daemon/campaign/chronicle.h"

#include <unistd.h>

#include "schedules/secrets.h"

void chronicle_add_progress(coverage_history *coverage, const struct campaign_progress *progress,
                            double seconds)
{
    if (coverage)
        coverage_add(coverage,
                     (struct coverage_point){ seconds, progress->runs, progress->pairs,
                                              progress->pairs_reversed, progress->blocks });
}

/* Up to the run that failed: the search may have gone on while that was being confirmed. */
static coverage_history coverage_until(const coverage_history *all, const struct finding *finding)
{
    coverage_history part = { 0 };
    struct coverage_point last = { 0 };
    VEC_EACH(point, all)
        if (point->seconds <= finding->first_seconds)
            last = *VEC_PUSH(&part, *point);
    last.seconds = finding->first_seconds;
    last.runs = finding->first_run;
    if (part.len)
        coverage_add(&part, last);
    return part;
}

/* Shallow, but for what changes. */
static struct finding fit_copy(const struct chronicle *chronicle, const struct finding *found)
{
    struct finding finding = *found;
    finding.summary = must_strdup(found->summary);
    finding.output = must_strdup(found->output);
    finding.coverage = coverage_until(chronicle->listener.coverage, found);
    finding.is_firsthand = true;
    secrets_mask_finding(&finding, environ);
    return finding;
}

static void fit_copy_free(struct finding *finding)
{
    free(finding->summary);
    free(finding->output);
    VEC_FREE(&finding->coverage);
}

static bool on_finding(void *context, const struct finding *found, struct error *err)
{
    struct chronicle *chronicle = context;
    AUTO(fit_copy_free) struct finding finding = fit_copy(chronicle, found);
    return chronicle->next->on_finding(chronicle->next->context, &finding, err);
}

static void on_ignored(void *context, const struct finding *found, const char *reason)
{
    struct chronicle *chronicle = context;
    AUTO(fit_copy_free) struct finding finding = fit_copy(chronicle, found);
    chronicle->next->on_ignored(chronicle->next->context, &finding, reason);
}

static void on_progress(void *context, const struct campaign_progress *progress)
{
    struct chronicle *chronicle = context;
    chronicle_add_progress(chronicle->listener.coverage, progress, progress->seconds);
    chronicle->next->on_progress(chronicle->next->context, progress);
}

static void on_note(void *context, const char *text)
{
    struct chronicle *chronicle = context;
    AUTO_FREE char *note = must_strdup(text);
    secrets_mask_text(&note, chronicle->target, environ);
    chronicle->next->on_note(chronicle->next->context, note);
}

void chronicle_open(struct chronicle *chronicle, const struct target *target,
                    const struct campaign_listener *next)
{
    *chronicle = (struct chronicle){ .listener = *next, .next = next, .target = target };
    chronicle->listener.context = chronicle;
    chronicle->listener.on_finding = on_finding;
    chronicle->listener.on_ignored = next->on_ignored ? on_ignored : NULL;
    chronicle->listener.on_progress = on_progress;
    chronicle->listener.on_note = on_note;
    chronicle->listener.coverage = next->coverage ?: &chronicle->coverage;
}

bool chronicle_fail(const struct chronicle *chronicle, struct error *err)
{
    AUTO_FREE char *text = must_strdup(err->text);
    secrets_mask_text(&text, chronicle->target, environ);
    return fail(err, "%s", text);
}

void chronicle_close(struct chronicle *chronicle)
{
    VEC_FREE(&chronicle->coverage);
}
