#include "daemon/binary/demangle.h"

#include <ctype.h>
#include <libiberty/demangle.h>

#include "schedules/base/memory.h"

/* Rust's legacy names are C++ names whose last part is "h" and 16 hex digits. */
static bool has_rust_hash(const char *symbol)
{
    for (const char *at = strstr(symbol, "17h"); at; at = strstr(at + 1, "17h"))
        if (strspn(at + 3, "0123456789abcdef") == 16 && at[3 + 16] == 'E')
            return true;
    return false;
}

enum mangling demangle_kind(const char *symbol)
{
    if (strncmp(symbol, "_R", 2) == 0 && symbol[2] && strchr("CINMXY", symbol[2]))
        return MANGLING_RUST;
    if (strncmp(symbol, "_Z", 2) == 0)
        return has_rust_hash(symbol) ? MANGLING_RUST : MANGLING_CXX;
    return MANGLING_NONE;
}

/* Not every dot starts a suffix: Go's names and Rust's legacy ones contain dots. */
static bool is_compiler_suffix(const char *after_dot)
{
    static const char *const words[] = {
        "cold", "part", "isra", "constprop", "lto_priv", "localalias", "llvm", "__uniq",
    };
    size_t len = strcspn(after_dot, ".");
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (len == strlen(words[i]) && strncmp(after_dot, words[i], len) == 0)
            return true;
    return isdigit((unsigned char)*after_dot);
}

static void cut_suffixes(char *name)
{
    name[strcspn(name, "@")] = '\0';
    char *dot = strchr(name, '.');
    while (dot && (dot == name || !is_compiler_suffix(dot + 1)))
        dot = strchr(dot + 1, '.');
    if (dot)
        *dot = '\0';
}

static void cut_abi_tags(char *name)
{
    for (char *tag = strstr(name, "[abi:"); tag; tag = strstr(tag, "[abi:")) {
        const char *end = strchr(tag, ']');
        if (!end)
            return;
        memmove(tag, end + 1, strlen(end + 1) + 1);
    }
}

char *demangle(const char *symbol)
{
    /* glibc calls its own functions through aliases with this prefix. */
    AUTO_FREE char *bare = must_strdup(symbol + (strncmp(symbol, "__GI_", 5) == 0 ? 5 : 0));
    cut_suffixes(bare);
    enum mangling kind = demangle_kind(bare);
    char *name = kind == MANGLING_RUST ? rust_demangle(bare, DMGL_NO_OPTS) : NULL;
    if (!name && kind != MANGLING_NONE)
        name = cplus_demangle_v3(bare, DMGL_ANSI);
    if (!name)
        return TAKE_PTR(bare);
    cut_abi_tags(name);
    return name;
}
