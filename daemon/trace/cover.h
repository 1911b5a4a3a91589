/* The overlay mounts over one folder. Only for a process in a mount namespace of its own, whose
 * working directory is a tmpfs for the upper layers.
 *
 * The kernel does not allow an upper layer to change under a mounted overlay. So changes are undone
 * through the mount where they are mere additions, and otherwise by mounting a new overlay. */
#pragma once

#include <stdint.h>

#include "schedules/base/error.h"

/* What all the covers of a namespace share. */
struct cover_setting {
    const char *directory; /* where the target works */
    const char *spared;    /* a folder that stays the real one */
    int spared_fd;
    /* The machine's own root, who can set trusted.* attributes and copy up anyone's files. */
    bool is_trusted;
    uint64_t layers_made;
};

struct layer {
    char name[24];
    int upper_fd, merged_fd;
    uint32_t mode;
};

struct cover {
    struct cover_setting *setting;
    const char *path;
    int lower_fd;
    struct layer layers[2];
    int depth;
};

/* `path` is absolute, free of links, and borrowed. */
MUST_USE bool cover_mount(struct cover *cover, const char *path, struct cover_setting *setting,
                          struct error *err);
/* Makes the folder look as it first did. With `keeps_first` the first mount is hidden, not removed:
 * a process that was started in it would otherwise lose the names of its program and libraries. */
MUST_USE bool cover_discard(struct cover *cover, bool keeps_first, struct error *err);
