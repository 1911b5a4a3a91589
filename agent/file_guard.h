/* Where the target's changes to files land: in its scratch folder, in a folder that an overlay
 * covers, or elsewhere. The kernel resolves each name, so links and directory descriptors count. A
 * run that has no overlay yet ends before the first change that one would have caught. */
#pragma once

#include "agent/sys.h"

enum change {
    CHANGE_ENTRY,   /* a link at the end of the name is itself what changes */
    CHANGE_FILE,    /* it is followed */
    CHANGE_BY_OPEN, /* likewise, and nothing changes in a FIFO */
};

/* Call before changing the file that `name` leads to from the descriptor `directory`; an empty name
 * is that descriptor's own file. `name` is NULL if it could not be read whole. */
void file_guard_change(int directory, const char *name, enum change change);
/* Call before opening a file only to read it. */
void file_guard_read(const char *name);
/* Watches the result of a call that names files for failures that the overlay caused. */
long file_guard_result(const struct call *call, long result);

void file_guard_note_snapshot(void);
/* The overlay may have been replaced since the last run. */
void file_guard_rewind(void);

/* fchmod and the like, which need no descriptor that is open for writing. */
long on_change_attributes(struct call *call);
