/* Tells a language's standard library from the program that it was compiled into, by names and
 * source paths. These are guesses, and decide only what a search tries first and how a report
 * reads. */
#pragma once

#include "daemon/binary/demangle.h"
#include "daemon/binary/image.h"

bool standard_library_owns_file(const char *path);
/* `name` is demangled and qualified. */
bool standard_library_owns_name(const char *name, enum mangling language);
/* An unmangled name that belongs to libc when libc is linked into the same file. */
bool standard_library_owns_c_function(const char *name);
/* "__x" and "_X" belong to the implementation in C and C++. */
bool standard_library_reserves(const char *identifier);
/* `name` is a Go function's, with its package. */
enum code_owner standard_library_go_owner(const char *name);
/* Wider than the above: also the packages that only pass on a program's failure. */
bool standard_library_owns_go_frame(const char *name);
/* clang links a sanitizer's runtime into the program. `symbol` is mangled. */
bool standard_library_is_sanitizer(const char *symbol);
