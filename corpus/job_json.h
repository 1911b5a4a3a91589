/* Private to corpus/: a job's two documents; docs/corpus.md is the reference. */
#pragma once

#include "corpus/jobs.h"
#include "schedules/json_field.h"

/* New references, never NULL. */
json_t *job_request_to_json(const struct job_request *request);
json_t *job_progress_to_json(const struct job_progress *progress);
/* `text` is untrusted. The result must come zeroed, and is left so on failure. */
MUST_USE bool job_request_from_text(const char *text, struct job_request *request,
                                    struct error *err);
MUST_USE bool job_progress_from_text(const char *text, struct job_progress *progress,
                                     struct error *err);
