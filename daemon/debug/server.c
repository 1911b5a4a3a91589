#include "daemon/debug/server.h"

#include "daemon/debug/objects.h"
#include "daemon/debug/tls.h"

#define MAX_READ (PACKET_MAX_SIZE / 2 - 1)
#define UNKNOWN_SIGNAL 143

/* The protocol has numbers of its own. */
static int protocol_signal(int number)
{
    static const uint8_t numbers[] = {
        [SIGHUP] = 1,
        [SIGINT] = 2,
        [SIGQUIT] = 3,
        [SIGILL] = 4,
        [SIGTRAP] = 5,
        [SIGABRT] = 6,
        [SIGFPE] = 8,
        [SIGKILL] = 9,
        [SIGBUS] = 10,
        [SIGSEGV] = 11,
        [SIGSYS] = 12,
        [SIGPIPE] = 13,
        [SIGALRM] = 14,
        [SIGTERM] = 15,
        [SIGIO] = 23,
        [SIGXCPU] = 24,
        [SIGXFSZ] = 25,
        [SIGUSR1] = 30,
        [SIGUSR2] = 31,
        [SIGPWR] = 32,
        [SIGPROF] = 27,
        [SIGVTALRM] = 26,
        [SERVER_SIGNAL_WAITING] = 36,
    };
    bool is_known = (size_t)number < COUNT_OF(numbers) && (number == 0 || numbers[number]);
    return is_known ? numbers[number] : UNKNOWN_SIGNAL;
}

struct server *server_new(struct terminal *status)
{
    struct server *server = must_alloc(1, sizeof *server);
    server->status = status;
    return server;
}

static void send_reply(struct server *server)
{
    server->console.link = NULL;
    link_send(server->link, server->reply.items, server->reply.len);
    server->reply.len = 0;
}

static void put_outcome(struct server *server, bool ok)
{
    packet_put_format(&server->reply, ok ? "OK" : "E01");
}

static void put_stop(struct server *server)
{
    static const char *const watches[POINT_COUNT] = {
        [POINT_WRITE] = "watch", [POINT_READ] = "rwatch", [POINT_ACCESS] = "awatch"
    };
    const struct view_stop *stop = &server->stop;
    const struct view_thread *thread = view_find(&server->view, stop->thread);
    packet_text *reply = &server->reply;
    if (!thread) {
        packet_put_format(reply, "W00");
        return;
    }
    server->selected = stop->thread;
    packet_put_format(reply, "T%02xthread:%x;", protocol_signal(stop->signal.si_signo),
                      stop->thread);
    if (stop->is_breakpoint)
        packet_put_format(reply, "swbreak:;");
    if (stop->is_watchpoint)
        packet_put_format(reply, "%s:%lx;", watches[stop->point], stop->address);
    /* The general registers are all that gdb needs to decide about most stops. */
    struct registers registers = { .general =
                                       thread->edited ? thread->edited->general : thread->general };
    for (unsigned number = 0; number <= REGISTER_RIP; number++) {
        packet_put_format(reply, "%x:", number);
        registers_put(reply, &registers, number);
        packet_put_format(reply, ";");
    }
}

void server_report_stop(struct server *server, struct view_stop stop)
{
    server->stop = stop;
    server->link->has_interrupt &= stop.signal.si_signo != SIGINT;
    put_stop(server);
    send_reply(server);
}

void server_report_none_resumed(struct server *server)
{
    server->stop = (struct view_stop){ .thread = server->view.threads.items->number };
    server->selected = server->stop.thread;
    packet_put_format(&server->reply, "N");
    send_reply(server);
}

void server_report_exit(struct server *server, bool by_signal, int code)
{
    view_clear(&server->view);
    packet_put_format(&server->reply, "%c%02x", by_signal ? 'X' : 'W',
                      by_signal ? protocol_signal(code) : code);
    send_reply(server);
}

void server_report_error(struct server *server, const char *text)
{
    view_clear(&server->view);
    terminal_line(server->status, STYLE_BAD, "racefuzz: %s", text);
    terminal_flush(server->status);
    put_outcome(server, false);
    send_reply(server);
}

static void read_registers(struct server *server, const struct view_thread *thread)
{
    struct registers registers;
    view_registers(thread, &registers);
    server->knows_several_threads |= thread->number != server->stop.thread;
    for (uint64_t number = 0; registers_put(&server->reply, &registers, number); number++)
        continue;
}

/* The selected thread's process, or if that lacks a module's address, another that has it. */
static const struct view_process *
process_with(const struct server *server, const struct view_thread *thread, remote_addr address)
{
    const struct view_process *own = &server->view.processes.items[thread->process];
    if (view_has_module_at(own, address))
        return own;
    VEC_EACH(process, &server->view.processes)
        if (view_has_module_at(process, address))
            return process;
    return own;
}

