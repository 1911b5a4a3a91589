/* The documents that gdb asks for by name: the registers, threads and libraries of a view, and so
 * on. The programs of all its processes but one are listed as libraries, which gives gdb their
 * symbols too. */
#pragma once

#include "daemon/debug/view.h"

/* False if there is no such object. */
bool objects_write(packet_text *text, const char *name, const struct view *view,
                   const struct view_stop *stop);
/* The module that the list of libraries gives this number, or NULL if the process lacks it. */
const struct view_module *objects_find_module(const struct view *view,
                                              const struct view_process *process, uint64_t number);
