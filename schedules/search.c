#include "schedules/search.h"

static const struct strategy *const strategies[] = {
    &directed_strategy, &uniform_strategy, &pos_strategy,      &readsfrom_strategy,
    &pct_strategy,      &random_strategy,  &frontier_strategy, &bounded_strategy,
};

#define NO_STRATEGY COUNT_OF(strategies)

/* Work is agent entries and counted arrivals. A run in the original code counts few, so its cost is
 * taken as a share of what the first analysis counted. */
#define ANALYSIS_OVERHEAD 2000
#define ANALYSIS_TO_PLAIN 8
/* Analysis runs may have this much work outright, and then these shares of the rest: those that a
 * strategy wants, and those that only sample what it is doing. */
#define FREE_ANALYSIS_WORK 3000000
#define WANTED_ANALYSIS_SHARE 0.25
#define SAMPLED_ANALYSIS_SHARE 0.02
#define MAX_SUGGESTED 256
#define MAX_FOCUSED 16 /* slowdowns of a plan */
/* After this many, urgent runs take only every other turn. */
#define URGENT_IN_A_ROW 8
#define OPENING_STEPS 2000
#define OPENING_LIMIT_NS 10000000

#define YIELD_MEMORY 0.02 /* the weight of the latest run */
#define YIELD_FLOOR 0.03

struct member {
    void *state;  /* NULL if it is not in this search */
    double spent; /* its cost so far, each part divided by its yield then */
    double yield;
    double plain_work, analysis_work;
};

struct search {
    struct knowledge knowledge;
    struct member members[COUNT_OF(strategies)];
    VEC(struct job) suggested;
    bool stays_near;
    /* The mix opens with a walk by turns. The run with no slowdowns comes next, and has to be the
     * first base, so the opening's lesson waits for it. */
    enum { PHASE_OPENING, PHASE_AWAIT_OPENING, PHASE_BASELINE, PHASE_SEARCH } phase;
    struct plan opening_plan;
    struct survey opening_survey;
    uint64_t asked;
    double analysis_cost, total_work, analysis_work;
};

const char *strategy_name(size_t index)
{
    return index < COUNT_OF(strategies) ? strategies[index]->name : NULL;
}

struct search *search_new(const struct search_options *options)
{
    struct search *search = must_alloc(1, sizeof *search);
    search->knowledge = (struct knowledge){ .random = mix64(options->seed) + mix64(options->shard),
                                            .shard = options->shard,
                                            .shards = options->shards,

                                            .max_stall_ns = options->max_stall_ns,
                                            .max_preemptions = options->max_preemptions };
    search->stays_near = options->stays_near;
    search->phase = options->strategy ? PHASE_BASELINE : PHASE_OPENING;
    for (size_t i = 0; i < COUNT_OF(strategies); i++)
        if (options->strategy ? strcmp(options->strategy, strategies[i]->name) == 0
                              : strategies[i]->is_in_mix)
            search->members[i] =
                (struct member){ .state = must_alloc(1, strategies[i]->state_size + 1),
                                 .yield = 1 };
    return search;
}

void job_free(struct job *job)
{
    plan_free(&job->plan);
    VEC_FREE(&job->walk.data);
}

void search_free(struct search *search)
{
    if (!search)
        return;
    for (size_t i = 0; i < COUNT_OF(strategies); i++) {
        if (search->members[i].state && strategies[i]->free)
            strategies[i]->free(search->members[i].state);
        free(search->members[i].state);
    }
    VEC_EACH(job, &search->suggested)
        job_free(job);
    VEC_FREE(&search->suggested);
    plan_free(&search->opening_plan);
    survey_free(&search->opening_survey);
    knowledge_free(&search->knowledge);
    free(search);
}

const struct knowledge *search_knowledge(const struct search *search)
{
    return &search->knowledge;
}

void search_skip_earlier(struct search *search, struct memory_of_plans earlier)
{
    search->knowledge.earlier = earlier;
}

void search_suggest(struct search *search, const struct plan *plan)
{
    struct job *job = VEC_PUSH(&search->suggested, (struct job){ .strategy = NO_STRATEGY });
    plan_copy(&job->plan, plan);
    for (size_t i = 0; search->stays_near && i < MIN(plan->slowdowns.len, MAX_FOCUSED); i++) {
        const struct slowdown *slowdown = &plan->slowdowns.items[i];
        VEC_PUSH(&search->knowledge.focus, slowdown->at.site);
        if (slowdown->other.site)
            VEC_PUSH(&search->knowledge.focus, slowdown->other.site);
    }
}

void search_blank_job(struct job *job)
{
    *job = (struct job){ .plan = job->plan, .walk.data = job->walk.data, .strategy = NO_STRATEGY };
    job->plan.slowdowns.len = job->plan.checked.len = job->walk.data.len = 0;
}

static bool can_afford_analysis(const struct search *search, double share)
{
    return search->analysis_work + search->analysis_cost <=
           FREE_ANALYSIS_WORK + share * search->total_work;
}

static void charge(struct search *search, struct job *job)
{
    double cost = job->analyse ? search->analysis_cost : search->analysis_cost / ANALYSIS_TO_PLAIN;
    search->total_work += cost;
    search->analysis_work += job->analyse ? cost : 0;
    if (job->strategy == NO_STRATEGY)
        return;
    struct member *member = &search->members[job->strategy];
    member->spent += cost / (YIELD_FLOOR + member->yield);
    *(job->analyse ? &member->analysis_work : &member->plain_work) += cost;
}

