/* Every thread at the moment of a failure. Threads with the same stack share one copy of it, and
 * frames inside the runtime are folded down to the call made and the place reached. */
#pragma once

#include "daemon/report/terminal.h"
#include "schedules/finding.h"

/* Threads that differ in nothing but their names. */
struct crowd {
    const struct place *place; /* of the first */
    VEC(thread_id) threads;
    size_t stack; /* the same for crowds with the same stack, which are next to each other */
};

typedef VEC(struct crowd) crowd_list;

/* A frame, or `folded` frames of one `kind`. */
struct stack_row {
    const struct frame *frame;
    size_t folded;
    const char *kind; /* "runtime", "identical" or "more" */
};

typedef VEC(struct stack_row) stack_rows;

/* The failing thread's comes first. */
crowd_list stacks_crowds(const struct finding *finding);
void crowd_list_free(crowd_list *crowds);
/* "T1, T2 and 97 more", for free(). */
char *crowd_names(const struct crowd *crowd);
/* For VEC_FREE(). */
stack_rows stacks_fold(const call_stack *stack);

/* Starts with a blank line, or prints nothing. */
void stacks_print(struct terminal *out, const struct finding *finding);
