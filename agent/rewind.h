/* Going back to the snapshot in place. A runner is a fork of the stopped template, so its first
 * write to any private page faults. While its fault count stands still, the daemon's list of dirty
 * pages is therefore complete, and copying those back restores all memory, the agent's included. */
#pragma once

void rewind_note_snapshot(void);
void rewind_begin_runner(void);
void rewind_to_snapshot(void);
