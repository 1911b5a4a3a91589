/* Whether an engine's last run failed, and how. */
#pragma once

#include "daemon/campaign/inspector.h"

struct failure {
    enum failure_kind kind; /* FAILURE_NONE if the run passed */
    uint64_t signature;
    char *summary;
    bool is_over_stall; /* it does not count, as the program's own watchdog may have fired */
    bool is_timeout;
    site_id needs_check; /* the site that must be checked for it to happen again, or 0 */
    struct rf_ending ending;
    VEC(struct place)
    threads; /* the failing one first; with `diagnose_all_threads`, the rest too */
};

/* Runs --check if there is one. The run must have ended neither unsupported nor wanting to yield.
 */
MUST_USE bool diagnose(struct engine *engine, struct inspector *inspector, struct failure *failure,
                       struct error *err);
/* For a run that was abandoned, and of which nothing else is known. */
void diagnose_timeout(struct failure *failure);
void diagnose_all_threads(const struct engine *engine, struct inspector *inspector,
                          struct failure *failure);
/* What a parked thread waits for, in words. The caller frees it. */
char *diagnose_describe_wait(const struct engine *engine, struct inspector *inspector,
                             const struct rf_thread *thread);
void failure_free(struct failure *failure);

/* The same for the same place in the source, whatever the build's addresses. */
uint64_t diagnose_hash_place(const call_stack *stack);
/* The same for the whole function, where it has a name. */
uint64_t diagnose_hash_function(const call_stack *stack);

/* The steps of a diagnosis that are the same on either engine. */

struct death {
    bool by_signal, is_client;
    remote_addr rip;           /* of the thread that ended the process */
    const struct space *space; /* or NULL, if that is not known */
};

/* `failure` has its ending and its first thread; the texts are the ends of its streams. If they
 * tell of a deadlock or hang, it leaves the summary to diagnose_stuck(). */
void diagnose_death(struct failure *failure, const struct death *death, const char *errors,
                    const char *output);
/* `failure` has its kind and all its threads. Both put the most telling first. */
void diagnose_stuck(struct failure *failure);
void diagnose_order_stuck(struct failure *failure);
/* The last step, but for a timeout: completes the signature and applies --max-stall. */
void diagnose_settle(struct failure *failure, bool is_stuck, bool has_stalled);
/* Fails for a sanitizer that gives up before main, whatever the schedule. */
MUST_USE bool diagnose_sanitizer_fits(const struct target *target, const char *errors,
                                      struct error *err);
/* FAILURE_EXIT for one that is no crash. */
enum failure_kind diagnose_kind_of_signal(uint32_t number);
