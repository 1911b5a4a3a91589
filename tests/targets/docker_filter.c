/* docker_filter [--no-ptrace] PROGRAM [ARG...]
 *
 * Runs a program without the system calls that Docker's default seccomp profile refuses and that
 * racefuzz could have a use for. With --no-ptrace it also loses ptrace, as in stricter sandboxes.
 * Build with -D_GNU_SOURCE and -lseccomp. */
#include <errno.h>
#include <sched.h>
#include <seccomp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/personality.h>
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define FAILED 125
#define QUERY_BIT (1U << 31) /* set only in 0xffffffff, which asks for the current personality */

static void must(int result, const char *what)
{
    if (result < 0) {
        fprintf(stderr, "docker_filter: %s: %s\n", what, strerror(-result));
        exit(FAILED);
    }
}

static void refuse(scmp_filter_ctx filter, int call, int error)
{
    must(seccomp_rule_add(filter, SCMP_ACT_ERRNO(error), call, 0), "adding a rule");
}

/* When the first argument, under `mask`, is `value`. */
static void refuse_flags(scmp_filter_ctx filter, int call, scmp_datum_t mask, scmp_datum_t value)
{
    must(seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), call, 1,
                          SCMP_A0(SCMP_CMP_MASKED_EQ, mask, value)),
         "adding a rule");
}

static void confine(bool keeps_ptrace)
{
    static const int refused[] = {
        SCMP_SYS(unshare), SCMP_SYS(setns),       SCMP_SYS(mount),           SCMP_SYS(umount2),
        SCMP_SYS(bpf),     SCMP_SYS(userfaultfd), SCMP_SYS(perf_event_open), SCMP_SYS(pivot_root),
        SCMP_SYS(kcmp),    SCMP_SYS(pidfd_getfd), SCMP_SYS(io_uring_setup),
    };
    static const unsigned namespaces[] = { CLONE_NEWNS,    CLONE_NEWUTS, CLONE_NEWIPC,
                                           CLONE_NEWUSER,  CLONE_NEWPID, CLONE_NEWNET,
                                           CLONE_NEWCGROUP };
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    must(filter ? 0 : -ENOMEM, "making a filter");
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        refuse(filter, refused[i], EPERM);
    for (size_t i = 0; i < COUNT_OF(namespaces); i++)
        refuse_flags(filter, SCMP_SYS(clone), namespaces[i], namespaces[i]);
    refuse_flags(filter, SCMP_SYS(personality), ADDR_NO_RANDOMIZE | QUERY_BIT, ADDR_NO_RANDOMIZE);
    refuse(filter, SCMP_SYS(clone3), ENOSYS); /* so that libc falls back to clone */
    if (!keeps_ptrace)
        refuse(filter, SCMP_SYS(ptrace), EPERM);
    must(seccomp_load(filter), "loading the filter");
    seccomp_release(filter);
}

int main(int argc, char **argv)
{
    bool refuses_ptrace = argc > 1 && strcmp(argv[1], "--no-ptrace") == 0;
    char **command = argv + 1 + refuses_ptrace;
    if (!*command) {
        fputs("usage: docker_filter [--no-ptrace] PROGRAM [ARG...]\n", stderr);
        return FAILED;
    }
    confine(!refuses_ptrace);
    execvp(*command, command);
    must(-errno, *command);
}
