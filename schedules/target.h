/* What to run and what counts as its failure. This is stored with every finding, so it holds no
 * environment values beyond those that the user gave and the few that target_env_is_stored() names.
 */
#pragma once

#include <stdint.h>

#include "schedules/base/memory.h"

#define TARGET_MAX_CPUS 1024 /* as many as a cpu_set_t holds */

typedef VEC(char *) string_list;

struct target {
    char *path; /* absolute */
    char *directory;
    string_list argv;
    string_list env;       /* "K=V": stored, and set in every run */
    string_list env_names; /* the other variables, in order; their values come from the caller */
    char *stdin_path;      /* absolute, or NULL for an empty input */
    char *only;            /* a glob for the programs to perturb, or NULL for all */
    bool network_host;     /* other hosts may be reached */
    char *setup, *check, *client; /* shell commands, or NULL */
    char *fail_on;                /* a POSIX extended regular expression, or NULL */
    bool ok_exit[256];
    uint64_t timeout_ns; /* real time for one run; 0: chosen from the length of a plain run */
    uint64_t max_stall_ns;
    uint32_t cpus;
};

/* Whether a variable's value is kept: those that decide which code is loaded, or its locale. */
bool target_env_is_stored(const char *name);
/* Fills `env` and `env_names` from `environment`. Entries already in `env` win. */
void target_capture_env(struct target *target, char *const *environment);
/* The environment of a run, as "K=V". It always has the same names in the same order, because a
 * schedule may count arrivals inside getenv(): a name that `environment` lacks leaves the
 * placeholder "NAME~=", and one that the target was not found with is dropped. `out` is
 * overwritten, and does not end with NULL. */
void target_build_env(const struct target *target, char *const *environment, string_list *out);

/* `to` is overwritten. */
void target_copy(struct target *to, const struct target *from);
void target_free(struct target *target);
void string_list_free(string_list *list);
