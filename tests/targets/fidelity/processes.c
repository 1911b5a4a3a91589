/* Correct programs that make, signal and wait for processes. A scenario whose name begins with
 * `then_` is the part of another that follows an exec. */
#include <fcntl.h>
#include <spawn.h>
#include <sys/prctl.h>

#include "../family.h"

enum { KEPT_FD = 20, CLOSED_FD };

static int ends[2];
static pid_t first_pid;

static void nothing(void)
{
}

static void exit_with_7(void)
{
    _exit(7);
}

static void pause_for_ever(void)
{
    for (;;)
        pause();
}

static void read_to_end(void)
{
    close(ends[1]);
    CHECK(get_byte(ends[0]) == EOF);
}

SCENARIO(then_exit_with_7)
{
    exit(7);
}

SCENARIO(wait_statuses)
{
    int status;
    CHECK(pipe(ends) == 0);
    pid_t reader = spawn(read_to_end);
    CHECK(reap(spawn(exit_with_7)) == W_EXITCODE(7, 0));
    CHECK(waitpid(-1, &status, WNOHANG) == 0);
    close(ends[1]);
    CHECK(wait(&status) == reader && status == 0);
    CHECK_ERROR(wait(NULL), ECHILD);
}

SCENARIO(waitid_statuses)
{
    siginfo_t info;
    pid_t child = spawn(exit_with_7);
    CHECK(waitid(P_PID, child, &info, WEXITED | WNOWAIT) == 0);
    CHECK(info.si_pid == child && info.si_code == CLD_EXITED && info.si_status == 7);
    CHECK(kill(child, 0) == 0);
    CHECK(waitid(P_ALL, 0, &info, WEXITED) == 0 && info.si_pid == child);
    CHECK_ERROR(kill(child, 0), ESRCH);
    child = spawn(pause_for_ever);
    CHECK(waitid(P_PID, child, &info, WEXITED | WNOHANG) == 0 && info.si_pid == 0);
    CHECK(waitid(P_PID, child, &info, WSTOPPED | WNOHANG) == 0 && info.si_pid == 0);
    CHECK(kill(child, SIGTERM) == 0);
    CHECK(waitid(P_PID, child, &info, WEXITED) == 0);
    CHECK(info.si_code == CLD_KILLED && info.si_status == SIGTERM);
}

static volatile sig_atomic_t reaped;

static void reap_all(int number)
{
    (void)number;
    while (waitpid(-1, NULL, WNOHANG) > 0)
        reaped++;
}

SCENARIO(sigchld_handler)
{
    sigset_t none;
    sigemptyset(&none);
    block_signal(SIGCHLD);
    signal(SIGCHLD, reap_all);
    for (int i = 0; i < 3; i++)
        spawn(nothing);
    while (reaped < 3)
        sigsuspend(&none);
}

SCENARIO(sigchld_ignored)
{
    signal(SIGCHLD, SIG_IGN);
    spawn(nothing);
    spawn(exit_with_7);
    CHECK_ERROR(wait(NULL), ECHILD);
}

SCENARIO(process_groups)
{
    pid_t leader = spawn(pause_for_ever), member = spawn(pause_for_ever);
    pid_t bystander = spawn(pause_for_ever);
    CHECK(setpgid(leader, leader) == 0 && setpgid(member, leader) == 0);
    CHECK(getpgid(member) == leader && getpgid(bystander) == getpgrp());
    CHECK(killpg(leader, SIGTERM) == 0);
    for (int i = 0, status; i < 2; i++)
        CHECK(waitpid(-leader, &status, 0) > 0 && status == SIGTERM);
    CHECK_ERROR(waitpid(-leader, NULL, 0), ECHILD);
    CHECK(kill(bystander, SIGKILL) == 0 && reap(bystander) == SIGKILL);
}

static void stop_then_read(void)
{
    raise(SIGSTOP);
    read_to_end();
}

