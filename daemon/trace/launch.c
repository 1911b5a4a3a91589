#include "daemon/trace/launch.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "agent/layout.h"
#include "daemon/trace/filter.h"
#include "schedules/base/memory.h"

/* The child's exit status is an errno, or one of these. */
enum { FAILED_DESCRIPTORS = 250, FAILED_DIRECTORY, FAILED_SECCOMP };

static bool place_shared_fd(int shared_fd)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < RF_HIDDEN_FD_END) {
        limit.rlim_cur = RF_HIDDEN_FD_END;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
    return dup2(shared_fd, RF_SHARED_FD) >= 0 && fcntl(RF_SHARED_FD, F_SETFD, 0) == 0;
}

static _Noreturn void become_target(const struct spawn *spawn, int shared_fd, const int go[2],
                                    struct launch_terms terms)
{
    char byte;
    /* Until it is traced, this is what ends it with racefuzz. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    close(go[1]);
    if (TEMP_FAILURE_RETRY(read(go[0], &byte, 1)) != 1)
        _exit(ECHILD);
    if (!place_shared_fd(shared_fd))
        _exit(FAILED_DESCRIPTORS);
    if (terms.leaves_terminal)
        spawn_leave_terminal();
    if (terms.native_mask ? !spawn_prepare_native(spawn, terms.native_mask)
                          : !spawn_prepare(spawn, RF_SHARED_FD))
        _exit(FAILED_DIRECTORY);
    if (terms.filter && (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
                         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, terms.filter) < 0))
        _exit(FAILED_SECCOMP);
    execve(spawn->path, spawn->argv, spawn->envp);
    _exit(errno);
}

static bool explain_exit(const struct spawn *spawn, int status, struct error *err)
{
    switch (status) {
    case FAILED_DESCRIPTORS:
        return fail(err, "the limit on open files (ulimit -n) must be at least %d",
                    RF_HIDDEN_FD_END);
    case FAILED_DIRECTORY:
        return fail(err, "cannot enter the directory %s", spawn->directory);
    case FAILED_SECCOMP:
        return fail(err, "seccomp filters are refused; `racefuzz doctor` names the remedy");
    default:
        return fail(err, "cannot run %s: %s", spawn->path, strerror(status));
    }
}

static bool wait_for_exec(struct tracee *tracee, const struct spawn *spawn, struct error *err)
{
    for (struct stop stop; tracee_wait(tracee, &stop, err);) {
        if (stop.kind == STOP_EXEC)
            return true;
        if (stop.kind == STOP_EXITED)
            return explain_exit(spawn, stop.number, err);
        /* A failure late in exec is a SIGSEGV. */
        if (stop.kind == STOP_KILLED || (stop.kind == STOP_SIGNAL && stop.number == SIGSEGV))
            return fail(err, "cannot run %s: it was killed by SIG%s as it started", spawn->path,
                        sigabbrev_np(stop.number));
        if (stop.kind != STOP_NONE)
            tracee_resume(tracee);
    }
    return false;
}

bool launch(struct tracee *tracee, const struct spawn *spawn, int shared_fd, struct error *err)
{
    const struct sock_fprog *filter = filter_get(err);
    return filter && launch_on_terms(tracee, spawn, shared_fd,
                                     (struct launch_terms){ .filter = filter }, err);
}

bool launch_on_terms(struct tracee *tracee, const struct spawn *spawn, int shared_fd,
                     struct launch_terms terms, struct error *err)
{
    int go[2];
    if (pipe2(go, O_CLOEXEC) < 0)
        return fail_errno(err, "pipe");
    AUTO_CLOSE int go_read = go[0], go_write = go[1];
    pid_t pid = _Fork();
    if (pid < 0)
        return fail_errno(err, "fork");
    if (pid == 0)
        become_target(spawn, shared_fd, (int[]){ go_read, go_write }, terms);
    if (tracee_seize(tracee, pid, err) &&
        (write(go_write, "", 1) == 1 || fail_errno(err, "pipe")) &&
        wait_for_exec(tracee, spawn, err))
        return true;
    tracee_kill(tracee);
    return false;
}
