/* The connection to one debugger, over a Unix socket: either a gdb that racefuzz starts, for which
 * the socket has no name at all, or the user's own. A debugger that goes away is no error. */
#pragma once

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#include "daemon/debug/debug_wishes.h"
#include "daemon/debug/packet.h"

struct link {
    const atomic_bool *stop;
    bool is_open, acknowledges;
    bool has_interrupt; /* Ctrl-C has come, until the caller clears this */
    int fd, listener;
    packet_text sent; /* the last packet */
    uint8_t input[4096];
    size_t input_at, input_len;
    struct packet_reader reader;
    /* gdb is the child of a thread of its own, since a tracer waits for all of its children. */
    VEC(char *) arguments;
    bool spares_stdout;
    int handle; /* by which gdb reaches the socket */
    pthread_t keeper;
    _Atomic pid_t gdb;
    int spawn_errno, gdb_status;
    struct sigaction on_interrupt;
};

/* Returns once the debugger has connected, or `stop` is set. gdb opens `program`. */
MUST_USE struct link *link_new(const struct debug_wishes *wishes, const char *program,
                               const atomic_bool *stop, struct error *err);
/* Waits for a gdb that was started to end. */
void link_cleanup(struct link **link);

/* Waits for a packet, which is then in `reader`. False once the link is closed. */
bool link_receive(struct link *link);
void link_send(struct link *link, const char *body, size_t len);
/* Without waiting: whether there is an interrupt, or the link has closed. */
bool link_is_interrupted(struct link *link);
