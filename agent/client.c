#include "agent/client.h"

#include <asm/siginfo.h>
#include <asm/signal.h>

#include "agent/child.h"
#include "agent/clock.h"
#include "agent/host.h"
#include "agent/record.h"
#include "agent/run.h"
#include "agent/sched.h"
#include "agent/socket.h"

#define SHELL_SIGNAL_BASE 128
#define BUSY_TURNS 50
/* A test may listen some time before it connects to itself. */
#define IDLE_SERVER_NS (30 * NS_PER_S)
/* The client's place in the creation tree, whoever happens to start it. */
#define CLIENT_ORDINAL 1000

static RUN enum { NOT_LISTENING, LISTENING, CLIENT_RUNS, CLIENT_DONE, SERVER_TOLD } stage;
static RUN uint32_t client_pid, busy_turns;
static RUN uint16_t first_port;
static RUN uint64_t listening_since_ns;

static void enter_stage(unsigned next)
{
    stage = next;
    busy_turns = 0;
}

void client_note_listening(uint16_t port)
{
    if (stage != NOT_LISTENING)
        return;
    enter_stage(LISTENING);
    first_port = port;
    listening_since_ns = clock_now_ns;
}

bool client_start_if_due(void)
{
    if (stage != LISTENING || !shared.setting.has_client)
        return false;
    enter_stage(CLIENT_RUNS);
    run_start();
    struct process *process = process_new(NULL);
    struct fiber *fiber =
        process ? fiber_new(thread_id_child(THREAD_MAIN, CLIENT_ORDINAL), process) : NULL;
    if (!fiber)
        run_refuse(RF_TOO_MANY_PROCESSES, 0);
    process->is_client = true;
    client_pid = process->pid = process->group = process->session = fiber->tid;
    host_assign(process);
    record_event(RF_EVENT_CREATE, fiber->id, fiber->index);
    sched_make_ready(fiber);
    child_expect_exec(fiber);
    sys_ask(RF_ASK_CLIENT, 0, 0, 0);
    return true;
}

/* The first process, or those that it left behind to serve. */
static bool is_server(const struct process *process)
{
    return process->threads && !process->is_client && !process->parent;
}

static _Noreturn void pass(void)
{
    uint32_t status = 0;
    while (status < UINT8_MAX && !shared.setting.ok_exit[status])
        status++;
    run_end(RF_END_EXIT, (struct rf_ending){ .code = status });
}

/* A wrapper may die of the signal without passing it on, so its orphans get one later. */
bool client_stop_server_if_due(void)
{
    if (stage < CLIENT_DONE)
        return false;
    bool can_stop = false, told = false;
    PROCESS_EACH(process) {
        if (!is_server(process))
            continue;
        if (!process->is_told_to_stop && process->actions[SIGTERM].handler != (uint64_t)SIG_IGN) {
            signals_send(process, NULL,
                         (struct signal_info){
                             .number = SIGTERM, .code = SI_USER, .pid = RF_FIRST_TID - 1 });
            told = process->is_told_to_stop = true;
        }
        can_stop |= process->is_told_to_stop;
    }
    if (!can_stop)
        pass();
    if (told)
        enter_stage(SERVER_TOLD);
    return told;
}

void client_count_turn(void)
{
    if (++busy_turns >= BUSY_TURNS && !client_start_if_due())
        client_stop_server_if_due();
}

void client_check_for_idle_server(uint64_t deadline_ns)
{
    if (stage == LISTENING && !socket_has_connected() &&
        deadline_ns > listening_since_ns + IDLE_SERVER_NS)
        run_end(RF_END_UNSUPPORTED,
                (struct rf_ending){ .code = RF_WAITS_OUTSIDE, .detail = first_port });
}

void client_check_for_deaf_server(void)
{
    if (shared.setting.has_client && stage == NOT_LISTENING && !run_result.holds_begun)
        run_refuse(RF_NEVER_LISTENS, 0);
}

static bool is_normal_shutdown(enum rf_end end, uint32_t code)
{
    if (end == RF_END_EXIT)
        return shared.setting.ok_exit[code] ||
               (stage == SERVER_TOLD && code == SHELL_SIGNAL_BASE + SIGTERM);
    return stage == SERVER_TOLD && code == SIGTERM;
}

void client_note_end(enum rf_end end, struct rf_ending ending)
{
    const struct process *ended = self->process;
    if (!shared.setting.has_client)
        return;
    if (process_is_first(ended) && !is_normal_shutdown(end, ending.code))
        run_end(end, ending);
    if (ended->pid == client_pid && ended->status)
        run_end(RF_END_CLIENT,
                (struct rf_ending){ .code = ending.code +
                                            (end == RF_END_EXIT ? 0 : SHELL_SIGNAL_BASE) });
    if (ended->pid == client_pid)
        enter_stage(CLIENT_DONE);
    PROCESS_EACH(process)
        if (process != ended && process->threads && !process->is_client)
            return;
    if (stage >= CLIENT_DONE)
        pass();
    if (stage < CLIENT_RUNS)
        run_refuse(RF_NEVER_LISTENS, 0);
}
