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
        thread->edited = NULL;
    }
    thread->general = earlier.general;
    thread->is_stand_in = true;
}

/* For the thread that has stopped. False if gdb does not wait for it. */
static bool end_wait(struct serial_resume *resume, struct view *view)
{
    size_t before = resume->awaited.len;
    for (size_t i = before; i-- > 0;) {
        if (resume->awaited.items[i].id == view->threads.items->id) {
            put_stand_in(view, resume->awaited.items[i]);
            VEC_REMOVE(&resume->awaited, i);
        }
    }
    return resume->awaited.len < before;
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

static void say_end(struct console *console, const struct failure *failure,
                    const struct finding *finding)
{
    const char *kind = failure_kind_name(failure->kind);
    if (failure->kind == finding->kind && failure->signature == finding->signature)
        console_say(console, "%s %s: %s", kind, finding->id, failure->summary);
    else
        console_say(console, "not %s, but another %s: %s", finding->id, kind, failure->summary);
}

static void say_halt(const struct serial_scene *scene, struct server *server,
                     const struct finding *finding)
{
    const struct halt *halt = &scene->stepper.halt;
    thread_id thread = server->view.threads.items->id;
    if (halt->kind == HALT_END)
        say_end(&server->console, &scene->failure, finding);
    else if (halt->kind == HALT_HELD)
        say_hold(&server->console, &finding->schedule, thread, halt->slowdown);
    else if (halt->kind == HALT_RELEASED)
        console_say(&server->console, "hold %u is over: %s goes on", halt->slowdown + 1,
                    thread_name_of(thread).text);
    else if (halt->kind == HALT_TIMEOUT)
        console_say(&server->console, "%s %s: %s", failure_kind_name(finding->kind), finding->id,
                    finding->summary);
}

static struct view_stop stop_for_halt(const struct serial_scene *scene, const struct view *view)
{
    static const int signals[HALT_END] = { [HALT_STEP] = SIGTRAP,
                                           [HALT_BREAKPOINT] = SIGTRAP,
                                           [HALT_WATCHPOINT] = SIGTRAP,
                                           [HALT_AWAITED] = SIGTRAP,
                                           [HALT_INTERRUPT] = SIGINT };
    const struct halt *halt = &scene->stepper.halt;
    if (halt->kind == HALT_END)
        return serial_view_failure(view, scene);
    return (struct view_stop){ .thread = view->threads.items->number,
                               .signal.si_signo = signals[halt->kind],
                               .is_breakpoint =
                                   halt->kind == HALT_BREAKPOINT || halt->kind == HALT_AWAITED,
                               .is_watchpoint = halt->kind == HALT_WATCHPOINT,
                               .point = halt->watch.kind,
                               .address = halt->watch.address };
}

/* `named` is the thread that gdb has resumed, if it has resumed only one. */
static void report_halt(struct serial_resume *resume, const struct serial_scene *scene,
                        struct server *server, const struct finding *finding,
                        const struct view_thread *named)
{
    struct view_stop stop = stop_for_halt(scene, &server->view);
    resume->owes_halt = server->resume.is_alone && !view_find(&server->view, named->number);
    if (resume->owes_halt) {
        server_report_none_resumed(server);
        return;
    }
    resume->has_shown_end = scene->stepper.halt.kind == HALT_END;
    say_halt(scene, server, finding);
    if (server->resume.is_alone && stop.thread != named->number) {
        console_say(
            &server->console,
            "%s has stopped. The schedule runs every thread, whatever scheduler-locking says",
            thread_name_of(view_find(&server->view, stop.thread)->id).text);
        stop = (struct view_stop){ .thread = named->number };
    } else if (scene->stepper.halt.kind == HALT_AWAITED) {
        end_wait(resume, &server->view);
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

/* A hash of where all threads but one are. */
static uint64_t place_others(const struct view *view, uint32_t except)
{
    uint64_t hash = 0;
    VEC_EACH(thread, &view->threads)
        if (thread->number != except)
            hash += mix_bytes(thread->number, &thread->general, sizeof thread->general);
    return hash;
}

/* gdb must resume all threads before it hears of another's stop, or forgets another's registers. */
static bool must_resume_all(const struct serial_scene *scene, const struct server *server,
                            uint32_t stepped, uint64_t others_before)
{
    return server->resume.steps && server->resume.is_alone &&
           (stop_for_halt(scene, &server->view).thread != stepped ||
            (server->knows_several_threads &&
             place_others(&server->view, stepped) != others_before));
}

static bool go_and_report(struct serial_resume *resume, struct serial_scene *scene,
                          struct server *server, const struct finding *finding,
                          const struct view_thread *named, struct error *err)
{
    struct view *view = &server->view;
    uint64_t others = server->knows_several_threads ? place_others(view, named->number) : 0;
    serial_view_commit(view, scene);
    if (!go(resume, scene, server, server->resume.steps ? named : &(struct view_thread){ 0 },
            err) ||
        !serial_view_fill(view, scene, err))
        return false;
    if (scene->stepper.halt.kind == HALT_END && scene->failure.kind == FAILURE_NONE) {
        console_say(&server->console, "the run passed");
        report_exit(server, scene->stepper.engine);
    } else if (must_resume_all(scene, server, named->number, others)) {
        resume->owes_halt = true;
        put_stand_in(view, *VEC_PUSH(&resume->awaited, *named));
        server_report_stop(server, (struct view_stop){ .thread = named->number,
                                                       .signal.si_signo = SERVER_SIGNAL_WAITING });
    } else {
        report_halt(resume, scene, server, finding, named);
    }
    return true;
}

static bool report_owed(struct serial_resume *resume, struct serial_scene *scene,
                        struct server *server, const struct finding *finding,
                        const struct view_thread *named, struct error *err)
{
    struct view *view = &server->view;
    if (!serial_view_fill(view, scene, err))
        return false;
    /* gdb waits for the thread to come back, and then asks for its step again. */
    if (scene->stepper.halt.kind == HALT_STEP && end_wait(resume, view))
        server_report_stop(server, (struct view_stop){ .thread = view->threads.items->number,
                                                       .signal.si_signo = SIGTRAP,
                                                       .is_breakpoint = true });
    else
        report_halt(resume, scene, server, finding, named);
    return true;
}

bool serial_resume(struct serial_resume *resume, struct serial_scene *scene, struct server *server,
                   const struct finding *finding, struct error *err)
{
    const struct view *view = &server->view;
    const struct view_thread named =
        *(view_find(view, server->resume.thread ?: server->stop.thread) ?: view->threads.items);
    if (server->has_prompted)
        resume->awaited.len = 0;
    server->has_prompted = false;
    if (resume->owes_halt)
        return report_owed(resume, scene, server, finding, &named, err);
    if (resume->has_shown_end)
        report_exit(server, scene->stepper.engine);
    else if (link_is_interrupted(server->link))
        server_report_stop(server,
                           (struct view_stop){ .thread = named.number, .signal.si_signo = SIGINT });
    else
        return go_and_report(resume, scene, server, finding, &named, err);
    return true;
}
