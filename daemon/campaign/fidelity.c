#include "daemon/campaign/fidelity.h"

#include "daemon/campaign/shell.h"
#include "daemon/campaign/side_search.h"

#define SEARCHING_NS 1000000000

static bool find_passing_run(const struct bench *bench, const char *strategy, bool *is_found,
                             struct error *err)
{
    AUTO(side_search_free)
    struct side_search side = side_search_begin(bench, strategy, SEARCHING_NS);
    for (bool has_run = true; has_run && !*is_found;) {
        if (!side_search_next(&side, &has_run, err))
            return false;
        *is_found = has_run && engine_last_result(bench->engine)->end != RF_END_MUST_YIELD &&
                    side.failure.kind == FAILURE_NONE;
    }
    return true;
}

bool fidelity_judge(const struct bench *bench, const struct finding *finding, bool *is_artefact,
                    struct error *err)
{
    const struct subject *subject = bench->engine->subject;
    bool can_pass = false;
    *is_artefact = false;
    /* A server cannot be run plainly without its client. */
    if (finding->schedule.plan.slowdowns.len || finding->live_reproduced || subject->target->client)
        return true;
    if (!find_passing_run(bench, "directed", &can_pass, err) ||
        !find_passing_run(bench, "pct", &can_pass, err))
        return false;
    if (can_pass || bench->engine->end == BATCH_CANCELLED)
        return true;
    AUTO_FREE char *complaint = NULL;
    int status;
    if (!shell_run_plainly(subject, &bench->engine->workspace, bench->timeout_ns,
                           bench->engine->cancel, &status, &complaint, err))
        return false;
    *is_artefact = status >= 0 && subject->target->ok_exit[status] && !complaint;
    if (*is_artefact)
        error_set(err,
                  "%s passes on a real kernel, but under the serial engine it fails whatever the "
                  "schedule (%s)",
                  subject->target->argv.items[0], finding->summary);
    return true;
}
