/* A stored schedule, moved onto the modules that today's build has in place of its own. Where a
 * site has several likely places, there are several fits. */
#pragma once

#include "daemon/campaign/landmark.h"
#include "daemon/campaign/subject.h"

struct refit_site {
    site_id old;
    uint32_t module; /* in the subject's catalog */
    landmark_matches matches;
};

/* The best match of every site, but for two at most. */
struct refit_choice {
    uint32_t cost;
    uint32_t sites[2], matches[2];
};

struct refit {
    const struct schedule *schedule;  /* borrowed */
    VEC(struct refit_site) sites;     /* those of missing modules, in order */
    VEC(struct refit_choice) choices; /* the likeliest first */
};

/* The first of the schedule's modules that the subject has not loaded, or NULL. The subject must
 * have been opened with the schedule's modules. */
const struct module_name *refit_missing_module(const struct subject *subject,
                                               const struct schedule *schedule);

/* Looks among the modules that the subject has loaded. False if a slowdown's site is nowhere, which
 * `why_not` names. `refit` must be zeroed, and freed whatever the result. */
MUST_USE bool refit_find(struct refit *refit, const struct schedule *schedule,
                         const struct subject *subject, struct error *why_not);
/* One of the choices, with the subject's site ids. A slowdown, yield or check whose site was not
 * found is left out. `setting` and `plan` must be zeroed or in use. */
void refit_apply(const struct refit *refit, size_t choice, struct setting *setting,
                 struct plan *plan);
void refit_free(struct refit *refit);
