#include "schedules/thread_name.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* False if the bits after the leading 1 are not a whole number of gamma codes. */
static bool spell_path(thread_id thread, struct thread_name *name)
{
    size_t used = 0;
    for (int left = 63 - __builtin_clzll(thread); left > 0;) {
        uint64_t rest = thread & (((uint64_t)1 << left) - 1);
        int zeros = rest ? __builtin_clzll(rest) - (64 - left) : left;
        left -= 2 * zeros + 1;
        if (left < 0)
            return false;
        /* The longest name is 62 first children: two characters each. */
        used += (size_t)snprintf(name->text + used, sizeof name->text - used, "%c%" PRIu64,
                                 used ? '.' : 'T', rest >> left);
    }
    return true;
}

struct thread_name thread_name_of(thread_id thread)
{
    if (thread == THREAD_ANY)
        return (struct thread_name){ "*" };
    struct thread_name name = { "T0" };
    if ((thread & THREAD_HASHED) || !spell_path(thread, &name))
        (void)snprintf(name.text, sizeof name.text, "T#%016" PRIx64, thread);
    return name;
}

/* The id that `text` stands for if it is a name; otherwise any id. */
static thread_id guess_id(const char *text)
{
    if (text[0] != 'T')
        return THREAD_ANY;
    if (text[1] == '#')
        return strtoull(text + 2, NULL, 16);
    thread_id thread = THREAD_MAIN;
    do {
        char *end = NULL;
        unsigned long long ordinal = strtoull(text + 1, &end, 10);
        if (ordinal == 0 || ordinal > UINT32_MAX)
            break;
        thread = thread_id_child(thread, (uint32_t)ordinal);
        text = end;
    } while (*text == '.');
    return thread;
}

bool thread_name_parse(const char *text, thread_id *thread)
{
    /* An id has one spelling, so this refuses signs, leading zeros and anything left over. */
    thread_id guess = guess_id(text);
    struct thread_name name = thread_name_of(guess);
    if (strcmp(name.text, text) != 0)
        return false;
    *thread = guess;
    return true;
}
