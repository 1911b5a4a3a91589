#include "daemon/debug/serial_session.h"

#include "daemon/campaign/readout.h"
#include "daemon/debug/core.h"
#include "daemon/debug/serial_resume.h"

#define DEFAULT_TIMEOUT_NS 60000000000
/* A run that never ends has shown its programs by now. */
#define ENDLESS_REHEARSAL_NS 1000000000

struct session {
    const struct finding *finding;
    const struct debug_wishes *wishes;
    const atomic_bool *stop;
    struct subject subject;
    struct serial_scene scene;
    struct serial_resume resume;
    struct server *server;
};

static void session_close(struct session *session)
{
    struct serial_scene *scene = &session->scene;
    engine_cleanup(&scene->stepper.engine);
    server_cleanup(&session->server);
    serial_resume_free(&session->resume);
    failure_free(&scene->failure);
    inspector_free(&scene->inspector);
    stepper_free(&scene->stepper);
    subject_close(&session->subject);
}

static bool is_interrupted(void *context)
{
    const struct session *session = context;
    struct link *link = session->server->console.link;
    return link ? link_is_interrupted(link) : atomic_load(session->stop);
}

static void show_output(void *context, const char *bytes, size_t len)
{
    console_put_output(&((struct session *)context)->server->console, bytes, len);
}

static bool begin(struct session *session, struct error *err)
{
    failure_free(&session->scene.failure);
    serial_resume_free(&session->resume);
    return stepper_begin(&session->scene.stepper, &session->finding->schedule, err);
}

static const struct member *member_that_stopped(const struct stepper *stepper)
{
    const struct guest *guest = &stepper->engine->guest;
    return guest_member(guest, (pid_t)guest->arena.bulk->threads[0].real_pid) ?: &guest->runner;
}

/* Notes the programs in which threads are held. */
static bool play_to_end(struct session *session, struct error *err)
{
    struct stepper *stepper = &session->scene.stepper;
    if (!begin(session, err))
        return false;
    while (stepper_go(stepper, &(struct motion){ .stops_at_holds = true }, err)) {
        const struct member *member = member_that_stopped(stepper);
        if (stepper->halt.kind != HALT_HELD && stepper->halt.kind != HALT_RELEASED)
            return true;
        if (!stepper->also_shown.len ||
            stepper->also_shown.items[stepper->also_shown.len - 1] != member->program)
            VEC_PUSH(&stepper->also_shown, member->program);
    }
    return false;
}

static bool rehearse(struct session *session, struct error *err)
{
    struct serial_scene *scene = &session->scene;
    struct engine *engine = scene->stepper.engine;
    do {
        if (!play_to_end(session, err))
            return false;
    } while (scene->stepper.halt.kind == HALT_END && engine_isolate_if_asked(engine));
    if (scene->stepper.halt.kind == HALT_TIMEOUT)
        diagnose_timeout(&scene->failure);
    if (scene->stepper.halt.kind != HALT_END)
        return scene->stepper.halt.kind == HALT_TIMEOUT || fail(err, "stopped");
    if (engine_last_result(engine)->end == RF_END_UNSUPPORTED)
        return readout_refusal(engine, err);
    return diagnose(engine, &scene->inspector, &scene->failure, err);
}

/* The one that failed, unless that only passed on the news: a shell, say, or the client. */
static const struct module *choose_program(const struct stepper *stepper, const struct view *view,
                                           const struct view_stop *stop)
{
    const struct view_process *process =
        &view->processes.items[view_find(view, stop->thread)->process];
    const struct member *failing = guest_member(&stepper->engine->guest, process->tracee->pid);
    if (!failing->is_tool && !failing->is_client)
        return failing->program;
    return stepper->also_shown.len ? stepper->also_shown.items[0]
                                   : stepper->last_own_program ?: failing->program;
}

