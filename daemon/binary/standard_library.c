#include "daemon/binary/standard_library.h"

#include <ctype.h>
#include <fnmatch.h>

#include "schedules/base/memory.h"

static bool matches(const char *text, const char *const *patterns, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (fnmatch(patterns[i], text, FNM_NOESCAPE) == 0)
            return true;
    return false;
}

bool standard_library_owns_file(const char *path)
{
    static const char *const patterns[] = {
        "*/usr/include/*",         "*/include/c++/*",    "*/lib/gcc/*/include/*",
        "*/lib/clang/*/include/*", "*/libstdc++-v3/*",   "*/libsanitizer/*",
        "*/compiler-rt/lib/*",     "/rustc/*",           "/rust/deps/*",
        "*/rustlib/src/*",         "*library/std/src/*", "*library/core/src/*",
        "*library/alloc/src/*",
    };
    return matches(path, patterns, COUNT_OF(patterns));
}

static bool is_in_rust_library(const char *path)
{
    static const char *const patterns[] = {
        "std::*", "core::*", "alloc::*", "hashbrown::*", "panic_unwind::*", "__rust*",
    };
    return matches(path, patterns, COUNT_OF(patterns));
}

/* A method is "<Type>::name" or "<Type as Trait>::name", and the program's if either part is. */
static bool owns_rust_name(const char *name)
{
    if (*name != '<')
        return is_in_rust_library(name);
    const char *type = name + strspn(name, "<&*[(");
    const char *as = strstr(type, " as ");
    if (as && !is_in_rust_library(as + strlen(" as ")))
        return false;
    bool is_primitive_or_parameter = type[strcspn(type, ":<>")] != ':';
    return is_primitive_or_parameter || is_in_rust_library(type);
}

bool standard_library_owns_name(const char *name, enum mangling language)
{
    static const char *const patterns[] = {
        "std::*",
        "__gnu_cxx::*",
        "__gthread*",
        "__cxxabiv1::*",
        "__cxa_*",
        "_Unwind_*",
        "__[amlt]san*",
        "__ubsan*",
        "__sanitizer*",
        "__interceptor_*",
        "__rust*",
        "rust_panic",
        "rust_begin_unwind",
        "_start",
        "execute_native_thread_routine",
    };
    if (language == MANGLING_RUST)
        return owns_rust_name(name);
    return matches(name, patterns, COUNT_OF(patterns));
}

bool standard_library_owns_c_function(const char *name)
{
    /* Most of glibc has an alias that starts with an underscore. These have none. */
    static const char *const patterns[] = {
        "_*",
        "pthread_*",
        "start_thread",
        "abort",
        "raise",
        "exit",
        "syscall",
        "getenv",
        "malloc_printerr",
        "sysmalloc",
        "tcache_*",
        "unlink_chunk*",
        "munmap_chunk",
        "malloc_consolidate",
        "qsort",
        "msort_with_tmp*",
    };
    return matches(name, patterns, COUNT_OF(patterns));
}

bool standard_library_reserves(const char *identifier)
{
    return identifier[0] == '_' && (identifier[1] == '_' || isupper((unsigned char)identifier[1]));
}

static bool has_prefix(const char *text, const char *const *prefixes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (*text == *prefixes[i] && strncmp(text, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

enum code_owner standard_library_go_owner(const char *name)
{
    /* What channels, maps, copies and comparisons compile to. */
    static const char *const operations[] = {
        "runtime.chan",           "runtime.closechan",
        "runtime.select",         "runtime.sellock",
        "runtime.selunlock",      "runtime.send",
        "runtime.recv",           "runtime.map",
        "runtime.evacuate",       "runtime.hashGrow",
        "runtime.memmove",        "runtime.memequal",
        "runtime.duffcopy",       "runtime.cmpstring",
        "runtime.gcWriteBarrier", "internal/runtime/maps.",
        "internal/bytealg.",      "internal/sync.",
        "internal/poll.",         "sync.",
        "sync/atomic.",           "syscall.",
    };
    static const char *const machinery[] = { "runtime.", "runtime/internal/", "internal/runtime/" };
    /* Without a package it is the assembly behind memmove, hashing and the like, or gogo. */
    if (!strchr(name, '.') || has_prefix(name, operations, COUNT_OF(operations)))
        return OWNER_LIBRARY;
    return has_prefix(name, machinery, COUNT_OF(machinery)) ? OWNER_MACHINERY : OWNER_PROGRAM;
}

bool standard_library_owns_go_frame(const char *name)
{
    static const char *const packages[] = { "internal/", "testing.", "reflect.", "fmt.",
                                            "log.",      "os.",      "time." };
    return standard_library_go_owner(name) != OWNER_PROGRAM ||
           has_prefix(name, packages, COUNT_OF(packages));
}

bool standard_library_is_sanitizer(const char *symbol)
{
    static const char *const prefixes[] = {
        "__interceptor_", "___interceptor_", "__asan_",     "__ubsan_",         "__sanitizer_",
        "_ZN6__asan",     "_ZN6__lsan",      "_ZN7__ubsan", "_ZN11__sanitizer",
    };
    return has_prefix(symbol, prefixes, COUNT_OF(prefixes));
}
