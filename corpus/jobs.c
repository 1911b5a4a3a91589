/* The `jobs` table. */
#include <fcntl.h>
#include <sys/stat.h>

#include "corpus/job_json.h"
#include "corpus/transaction.h"

/* Names the file itself. Renaming it keeps the name; no copy has it, and nobody who only sends a
 * file can choose it. */
static char *find_home(const struct corpus *corpus, struct error *err)
{
    struct statx status = { 0 };
    if (statx(AT_FDCWD, corpus->path, 0, STATX_INO | STATX_BTIME, &status) != 0) {
        error_set_errno(err, "cannot open corpus %s", corpus->name);
        return NULL;
    }
    struct statx_timestamp birth =
        status.stx_mask & STATX_BTIME ? status.stx_btime : (struct statx_timestamp){ 0 };
    return must_format("%llu %lld.%09u", status.stx_ino, birth.tv_sec, birth.tv_nsec);
}

/* One bad row must not stop the other jobs. */
static bool add_job(const struct corpus *corpus, sqlite3_stmt *row, void *list, struct error *err)
{
    (void)corpus;
    struct queued_job *job =
        VEC_PUSH((job_list *)list, (struct queued_job){
                                       .number = (uint32_t)sqlite3_column_int(row, 0),
                                       .is_cancelled = sqlite3_column_int(row, 1),
                                       .is_foreign = !sqlite3_column_int(row, 2),
                                   });
    if (!job_progress_from_text(transaction_column_text(row, 4), &job->progress, err) ||
        !job_request_from_text(transaction_column_text(row, 3), &job->request, err))
        job->damage = must_strdup(err->text);
    return true;
}

/* `only` is a number, or 0 for all. */
static bool select_jobs(struct transaction *t, uint32_t only, job_list *jobs, struct error *err)
{
    static const char sql[] = "SELECT number, is_cancelled, home = ?, request, progress FROM jobs"
                              " WHERE number BETWEEN ? AND ? ORDER BY number";
    AUTO_FREE char *home = find_home(t->corpus, err);
    AUTO_STATEMENT sqlite3_stmt *query = home ? transaction_prepare(t, sql, err) : NULL;
    if (!query)
        return false;
    transaction_bind_text(query, 1, home);
    transaction_bind_count(query, 2, only ?: 1);
    transaction_bind_count(query, 3, only ?: INT32_MAX);
    return transaction_each_row(t, query, add_job, jobs, err);
}

static bool load_jobs(struct corpus *corpus, uint32_t only, job_list *jobs, struct error *err)
{
    *jobs = (job_list){ 0 };
    AUTO_TRANSACTION struct transaction t = { 0 };
    if (transaction_begin_read(&t, corpus, err) && (t.is_empty || select_jobs(&t, only, jobs, err)))
        return true;
    job_list_free(jobs);
    return false;
}

bool corpus_load_jobs(struct corpus *corpus, job_list *jobs, struct error *err)
{
    return load_jobs(corpus, 0, jobs, err);
}

bool corpus_load_job(struct corpus *corpus, uint32_t number, struct queued_job *job,
                     struct error *err)
{
    AUTO_VEC job_list jobs = { 0 };
    bool loaded = load_jobs(corpus, number, &jobs, err);
    *job = jobs.len ? jobs.items[0] : (struct queued_job){ 0 };
    return loaded;
}

/* `text` is ?2, unless it is NULL. */
static bool change_job(struct transaction *t, const char *sql, uint32_t number, const char *text,
                       struct error *err)
{
    AUTO_STATEMENT sqlite3_stmt *change = transaction_prepare(t, sql, err);
    if (!change)
        return false;
    transaction_bind_count(change, 1, number);
    if (text)
        transaction_bind_text(change, 2, text);
    return transaction_run(t, change, err);
}

/* Which variables a shell happens to have makes no other job. */
static json_t *essence_of(const struct job_request *request)
{
    json_t *json = job_request_to_json(request);
    json_object_del(json_object_get(json, "target"), "env_names");
    return json;
}

