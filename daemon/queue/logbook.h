/* The daemon's log: one plain line an event, with the time. Any thread or turn may write to it. */
#pragma once

#include <stdint.h>

#include "daemon/report/terminal.h"

/* `job` is 0 for what concerns no job. */
PRINTF_LIKE(3) void logbook_write(struct terminal *log, uint32_t job, const char *format, ...);
