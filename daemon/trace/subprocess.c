#include "daemon/trace/subprocess.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "daemon/os.h"

#define CANCEL_POLL_MS 20
#define NOT_STARTED 127

static void end_group(int number)
{
    (void)number;
    kill(0, SIGKILL);
}

/* Tells the status through `report`, since it does not live to exit with it. */
static _Noreturn void keep(const struct spawn *spawn, pid_t parent, int report)
{
    if (!spawn_prepare(spawn, report))
        _exit(NOT_STARTED);
    (void)signal(SIGTERM, end_group);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    pid_t child = getppid() == parent ? _Fork() : -1;
    if (child == 0) {
        execve(spawn->path, spawn->argv, spawn->envp);
        _exit(NOT_STARTED);
    }
    int status;
    if (child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child) {
        status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
        (void)!write(report, &status, sizeof status);
    }
    end_group(0);
    _exit(NOT_STARTED);
}

bool subprocess_run(const struct spawn *spawn, uint64_t deadline_ns, const atomic_bool *cancel,
                    int *status, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(err, "pipe");
    AUTO_CLOSE int from_keeper = ends[0];
    pid_t parent = getpid(), keeper = _Fork();
    if (keeper == 0)
        keep(spawn, parent, ends[1]);
    close(ends[1]);
    if (keeper < 0)
        return fail_errno(err, "fork");
    struct pollfd done = { .fd = from_keeper, .events = POLLIN };
    while (poll(&done, 1, CANCEL_POLL_MS) <= 0 && !atomic_load(cancel) && os_now_ns() < deadline_ns)
        continue;
    *status = done.revents ? NOT_STARTED : SUBPROCESS_CUT_SHORT;
    if (done.revents)
        (void)!read(from_keeper, status, sizeof *status);
    /* Its pid, and so its group's, stays reserved until it is reaped. */
    kill(-keeper, SIGKILL);
    kill(keeper, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(keeper, NULL, 0));
    return true;
}