SCENARIO(stopping_and_continuing)
{
    int status;
    CHECK(pipe(ends) == 0);
    pid_t child = spawn(stop_then_read);
    CHECK(waitpid(child, &status, WUNTRACED) == child && status == W_STOPCODE(SIGSTOP));
    CHECK(kill(child, SIGCONT) == 0);
    CHECK(waitpid(child, &status, WCONTINUED) == child && WIFCONTINUED(status));
    CHECK(kill(child, SIGSTOP) == 0);
    CHECK(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
    close(ends[1]);
    sleep_ns(MS);
    CHECK(waitpid(child, &status, WUNTRACED | WNOHANG) == 0);
    CHECK(kill(child, SIGKILL) == 0 && reap(child) == SIGKILL);
}

static void spin_with_signals_blocked(void)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    put_byte(ends[1], 'r');
    for (volatile bool spins = true; spins;)
        ;
}

SCENARIO(killing_a_spinning_child)
{
    CHECK(pipe(ends) == 0);
    pid_t child = spawn(spin_with_signals_blocked);
    CHECK(get_byte(ends[0]) == 'r');
    CHECK(kill(child, SIGKILL) == 0 && reap(child) == SIGKILL);
}

SCENARIO(vfork_then_exec_or_exit)
{
    for (int execs = 0; execs < 2; execs++) {
        pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
        if (child == 0 && execs)
            execl(SELF, "again", "then_exit_with_7", NULL);
        if (child == 0)
            _exit(3);
        CHECK(reap(child) == W_EXITCODE(execs ? 7 : 3, 0));
    }
}

SCENARIO(posix_spawn_and_its_errors)
{
    pid_t child;
    char *words[] = { "echo", "x", NULL };
    posix_spawn_file_actions_t actions;
    CHECK(posix_spawn(&child, "/no/such/program", NULL, NULL, words, environ) == ENOENT);
    CHECK(posix_spawnp(&child, "no-such-program", NULL, NULL, words, environ) == ENOENT);
    CHECK(posix_spawn(&child, "/", NULL, NULL, words, environ) == EACCES);
    CHECK_ERROR(wait(NULL), ECHILD);
    CHECK(pipe(ends) == 0);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    CHECK(posix_spawnp(&child, "echo", &actions, NULL, words, environ) == 0);
    CHECK(get_byte(ends[0]) == 'x' && reap(child) == 0);
}

SCENARIO(system_and_popen)
{
    char line[16];
    // NOLINTBEGIN(cert-env33-c): they are what is tested
    CHECK(system("exit 3") == W_EXITCODE(3, 0));
    FILE *from = popen("echo one", "r"), *to = popen("read -r code; exit $code", "w");
    // NOLINTEND(cert-env33-c)
    CHECK(from && fgets(line, sizeof line, from) && strcmp(line, "one\n") == 0);
    CHECK(to && fputs("5\n", to) >= 0);
    CHECK(pclose(from) == 0 && pclose(to) == W_EXITCODE(5, 0));
}

static void *fork_and_reap(void *unused)
{
    CHECK(reap(spawn(exit_with_7)) == W_EXITCODE(7, 0));
    return unused;
}

SCENARIO(fork_in_two_threads)
{
    run_threads(2, fork_and_reap);
}

static void *idle(void *unused)
{
    pause_for_ever();
    return unused;
}

static void *check_pid(void *unused)
{
    CHECK(getpid() == first_pid && gettid() != first_pid);
    return unused;
}

SCENARIO(then_make_threads)
{
    first_pid = getpid();
    CHECK(gettid() == first_pid && get_byte(KEPT_FD) == (first_pid & 0x7f));
    run_threads(2, check_pid);
}

static void *exec_again(void *unused)
{
    (void)unused;
    CHECK(pipe(ends) == 0 && dup2(ends[0], KEPT_FD) == KEPT_FD);
    put_byte(ends[1], (char)(getpid() & 0x7f));
    become("then_make_threads");
}

