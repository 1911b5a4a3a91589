/* A private folder for one engine: the target's $TMPDIR, and the files that --check reads. It is
 * locked while in use, and any that a killed racefuzz left behind is removed when the next is made.
 * Once the target is known to write files, it also has an overlay for the working directory and
 * /tmp. */
#pragma once

#include "agent/abi.h"
#include "daemon/campaign/subject.h"
#include "daemon/trace/overlay.h"

struct workspace {
    char *path;
    char *scratch; /* the target's $TMPDIR */
    int lock_fd;
    string_list variables;
    VEC(char *) envp;            /* the target's, ending in NULL; the strings are borrowed */
    struct overlay *overlay;     /* for struct spawn */
    struct error why_no_overlay; /* empty while there is one, or may be */
};

MUST_USE bool workspace_create(struct workspace *workspace, const struct subject *subject,
                               struct error *err);
/* Gives it an overlay, if it has none and the machine allows one. */
void workspace_isolate(struct workspace *workspace, const struct subject *subject);
/* Tells the agent which changes to files are contained, or could be. */
void workspace_describe(const struct workspace *workspace, const struct subject *subject,
                        struct rf_shared *shared);
/* The line for a run with RF_WROTE_OUTSIDE. The caller frees it. */
char *workspace_explain_sharing(const struct workspace *workspace);

/* Puts the files back for the next run. `keeps_process` is as for overlay_discard(). */
MUST_USE bool workspace_restore(const struct workspace *workspace, bool was_written,
                                bool keeps_process, struct error *err);
/* The same, where any run may have written and no process is to go on for longer than one run. */
void workspace_clear_scratch(const struct workspace *workspace);
void workspace_remove(struct workspace *workspace);
