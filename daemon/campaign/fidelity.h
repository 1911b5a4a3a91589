/* The last guard against false findings. The serial engine stands in for the kernel, and where it
 * answers otherwise a correct program may fail. Such a failure gives itself away: it happens
 * whatever the schedule, and never on real threads. */
#pragma once

#include "daemon/campaign/trial.h"

/* Sets `is_artefact` if the finding is such a one, and then `err` says so. */
MUST_USE bool fidelity_judge(const struct bench *bench, const struct finding *finding,
                             bool *is_artefact, struct error *err);
