/* The daemon's queue. A job is a command to run, so it belongs to the very file that it was
 * submitted to: in a copy, from wherever, it is foreign, and no daemon takes it. */
#pragma once

#include "corpus/corpus.h"

/* What was submitted. The numbers are those of `run`'s options, and 0 where not given. */
struct job_request {
    struct target target;
    char *strategy, *engine; /* or NULL */
    uint64_t seed, time_ns, runs;
    uint32_t workers, max_preemptions, shard, shards;
    bool keep_going;
};

/* How far the daemon has taken it. All zero is a job not yet begun. */
struct job_progress {
    uint64_t file;  /* a digest of what stat() said of the program when it was last read */
    uint64_t build; /* a digest of its bytes; all down to `staleness` is of that build */
    uint64_t runs, time_ns, turns;
    uint64_t coverage;      /* the most that one turn has reached */
    uint32_t stalls;        /* turns in a row that were too short for one run */
    bool is_tested;         /* a whole run has had a second thread or a timer */
    char *problem, *ending; /* why it has to wait, and why it is done; or NULL */
    string_list findings;   /* their ids */
    double staleness;       /* 0 while every turn finds something new; nears 1 while none does */
    double began, spent;    /* the queue's clock at the start and the end of its last turn */
};

struct queued_job {
    uint32_t number;
    bool is_cancelled, is_foreign;
    struct job_request request; /* zeroed if `damage` */
    struct job_progress progress;
    char *damage; /* why the row cannot be read, or NULL */
};

typedef VEC(struct queued_job) job_list;

/* If the same request is already in the queue, that job is the answer, and `is_new` is false. One
 * that is done, cancelled or foreign is replaced. */
MUST_USE bool corpus_submit_job(struct corpus *corpus, const struct job_request *request,
                                uint32_t *number, bool *is_new, struct error *err);
/* All of them, or none if a number is unknown. */
MUST_USE bool corpus_cancel_jobs(struct corpus *corpus, const uint32_t *numbers, size_t count,
                                 struct error *err);
/* In order of number. `jobs` is overwritten, and left empty on failure. */
MUST_USE bool corpus_load_jobs(struct corpus *corpus, job_list *jobs, struct error *err);
/* `job` is overwritten. Its number is 0 if there is no such job. */
MUST_USE bool corpus_load_job(struct corpus *corpus, uint32_t number, struct queued_job *job,
                              struct error *err);
/* Does nothing if the job has gone. */
MUST_USE bool corpus_save_job(struct corpus *corpus, uint32_t number,
                              const struct job_progress *progress, struct error *err);

/* Whether a daemon has anything to do with it, now or after a rebuild. */
static inline bool queued_job_is_open(const struct queued_job *job)
{
    return job->number && !job->is_cancelled && !job->is_foreign && !job->damage;
}

void job_progress_free(struct job_progress *progress);
void job_request_free(struct job_request *request);
void queued_job_free(struct queued_job *job);
void job_list_free(job_list *jobs);
