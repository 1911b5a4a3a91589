/* Aims the live engine: the serial engine analyses the target, and the directed strategy proposes
 * plans from the conflicts that it sees. Nothing that fails here is a finding; it is only a good
 * plan to try on real threads. */
#pragma once

#include "daemon/campaign/campaign.h"
#include "daemon/campaign/trial.h"
#include "schedules/search.h"

struct scout {
    struct engine *engine; /* NULL once it has no more to offer */
    struct inspector inspector;
    struct search *search;
    struct job job;
    struct trace trace;
    struct setting *setting; /* gains the yield sites */
    enum loss loss;
    bool breaks_overlay; /* the program would fail on the live engine only because of its overlay */
    struct error error;  /* then says how */
};

/* If the serial engine cannot be had, the scout just has nothing to offer. */
void scout_open(struct scout *scout, const struct subject *subject, struct setting *setting,
                const atomic_bool *cancel);
void scout_close(struct scout *scout);
/* The next plan, valid until the next call, or NULL. `failed_by` is how its analysis ended. */
const struct plan *scout_next(struct scout *scout, enum failure_kind *failed_by);

/* Why the serial engine could not go on with its last run, if that is what happened. */
enum loss scout_loss(const struct engine *engine);
