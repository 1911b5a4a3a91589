/* The daemon's loop. It reads the jobs from the corpus again and again, and gives the cores out in
 * turns. It has one thread and never touches a target: each turn is a child process. */
#pragma once

#include <stdatomic.h>

#include "corpus/corpus.h"
#include "daemon/report/terminal.h"

struct queue_options {
    const char *corpus_path;
    struct corpus *corpus;
    struct terminal *log;
    const atomic_bool *stop; /* set by SIGTERM, in a turn too */
    uint32_t cores;
    uint64_t slice_ns;
    uint64_t time_ns; /* 0: no limit */
    bool until_idle;
};

/* Returns once every turn has ended. Nothing that goes wrong meanwhile ends it: that is logged. */
void queue_serve(const struct queue_options *options);
