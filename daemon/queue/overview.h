/* The state of a corpus's queue, for people and as JSON. Nothing here writes or runs anything. */
#pragma once

#include <jansson.h>

#include "corpus/jobs.h"
#include "daemon/report/terminal.h"

struct overview {
    const char *corpus_path;
    job_list jobs;
    corpus_listing findings;  /* in order of id */
    VEC(const char *) states; /* of the jobs */
    bool has_daemon;
};

/* Of the job `only`, or with 0 of all. `overview` must be zeroed, and freed whatever the result. */
MUST_USE bool overview_load(struct overview *overview, struct corpus *corpus,
                            const char *corpus_path, uint32_t only, struct error *err);
void overview_free(struct overview *overview);
void overview_print(struct terminal *out, const struct overview *overview);
json_t *overview_to_json(const struct overview *overview);
/* Of the jobs that are open: whether one has a finding that is not ignored, or was not tested. */
bool overview_has_finding(const struct overview *overview);
bool overview_has_untested(const struct overview *overview);

/* All that the job would execute, in one line of shell words, for free(). */
char *overview_command(const struct job_request *request);
