/* The small things that every part of the daemon asks of the system: descriptors, the clock and a
 * place for scratch files. */
#pragma once

#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* An address in the target. Never a pointer. */
typedef uint64_t remote_addr;

static inline void cleanup_close(const int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    errno = saved;
}

#define AUTO_CLOSE __attribute__((cleanup(cleanup_close)))
#define TAKE_FD(fd)        \
    ({                     \
        int taken_ = (fd); \
        (fd) = -1;         \
        taken_;            \
    })

static inline uint64_t os_to_ns(struct timespec time)
{
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static inline uint64_t os_clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return os_to_ns(now);
}

static inline uint64_t os_now_ns(void)
{
    return os_clock_ns(CLOCK_MONOTONIC);
}

/* Absolute, since targets run in other directories. */
static inline const char *os_temporary_folder(void)
{
    const char *given = getenv("TMPDIR");
    return given && *given == '/' ? given : "/tmp";
}
