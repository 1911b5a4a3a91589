#include "daemon/profile/runner.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "daemon/profile/promptness.h"
#include "daemon/timing.h"

#define SECOND_NS 1000000000
#define LONGEST_WAIT_NS 20000000 /* between looks at `cancel` */
#define GRACE_NS SECOND_NS
#define SHELL_SIGNAL_BASE 128
#define KEPT_ERROR_BYTES (1 << 20)

struct runner {
    const struct runner_order *order;
    struct runner_outcome *outcome;
    struct supervisor supervisor;
    sigset_t awaited, callers_mask;
    int input, output, errors; /* -1 for the caller's own */
    pid_t first_pid;           /* 0 once it has ended */
    uint64_t began_ns, setup_began_ns;
    bool is_suspending; /* the terminal has told the job to stop */
    bool is_over;
};

/* The first observer. */
static bool take_note(void *context, struct notice *notice, struct error *err)
{
    (void)err;
    struct runner *runner = context;
    if (notice->kind == NOTICE_EXEC && !runner->began_ns)
        runner->began_ns = os_now_ns();
    if ((notice->kind == NOTICE_EXEC || notice->kind == NOTICE_MODULES) &&
        runner->supervisor.tasks.len == 1 && !runner->setup_began_ns)
        runner->setup_began_ns = os_now_ns();
    if (!notice->process || notice->process->tracee.pid != runner->first_pid)
        return true;
    /* Only now, so that the program's handler could put the terminal in order. */
    if (notice->kind == NOTICE_JOB_STOP && runner->is_suspending) {
        runner->is_suspending = false;
        raise(SIGSTOP);
    }
    if (notice->kind == NOTICE_PROCESS_END) {
        runner->first_pid = 0;
        runner->outcome->status = notice->status;
        struct timing used = timing_of_usage(os_now_ns() - runner->began_ns, notice->usage);
        runner->outcome->wall_ns = used.wall_ns;
        runner->outcome->user_ns = used.user_ns;
        runner->outcome->system_ns = used.system_ns;
    }
    if (notice->kind == NOTICE_PROCESS_END && runner->order->is_quiet)
        runner->is_over = true;
    return true;
}

/* The last observer. */
static bool discount_setup(void *context, struct notice *notice, struct error *err)
{
    (void)err;
    struct runner *runner = context;
    if (notice->kind == NOTICE_MODULES && runner->setup_began_ns) {
        runner->began_ns += os_now_ns() - runner->setup_began_ns;
        runner->setup_began_ns = 0;
    }
    return true;
}

static bool open_streams(struct runner *runner, struct error *err)
{
    const struct runner_order *order = runner->order;
    if ((order->is_quiet || order->target->stdin_path) &&
        (runner->input = spawn_open_input(order->target->stdin_path, err)) < 0)
        return false;
    if (order->is_quiet && ((runner->output = open("/dev/null", O_WRONLY | O_CLOEXEC)) < 0 ||
                            (runner->errors = memfd_create("errors", MFD_CLOEXEC)) < 0 ||
                            fcntl(runner->errors, F_SETFL, O_APPEND) < 0))
        return fail_errno(err, "making a file for the program's output");
    return true;
}

static bool is_overridden(const struct target *target, const char *variable)
{
    size_t name_len = strcspn(variable, "=") + 1;
    VEC_EACH(given, &target->env)
        if (strncmp(*given, variable, name_len) == 0)
            return true;
    return false;
}

static bool start(struct runner *runner, struct error *err)
{
    const struct target *target = runner->order->target;
    AUTO_VEC string_list argv = { 0 }, envp = { 0 };
    VEC_ASSIGN(&argv, &target->argv);
    VEC_PUSH(&argv, NULL);
    VEC_ASSIGN(&envp, &target->env);
    for (char **variable = environ; *variable; variable++)
        if (!is_overridden(target, *variable))
            VEC_PUSH(&envp, *variable);
    VEC_PUSH(&envp, NULL);
    int shared_output = runner->order->diverts_output ? STDERR_FILENO : STDOUT_FILENO;
    struct spawn spawn = {
        .path = target->path,
        .argv = argv.items,
        .envp = envp.items,
        .directory = target->directory,
        .fds = { runner->input < 0 ? STDIN_FILENO : runner->input,
                 runner->output < 0 ? shared_output : runner->output,
                 runner->errors < 0 ? STDERR_FILENO : runner->errors },
    };
    struct launch_terms terms = { .native_mask = &runner->callers_mask,
                                  .leaves_terminal = runner->order->is_quiet };
    return supervisor_launch(&runner->supervisor, &spawn, terms, THREAD_MAIN, &runner->first_pid,
                             err);
}

