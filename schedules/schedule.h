/* A schedule is a list of slowdowns and the setting in which they mean what they do.
 *
 * Between slowdowns the base policy decides, and it is versioned with the format: a thread runs
 * until it blocks, yields or ends; new and woken threads join the back of one queue; when a hold's
 * condition comes true the held thread runs at once, ahead of the one that it interrupts; when
 * nothing else can run the oldest hold ends. */
#pragma once

#include "schedules/site.h"
#include "schedules/thread_id.h"

#define SCHEDULE_FORMAT 1
#define SCHEDULE_MAX_SLOWDOWNS 4096
#define SCHEDULE_MAX_MODULES 1024
#define SCHEDULE_MAX_DEATHS 4096
#define SCHEDULE_MAX_SITES 256 /* of yield sites, and of checked sites */

/* A thread's n-th arrival at a site, counted from 1 and from the process's first thread or timer.
 */
struct point {
    thread_id thread;
    site_id site;
    uint64_t arrival;
};

enum until {
    UNTIL_IDLE,    /* nothing else can run; `other` is all zero */
    UNTIL_PASSES,  /* `other` has executed its instruction */
    UNTIL_ARRIVES, /* `other` is about to execute its instruction */
    UNTIL_STOPS,   /* other.thread blocks, yields or ends for the other.arrival-th time; no site */
};

struct slowdown {
    struct point at; /* THREAD_ANY holds every thread but other.thread */
    enum until until;
    struct point other; /* THREAD_ANY is whichever thread gets there first */
    uint64_t limit_ns;  /* the hold ends after this much virtual time, whatever `until` says */
    /* Store buffering, or all zero: this earlier store by the held thread stays invisible to the
     * others until the hold ends. `buffered.thread` is `at.thread`. */
    struct point buffered;
};

/* A thread goes to the back of the queue on every `period`-th arrival here. */
struct yield_site {
    site_id site;
    uint64_t period;  /* at least 1 */
    uint64_t tick_ns; /* virtual time that each such yield adds */
};

/* What all the schedules of one search share. */
struct setting {
    uint64_t seed;          /* of the random bytes that the target sees */
    uint64_t epoch_s;       /* the Unix time at which the target's clock starts */
    uint64_t tick_ns;       /* virtual time that a system call adds; at least 1 */
    uint64_t time_limit_ns; /* past this virtual time, only periodic wake-ups are a hang; 0: none */
    uint64_t cpu_features;  /* a digest of the CPU features that choose libc's routines */
    VEC(struct yield_site) yields;
    VEC(thread_id) deaths; /* of child processes, which may crash: they do with no slowdown too */
};

/* What differs from run to run. */
struct plan {
    VEC(struct slowdown) slowdowns;
    VEC(site_id) checked; /* every access here is checked against the freed heap objects */
};

/* What tells a site's instruction from others in another build. All zero when unknown. */
struct landmark {
    char *symbol;        /* of the function whose code it is in, after inlining; or NULL */
    uint32_t size;       /* of that code */
    uint32_t index;      /* among its instructions */
    uint32_t first_line; /* the lowest that it has of the label's function, or 0 */
    uint64_t code;       /* a hash of the instructions, less addresses and constants */
    uint64_t nearby;     /* a byte for the form of each of the eight around the site */
};

/* Where a site is in the source. It does not affect a run. */
struct site_label {
    site_id site;
    char *function, *file; /* NULL when unknown */
    uint32_t line;         /* 0 when unknown */
    struct landmark landmark;
};

struct schedule {
    module_table modules;
    struct setting setting;
    struct plan plan;
    VEC(struct site_label) labels; /* sorted by site; a site may have none */
};

typedef VEC(struct schedule) schedule_list;
typedef VEC(site_id *) site_slots;

/* The copies reuse the storage of `to`, which must be zeroed or in use. */
void plan_copy(struct plan *to, const struct plan *from);
void setting_copy(struct setting *to, const struct setting *from);
void plan_free(struct plan *plan);
void setting_free(struct setting *setting);
void schedule_free(struct schedule *schedule);
void schedule_list_free(schedule_list *list);

/* Builds a schedule that stands alone: it keeps only those of `modules` that it uses, so its
 * site ids differ from the given ones. `to` is overwritten. It gets one empty label for each of its
 * sites, for the caller to fill in with strings that the schedule then owns. */
void schedule_assemble(struct schedule *to, const module_table *modules,
                       const struct setting *setting, const struct plan *plan);
/* Every place in the schedule that holds a site, or 0. Valid while its lists stay as they are. */
void schedule_list_sites(struct schedule *schedule, site_slots *slots);
void site_label_free(struct site_label *label);
/* The label of `site`, which is added if it is new. Valid until the next new label. */
struct site_label *schedule_label(struct schedule *schedule, site_id site);
/* NULL if the site has none. */
const struct site_label *schedule_find_label(const struct schedule *schedule, site_id site);
