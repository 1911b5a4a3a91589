#include "agent/sys.h"

#include <linux/mman.h>

uint64_t sys_ask(enum rf_ask ask, uint64_t a, uint64_t b, uint64_t c)
{
    shared.request = (struct rf_request){ .ask = ask, .args = { a, b, c } };
    sys_stop();
    return shared.request.answer;
}

void sys_broken(enum rf_breakage what, long result)
{
    for (;;)
        sys_ask(RF_ASK_BROKEN, what, (uint64_t)-result, 0);
}

long sys_map_zeros(uint64_t address, uint64_t size, int protection)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE;
    return SYS(mmap, address, size, protection, flags, -1);
}

/* The agent may not touch vector registers, so the string instructions are the fast way. */
void *memcpy(void *to, const void *from, size_t len)
{
    void *at = to;
    __asm__ volatile("rep movsb" : "+D"(at), "+S"(from), "+c"(len) : : "memory");
    return to;
}

void *memset(void *to, int byte, size_t len)
{
    void *at = to;
    __asm__ volatile("rep stosb" : "+D"(at), "+c"(len) : "a"(byte) : "memory");
    return to;
}

void *memmove(void *to, const void *from, size_t len)
{
    if (to <= from)
        return memcpy(to, from, len);
    for (; len >= sizeof(uint64_t); len -= sizeof(uint64_t)) {
        uint64_t word;
        __builtin_memcpy(&word, (const char *)from + len - sizeof word, sizeof word);
        __builtin_memcpy((char *)to + len - sizeof word, &word, sizeof word);
    }
    while (len-- > 0)
        ((char *)to)[len] = ((const char *)from)[len];
    return to;
}

size_t strlen(const char *text)
{
    size_t len = 0;
    while (text[len])
        len++;
    return len;
}

const char *text_after(const char *text, const char *prefix)
{
    for (; *prefix; prefix++, text++)
        if (*text != *prefix)
            return NULL;
    return text;
}
