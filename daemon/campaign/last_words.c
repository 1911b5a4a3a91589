#include "daemon/campaign/last_words.h"

#include <ctype.h>

#define MAX_MESSAGE 240

static const struct {
    const char *marker;
    enum failure_kind kind;
    bool from_marker; /* else the whole line */
    bool and_next_line;
} phrases[] = {
    { "SUMMARY: AddressSanitizer", FAILURE_SANITIZER, true, false },
    { "AddressSanitizer: ", FAILURE_SANITIZER, true, false },
    { ": runtime error: ", FAILURE_SANITIZER, false, false },
    { "panicked at ", FAILURE_ASSERT, true, true },
    { "Assertion `", FAILURE_ASSERT, true, false },
    { "Assertion '", FAILURE_ASSERT, true, false },
    { "Assertion failed: ", FAILURE_ASSERT, true, false },
    { "terminate called ", FAILURE_ASSERT, true, true },
    { "pure virtual method called", FAILURE_ASSERT, true, false },
    { "*** stack smashing detected", FAILURE_CRASH, true, false },
    { "*** buffer overflow detected", FAILURE_CRASH, true, false },
    { "has overflowed its stack", FAILURE_CRASH, false, false },
    { "free(): ", FAILURE_HEAP, false, false },
    { "alloc(): ", FAILURE_HEAP, false, false },
    { "malloc_consolidate(): ", FAILURE_HEAP, false, false },
    { "munmap_chunk(): ", FAILURE_HEAP, false, false },
    { "double free or corruption", FAILURE_HEAP, false, false },
    { "corrupted double-linked list", FAILURE_HEAP, false, false },
    { "corrupted size vs. prev_size", FAILURE_HEAP, false, false },
};

static int line_length(const char *line)
{
    return (int)MIN(strcspn(line, "\n"), MAX_MESSAGE);
}

/* Addresses in a message differ from one schedule to the next. */
static uint64_t hash_without_addresses(const char *line)
{
    uint64_t hash = 0;
    for (const char *at = line; *at && *at != '\n'; at++) {
        if (at[0] == '0' && at[1] == 'x')
            at += 1 + strspn(at + 2, "0123456789abcdef");
        else
            hash = mix_in(hash, (unsigned char)*at);
    }
    return hash;
}

struct last_words last_words_find(const char *text)
{
    for (size_t i = 0; i < COUNT_OF(phrases); i++) {
        const char *start = strstr(text, phrases[i].marker);
        if (!start)
            continue;
        while (!phrases[i].from_marker && start > text && start[-1] != '\n')
            start--;
        const char *next = phrases[i].and_next_line ? start + strcspn(start, "\n") : "";
        while (isspace((unsigned char)*next))
            next++;
        if (strncmp(next, "note: ", strlen("note: ")) == 0)
            next = "";
        char *message = must_format("%.*s%s%.*s", line_length(start), start, *next ? " " : "",
                                    line_length(next), next);
        return (struct last_words){ phrases[i].kind, message, hash_without_addresses(start) };
    }
    return (struct last_words){ 0 };
}
