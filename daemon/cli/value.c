#include "daemon/cli/value.h"

#include <ctype.h>
#include <inttypes.h>
#include <regex.h>

#include "schedules/base/memory.h"

#define SECOND_NS UINT64_C(1000000000)
/* Ten years: far enough below 2^64 that a clock reading may be added. */
#define MAX_DURATION_NS (SECOND_NS * 86400 * 3650)
#define MAX_FRACTION_SCALE UINT64_C(1000000000000000000)

static const struct unit {
    const char *name;
    uint64_t ns;
} units[] = {
    { "", SECOND_NS },
    { "ns", 1 },
    { "us", 1000 },
    { "ms", 1000000 },
    { "s", SECOND_NS },
    { "m", 60 * SECOND_NS },
    { "min", 60 * SECOND_NS },
    { "h", 3600 * SECOND_NS },
    { "d", 86400 * SECOND_NS },
};

/* Moves past the digits at `*text`; false if there are none. Sticks just above UINT64_MAX. */
static bool scan_digits(const char **text, unsigned __int128 *number)
{
    const unsigned __int128 too_big = (unsigned __int128)UINT64_MAX + 1;
    const char *start = *text;
    for (*number = 0; isdigit((uint8_t)(*text)[0]); (*text)++)
        *number = MIN(*number * 10 + (**text - '0'), too_big);
    return *text > start;
}

bool value_number(const char *text, uint64_t min, uint64_t max, uint64_t *number, struct error *err)
{
    const char *at = text;
    unsigned __int128 value;
    if (scan_digits(&at, &value) && !*at && value >= min && value <= max) {
        *number = (uint64_t)value;
        return true;
    }
    if (max == UINT64_MAX && value <= max)
        return fail(err, "'%.80s' is not a whole number of at least %" PRIu64, text, min);
    return fail(err, "'%.80s' is not a whole number from %" PRIu64 " to %" PRIu64, text, min, max);
}

bool value_duration(const char *text, uint64_t *duration_ns, struct error *err)
{
    const char *at = text;
    unsigned __int128 whole, fraction = 0, scale = 1;
    bool has_digits = scan_digits(&at, &whole);
    if (*at == '.') {
        for (at++; isdigit((uint8_t)*at); at++) {
            has_digits = true;
            if (scale < MAX_FRACTION_SCALE) {
                fraction = fraction * 10 + (*at - '0');
                scale *= 10;
            }
        }
    }
    for (const struct unit *unit = units; has_digits && unit < units + COUNT_OF(units); unit++) {
        if (strcmp(at, unit->name) != 0)
            continue;
        /* Rounded up, so that only zero becomes zero. */
        unsigned __int128 ns = whole * unit->ns + (fraction * unit->ns + scale - 1) / scale;
        if (ns > MAX_DURATION_NS)
            return fail(err, "'%.80s' is longer than ten years", text);
        *duration_ns = (uint64_t)ns;
        return true;
    }
    return fail(err, "'%.80s' is not a duration such as 90, 250ms, 1.5s, 30m or 8h", text);
}

static bool scan_exit_range(const char **text, bool listed[256])
{
    unsigned __int128 first, last;
    if (!scan_digits(text, &first))
        return false;
    last = first;
    if (**text == '-') {
        (*text)++;
        if (!scan_digits(text, &last))
            return false;
    }
    if (first > last || last > UINT8_MAX)
        return false;
    for (; first <= last; first++)
        listed[first] = true;
    return true;
}

bool value_exit_list(const char *text, bool listed[256], struct error *err)
{
    for (const char *at = text; scan_exit_range(&at, listed); at++) {
        if (*at == '\0')
            return true;
        if (*at != ',')
            break;
    }
    return fail(err, "'%.80s' is not a list of exit codes from 0 to 255, such as 0,1,3-5", text);
}

bool value_decimal(const char *text, double min, double max, double *number, struct error *err)
{
    char *end;
    *number = strtod(text, &end);
    if (end == text || *end || text[strspn(text, "0123456789.")])
        return fail(err, "'%.80s' is not a number such as 2 or 1.5", text);
    return (*number >= min && *number <= max) ||
           fail(err, "%.80s is not between %g and %g", text, min, max);
}

bool value_check_regex(const char *text, struct error *err)
{
    regex_t regex;
    int code = regcomp(&regex, text, REG_EXTENDED | REG_NOSUB);
    if (code == 0) {
        regfree(&regex);
        return true;
    }
    char cause[128];
    regerror(code, &regex, cause, sizeof cause);
    return fail(err, "'%.80s' is not a regular expression: %s", text, cause);
}
