/* Names a piece of static data: the symbol tables say which variable, and its type says which part.
 */
#pragma once

#include "daemon/binary/module.h"

/* As debuginfo_variable(), for an address of the file's own. */
char *variable_describe(struct module *module, uint64_t address, size_t size);
