/* Correct programs that depend on something that the serial engine answers otherwise. */
#include <fcntl.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "../scenario.h"

static void *do_nothing(void *unused)
{
    return unused;
}

SCENARIO(owner_of_a_descriptor)
{
    int ends[2];
    run_threads(2, do_nothing);
    CHECK(pipe(ends) == 0 && fcntl(ends[0], F_SETOWN, getpid()) == 0);
    CHECK(fcntl(ends[0], F_GETOWN) == getpid());
}

SCENARIO(many_signal_descriptors)
{
    sigset_t none;
    sigemptyset(&none);
    run_threads(2, do_nothing);
    for (int i = 0; i < 100; i++)
        CHECK(signalfd(-1, &none, 0) >= 0);
}

SCENARIO(state_of_a_child)
{
    char path[64];
    pid_t child = fork();
    if (child == 0)
        pause();
    snprintf(path, sizeof path, "/proc/%d/cmdline", child);
    CHECK(open(path, O_RDONLY) >= 0);
    snprintf(path, sizeof path, "/proc/%d/stat", child);
    CHECK(open(path, O_RDONLY) >= 0);
    CHECK(kill(child, SIGKILL) == 0 && wait(NULL) == child);
}