static void block_signals(struct runner *runner)
{
    static const int passed_on[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGTSTP };
    sigemptyset(&runner->awaited);
    sigaddset(&runner->awaited, SIGCHLD);
    for (size_t i = 0; !runner->order->is_quiet && i < COUNT_OF(passed_on); i++) {
        struct sigaction action;
        if (sigaction(passed_on[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&runner->awaited, passed_on[i]);
    }
    pthread_sigmask(SIG_BLOCK, &runner->awaited, &runner->callers_mask);
}

/* What the terminal sends, or the program itself to its group, has reached the program too. */
static void pass_on(struct runner *runner, const siginfo_t *info)
{
    bool is_for_us_alone =
        info->si_code != SI_KERNEL &&
        !(info->si_pid > 0 && map_get(&runner->supervisor.members, (uint64_t)info->si_pid));
    if (info->si_signo == SIGTSTP && !runner->first_pid)
        raise(SIGSTOP);
    else if (!runner->first_pid)
        runner->is_over = true;
    else if (is_for_us_alone)
        kill(runner->first_pid, info->si_signo);
    runner->is_suspending = info->si_signo == SIGTSTP;
}

static void await_signal(struct runner *runner, uint64_t limit_ns)
{
    siginfo_t info;
    if (sigtimedwait(&runner->awaited, &info, &(struct timespec){ 0, (long)limit_ns }) > 0 &&
        info.si_signo != SIGCHLD)
        pass_on(runner, &info);
}

static void drop_old_errors(int fd)
{
    struct stat status;
    if (fd >= 0 && fstat(fd, &status) == 0 && status.st_size > KEPT_ERROR_BYTES)
        fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
                  status.st_size - KEPT_ERROR_BYTES);
}

static bool follow(struct runner *runner, struct error *err)
{
    const struct runner_order *order = runner->order;
    struct supervisor *supervisor = &runner->supervisor;
    AUTO(promptness_end) struct promptness promptness = promptness_begin();
    supervisor->next_tick_ns = order->tick_ns ? os_now_ns() + order->tick_ns : UINT64_MAX;
    uint64_t chores_due_ns = 0, grace_end_ns = UINT64_MAX;
    while (supervisor->processes.len && !runner->is_over) {
        bool was_idle;
        if (!supervisor_serve(supervisor, WNOHANG, &was_idle, err))
            return false;
        uint64_t now_ns = os_now_ns();
        if (order->cancel && atomic_load(order->cancel) && !runner->outcome->was_cancelled) {
            runner->outcome->was_cancelled = true;
            if (runner->first_pid)
                kill(runner->first_pid, SIGTERM);
            grace_end_ns = now_ns + GRACE_NS;
        } else if (now_ns >= grace_end_ns) {
            runner->is_over = true;
        } else if (now_ns >= chores_due_ns) {
            chores_due_ns = now_ns + LONGEST_WAIT_NS;
            drop_old_errors(runner->errors);
            await_signal(runner, 0);
        } else if (now_ns >= supervisor->next_tick_ns) {
            supervisor->next_tick_ns = order->tick_ns ? now_ns + order->tick_ns : UINT64_MAX;
            if (!supervisor_notify(supervisor, &(struct notice){ .kind = NOTICE_TICK }, err))
                return false;
        } else if (was_idle) {
            await_signal(runner, MIN(chores_due_ns, supervisor->next_tick_ns) - now_ns);
        }
    }
    return true;
}

static void keep_last_words(int fd, struct runner_outcome *outcome)
{
    char text[sizeof outcome->last_words] = "";
    off_t size = lseek(fd, 0, SEEK_END);
    ssize_t len = pread(fd, text, sizeof text - 1, MAX(size - (off_t)sizeof text + 1, 0));
    while (len > 0 && text[len - 1] == '\n')
        text[--len] = '\0';
    const char *newline = strrchr(text, '\n'), *line = newline ? newline + 1 : text;
    memcpy(outcome->last_words, line, strlen(line) + 1);
}

static void runner_cleanup(struct runner *runner)
{
    supervisor_free(&runner->supervisor);
    cleanup_close(&runner->input);
    cleanup_close(&runner->output);
    cleanup_close(&runner->errors);
}

bool runner_run(const struct runner_order *order, struct runner_outcome *outcome, struct error *err)
{
    *outcome = (struct runner_outcome){ 0 };
    AUTO(runner_cleanup)
    struct runner runner = {
        .order = order,
        .outcome = outcome,
        .supervisor = { .name = order->target->argv.items[0], .catalog = order->catalog },
        .input = -1,
        .output = -1,
        .errors = -1,
    };
    struct supervisor *supervisor = &runner.supervisor;
    VEC_PUSH(&supervisor->observers, (struct observer){ take_note, &runner });
    for (size_t i = 0; i < RUNNER_MAX_OBSERVERS; i++)
        if (order->observers[i].notify)
            VEC_PUSH(&supervisor->observers, order->observers[i]);
    VEC_PUSH(&supervisor->observers, (struct observer){ discount_setup, &runner });
    if (!open_streams(&runner, err) || !commons_open(&supervisor->commons, err))
        return false;
    block_signals(&runner);
    bool ok = start(&runner, err) && follow(&runner, err);
    if (runner.first_pid) {
        outcome->status = SIGKILL;
        outcome->wall_ns = os_now_ns() - runner.began_ns;
    }
    supervisor_end(supervisor);
    /* A Ctrl-C that has just ended the program must not end the report too. */
    while (sigtimedwait(&runner.awaited, NULL, &(struct timespec){ 0 }) > 0)
        continue;
    pthread_sigmask(SIG_SETMASK, &runner.callers_mask, NULL);
    outcome->threads = supervisor->threads;
    if (order->is_quiet)
        keep_last_words(runner.errors, outcome);
    return ok;
}

int runner_exit_code(const struct runner_outcome *outcome)
{
    return WIFSIGNALED(outcome->status) ? SHELL_SIGNAL_BASE + WTERMSIG(outcome->status)
                                        : WEXITSTATUS(outcome->status);
}

bool runner_check_success(const struct runner_order *order, const struct runner_outcome *outcome,
                          struct error *err)
{
    const char *name = order->target->argv.items[0], *colon = *outcome->last_words ? ": " : "";
    if (WIFSIGNALED(outcome->status))
        return fail(err, "%s was killed by signal %d (%s)%s%s", name, WTERMSIG(outcome->status),
                    strsignal(WTERMSIG(outcome->status)), colon, outcome->last_words);
    return outcome->status == 0 || order->target->ok_exit[WEXITSTATUS(outcome->status)] ||
           fail(err, "%s exited with status %d%s%s", name, WEXITSTATUS(outcome->status), colon,
                outcome->last_words);
}
