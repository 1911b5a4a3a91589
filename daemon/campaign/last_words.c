#include "daemon/campaign/last_words.h"

#include <ctype.h>

#define MAX_MESSAGE 240
#define GO_PANIC_STATUS 2
#define RUST_PANIC_STATUS 101

enum trait {
    /* How the process ends after saying it. */
    ABORTS = 1 << 0,
    EXITS = 1 << 1,
    EXITS_AS_GO = 1 << 2,
    EXITS_AS_RUST = 1 << 3,

    STARTS_LINE = 1 << 4,
    WHOLE_LINE = 1 << 5, /* the message begins before the marker */
    AND_NEXT_LINE = 1 << 6,
    ON_OUTPUT = 1 << 7,  /* a test harness may print it on standard output */
    HAS_VALUES = 1 << 8, /* its numbers differ from one schedule to the next */
    NAMES_PLACE = 1 << 9,
};

#define GO_FAILS (EXITS_AS_GO | ABORTS | STARTS_LINE | HAS_VALUES)
#define HARNESS (EXITS | ON_OUTPUT | NAMES_PLACE)

/* The first row that applies wins. */
static const struct phrase {
    const char *marker;
    enum failure_kind kind;
    unsigned traits;
} phrases[] = {
    { "SUMMARY: AddressSanitizer", FAILURE_SANITIZER, ABORTS | EXITS },
    { "AddressSanitizer: ", FAILURE_SANITIZER, ABORTS | EXITS },
    { "WARNING: DATA RACE", FAILURE_SANITIZER, EXITS | STARTS_LINE }, /* go build -race */
    { "fatal error: all goroutines are asleep", FAILURE_DEADLOCK, GO_FAILS },
    { "panic: test timed out after ", FAILURE_HANG, GO_FAILS },
    { "panic: ", FAILURE_ASSERT, GO_FAILS },
    { "fatal error: ", FAILURE_ASSERT, GO_FAILS },
    { ": runtime error: ", FAILURE_SANITIZER, ABORTS | EXITS | WHOLE_LINE | HAS_VALUES },
    { "panicked at ", FAILURE_ASSERT, ABORTS | EXITS_AS_RUST | AND_NEXT_LINE | ON_OUTPUT },
    { "Assertion `", FAILURE_ASSERT, ABORTS },
    { "Assertion '", FAILURE_ASSERT, ABORTS },
    { "Assertion failed: ", FAILURE_ASSERT, ABORTS },
    { "Assertion failure: ", FAILURE_ASSERT, ABORTS },
    { "Check failed: ", FAILURE_ASSERT, ABORTS | HAS_VALUES },
    { ": assertion failed", FAILURE_ASSERT, ABORTS | WHOLE_LINE | HAS_VALUES },
    { "terminate called ", FAILURE_ASSERT, ABORTS | AND_NEXT_LINE },
    { "pure virtual method called", FAILURE_ASSERT, ABORTS },
    { "Fatal Python error: ", FAILURE_ASSERT, ABORTS | STARTS_LINE },
    { "*** stack smashing detected", FAILURE_CRASH, ABORTS },
    { "*** buffer overflow detected", FAILURE_CRASH, ABORTS },
    { "has overflowed its stack", FAILURE_CRASH, ABORTS | WHOLE_LINE },
    { "free(): ", FAILURE_HEAP, ABORTS | WHOLE_LINE },
    { "alloc(): ", FAILURE_HEAP, ABORTS | WHOLE_LINE },
    { "malloc_consolidate(): ", FAILURE_HEAP, ABORTS | WHOLE_LINE },
    { "munmap_chunk(): ", FAILURE_HEAP, ABORTS | WHOLE_LINE },
    { "double free or corruption", FAILURE_HEAP, ABORTS | WHOLE_LINE },
    { "corrupted double-linked list", FAILURE_HEAP, ABORTS | WHOLE_LINE },
    { "corrupted size vs. prev_size", FAILURE_HEAP, ABORTS | WHOLE_LINE },
    /* A failed test: of Go's harness, GoogleTest, and Python's unittest. */
    { "--- FAIL: ", FAILURE_EXIT, HARNESS | STARTS_LINE | AND_NEXT_LINE | HAS_VALUES },
    { ": Failure\n", FAILURE_EXIT, HARNESS | WHOLE_LINE | AND_NEXT_LINE },
    { "FAIL: test", FAILURE_EXIT, HARNESS | STARTS_LINE },
    { "ERROR: test", FAILURE_EXIT, HARNESS | STARTS_LINE },
    /* An exception that nothing caught, in Node.js, Python or Java. */
    { "AssertionError", FAILURE_EXIT, EXITS | STARTS_LINE | HAS_VALUES },
    { "Exception in thread \"", FAILURE_EXIT, EXITS | STARTS_LINE | HAS_VALUES },
};

