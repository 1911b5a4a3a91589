#include "daemon/campaign/shell.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "daemon/os.h"
#include "daemon/trace/subprocess.h"

#define MAX_LINE 200
#define NOT_FOUND 127
#define NOT_EXECUTABLE 126

static const char *const stream_names[2] = { "stdout", "stderr" };

/* A file in the workspace, mapped once something has been written to it. */
struct capture {
    int fd;
    struct output output;
};

static bool capture_open(struct capture *capture, const struct workspace *workspace,
                         const char *name, struct error *err)
{
    unlinkat(workspace->lock_fd, name, 0); /* truncating a large file is slower */
    capture->fd =
        openat(workspace->lock_fd, name, O_RDWR | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0600);
    return capture->fd >= 0 || fail_errno(err, "%s/%s", workspace->path, name);
}

static struct output capture_map(struct capture *capture)
{
    struct stat status;
    void *bytes = fstat(capture->fd, &status) == 0
                      ? mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, capture->fd, 0)
                      : MAP_FAILED;
    if (bytes != MAP_FAILED)
        capture->output = (struct output){ bytes, (size_t)status.st_size };
    return capture->output.len ? capture->output : (struct output){ "", 0 };
}

static void capture_close(struct capture *capture)
{
    if (capture->output.len)
        munmap((void *)capture->output.bytes, capture->output.len);
    cleanup_close(&capture->fd);
}

char *output_last_line(struct output output)
{
    while (output.len && isspace((unsigned char)output.bytes[output.len - 1]))
        output.len--;
    const char *newline = output.len ? memrchr(output.bytes, '\n', output.len) : NULL;
    const char *start = newline ? newline + 1 : output.bytes;
    return must_format("%.*s", (int)MIN(output.bytes + output.len - start, MAX_LINE), start);
}

/* `complaint` says how it failed, if it did. */
static bool run_shell(const struct subject *subject, const struct workspace *workspace,
                      const char *command, const atomic_bool *cancel, int *status, char **complaint,
                      struct error *err)
{
    AUTO(capture_close) struct capture log = { .fd = -1 };
    AUTO_CLOSE int input = spawn_open_input(NULL, err);
    if (input < 0 || !capture_open(&log, workspace, "log", err))
        return false;
    AUTO_FREE char *out = must_format("RACEFUZZ_STDOUT=%s/%s", workspace->path, stream_names[0]);
    AUTO_FREE char *errors = must_format("RACEFUZZ_STDERR=%s/%s", workspace->path, stream_names[1]);
    AUTO_VEC string_list envp = { 0 };
    VEC_PUSH(&envp, out);
    VEC_PUSH(&envp, errors);
    VEC_EACH(variable, &workspace->envp)
        VEC_PUSH(&envp, *variable);
    char *const argv[] = { "sh", "-c", (char *)command, NULL };
    struct spawn spawn = {
        "/bin/sh",         argv, envp.items, subject->target->directory, { input, log.fd, log.fd },
        workspace->overlay
    };
    if (!subprocess_run(&spawn, UINT64_MAX, cancel, status, err))
        return false;
    if (*status > 0) {
        AUTO_FREE char *line = output_last_line(capture_map(&log));
        *complaint = must_format("exited with status %d%s%s", *status, *line ? ": " : "", line);
    }
    return true;
}

bool shell_run_setup(const struct subject *subject, const struct workspace *workspace,
                     const atomic_bool *cancel, struct error *err)
{
    AUTO_FREE char *complaint = NULL;
    int status;
    if (!subject->target->setup)
        return true;
    return run_shell(subject, workspace, subject->target->setup, cancel, &status, &complaint,
                     err) &&
           (!complaint || fail(err, "--setup %s", complaint));
}