static bool ask(struct search *search, size_t index, struct job *job)
{
    struct member *member = &search->members[index];
    if (!strategies[index]->propose(member->state, &search->knowledge, job)) {
        search_blank_job(job);
        return false;
    }
    job->strategy = (uint8_t)index;
    job->analyse = job->needs_analysis ||
                   (job->wants_analysis && can_afford_analysis(search, WANTED_ANALYSIS_SHARE)) ||
                   member->analysis_work + search->analysis_cost <=
                       SAMPLED_ANALYSIS_SHARE * member->plain_work;
    return true;
}

static bool ask_strategies(struct search *search, struct job *job)
{
    bool asked[COUNT_OF(strategies)] = { false };
    bool is_shared_turn = ++search->asked > URGENT_IN_A_ROW && search->asked % 2;
    for (size_t i = 0; i < COUNT_OF(strategies) && !is_shared_turn; i++)
        if (search->members[i].state && strategies[i]->is_urgent &&
            strategies[i]->is_urgent(search->members[i].state))
            return ask(search, i, job);
    for (;;) {
        size_t poorest = NO_STRATEGY;
        for (size_t i = 0; i < COUNT_OF(strategies); i++)
            if (search->members[i].state && !asked[i] &&
                (poorest == NO_STRATEGY ||
                 search->members[i].spent < search->members[poorest].spent))
                poorest = i;
        if (poorest == NO_STRATEGY)
            return false;
        if (ask(search, poorest, job))
            return true;
        /* It must not save up a claim to the whole budget while it has nothing to try. */
        search->members[poorest].spent += search->analysis_cost / YIELD_FLOOR;
        asked[poorest] = true;
    }
}

bool search_next(struct search *search, struct job *job)
{
    search_blank_job(job);
    if (search->phase == PHASE_OPENING) {
        job->walk.kind = WALK_TURNS;
        job->walk.max_steps = OPENING_STEPS;
        job->walk.limit_ns = MIN(OPENING_LIMIT_NS, MAX(search->knowledge.max_stall_ns, 1));
    }
    if (search->phase == PHASE_OPENING || search->phase == PHASE_BASELINE) {
        search->phase++;
        job->analyse = true;
        return true;
    }
    if (!search->knowledge.bases.len)
        return false;
    if (search->suggested.len && (can_afford_analysis(search, WANTED_ANALYSIS_SHARE) ||
                                  search->analysis_work <= search->analysis_cost)) {
        job_free(job);
        *job = search->suggested.items[0];
        job->analyse = true;
        VEC_REMOVE(&search->suggested, 0);
    } else if (!ask_strategies(search, job)) {
        return false;
    }
    charge(search, job);
    return true;
}

static void suggest_again(struct search *search, const struct job *job)
{
    if (search->suggested.len >= MAX_SUGGESTED)
        return;
    struct job *again =
        VEC_PUSH(&search->suggested, (struct job){ .walk = job->walk, .strategy = NO_STRATEGY });
    again->walk.data = (__typeof__(again->walk.data)){ 0 };
    VEC_ASSIGN(&again->walk.data, &job->walk.data);
    plan_copy(&again->plan, &job->plan);
}

static void learn(struct search *search, const struct job *job, const struct outcome *outcome)
{
    struct lesson lesson = { .job = job, .choices = outcome->choices, .was_cut = outcome->was_cut };
    if (outcome->survey && !search->knowledge.bases.len)
        search->analysis_cost = (double)outcome->work + ANALYSIS_OVERHEAD;
    /* Building on a run that fails would only find the same failure again. */
    if (outcome->survey && (!outcome->failed || !search->knowledge.bases.len))
        lesson.novelty =
            knowledge_add(&search->knowledge, &job->plan, outcome->survey, &lesson.base);
    else if (outcome->reached_new_code && !outcome->failed)
        suggest_again(search, job);

    bool learnt = lesson.novelty == NOVELTY_COVERAGE || outcome->reached_new_code;
    for (size_t i = 0; i < COUNT_OF(strategies); i++) {
        lesson.is_own = i == job->strategy;
        if (search->members[i].state && strategies[i]->learn && (lesson.is_own || lesson.base))
            learnt |= strategies[i]->learn(search->members[i].state, &search->knowledge, &lesson) &&
                      lesson.is_own;
    }
    /* A run that was not looked into says nothing of its strategy, unless that keeps its own score.
     */
    if (job->strategy == NO_STRATEGY ||
        !(outcome->survey || learnt || outcome->failed || job->walk.logs_choices))
        return;
    double reward = outcome->failed                       ? 0
                    : learnt                              ? 1
                    : lesson.novelty == NOVELTY_BEHAVIOUR ? 0.1
                                                          : 0;
    struct member *member = &search->members[job->strategy];
    member->yield +=
        (reward - member->yield) * (job->walk.logs_choices ? YIELD_MEMORY : 5 * YIELD_MEMORY);
}

void search_learn(struct search *search, const struct job *job, const struct outcome *outcome)
{
    if (search->phase == PHASE_AWAIT_OPENING && job->walk.kind == WALK_TURNS) {
        search->phase = PHASE_BASELINE;
        if (outcome->survey && !outcome->failed) {
            plan_copy(&search->opening_plan, &job->plan);
            search->opening_survey = *outcome->survey;
            *outcome->survey = (struct survey){ 0 };
        }
        return;
    }
    learn(search, job, outcome);
    if (search->opening_survey.threads.len && search->knowledge.bases.len) {
        learn(search, &(struct job){ .plan = search->opening_plan, .strategy = NO_STRATEGY },
              &(struct outcome){ .survey = &search->opening_survey });
        survey_free(&search->opening_survey);
    }
}

const char *search_proof(struct search *search, bool *is_over)
{
    *is_over = false;
    for (size_t i = 0; i < COUNT_OF(strategies); i++)
        if (search->members[i].state && strategies[i]->proof)
            return strategies[i]->proof(search->members[i].state, is_over);
    return NULL;
}