static int line_length(const char *line)
{
    return (int)MIN(strcspn(line, "\n"), MAX_MESSAGE);
}

static bool begins_value(const char *line, const char *at)
{
    return isdigit((unsigned char)*at) && (at == line || strchr(" [(-", at[-1]));
}

/* Leaves out addresses, and if asked, the numbers that are not part of a name or a position. */
static uint64_t hash_line(const char *line, bool skips_values)
{
    uint64_t hash = 0;
    for (const char *at = line; *at && *at != '\n'; at++) {
        if (at[0] == '0' && at[1] == 'x')
            at += 1 + strspn(at + 2, "0123456789abcdef");
        else if (skips_values && begins_value(line, at))
            at += strspn(at + 1, "0123456789.");
        else if (!skips_values || *at != '-')
            hash = mix_in(hash, (unsigned char)*at);
    }
    return hash;
}

static unsigned traits_of_status(int status)
{
    if (status == LAST_WORDS_ABORTED)
        return ABORTS;
    return EXITS | (status == GO_PANIC_STATUS ? EXITS_AS_GO : 0) |
           (status == RUST_PANIC_STATUS ? EXITS_AS_RUST : 0);
}

/* Where the message starts, or NULL. */
static const char *find_phrase(const char *text, const struct phrase *phrase)
{
    const char *start = strstr(text, phrase->marker);
    while (start && (phrase->traits & STARTS_LINE) && start > text && start[-1] != '\n')
        start = strstr(start + 1, phrase->marker);
    /* A shell script or a compiler may say the same and exit with 2. */
    if (start && (phrase->traits & EXITS_AS_GO) && !strstr(start, "\ngoroutine "))
        return NULL;
    while (start && (phrase->traits & WHOLE_LINE) && start > text && start[-1] != '\n')
        start--;
    return start;
}

static struct last_words quote(const char *start, const struct phrase *phrase)
{
    if (strncmp(start, "SUMMARY: ", strlen("SUMMARY: ")) == 0)
        start += strlen("SUMMARY: ");
    const char *next = phrase->traits & AND_NEXT_LINE ? start + strcspn(start, "\n") : "";
    while (isspace((unsigned char)*next))
        next++;
    if (strncmp(next, "note: ", strlen("note: ")) == 0)
        next = "";
    return (struct last_words){
        .kind = phrase->kind,
        .message = must_format("%.*s%s%.*s", line_length(start), start, *next ? " " : "",
                               line_length(next), next),
        .identity = hash_line(start, phrase->traits & HAS_VALUES),
        .names_place = phrase->traits & NAMES_PLACE,
        .wants_place = phrase->traits & EXITS_AS_GO,
    };
}

struct last_words last_words_find(const char *errors, const char *output, int status)
{
    for (const struct phrase *phrase = phrases; phrase < phrases + COUNT_OF(phrases); phrase++) {
        if (!(phrase->traits & traits_of_status(status)))
            continue;
        const char *start = find_phrase(errors, phrase);
        if (!start && (phrase->traits & ON_OUTPUT))
            start = find_phrase(output, phrase);
        if (start)
            return quote(start, phrase);
    }
    return (struct last_words){ 0 };
}

const char *last_words_find_misfit(const char *errors)
{
    if (strstr(errors, "FATAL: ThreadSanitizer: "))
        return "ThreadSanitizer";
    return strstr(errors, "FATAL: MemorySanitizer can not mmap") ? "MemorySanitizer" : NULL;
}
