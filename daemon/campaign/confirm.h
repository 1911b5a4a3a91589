/* From a failing run to a finding. Nothing is believed until it has happened again in a freshly
 * exec'd process, so no fault in rewinding or relocating can invent one. Then the plan is
 * minimised, explained, and replayed to measure how well it does. */
#pragma once

#include "daemon/campaign/trial.h"

struct suspicion {
    struct plan plan;
    struct failure failure;
    struct map race; /* as explain() gives it */
    struct finding finding;
    struct plan confirmed; /* as it was when it failed in a fresh process */
    bool is_confirmed;
};

enum confirmation { CONFIRMED, NOT_CONFIRMED, CONFIRMATION_CANCELLED };

/* `bench` is the quick way to run the target. `suspicion` comes with its plan and failure. */
MUST_USE bool confirm_in_fresh_process(const struct bench *bench, struct suspicion *suspicion,
                                       enum confirmation *outcome, struct error *err);
/* Minimises and explains: enough to tell whether it is a known bug. */
MUST_USE bool confirm_understand(const struct bench *bench, struct suspicion *suspicion,
                                 struct error *err);
/* Completes the finding, but for when it was found. A program that fails in the same way on plain
 * runs, other than by crashing, is a set-up error. */
MUST_USE bool confirm_complete(const struct bench *bench, struct suspicion *suspicion,
                               enum confirmation *outcome, struct error *err);
void suspicion_free(struct suspicion *suspicion);

/* For either engine. Fails unless a plain run of the program can pass. */
MUST_USE bool confirm_refuse_plain_failure(const struct subject *subject,
                                           const struct workspace *workspace, uint64_t timeout_ns,
                                           const atomic_bool *cancel, const struct failure *failure,
                                           struct error *err);
/* A schedule that stands alone, with its labels, from one with the subject's site ids. */
void confirm_assemble_schedule(struct schedule *to, const struct subject *subject,
                               const struct setting *setting, const struct plan *plan);
/* Gives a finding that is otherwise complete its id. */
void confirm_name_finding(struct finding *finding, const struct target *target);
