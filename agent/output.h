/* Standard output and standard error never reach the kernel: what the target writes to them is
 * copied to a ring in shared memory, which keeps its end, or all of it if the daemon asks. To the
 * target they look like pipes that are always read. */
#pragma once

#include "agent/sys.h"

/* `stream` is 0 for standard output and 1 for standard error. */
bool output_write(int stream, uint64_t address, uint64_t len);
void output_note_snapshot(void);
void output_rewind(void);