static bool save_stream(const struct workspace *workspace, const char *name, struct output output,
                        struct error *err)
{
    AUTO(capture_close) struct capture file = { .fd = -1 };
    if (!capture_open(&file, workspace, name, err))
        return false;
    for (ssize_t wrote; output.len > 0; output.bytes += wrote, output.len -= (size_t)wrote)
        if ((wrote = TEMP_FAILURE_RETRY(write(file.fd, output.bytes, output.len))) < 0)
            return fail_errno(err, "saving the program's output in %s", workspace->path);
    return true;
}

static char *find_forbidden_line(const regex_t *pattern, struct output output)
{
    regmatch_t match = { 0, (regoff_t)output.len };
    if (!output.len || regexec(pattern, output.bytes, 1, &match, REG_STARTEND) != 0)
        return NULL;
    const char *end = memchr(output.bytes + match.rm_so, '\n', output.len - (size_t)match.rm_so);
    AUTO_FREE char *line = output_last_line(
        (struct output){ output.bytes, end ? (size_t)(end - output.bytes) : output.len });
    return must_format("output matches --fail-on: %s", line);
}

bool shell_judge_output(const struct subject *subject, const struct workspace *workspace,
                        const struct output streams[2], const atomic_bool *cancel, char **complaint,
                        struct error *err)
{
    for (int i = 0; subject->target->fail_on && i < 2; i++)
        if ((*complaint = find_forbidden_line(&subject->fail_on, streams[i])))
            return true;
    if (!subject->target->check)
        return true;
    AUTO_FREE char *how = NULL;
    int status;
    if (!save_stream(workspace, stream_names[0], streams[0], err) ||
        !save_stream(workspace, stream_names[1], streams[1], err) ||
        !run_shell(subject, workspace, subject->target->check, cancel, &status, &how, err))
        return false;
    if (status == NOT_FOUND || status == NOT_EXECUTABLE)
        return fail(err, "--check could not be run: it %s", how);
    *complaint = how ? must_format("--check %s", how) : NULL;
    return true;
}

static bool run_plainly(const struct subject *subject, const struct workspace *workspace,
                        uint64_t timeout_ns, const atomic_bool *cancel, int *status,
                        char **complaint, struct error *err)
{
    const struct target *target = subject->target;
    AUTO(capture_close) struct capture out = { .fd = -1 };
    AUTO(capture_close) struct capture errors = { .fd = -1 };
    workspace_clear_scratch(workspace);
    if (!shell_run_setup(subject, workspace, cancel, err) ||
        !capture_open(&out, workspace, "plain-stdout", err) ||
        !capture_open(&errors, workspace, "plain-stderr", err))
        return false;
    AUTO_CLOSE int input = spawn_open_input(target->stdin_path, err);
    AUTO_VEC string_list argv = { 0 };
    VEC_ASSIGN(&argv, &target->argv);
    VEC_PUSH(&argv, NULL);
    struct spawn spawn = { target->path,
                           argv.items,
                           workspace->envp.items,
                           target->directory,
                           { input, out.fd, errors.fd },
                           workspace->overlay };
    if (input < 0 || !subprocess_run(&spawn, os_now_ns() + timeout_ns, cancel, status, err))
        return false;
    const struct output streams[2] = { capture_map(&out), capture_map(&errors) };
    bool judged = *status < 0 || !target->ok_exit[*status] ||
                  shell_judge_output(subject, workspace, streams, cancel, complaint, err);
    workspace_clear_scratch(workspace);
    return judged;
}

bool shell_run_plainly(const struct subject *subject, const struct workspace *workspace,
                       uint64_t timeout_ns, const atomic_bool *cancel, int *status,
                       char **complaint, struct error *err)
{
    /* It may get further than any run so far, and there is no agent to stop it before it writes. */
    struct workspace isolated = *workspace;
    workspace_isolate(&isolated, subject);
    bool ran = run_plainly(subject, &isolated, timeout_ns, cancel, status, complaint, err);
    if (!workspace->overlay)
        overlay_free(isolated.overlay);
    return ran;
}
