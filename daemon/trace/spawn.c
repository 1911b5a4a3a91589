#include "daemon/trace/spawn.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include "daemon/os.h"

static bool place_streams(const struct spawn *spawn)
{
    int moved[3];
    for (int i = 0; i < 3; i++)
        if ((moved[i] = fcntl(spawn->fds[i], F_DUPFD_CLOEXEC, 3)) < 0)
            return false;
    for (int i = 0; i < 3; i++)
        if (dup2(moved[i], i) < 0)
            return false;
    return true;
}

bool spawn_prepare_native(const struct spawn *spawn, const sigset_t *mask)
{
    return sigprocmask(SIG_SETMASK, mask, NULL) == 0 && place_streams(spawn) &&
           chdir(spawn->directory) == 0;
}

/* Not by setsid(): a session is also a group for the scheduler (autogroup in sched(7)). */
void spawn_leave_terminal(void)
{
    setpgid(0, 0);
    AUTO_CLOSE int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (terminal >= 0)
        ioctl(terminal, TIOCNOTTY);
}

bool spawn_prepare(const struct spawn *spawn, int keep)
{
    /* Away from the terminal, whose Ctrl-C is for racefuzz alone. */
    spawn_leave_terminal();
    sigset_t none;
    sigemptyset(&none);
    for (int number = 1; number < NSIG; number++)
        (void)signal(number, SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });

    if ((spawn->overlay && !overlay_enter(spawn->overlay)) || !place_streams(spawn))
        return false;
    if (keep > 3 && close_range(3, (unsigned)keep - 1, 0) < 0)
        for (int fd = 3; fd < keep; fd++) /* before Linux 5.9, or in an old container */
            close(fd);
    closefrom(keep < 0 ? 3 : keep + 1);
    return chdir(spawn->directory) == 0;
}

int spawn_open_input(const char *path, struct error *err)
{
    int fd = open(path ? path : "/dev/null", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        error_set_errno(err, "the program's input %s", path ? path : "/dev/null");
    return fd;
}
