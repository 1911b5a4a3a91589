#include "schedules/base/excerpt.h"

#include <string.h>

struct excerpt excerpt_of(const char *bytes)
{
    struct excerpt excerpt = { 0 };
    size_t len = 0;
    for (; bytes[len] && len < sizeof excerpt.text - sizeof "..."; len++)
        excerpt.text[len] = (char)(bytes[len] >= ' ' && bytes[len] <= '~' ? bytes[len] : '?');
    if (bytes[len])
        memcpy(excerpt.text + len, "...", sizeof "...");
    return excerpt;
}
