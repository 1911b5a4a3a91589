/* Following a guest's loader: each library is given its one address, and its patches as it is
 * mapped. */
#pragma once

#include "daemon/trace/guest.h"

/* Where `size` bytes of the file open as `fd` should go, or with -1, room that is reserved before
 * the file is named. 0 for anywhere. */
remote_addr loading_place(struct guest *guest, struct member *member, int fd, uint64_t size);
/* A file that is not an ELF module, or is somewhere it cannot be shared, is code like a JIT's: it
 * runs, but has no sites. */
void loading_note_mapped(struct guest *guest, struct member *member, remote_addr address, int fd,
                         uint64_t file_offset);
/* The member has the module at this bias. NULL if that cannot be. */
struct loaded *loading_add(struct guest *guest, struct member *member, const struct module *module,
                           uint64_t bias);
