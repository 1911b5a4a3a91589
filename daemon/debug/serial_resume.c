#include "daemon/debug/serial_resume.h"

#include "daemon/campaign/readout.h"
#include "schedules/thread_name.h"

void serial_resume_free(struct serial_resume *resume)
{
    VEC_FREE(&resume->awaited);
    *resume = (struct serial_resume){ 0 };
}

/* Shows a thread as it was, even if it has ended since. */
static void put_stand_in(struct view *view, struct view_thread earlier)
{
    struct view_thread *thread = view_find(view, earlier.number);
    if (!thread) {
        thread = VEC_PUSH(&view->threads, view->threads.items[0]);
        thread->number = earlier.number;
        thread->id = earlier.id;
    }
    thread->general = earlier.general;
    thread->is_stand_in = true;
}

static void end_wait(struct serial_resume *resume, struct view *view)
{
    for (size_t i = resume->awaited.len; i-- > 0;) {
        if (resume->awaited.items[i].id == view->threads.items->id) {
            put_stand_in(view, resume->awaited.items[i]);
            VEC_REMOVE(&resume->awaited, i);
        }
    }
}

static void say_hold(struct console *console, const struct schedule *schedule, thread_id thread,
                     uint32_t index)
{
    static const char *const verbs[] = {
        [UNTIL_PASSES] = "has passed", [UNTIL_ARRIVES] = "comes to", [UNTIL_STOPS] = "stops running"
    };
    if (index >= schedule->plan.slowdowns.len)
        return;
    const struct slowdown *slowdown = &schedule->plan.slowdowns.items[index];
    const struct site_label *label = schedule_find_label(schedule, slowdown->other.site);
    AUTO_FREE char *place = label && label->file
                                ? must_format(" %s:%u", basename(label->file), label->line)
                                : must_strdup(slowdown->other.site ? " its place" : "");
    struct thread_name other = thread_name_of(slowdown->other.thread);
    AUTO_FREE char *until =
        slowdown->until == UNTIL_IDLE
            ? must_strdup("no other thread can run")
            : must_format("%s %s%s", slowdown->other.thread ? other.text : "another thread",
                          verbs[slowdown->until], place);
    console_say(console, "hold %u of %zu: %s waits here until %s", index + 1,
                schedule->plan.slowdowns.len, thread_name_of(thread).text, until);
}

static void report_exit(struct server *server, const struct engine *engine)
{
    uint32_t end = engine_last_result(engine)->end;
    if (end == RF_END_EXIT || end == RF_END_CLIENT || end == RF_END_SIGNAL)
        server_report_exit(server, end == RF_END_SIGNAL, (uint8_t)engine->ending.code);
    else
        server_report_exit(server, true, SIGKILL);
}

static void report_end(struct serial_resume *resume, const struct serial_scene *scene,
                       struct server *server, const struct finding *finding)
{
    const struct failure *failure = &scene->failure;
    resume->has_shown_end = true;
    if (failure->kind == FAILURE_NONE) {
        console_say(&server->console, "the run passed");
        report_exit(server, scene->stepper.engine);
        return;
    }
    const char *kind = failure_kind_name(failure->kind);
    if (failure->kind == finding->kind && failure->signature == finding->signature)
        console_say(&server->console, "%s %s: %s", kind, finding->id, failure->summary);
    else
        console_say(&server->console, "not %s, but another %s: %s", finding->id, kind,
                    failure->summary);
    server_report_stop(server, serial_view_failure(&server->view, scene));
}