static const struct queued_job *find_twin(const job_list *jobs, const struct job_request *request)
{
    json_auto_t *wanted = essence_of(request);
    VEC_EACH(job, jobs) {
        if (job->damage || strcmp(job->request.target.path, request->target.path) != 0)
            continue;
        json_auto_t *other = essence_of(&job->request);
        if (json_equal(wanted, other))
            return job;
    }
    return NULL;
}

static bool insert_job(struct transaction *t, uint32_t number, const char *request,
                       struct error *err)
{
    static const char sql[] = "INSERT INTO jobs (number, home, is_cancelled, request, progress)"
                              " VALUES (?, ?, 0, ?, ?)";
    json_auto_t *json = job_progress_to_json(&(struct job_progress){ 0 });
    AUTO_FREE char *progress = json_to_text(json);
    AUTO_FREE char *home = find_home(t->corpus, err);
    AUTO_STATEMENT sqlite3_stmt *insert = home ? transaction_prepare(t, sql, err) : NULL;
    if (!insert)
        return false;
    transaction_bind_count(insert, 1, number);
    transaction_bind_text(insert, 2, home);
    transaction_bind_text(insert, 3, request);
    transaction_bind_text(insert, 4, progress);
    return transaction_run(t, insert, err);
}

bool corpus_submit_job(struct corpus *corpus, const struct job_request *request, uint32_t *number,
                       bool *is_new, struct error *err)
{
    json_auto_t *json = job_request_to_json(request);
    AUTO_FREE char *document = json_to_text(json);
    AUTO(job_request_free) struct job_request read_back = { 0 };
    if (!job_request_from_text(document, &read_back, err))
        return fail_while(err, "cannot store the job in %s", corpus->name);
    AUTO(job_list_free) job_list jobs = { 0 };
    AUTO_TRANSACTION struct transaction t = { 0 };
    if (!transaction_begin_write(&t, corpus, err) || !select_jobs(&t, 0, &jobs, err))
        return false;
    const struct queued_job *twin = find_twin(&jobs, request);
    *is_new = !twin || twin->is_cancelled || twin->is_foreign || twin->progress.ending;
    if (!*is_new) {
        *number = twin->number;
        return true;
    }
    *number = jobs.len ? jobs.items[jobs.len - 1].number + 1 : 1;
    if (*number > INT32_MAX)
        return fail(err, "corpus %s has used up its job numbers", corpus->name);
    return (!twin ||
            change_job(&t, "DELETE FROM jobs WHERE number = ?", twin->number, NULL, err)) &&
           insert_job(&t, *number, document, err) && transaction_commit(&t, err);
}

bool corpus_cancel_jobs(struct corpus *corpus, const uint32_t *numbers, size_t count,
                        struct error *err)
{
    AUTO_TRANSACTION struct transaction t = { 0 };
    if (!transaction_begin_write(&t, corpus, err))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (!change_job(&t, "UPDATE jobs SET is_cancelled = 1 WHERE number = ?", numbers[i], NULL,
                        err))
            return false;
        if (!sqlite3_changes(t.db))
            return fail(err, "corpus %s has no job %u", corpus->name, numbers[i]);
    }
    return transaction_commit(&t, err);
}

bool corpus_save_job(struct corpus *corpus, uint32_t number, const struct job_progress *progress,
                     struct error *err)
{
    json_auto_t *json = job_progress_to_json(progress);
    AUTO_FREE char *document = json_to_text(json);
    AUTO_TRANSACTION struct transaction t = { 0 };
    return transaction_begin_write(&t, corpus, err) &&
           change_job(&t, "UPDATE jobs SET progress = ?2 WHERE number = ?1", number, document,
                      err) &&
           transaction_commit(&t, err);
}

void queued_job_free(struct queued_job *job)
{
    job_request_free(&job->request);
    job_progress_free(&job->progress);
    free(TAKE_PTR(job->damage));
}

void job_list_free(job_list *jobs)
{
    VEC_EACH(job, jobs)
        queued_job_free(job);
    VEC_FREE(jobs);
}
