/* Making connections, and what reading and writing need to know about sockets. */
#pragma once

#include "agent/port.h"

/* The kernel's headers leave these to libc. */
enum {
    MSG_PEEK = 0x2,
    MSG_DONTWAIT = 0x40,
    MSG_WAITALL = 0x100,
    MSG_NOSIGNAL = 0x4000,
    MSG_WAITFORONE = 0x10000
};

struct message { /* struct msghdr */
    uint64_t name, name_len, vector, count, control, control_len, flags;
};

/* When a wait for `events` that begins now times out: SO_RCVTIMEO or SO_SNDTIMEO. */
uint64_t socket_deadline(uint64_t fd, short events);
bool socket_is_stream(uint64_t fd);
/* Where a sending call's arguments point once its address has been made real. */
struct destination {
    struct socket_address address;
    struct message message;
};

/* Returns 0, or a negative errno if the call's destination may not be reached. */
long socket_redirect(struct call *call, struct destination *destination);
/* After a receiving call: sees to the sender's address, and the descriptors that came. */
void socket_note_received(const struct call *call);
bool socket_has_connected(void);
/* Whether a process that is not part of the run may send it something. */
bool socket_has_outside_peer(void);

long on_bind(struct call *call);
long on_listen(struct call *call);
long on_getsockname(struct call *call);
long on_getsockopt(struct call *call);
long on_connect(struct call *call);
long on_accept(struct call *call);