static void report_halt(struct serial_resume *resume, const struct serial_scene *scene,
                        struct server *server, const struct finding *finding)
{
    const struct halt *halt = &scene->stepper.halt;
    const struct view_thread *thread = server->view.threads.items;
    struct view_stop stop = { .thread = thread->number,
                              .is_breakpoint =
                                  halt->kind == HALT_BREAKPOINT || halt->kind == HALT_AWAITED,
                              .is_watchpoint = halt->kind == HALT_WATCHPOINT,
                              .point = halt->watch.kind,
                              .address = halt->watch.address };
    switch (halt->kind) {
    case HALT_END:
        report_end(resume, scene, server, finding);
        return;
    case HALT_HELD:
        say_hold(&server->console, &finding->schedule, thread->id, halt->slowdown);
        break;
    case HALT_RELEASED:
        console_say(&server->console, "hold %u is over: %s goes on", halt->slowdown + 1,
                    thread_name_of(thread->id).text);
        break;
    case HALT_TIMEOUT:
        console_say(&server->console, "%s %s: %s", failure_kind_name(finding->kind), finding->id,
                    finding->summary);
        break;
    case HALT_INTERRUPT:
        stop.signal.si_signo = SIGINT;
        break;
    case HALT_AWAITED:
        end_wait(resume, &server->view);
        /* falls through */
    default:
        stop.signal.si_signo = SIGTRAP;
    }
    server_report_stop(server, stop);
}

static bool go(const struct serial_resume *resume, struct serial_scene *scene,
               struct server *server, const struct view_thread *stepped, struct error *err)
{
    struct engine *engine = scene->stepper.engine;
    AUTO_VEC thread_list awaited = { 0 };
    VEC_EACH(thread, &resume->awaited)
        VEC_PUSH(&awaited, thread->id);
    struct motion motion = { .stops_at_holds = server->stops_at_holds,
                             .steps = stepped->id,
                             .from = stepped->general.rip,
                             .range_start = server->resume.range_start,
                             .range_end = server->resume.range_end,
                             .points = &server->points,
                             .extra_breakpoint = server->resume.is_alone ? stepped->general.rip : 0,
                             .awaited = &awaited };
    if (!stepper_go(&scene->stepper, &motion, err))
        return false;
    if (scene->stepper.halt.kind != HALT_END)
        return true;
    if (engine_last_result(engine)->end == RF_END_UNSUPPORTED)
        return readout_refusal(engine, err);
    return diagnose(engine, &scene->inspector, &scene->failure, err);
}

static bool stops_in(const struct serial_scene *scene, const struct view *view, uint32_t thread)
{
    return thread == (scene->stepper.halt.kind == HALT_END ? serial_view_failure(view, scene).thread
                                                           : view->threads.items->number);
}

bool serial_resume(struct serial_resume *resume, struct serial_scene *scene, struct server *server,
                   const struct finding *finding, struct error *err)
{
    struct view *view = &server->view;
    const struct view_thread *named =
        view_find(view, server->resume.thread ?: server->stop.thread) ?: view->threads.items;
    struct view_thread stepped = server->resume.steps ? *named : (struct view_thread){ 0 };
    if (resume->has_shown_end) {
        report_exit(server, scene->stepper.engine);
        return true;
    }
    if (!resume->owes_halt && link_is_interrupted(server->link)) {
        server_report_stop(
            server, (struct view_stop){ .thread = named->number, .signal.si_signo = SIGINT });
        return true;
    }
    if (server->has_prompted)
        resume->awaited.len = 0;
    server->has_prompted = false;
    serial_view_commit(view, scene);
    if ((!resume->owes_halt && !go(resume, scene, server, &stepped, err)) ||
        !serial_view_fill(view, scene, err))
        return false;
    resume->owes_halt = !resume->owes_halt && stepped.id && server->resume.is_alone &&
                        !stops_in(scene, view, stepped.number);
    if (!resume->owes_halt) {
        report_halt(resume, scene, server, finding);
        return true;
    }
    put_stand_in(view, *VEC_PUSH(&resume->awaited, stepped));
    server_report_stop(server, (struct view_stop){ .thread = stepped.number,
                                                   .signal.si_signo = SERVER_SIGNAL_WAITING });
    return true;
}
