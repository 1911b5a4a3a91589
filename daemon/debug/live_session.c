#include "daemon/debug/live_session.h"

#include <sys/stat.h>

#include "daemon/debug/core.h"
#include "daemon/debug/live_view.h"
#include "daemon/debug/server.h"
#include "daemon/live/live_replay.h"

#define LEAST_TRIES 50
#define OUTPUT_TAIL 8192

struct session {
    const struct finding *finding;
    const struct debug_wishes *wishes;
    const atomic_bool *stop;
    struct server *server;
    enum server_wish wish; /* the debugger's last */
    bool has_looked, ok;
    struct error *err;
};

static void show_output(struct console *console, int fd)
{
    char bytes[OUTPUT_TAIL];
    struct stat status;
    ssize_t got = fstat(fd, &status) < 0
                      ? 0
                      : pread(fd, bytes, sizeof bytes, MAX(status.st_size - OUTPUT_TAIL, 0));
    console_put_output(console, bytes, (size_t)MAX(got, 0));
}

/* The first `continue` comes to the failure, as on the serial engine, and the second ends it. */
static void serve_failure(struct session *session, const struct live_run *run,
                          struct view_stop stop)
{
    struct server *server = session->server;
    const struct failure *failure = &run->outcome->failure;
    if ((session->wish = server_serve(server)) != SERVER_RESUME)
        return;
    for (int stream = 0; stream < 2; stream++)
        show_output(&server->console, run->streams[stream]);
    console_say(&server->console, "%s %s: %s", failure_kind_name(failure->kind),
                session->finding->id, failure->summary);
    server_report_stop(server, stop);
    if ((session->wish = server_serve(server)) == SERVER_RESUME)
        server_report_exit(server, true, stop.signal.si_signo ?: SIGKILL);
}

static bool greet(struct session *session, struct view_stop stop)
{
    struct server *server = session->server;
    server->stop = (struct view_stop){ .thread = stop.thread, .signal.si_signo = SIGTRAP };
    if (server->link) {
        server_report_stop(server, server->stop);
        return true;
    }
    terminal_line(server->status, STYLE_PLAIN,
                  "%s is stopped at the failure. It ran on real threads, so it can be looked at "
                  "there, but not stepped or stopped sooner.",
                  image_name(server->view.program));
    server->link =
        link_new(session->wishes, image_path(server->view.program), session->stop, session->err);
    return server->link != NULL;
}

static void look(void *context, const struct live_run *run)
{
    struct session *session = context;
    const struct debug_wishes *wishes = session->wishes;
    struct server *server = session->server;
    AUTO(live_scene_free) struct live_scene scene = { .run = run };
    struct view_stop stop = live_view_fill(&server->view, &scene);
    if (!server->view.threads.len)
        return;
    session->has_looked = true;
    if (wishes->core->path && !server->link)
        session->ok = core_write(wishes, live_run_target(run), &server->view, &stop, session->err);
    if (session->ok && debug_wishes_debugger(wishes) && (session->ok = greet(session, stop)))
        serve_failure(session, run, stop);
    view_clear(&server->view);
    server->view.program = NULL;
}

static bool try_until_it_fails(struct session *session, struct finding *finding,
                               const struct target *target, uint32_t times,
                               struct replay_result *result)
{
    session->has_looked = false;
    session->wish = SERVER_KILL;
    return live_replay_look(finding, target, times, session->stop, look, session, result,
                            session->err) &&
           session->ok;
}

bool live_session_run(struct finding *finding, const struct target *target, uint32_t times,
                      const struct debug_wishes *wishes, const atomic_bool *stop,
                      struct replay_result *result, struct error *err)
{
    AUTO(server_cleanup) struct server *server = server_new(wishes->status);
    struct session session = { finding, wishes, stop, server, .ok = true, .err = err };
    server->is_post_mortem = true;
    /* A served try takes a minute, and someone to send the traffic. */
    times = finding->pace == PACE_SERVED ? times : MAX(times, LEAST_TRIES);
    if (!try_until_it_fails(&session, finding, target, times, result))
        return false;
    if (!session.has_looked && result->reproduced)
        return fail(err, "it failed, but its processes had ended by then, so there is nothing to "
                         "look at on the live engine");
    if (!session.has_looked && wishes->core->path)
        core_say_none(wishes);
    while (server->link && session.wish != SERVER_END) {
        struct replay_result again;
        if (session.wish != SERVER_RUN)
            session.wish = server_serve(server);
        else if (!try_until_it_fails(&session, finding, target, times, &again))
            return false;
        else if (!session.has_looked)
            server_report_error(server, "it did not fail again");
    }
    return true;
}
