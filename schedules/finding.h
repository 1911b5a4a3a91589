/* A finding is a confirmed failure, its explanation, and all that is needed to run it again.
 * Every string is owned by the finding and may hold any bytes but NUL. */
#pragma once

#include "schedules/coverage.h"
#include "schedules/schedule.h"
#include "schedules/target.h"

enum failure_kind {
    FAILURE_NONE,
    FAILURE_ASSERT,
    FAILURE_CRASH,
    FAILURE_HEAP,
    FAILURE_DEADLOCK,
    FAILURE_HANG,
    FAILURE_SANITIZER,
    FAILURE_EXIT,
    FAILURE_CHECK,
};

struct frame {
    char *function, *file; /* NULL when unknown */
    uint32_t line;         /* 0 when unknown */
    char *module;          /* base name; NULL outside any module */
    uint64_t offset;
    bool inlined; /* into the next frame */
    bool runtime; /* in libc, the loader, or a language's standard library or its headers */
};

typedef VEC(struct frame) call_stack; /* innermost first */

/* A thread at a place. */
struct place {
    thread_id thread;
    call_stack stack;
    /* In `threads` the state: "crashed", "running", "held", "blocked", "spinning", "exiting".
     * Elsewhere NULL. */
    char *state;
    /* For people: "reads store[5]", "waits for `lock`, held by T2". May be NULL. */
    char *detail;
};

struct explained_slowdown {
    struct place held;
    bool was_overtaken;
    struct place overtaken_by;
};

/* How threads are paced between slowdowns. All but the first are the live engine's. */
enum pace {
    PACE_SERIAL,
    PACE_TURNS,  /* delays at births and releases keep real threads close to the base policy */
    PACE_FREE,   /* the kernel alone decides */
    PACE_SERVED, /* the same, under outside traffic, and every arrival at a slowdown is held */
    PACE_COUNT,
};

#define FINDING_MAX_SPANS 2048

enum span_state { SPAN_RUNNING, SPAN_WAITING, SPAN_BLOCKED, SPAN_HELD, SPAN_STATE_COUNT };

/* What a real thread did for a while. SPAN_WAITING is for a processor. */
struct thread_span {
    thread_id thread;
    enum span_state state;
    uint64_t start_ns, end_ns; /* from the start of the run */
};

struct finding {
    char id[9]; /* hex; the same for the same bug in the same program */
    enum failure_kind kind;
    /* What makes two failures the same on replay: the kind and, where there is one, the site. */
    uint64_t signature;
    char *summary; /* "SIGSEGV reading 0x0 in kv_get" */
    uint64_t first_run;
    double first_seconds;
    uint32_t tried, reproduced;
    enum pace pace;
    uint32_t live_tried, live_reproduced; /* a serial finding's second opinion */
    VEC(struct explained_slowdown) slowdowns;
    VEC(struct place) steps;   /* the few operations that matter, in the order that they ran */
    VEC(struct place) threads; /* at the failure; the failing thread first */
    char *output;              /* the end of what the program wrote, or NULL */
    VEC(struct thread_span)
    spans;                     /* the last before the failure, in any order; live findings only */
    coverage_history coverage; /* of the search, up to the finding; may be empty */
    struct schedule schedule;
    struct target target;
    /* This process found it, so its source paths are nobody's invention. Never stored. */
    bool is_firsthand;
};

const char *failure_kind_name(enum failure_kind kind);
/* FAILURE_NONE if no failure has this name. */
enum failure_kind failure_kind_named(const char *name);
const char *span_state_name(enum span_state state);
/* Whether `text` is eight lower-case hex digits. */
bool finding_id_is_valid(const char *text);
/* The innermost frame of the program's own code, else the innermost frame, else NULL. */
const struct frame *call_stack_own_frame(const call_stack *stack);
/* The name in that frame, or NULL. `place` may be NULL. */
const char *place_own_function(const struct place *place);
/* The own frame of the failing thread, or NULL. */
const struct frame *finding_own_frame(const struct finding *finding);
/* The part of its replays that reproduced it; 0 if there were none. */
double finding_replay_rate(const struct finding *finding);
/* `to` is overwritten. */
void call_stack_copy(call_stack *to, const call_stack *from);
void call_stack_free(call_stack *stack);
void place_free(struct place *place);
void finding_free(struct finding *finding);
