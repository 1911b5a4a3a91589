/* Tells a language's standard library from the program that it was compiled into, by names and
 * source paths. These are guesses, and decide only how a report reads. */
#pragma once

#include "daemon/binary/demangle.h"

bool standard_library_owns_file(const char *path);
/* `name` is demangled and qualified. */
bool standard_library_owns_name(const char *name, enum mangling language);
/* An unmangled name that belongs to libc when libc is linked into the same file. */
bool standard_library_owns_c_function(const char *name);
/* "__x" and "_X" belong to the implementation in C and C++. */
bool standard_library_reserves(const char *identifier);
