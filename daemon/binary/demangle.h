/* Symbol names as a programmer would write them. */
#pragma once

#include <stdbool.h>

enum mangling { MANGLING_NONE, MANGLING_CXX, MANGLING_RUST };

enum mangling demangle_kind(const char *symbol);
/* Without parameter lists, ABI tags, Rust's hashes, symbol versions, or the suffixes that compilers
 * give to clones and local statics. The caller frees it. */
char *demangle(const char *symbol);
