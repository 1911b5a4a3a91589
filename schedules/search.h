/* Which run to make next. The strategies share the budget by how much that is new each has lately
 * found for what it cost. Cost is counted in work, never in time, so a seed repeats a search. */
#pragma once

#include "schedules/strategy/strategy.h"

struct search;

struct search_options {
    uint64_t seed, max_stall_ns;
    uint32_t max_preemptions;
    const char *strategy;   /* NULL for the mix */
    uint32_t shard, shards; /* which part of the search, from 1, and of how many; or both 0 */
    bool stays_near;        /* to the plans that are suggested */
};

/* How a job went. */
struct outcome {
    uint64_t work;
    struct survey *survey; /* if it was analysed; the search may take it */
    const choice_list *choices;
    bool was_cut, reached_new_code, failed;
};

/* The names that --strategy accepts. NULL past the last. */
const char *strategy_name(size_t index);

struct search *search_new(const struct search_options *options);
void search_free(struct search *search);
const struct knowledge *search_knowledge(const struct search *search);

void search_skip_earlier(struct search *search, struct memory_of_plans earlier);
/* Queues a plan to be analysed before anything else is tried. */
void search_suggest(struct search *search, const struct plan *plan);
/* `job` must be zeroed or in use. It must hear of each of the first two before it gives another.
 * False if it has nothing until it hears more, or ever again. */
bool search_next(struct search *search, struct job *job);
/* For a walk that was analysed or reached new code, the job's plan is what it came to. */
void search_learn(struct search *search, const struct job *job, const struct outcome *outcome);
/* What a systematic search has shown, or NULL; and whether it is over. */
const char *search_proof(struct search *search, bool *is_over);

/* The run with no slowdowns, of no strategy. Keeps the storage. */
void search_blank_job(struct job *job);
void job_free(struct job *job);
