/* Which function of another file a piece of code calls, by the dynamic relocations. Each gives its
 * symbol, or NULL. */
#pragma once

#include "daemon/binary/elf_file.h"

/* `address` is anywhere in a stub of the procedure linkage table. */
const char *imports_of_stub(const struct elf_file *file, uint64_t address);
/* Of the call instruction that ends just before `end`. */
const char *imports_of_call(const struct elf_file *file, uint64_t end);
