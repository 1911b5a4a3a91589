/* Answers a debugger's questions about a view, and returns whenever it asks for something that
 * takes an engine. The caller does that, fills in the view anew, and reports. */
#pragma once

#include "daemon/debug/call.h"

enum server_wish {
    SERVER_RESUME, /* as `resume` says */
    SERVER_RUN,    /* from the start */
    SERVER_KILL,   /* needs no report */
    SERVER_END,
};

/* For view_stop: gdb's SIGWAITING, at which it neither stops nor prints. Linux has none. */
#define SERVER_SIGNAL_WAITING NSIG

struct server {
    struct terminal *status;
    struct link *link;
    struct view view; /* with no threads once the program has ended */
    struct view_stop stop;
    struct console console;
    struct points points;
    struct packet_resume resume;
    bool is_post_mortem; /* the program cannot go on, and so stops at nothing */
    bool has_debug_registers, stops_at_holds;
    bool knows_several_threads; /* gdb keeps a thread's registers until it resumes that thread */
    bool has_prompted;          /* since the caller cleared this, a stop has reached the user */

    uint64_t selected;
    struct call call;
    packet_text reply, object;
    struct request request;
};

/* The caller sets `link`, and `view` and `stop` for the first stop. */
struct server *server_new(struct terminal *status);
enum server_wish server_serve(struct server *server);
void server_report_stop(struct server *server, struct view_stop stop);
/* The one thread that was resumed has ended. */
void server_report_none_resumed(struct server *server);
void server_report_exit(struct server *server, bool by_signal, int code);
/* Answers SERVER_RUN. */
void server_report_error(struct server *server, const char *text);
void server_cleanup(struct server **server);
