/* One turn of one job. It has a process to itself, so whatever the target does to racefuzz, and
 * whatever racefuzz leaks, ends with it. It claims the job, searches, and records in the corpus
 * what came of it; the daemon hears only how it ended. */
#pragma once

#include <stdatomic.h>

#include "corpus/jobs.h"
#include "daemon/report/terminal.h"

struct turn_order {
    const char *corpus_path;
    struct corpus *corpus;
    struct terminal *log;
    const atomic_bool *stop;
    uint32_t job, workers;
    uint64_t length_ns;
    double clock;  /* the queue's */
    bool is_first; /* of this job in this daemon, so the log has not yet told what it runs */
};

/* The process's exit status. */
enum turn_end {
    TURN_DONE,
    TURN_NOT_TAKEN, /* another daemon has the job, or it has gone */
    TURN_FAILED,    /* the job has a problem, or the corpus has */
};

enum turn_end turn_take(const struct turn_order *order);
/* For a turn that could not say so itself. */
void turn_record_problem(const struct turn_order *order, const char *problem);
