/* Serves the system call that the running thread is at, by its row in syscalls.def. */
#pragma once

void syscalls_serve(void);