static void read_memory(struct server *server, const struct view_thread *thread)
{
    struct request *request = &server->request;
    size_t got = view_read(process_with(server, thread, request->address), request->address,
                           request->data, MIN(request->length, MAX_READ));
    if (got)
        packet_put_hex(&server->reply, request->data, got);
    else
        put_outcome(server, false);
}

/* Code is refused: its patches and copies would not follow. */
static bool write_memory(struct server *server, const struct view_thread *thread)
{
    const struct request *request = &server->request;
    const struct view_process *process = process_with(server, thread, request->address);
    return !view_is_code(process, request->address, request->data_len) &&
           call_write_memory(&server->call, process, request->address, request->data,
                             request->data_len);
}

static void find_thread_local(struct server *server)
{
    const struct request *request = &server->request;
    const struct view_thread *thread = view_find(&server->view, request->thread);
    const struct view_process *process =
        thread ? &server->view.processes.items[thread->process] : NULL;
    const struct view_module *module =
        process ? objects_find_module(&server->view, process, request->number) : NULL;
    remote_addr block = module ? tls_block(process, module, thread->general.fs_base) : 0;
    if (block)
        packet_put_format(&server->reply, "%lx", block + request->address);
    else
        put_outcome(server, false);
}

static struct debug_point point_in(const struct request *request)
{
    return (struct debug_point){ (enum packet_point)request->number, request->address,
                                 request->length };
}

static bool insert_point(struct server *server, const struct view_thread *thread)
{
    struct debug_point point = point_in(&server->request);
    uint8_t byte;
    bool is_possible =
        point_is_watch(&point)
            ? server->has_debug_registers || server->is_post_mortem
            : view_read(process_with(server, thread, point.address), point.address, &byte, 1);
    return is_possible && points_insert(&server->points, point);
}

static void answer_about_thread(struct server *server, struct view_thread *thread)
{
    const struct request *request = &server->request;
    switch (request->kind) {
    case REQUEST_CURRENT_THREAD:
        packet_put_format(&server->reply, "QC%x", thread->number);
        break;
    case REQUEST_READ_REGISTERS:
        read_registers(server, thread);
        break;
    case REQUEST_WRITE_REGISTER:
        server->call.has_failed = false;
        put_outcome(server, registers_set(view_edit(thread), request->number, request->data,
                                          request->data_len));
        break;
    case REQUEST_READ_MEMORY:
        read_memory(server, thread);
        break;
    case REQUEST_WRITE_MEMORY:
        put_outcome(server, write_memory(server, thread));
        break;
    case REQUEST_INSERT:
        put_outcome(server, insert_point(server, thread));
        break;
    default:
        put_outcome(server, false);
    }
}

static void read_object(struct server *server)
{
    const struct request *request = &server->request;
    packet_text *object = &server->object;
    if (request->address == 0) {
        object->len = 0;
        if (!objects_write(object, request->object, &server->view, &server->stop))
            return;
    }
    /* gdb lists the threads before each prompt, and not for a stop that it deals with itself. */
    if (strcmp(request->object, "threads") == 0) {
        server->has_prompted = true;
        server->link->has_interrupt = false;
    }
    size_t start = MIN(request->address, object->len);
    size_t len = MIN(object->len - start, MIN(request->length, MAX_READ));
    packet_put(&server->reply, start + len < object->len ? "m" : "l", 1);
    if (len)
        packet_put(&server->reply, object->items + start, len);
}

static void obey_monitor(struct server *server)
{
    char word[16] = "", value[16] = "on", more;
    int count = sscanf((const char *)server->request.data, "%15s %15s %c", word, value, &more);
    bool is_on = strcmp(value, "on") == 0;
    bool sets_holds =
        strcmp(word, "holds") == 0 && count < 3 && (is_on || strcmp(value, "off") == 0);
    bool ok = sets_holds ? !server->is_post_mortem : count < 1 || strcmp(word, "help") == 0;
    struct console console = { .link = server->link };
    if (!sets_holds)
        console_say(&console, "`monitor holds on` stops where each hold begins and ends, until "
                              "`monitor holds off`");
    else if (server->is_post_mortem)
        console_say(&console, "a run on the live engine stops only at its failure");
    else
        console_say(&console, "%s at holds", is_on ? "stopping" : "not stopping");
    VEC_FREE(&console.waiting);
    server->stops_at_holds = sets_holds && ok ? is_on : server->stops_at_holds;
    put_outcome(server, ok);
}

