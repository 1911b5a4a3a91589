/* Finds in a module what must be patched before it first runs: glibc's allocator, and the
 * instructions that ask the processor for random numbers. */
#pragma once

#include "daemon/patch/catalog.h"

void hooks_find(struct module *module);