SCENARIO(exec_in_the_first_process_after_threads)
{
    start(idle, NULL);
    exec_again(NULL);
}

SCENARIO(exec_in_a_second_thread)
{
    run_pair(idle, exec_again);
}

SCENARIO(exec_in_a_threaded_child)
{
    run_children(1, exec_in_a_second_thread);
}

SCENARIO(failed_exec_leaves_threads_and_locks)
{
    struct flock whole = { .l_type = F_WRLCK };
    int fd = open(scratch_path("locked"), O_RDWR | O_CREAT, 0600);
    first_pid = getpid();
    CHECK(fcntl(fd, F_SETLK, &whole) == 0);
    pthread_t thread = start(check_pid, NULL);
    CHECK_ERROR(execl("/no/such/program", "none", NULL), ENOENT);
    CHECK_ERROR(execl(scratch_path("locked"), "none", NULL), EACCES);
    join(thread);
    pid_t child = fork();
    if (child == 0)
        _exit(fcntl(fd, F_SETLK, &whole) == 0);
    CHECK(reap(child) == 0);
}

SCENARIO(then_check_inheritance)
{
    sigset_t mask;
    CHECK_ERROR(fcntl(CLOSED_FD, F_GETFD), EBADF);
    CHECK(signal(SIGUSR1, SIG_DFL) == SIG_IGN && signal(SIGUSR2, SIG_DFL) == SIG_DFL);
    CHECK(sigprocmask(SIG_BLOCK, NULL, &mask) == 0 && sigismember(&mask, SIGHUP));
    CHECK(sigpending(&mask) == 0 && sigismember(&mask, SIGHUP));
    CHECK(get_byte(KEPT_FD) == 'k');
}

SCENARIO(what_exec_keeps)
{
    int closed[2];
    CHECK(pipe2(ends, O_CLOEXEC) == 0 && pipe2(closed, O_CLOEXEC) == 0);
    pid_t child = fork();
    if (child == 0) {
        signal(SIGUSR1, SIG_IGN);
        signal(SIGUSR2, reap_all);
        block_signal(SIGHUP);
        kill(getpid(), SIGHUP);
        CHECK(dup2(ends[0], KEPT_FD) >= 0 && dup3(closed[1], CLOSED_FD, O_CLOEXEC) >= 0);
        become("then_check_inheritance");
    }
    close(closed[1]);
    CHECK(get_byte(closed[0]) == EOF);
    put_byte(ends[1], 'k');
    CHECK(reap(child) == 0);
}

static void daemonise(void)
{
    pid_t parent = getpid();
    CHECK(daemon(0, 0) == 0);
    CHECK(getsid(0) == getpid() && getpgrp() == getpid());
    while (getppid() == parent)
        sleep_ns(MS);
    put_byte(ends[1], 'd');
}

SCENARIO(daemonising)
{
    CHECK(pipe(ends) == 0);
    run_children(1, daemonise);
    CHECK_ERROR(wait(NULL), ECHILD);
    close(ends[1]);
    CHECK(get_byte(ends[0]) == 'd');
    CHECK(get_byte(ends[0]) == EOF);
}

SCENARIO(child_outlives_the_first_process)
{
    CHECK(pipe(ends) == 0);
    spawn(read_to_end);
}

static void die_with_parent(void)
{
    CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
    put_byte(ends[1], 'r');
    pause_for_ever();
}

static void leave_a_child(void)
{
    spawn(die_with_parent);
    CHECK(get_byte(ends[0]) == 'r');
}

SCENARIO(parent_death_signal)
{
    CHECK(pipe(ends) == 0);
    run_children(1, leave_a_child);
    read_to_end();
}

static void leave_a_child_that_exits(void)
{
    spawn(exit_with_7);
}

SCENARIO(adopting_orphans)
{
    int status;
    CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
    run_children(1, leave_a_child_that_exits);
    CHECK(wait(&status) > 0 && status == W_EXITCODE(7, 0));
}