static void answer(struct server *server)
{
    const struct request *request = &server->request;
    struct view_thread *selected = view_find(&server->view, server->selected);
    switch (request->kind) {
    case REQUEST_UNKNOWN:
        break;
    case REQUEST_SUPPORTED:
        packet_put_format(&server->reply,
                          "PacketSize=%x;QStartNoAckMode+;swbreak+;vContSupported+;no-resumed+;"
                          "qXfer:features:read+;qXfer:threads:read+;qXfer:libraries-svr4:read+;"
                          "qXfer:auxv:read+;qXfer:exec-file:read+;qXfer:siginfo:read+",
                          PACKET_MAX_SIZE);
        break;
    case REQUEST_NO_ACKS:
        server->link->acknowledges = false;
        /* falls through */
    case REQUEST_EXTENDED:
    case REQUEST_SELECT_RESUMED:
        put_outcome(server, true);
        break;
    case REQUEST_ATTACHED:
        packet_put_format(&server->reply, "0");
        break;
    case REQUEST_RESUME_ACTIONS:
        packet_put_format(&server->reply, "vCont;c;C;s;S;r");
        break;
    case REQUEST_WHY_STOPPED:
        put_stop(server);
        break;
    case REQUEST_SELECT_THREAD:
        server->selected = request->thread ?: server->stop.thread;
        put_outcome(server, view_find(&server->view, server->selected));
        break;
    case REQUEST_IS_ALIVE:
        put_outcome(server, view_find(&server->view, request->thread));
        break;
    case REQUEST_READ_OBJECT:
        read_object(server);
        break;
    case REQUEST_TLS_ADDRESS:
        find_thread_local(server);
        break;
    case REQUEST_REMOVE:
        points_remove(&server->points, point_in(request));
        put_outcome(server, true);
        break;
    case REQUEST_MONITOR:
        obey_monitor(server);
        break;
    default:
        if (selected)
            answer_about_thread(server, selected);
        else
            put_outcome(server, false);
    }
    send_reply(server);
}

/* Returns one that the debugger had moved, if any. */
static const struct view_thread *undo_jumps(struct view *view)
{
    const struct view_thread *moved = NULL;
    VEC_EACH(thread, &view->threads) {
        if (thread->edited && thread->edited->general.rip != thread->general.rip) {
            view_drop_edits(thread);
            moved = thread;
        }
    }
    return moved;
}

/* False if the real run need not go on for it. */
static bool resumes(struct server *server)
{
    struct view_thread *caller = call_find(&server->call, &server->view, &server->points);
    server->resume = server->request.resume;
    server->knows_several_threads &= server->resume.is_alone;
    console_open(&server->console, server->link);
    /* Before a call, gdb steps any other thread off its breakpoint. A signal puts that off. */
    if (caller && server->resume.is_alone && server->resume.thread != caller->number) {
        server_report_stop(server, (struct view_stop){ .thread = (uint32_t)server->resume.thread,
                                                       .signal.si_signo = SERVER_SIGNAL_WAITING });
        return false;
    }
    if (caller) {
        server_report_stop(server,
                           call_make(&server->call, &server->view, caller, &server->console));
        return false;
    }
    bool was_in_call = server->call.has_failed;
    call_end(&server->call);
    const struct view_thread *moved = undo_jumps(&server->view);
    if (!moved || was_in_call)
        return true;
    console_say(&server->console, "the schedule cannot follow `jump` or `return`, so the thread "
                                  "is back where it was");
    server_report_stop(server, (struct view_stop){ .thread = moved->number });
    return false;
}

static void forget_process(struct server *server)
{
    call_end(&server->call);
    view_clear(&server->view);
    points_free(&server->points);
    server->console.waiting.len = 0;
}

enum server_wish server_serve(struct server *server)
{
    const struct request *request = &server->request;
    while (link_receive(server->link)) {
        packet_parse(server->link->reader.body, server->link->reader.len, &server->request);
        enum request_kind kind = request->kind;
        if (kind == REQUEST_RESUME && server->view.threads.len) {
            if (resumes(server))
                return SERVER_RESUME;
        } else if (kind == REQUEST_RUN) {
            forget_process(server);
            if (!request->number)
                return SERVER_RUN;
            server_report_error(server, "the schedule is for the stored arguments; clear the new "
                                        "ones with `set args`");
        } else if (kind == REQUEST_KILL || kind == REQUEST_KILL_SILENTLY ||
                   kind == REQUEST_DETACH) {
            forget_process(server);
            if (kind != REQUEST_KILL_SILENTLY)
                link_send(server->link, "OK", 2);
            return SERVER_KILL;
        } else {
            answer(server);
        }
    }
    forget_process(server);
    return SERVER_END;
}

void server_cleanup(struct server **pointer)
{
    struct server *server = TAKE_PTR(*pointer);
    if (!server)
        return;
    forget_process(server);
    link_cleanup(&server->link);
    view_free(&server->view);
    VEC_FREE(&server->console.waiting);
    VEC_FREE(&server->reply);
    VEC_FREE(&server->object);
    free(server);
}
