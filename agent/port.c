#include "agent/port.h"

#include "agent/run.h"

#define PORTS 65536
/* What the target is told in place of the kernel's choice. */
#define FIRST_CHOSEN_PORT 40000
#define CHOSEN_PORTS 20000

/* Entries count only in the run that they were made in, except that a port is bound to the same
 * real one again if it can be: connections that linger from earlier runs would use up the rest. */
struct link_to_port {
    uint16_t port;
    uint16_t run;
};

static COMMON struct link_to_port real_of[PORTS], virtual_of[PORTS];
static COMMON uint16_t runs;
static RUN uint16_t this_run;
static RUN uint32_t chosen;

static uint16_t current_run(void)
{
    if (!this_run && !++runs) {
        memset(real_of, 0, sizeof real_of);
        memset(virtual_of, 0, sizeof virtual_of);
        runs = 1;
    }
    return this_run = runs;
}

static void join(uint16_t port, uint16_t real)
{
    real_of[port] = (struct link_to_port){ real, current_run() };
    virtual_of[real] = (struct link_to_port){ port, current_run() };
}

/* Both tables are in the machine's order, so that neighbouring ports share a page. */
static uint16_t swap(uint16_t port)
{
    return __builtin_bswap16(port);
}

static uint16_t choose_port(void)
{
    uint16_t port;
    for (int tries = 0; port = FIRST_CHOSEN_PORT + chosen++ % CHOSEN_PORTS,
             real_of[port].run == current_run() && tries < CHOSEN_PORTS;)
        tries++;
    return port;
}

long port_bind(uint64_t fd, struct socket_address *address, uint64_t len)
{
    uint16_t port = address->port ? swap(address->port) : choose_port(), real = real_of[port].port;
    bool is_bound = real_of[port].run == current_run();
    address->port = is_bound || virtual_of[real].run != current_run() ? swap(real) : 0;
    long result = SYS(bind, fd, address, len);
    if (result == -EADDRINUSE && !is_bound) {
        address->port = 0;
        result = SYS(bind, fd, address, len);
    }
    uint32_t size = sizeof *address;
    if (result == 0 && SYS(getsockname, fd, address, &size) == 0)
        join(port, swap(address->port));
    return result;
}

static bool is_zero(const uint8_t *bytes, size_t len)
{
    while (len > 0 && !bytes[len - 1])
        len--;
    return len == 0;
}

static bool is_this_host(const struct socket_address *address)
{
    const uint8_t *v4 = address->rest, *v6 = address->rest + 4;
    if (address->family == AF_INET6 && is_zero(v6, 10) && v6[10] == 0xff && v6[11] == 0xff)
        v4 = v6 + 12;
    else if (address->family == AF_INET6)
        return is_zero(v6, 15) && v6[15] <= 1;
    return v4[0] == 127 || is_zero(v4, 4);
}

long port_make_real(struct socket_address *address)
{
    struct link_to_port link = real_of[swap(address->port)];
    if (!is_this_host(address)) {
        run_result.flags |= shared.setting.reaches_hosts ? 0 : RF_REFUSED_HOST;
        return shared.setting.reaches_hosts ? 0 : -ENETUNREACH;
    }
    if (link.run != current_run())
        return 0;
    address->port = swap(link.port);
    return 1;
}

uint16_t port_make_virtual(uint64_t where)
{
    struct {
        uint16_t family, port;
    } address;
    if (!where || !PEEK(&address, where) ||
        (address.family != AF_INET && address.family != AF_INET6) || !address.port)
        return 0;
    uint16_t real = swap(address.port);
    if (virtual_of[real].run != current_run())
        join(choose_port(), real);
    address.port = swap(virtual_of[real].port);
    POKE(where, &address);
    return virtual_of[real].port;
}

void port_note_outside(const struct socket_address *address)
{
    if (virtual_of[swap(address->port)].run != current_run())
        virtual_of[swap(address->port)] =
            (struct link_to_port){ swap(address->port), current_run() };
}
