/* Text for the debugger's console. The protocol carries it only while the program runs, so it waits
 * here until then. */
#pragma once

#include "daemon/debug/link.h"

struct console {
    struct link *link; /* NULL while nothing may be sent */
    packet_text waiting;
    bool is_in_line;
};

/* What the program wrote, with all that a terminal could act on spelt out. */
void console_put_output(struct console *console, const char *bytes, size_t len);
/* A line of racefuzz's own. */
PRINTF_LIKE(2) void console_say(struct console *console, const char *format, ...);
/* Sends what has been waiting, and all that comes until `link` is set to NULL. */
void console_open(struct console *console, struct link *link);
