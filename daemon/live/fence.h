/* The live engine's seccomp filter. Nothing is emulated: a few calls stop so that the supervisor
 * can take note of them, or refuse those that would reach outside the run. It guards against
 * accidents, not against a hostile program. */
#pragma once

#include <linux/filter.h>

#include "daemon/trace/tracee.h"
#include "schedules/base/map.h"
#include "schedules/base/memory.h"

typedef VEC(struct sock_filter) fence_program;

/* `watches_files`: calls that change files by name, or their attributes, stop too. */
MUST_USE bool fence_build(fence_program *program, bool allows_other_hosts, bool watches_files,
                          struct error *err);
/* Whether a call that has stopped is one of those. */
bool fence_changes_files(long call);

/* For a thread stopped at a call: 0 to let it through, or the errno to refuse it with, and then
 * `why` is for the user. `members` has the id of every thread and process that the run has made. */
int fence_judge(const struct tracee *thread, const struct user_regs_struct *regs,
                const struct map *members, struct error *why);
/* What a socket of the process is bound to, as "127.0.0.1:80" or a path. The caller frees it. */
char *fence_name_socket(const struct tracee *thread, int fd);
