/* The target's ports are not the machine's. Each one that it binds stands for a port that the
 * kernel chose for this worker, and every address that it is shown has its own number again. So no
 * two workers collide, nothing outside connects by accident, and each run sees the same numbers. */
#pragma once

#include "agent/sys.h"

enum { AF_UNIX = 1, AF_INET = 2, AF_INET6 = 10 };

/* Room for any struct sockaddr. */
struct socket_address {
    uint16_t family;
    uint16_t port; /* in network order */
    uint8_t rest[124];
};

static inline bool port_is_internet(const struct socket_address *address)
{
    return address->family == AF_INET || address->family == AF_INET6;
}

long port_bind(uint64_t fd, struct socket_address *address, uint64_t len);
/* For connecting or sending. Returns 1 if it names one of the run's ports, 0 if something else on
 * this machine, and a negative errno if it may not be reached. */
long port_make_real(struct socket_address *address);
/* Rewrites an address that the kernel has given the target. Returns its port then, or 0. */
uint16_t port_make_virtual(uint64_t address);
/* The target has reached something outside the run at this address, whose port is to be shown as it
 * is. */
void port_note_outside(const struct socket_address *address);
