#include "daemon/queue/overview.h"

#include "daemon/queue/claim.h"
#include "daemon/queue/share.h"
#include "daemon/report/text.h"
#include "schedules/json_field.h"

#define FOREIGN "it was submitted to another copy of this corpus; submit it again to run it here"

static const char *state_of(const struct queued_job *job, const char *corpus_path)
{
    if (job->is_cancelled)
        return "cancelled";
    if (!queued_job_is_open(job))
        return "held";
    if (claim_is_taken(corpus_path, job->number))
        return "running";
    return job->progress.problem ? "waiting" : job->progress.ending ? "done" : "queued";
}

static const char *reason_of(const struct queued_job *job)
{
    if (job->is_cancelled)
        return NULL;
    return job->damage ?: job->is_foreign ? FOREIGN : job->progress.problem ?: job->progress.ending;
}

static int compare_ids(const void *a, const void *b)
{
    _Static_assert(offsetof(struct corpus_entry, id) == 0, "an entry compares as its id");
    return strcmp(a, b);
}

/* NULL if it has been deleted by hand. */
static const struct corpus_entry *find_entry(const struct overview *overview, const char *id)
{
    const corpus_listing *findings = &overview->findings;
    return findings->len
               ? bsearch(id, findings->items, findings->len, sizeof *findings->items, compare_ids)
               : NULL;
}

bool overview_load(struct overview *overview, struct corpus *corpus, const char *corpus_path,
                   uint32_t only, struct error *err)
{
    overview->corpus_path = corpus_path;
    if (!(only ? corpus_load_job(corpus, only, VEC_PUSH(&overview->jobs, (struct queued_job){ 0 }),
                                 err)
               : corpus_load_jobs(corpus, &overview->jobs, err)) ||
        !corpus_list_findings(corpus, &overview->findings, err))
        return false;
    if (only && !overview->jobs.items[0].number)
        return fail(err, "corpus %s has no job %u", corpus_path, only);
    VEC_SORT(&overview->findings, compare_ids);
    VEC_EACH(job, &overview->jobs)
        VEC_PUSH(&overview->states, state_of(job, corpus_path));
    overview->has_daemon = claim_is_taken(corpus_path, CLAIM_DAEMON);
    return true;
}

void overview_free(struct overview *overview)
{
    job_list_free(&overview->jobs);
    corpus_listing_free(&overview->findings);
    VEC_FREE(&overview->states);
}

static void put_word(FILE *line, const char *before, const char *word)
{
    AUTO_FREE char *quoted = word ? text_shell_quote(word) : NULL;
    if (quoted)
        (void)fprintf(line, "%s%s", before, quoted);
}

char *overview_command(const struct job_request *request)
{
    const struct target *target = &request->target;
    char *text = NULL;
    size_t len = 0;
    FILE *line = open_memstream(&text, &len);
    if (!line)
        abort(); /* out of memory */
    AUTO_FREE char *command = text_shell_command(target->path, target);
    (void)fputs(command, line);
    put_word(line, " < ", target->stdin_path);
    put_word(line, " in ", target->directory);
    VEC_EACH(variable, &target->env)
        if (strncmp(*variable, "LD_", 3) == 0)
            put_word(line, " with ", *variable);
    put_word(line, " with --setup ", target->setup);
    put_word(line, " with --client ", target->client);
    put_word(line, " with --check ", target->check);
    if (fclose(line) != 0)
        abort();
    return text;
}

static void print_job(struct terminal *out, const struct overview *overview, size_t index)
{
    const struct queued_job *job = &overview->jobs.items[index];
    const struct job_progress *progress = &job->progress;
    AUTO_FREE char *command = job->damage ? NULL : overview_command(&job->request);
    terminal_line(out, STYLE_PLAIN, "%3u  %-9s  %13s  %12s  %8zu  %s", job->number,
                  overview->states.items[index], text_count(progress->runs).text,
                  text_seconds((double)progress->time_ns / 1e9).text, progress->findings.len,
                  command ?: "?");
    const char *reason = reason_of(job);
    if (reason)
        terminal_line(out, STYLE_FAINT, "     %s%s",
                      reason == progress->ending && !progress->is_tested ? "nothing was tested: "
                                                                         : "",
                      reason);
    VEC_EACH(id, &progress->findings) {
        const struct corpus_entry *entry = find_entry(overview, *id);
        if (entry)
            terminal_line(out, entry->ignored_for ? STYLE_FAINT : STYLE_BAD, "     %s %s: %s%s",
                          failure_kind_name(entry->kind), entry->id, entry->summary,
                          entry->ignored_for ? "  [ignored]" : "");
    }
}

void overview_print(struct terminal *out, const struct overview *overview)
{
    if (overview->jobs.len)
        terminal_line(out, STYLE_STRONG, "%3s  %-9s  %13s  %12s  %8s  %s", "JOB", "STATE", "RUNS",
                      "TIME", "FINDINGS", "COMMAND");
    else
        terminal_line(out, STYLE_PLAIN, "no jobs in %s", overview->corpus_path);
    for (size_t i = 0; i < overview->jobs.len; i++)
        print_job(out, overview, i);
    terminal_line(out, STYLE_PLAIN, "%s daemon is running", overview->has_daemon ? "a" : "no");
}

static json_t *job_to_json(const struct overview *overview, size_t index)
{
    const struct queued_job *job = &overview->jobs.items[index];
    const struct job_progress *progress = &job->progress;
    AUTO_FREE char *command = job->damage ? NULL : overview_command(&job->request);
    json_t *findings = json_array();
    VEC_EACH(id, &progress->findings) {
        const struct corpus_entry *entry = find_entry(overview, *id);
        if (entry)
            json_push(findings,
                      json_pack("{ss ss so sb}", "id", entry->id, "kind",
                                failure_kind_name(entry->kind), "summary",
                                json_text(entry->summary), "ignored", entry->ignored_for != NULL));
    }
    return json_pack("{so ss so so so so sf so sf sb so}", "job", json_count(job->number), "state",
                     overview->states.items[index], "reason", json_text(reason_of(job)), "program",
                     json_text(job->request.target.path), "command", json_text(command), "runs",
                     json_count(progress->runs), "seconds", (double)progress->time_ns / 1e9,
                     "turns", json_count(progress->turns), "weight", share_weight(progress),
                     "tested", progress->is_tested, "findings", findings);
}

json_t *overview_to_json(const struct overview *overview)
{
    json_t *jobs = json_array();
    for (size_t i = 0; i < overview->jobs.len; i++)
        json_push(jobs, job_to_json(overview, i));
    return json_pack("{sb so}", "daemon", overview->has_daemon, "jobs", jobs);
}

bool overview_has_finding(const struct overview *overview)
{
    VEC_EACH(job, &overview->jobs)
        VEC_EACH(id, &job->progress.findings) {
            const struct corpus_entry *entry = find_entry(overview, *id);
            if (queued_job_is_open(job) && entry && !entry->ignored_for)
                return true;
        }
    return false;
}

bool overview_has_untested(const struct overview *overview)
{
    VEC_EACH(job, &overview->jobs)
        if (queued_job_is_open(job) && (job->progress.problem || !job->progress.is_tested))
            return true;
    return false;
}
