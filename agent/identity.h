/* What a target can learn about itself and the machine that would differ from run to run: its
 * processors, free memory, and random bytes. Every run of a schedule gets the same answers. */
#pragma once

#include "agent/sys.h"

bool identity_fill_random(uint64_t address, uint64_t len);
/* Turns one of the run's own ids, or 0, into the real process's. */
bool identity_translate_pid(uint64_t *pid);
/* Rewrites a real process id that the kernel has stored at `address`. */
void identity_show_pid(uint64_t address);
/* A file in place of one of the kernel's. */
long identity_open_text(const char *text, size_t len, uint64_t open_flags);
/* A new descriptor that reads as /sys/devices/system/cpu/online would. */
long identity_open_cpu_list(uint64_t open_flags);

long on_getrandom(struct call *call);
long on_sysinfo(struct call *call);
long on_prlimit(struct call *call);
