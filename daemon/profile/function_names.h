/* Finds the functions that a user has named, as a program's modules are loaded. A name is a symbol,
 * a demangled name or "FILE+0xSTART". With "FILE:" before it, it is looked for only in that file,
 * which may be loaded at any time; without, in the program and else in its first libraries. */
#pragma once

#include "daemon/profile/rewriter.h"

struct named_function {
    const char *name;
    site_list sites; /* of its overloads, clones and cold parts */
};

typedef VEC(struct named_function) named_functions;

/* For NOTICE_MODULES: looks in the modules from the `first` on. Fails, with the likely reason, for
 * a name that can no longer be found. */
MUST_USE bool function_names_find(named_functions *names, struct rewriter *rewriter,
                                  const struct task *task, size_t first, struct error *err);
void function_names_free(named_functions *names);
