/* The least that a fork server pays for a run of counter.c: fork, the threads, exit and wait.
 * Loops for the given seconds, and prints its runs a second. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "counter.h"

static double now_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

static bool run_in_child(void)
{
    pid_t child = fork();
    if (child == 0)
        _exit(counter_run() ? 0 : 1);
    int status;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

int main(int argc, char **argv)
{
    double limit = argc == 2 ? strtod(argv[1], NULL) : 0;
    if (limit <= 0) {
        fputs("usage: fork_loop SECONDS\n", stderr);
        return 2;
    }
    double start = now_seconds(), elapsed = 0;
    long runs = 0;
    do {
        if (!run_in_child()) {
            fputs("fork_loop: cannot run the threads in a child\n", stderr);
            return 1;
        }
        runs++;
        elapsed = now_seconds() - start;
    } while (elapsed < limit);
    printf("%f\n", runs / elapsed);
    return 0;
}
