/* A private folder for one engine: the target's $TMPDIR, and the files that --check reads. It is
 * locked while in use, and any that a killed racefuzz left behind is removed when the next is made.
 */
#pragma once

#include "daemon/campaign/subject.h"

struct workspace {
    char *path;
    char *scratch; /* the target's $TMPDIR */
    int lock_fd;
    string_list variables;
    VEC(char *) envp; /* the target's, ending in NULL; the strings are borrowed */
};

MUST_USE bool workspace_create(struct workspace *workspace, const struct subject *subject,
                               struct error *err);
void workspace_clear_scratch(const struct workspace *workspace);
void workspace_remove(struct workspace *workspace);
