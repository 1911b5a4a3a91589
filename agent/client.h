/* Servers. With --client, the client joins the run once the server has listened and gone quiet. The
 * run passes when the client has exited 0 and the server has ended; a server that goes idle instead
 * is sent SIGTERM, so its shutdown is searched too. Without one, a server cannot be run here. */
#pragma once

#include "agent/process.h"

void client_note_listening(uint16_t port);
/* When no thread can run. Each is true if it did something. */
bool client_start_if_due(void);
bool client_stop_server_if_due(void);
/* For a server that never goes quiet, because it polls. */
void client_count_turn(void);
/* Refuses the run if all that it can do until `deadline_ns` is wait for a connection from outside.
 */
void client_check_for_idle_server(uint64_t deadline_ns);
/* The run is stuck: refuses it if, with no slowdown, the client was never started. */
void client_check_for_deaf_server(void);
/* The running thread's process is ending, which may end the run. */
void client_note_end(enum rf_end end, struct rf_ending ending);
