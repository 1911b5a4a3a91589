/* Unwinding fast enough for every sample of a profile. Nearly all frames are found at a fixed
 * distance from %rsp or %rbp, so the rule for each address is read from libdwfl once, and kept. */
#pragma once

#include <elfutils/libdwfl.h>

#include "daemon/binary/debuginfo.h"
#include "schedules/base/map.h"

/* `rules` starts empty, and holds for as long as `dwfl` does. False if a frame needs more than such
 * a rule, as a signal's does, or has none. */
bool frame_rules_walk(struct map *rules, Dwfl *dwfl, const struct dwarf_registers *registers,
                      const struct memory_reader *memory, struct backtrace *trace);