static bool look_at_failure(struct session *session, struct error *err)
{
    struct server *server = session->server;
    struct serial_scene *scene = &session->scene;
    if (!serial_view_fill(&server->view, scene, err))
        return false;
    struct view_stop stop = serial_view_failure(&server->view, scene);
    scene->stepper.program = choose_program(&scene->stepper, &server->view, &stop);
    server->view.program = scene->stepper.program->image;
    if (!session->wishes->core->path)
        return true;
    if (scene->failure.kind != FAILURE_NONE)
        return serial_view_fill(&server->view, scene, err) &&
               core_write(session->wishes, session->subject.target, &server->view, &stop, err);
    core_say_none(session->wishes);
    return true;
}

static bool go_to_start(struct session *session, struct error *err)
{
    struct stepper *stepper = &session->scene.stepper;
    struct server *server = session->server;
    if (!begin(session, err) || !stepper_go(stepper, &(struct motion){ .seeks_start = true }, err))
        return false;
    if (stepper->halt.kind != HALT_START)
        return fail(err, "%s was not started this time", image_name(stepper->program->image));
    if (!serial_view_fill(&server->view, &session->scene, err))
        return false;
    server->has_debug_registers = watches_are_possible(server->view.processes.items->tracee);
    server->stop = (struct view_stop){ .thread = server->view.threads.items->number,
                                       .signal.si_signo = SIGTRAP };
    return true;
}

static void serve(struct session *session)
{
    struct server *server = session->server;
    struct error err;
    for (enum server_wish wish; (wish = server_serve(server)) != SERVER_END;) {
        if (wish == SERVER_RUN && go_to_start(session, &err)) {
            server_report_stop(server, server->stop);
        } else if (wish == SERVER_RUN) {
            server_report_error(server, err.text);
        } else if (wish == SERVER_RESUME && !serial_resume(&session->resume, &session->scene,
                                                           server, session->finding, &err)) {
            console_say(&server->console, "%s", err.text);
            server_report_exit(server, true, SIGKILL);
        }
        if (!server->view.threads.len)
            engine_discard_process(session->scene.stepper.engine);
    }
}

static bool debug(struct session *session, uint64_t timeout_ns, struct error *err)
{
    struct stepper *stepper = &session->scene.stepper;
    struct server *server = session->server;
    /* Breakpoints make a run slow, so only one that is known not to end is timed. */
    stepper->timeout_ns = session->scene.failure.is_timeout ? timeout_ns : 0;
    stepper->on_output = show_output;
    if (!go_to_start(session, err))
        return false;
    terminal_line(
        server->status, STYLE_PLAIN,
        "%s is at its first instruction. `continue` runs the schedule to the failure, and "
        "`monitor holds` stops at each hold on the way.",
        image_name(server->view.program));
    server->link = link_new(session->wishes, image_path(server->view.program), session->stop, err);
    if (!server->link)
        return false;
    serve(session);
    return true;
}

static bool is_timeout(const struct finding *finding)
{
    AUTO(failure_free) struct failure timeout = { 0 };
    diagnose_timeout(&timeout);
    return finding->signature == timeout.signature;
}

bool serial_session_run(const struct finding *finding, const struct target *target,
                        const struct debug_wishes *wishes, const atomic_bool *stop,
                        struct error *err)
{
    AUTO(session_close)
    struct session session = { .finding = finding, .wishes = wishes, .stop = stop };
    struct stepper *stepper = &session.scene.stepper;
    uint64_t timeout_ns = target->timeout_ns ?: DEFAULT_TIMEOUT_NS;
    *stepper = (struct stepper){ .is_interrupted = is_interrupted,
                                 .context = &session,
                                 .timeout_ns = is_timeout(finding) && !wishes->core->path
                                                   ? MIN(timeout_ns, ENDLESS_REHEARSAL_NS)
                                                   : timeout_ns };
    session.server = server_new(wishes->status);
    return subject_open(&session.subject, target, &finding->schedule.modules, err) &&
           (stepper->engine = engine_new(&session.subject, RESTART_EXEC, stop, err)) &&
           rehearse(&session, err) && look_at_failure(&session, err) &&
           (!debug_wishes_debugger(wishes) || debug(&session, timeout_ns, err));
}
