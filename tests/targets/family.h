/* For scenarios that make processes. */
#pragma once

#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "scenario.h"

#define SELF "/proc/self/exe"

/* The child exits 0 when `routine` returns. */
static inline pid_t spawn(void (*routine)(void))
{
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        routine();
        _exit(0);
    }
    return child;
}

static inline int reap(pid_t child)
{
    int status;
    CHECK(waitpid(child, &status, 0) == child);
    return status;
}

static inline void run_children(int count, void (*routine)(void))
{
    pid_t children[count];
    for (int i = 0; i < count; i++)
        children[i] = spawn(routine);
    for (int i = 0; i < count; i++)
        CHECK(reap(children[i]) == 0);
}

/* Starts this program again, in the given scenario. */
__attribute__((noreturn)) static inline void become(const char *scenario)
{
    execl(SELF, "again", scenario, NULL);
    check_failed("execl", __LINE__);
}

/* With an `fd` of -1 the memory is anonymous. */
static inline void *map_shared(size_t size, int fd)
{
    void *memory =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

static inline sigset_t block_signal(int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    CHECK(sigprocmask(SIG_BLOCK, &set, NULL) == 0);
    return set;
}

static inline void put_byte(int fd, char byte)
{
    CHECK(write(fd, &byte, 1) == 1);
}

/* EOF at the end. */
static inline int get_byte(int fd)
{
    char byte;
    ssize_t got = read(fd, &byte, 1);
    CHECK(got >= 0);
    return got ? byte : EOF;
}
