#include "corpus/corpus.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#include "corpus/transaction.h"

#define JOURNAL_SUFFIX "-journal"

/* Links are resolved where they can be, because the journal goes beside the file itself. */
static char *absolute_path(const char *name, struct error *err)
{
    char *resolved = realpath(name, NULL);
    if (resolved)
        return resolved;
    if (name[0] == '/')
        return must_strdup(name);
    AUTO_FREE char *directory = getcwd(NULL, 0);
    if (!directory) {
        error_set_errno(err, "cannot open corpus %s: current directory", name);
        return NULL;
    }
    return must_format("%s/%s", directory, name);
}

static bool check_path_length(const struct corpus *corpus, struct error *err)
{
    size_t max_path = (size_t)sqlite3_vfs_find(NULL)->mxPathname;
    if (strlen(corpus->path) + strlen(JOURNAL_SUFFIX) > max_path ||
        strlen(strrchr(corpus->path, '/') + 1) + strlen(JOURNAL_SUFFIX) > NAME_MAX)
        return fail(err, "the path is too long for SQLite: corpus %s", corpus->name);
    return true;
}

/* Says now what would otherwise come out at the first finding, perhaps hours later. */
static bool check_writable(const struct corpus *corpus, struct error *err)
{
    if (faccessat(AT_FDCWD, corpus->path, W_OK, AT_EACCESS) != 0 && errno != ENOENT)
        return fail_errno(err, "cannot write corpus %s", corpus->name);
    /* An existing file needs its folder too, for the journal. */
    int folder_len = (int)(strrchr(corpus->path, '/') + 1 - corpus->path);
    AUTO_FREE char *folder = must_format("%.*s", folder_len, corpus->path);
    if (faccessat(AT_FDCWD, folder, W_OK | X_OK, AT_EACCESS) != 0)
        return fail_errno(err, "cannot write corpus %s: folder %s", corpus->name, folder);
    return true;
}

struct corpus *corpus_open(const char *path, enum corpus_access access, struct error *err)
{
    if (!*path) {
        error_set(err, "the name of the corpus is empty");
        return NULL;
    }
    AUTO(corpus_cleanup) struct corpus *corpus = must_alloc(1, sizeof *corpus);
    *corpus = (struct corpus){ must_strdup(path), absolute_path(path, err), access };
    AUTO_TRANSACTION struct transaction check = { 0 };
    if (!corpus->path || !check_path_length(corpus, err) ||
        !transaction_begin_read(&check, corpus, err) ||
        (access == CORPUS_WRITE && !check_writable(corpus, err)))
        return NULL;
    return TAKE_PTR(corpus);
}

void corpus_close(struct corpus *corpus)
{
    if (!corpus)
        return;
    free(corpus->name);
    free(corpus->path);
    free(corpus);
}

void corpus_cleanup(struct corpus **corpus)
{
    corpus_close(TAKE_PTR(*corpus));
}
