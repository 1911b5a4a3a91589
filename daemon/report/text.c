#include "daemon/report/text.h"

#include <inttypes.h>
#include <stdio.h>

#define TAB_STOP 4
#define MAX_GROWTH 4 /* one byte becomes at most "\xNN", or one tab stop */

struct range {
    uint32_t first, last;
};

static const struct range unsafe[] = {
    { 0x00, 0x1f },       /* C0 */
    { 0x7f, 0x9f },       /* DEL and C1 */
    { 0x061c, 0x061c },   /* Arabic letter mark */
    { 0x200b, 0x200f },   /* zero-width characters and direction marks */
    { 0x2028, 0x202e },   /* line separators, embeddings and overrides */
    { 0x2060, 0x206f },   /* invisible operators and isolates */
    { 0xfeff, 0xfeff },   /* byte order mark */
    { 0xfff9, 0xfffb },   /* annotations */
    { 0xfffe, 0xffff },   /* not characters, and not allowed in XML */
    { 0xe0000, 0xe007f }, /* tags */
};

/* The common blocks only. wcwidth() would need a UTF-8 locale, which containers often lack. */
static const struct range combining[] = { { 0x0300, 0x036f }, { 0xfe00, 0xfe0f } };
static const struct range wide[] = {
    { 0x1100, 0x115f }, { 0x2e80, 0xa4cf },   { 0xac00, 0xd7a3 },   { 0xf900, 0xfaff },
    { 0xff00, 0xff60 }, { 0x1f300, 0x1faff }, { 0x20000, 0x3fffd },
};

static bool in_ranges(uint32_t code, const struct range *ranges, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (code >= ranges[i].first && code <= ranges[i].last)
            return true;
    return false;
}

/* The length of the well-formed UTF-8 sequence at `text`, or 0. */
static size_t decode(const char *text, uint32_t *code)
{
    static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
    const uint8_t *bytes = (const uint8_t *)text;
    *code = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return 0;
    size_t len = 2 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    *code &= 0x7fU >> len;
    for (size_t i = 1; i < len; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3f);
    }
    bool surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code < smallest[len] || *code > 0x10ffff || surrogate ? 0 : len;
}

/* One character, or one stray byte, as it is shown. */
struct glyph {
    char shown[12];
    size_t consumed, width;
    bool escaped;
};

static struct glyph glyph_at(const char *text)
{
    uint32_t code;
    size_t len = decode(text, &code);
    struct glyph glyph = { .consumed = MAX(len, 1) };
    if (len && !in_ranges(code, unsafe, COUNT_OF(unsafe))) {
        memcpy(glyph.shown, text, len);
        glyph.width = 1 + in_ranges(code, wide, COUNT_OF(wide)) -
                      in_ranges(code, combining, COUNT_OF(combining));
        return glyph;
    }
    if (len > 1)
        snprintf(glyph.shown, sizeof glyph.shown, "\\u{%x}", code);
    else if (*text == '\n' || *text == '\t')
        snprintf(glyph.shown, sizeof glyph.shown, "\\%c", *text == '\n' ? 'n' : 't');
    else
        snprintf(glyph.shown, sizeof glyph.shown, "\\x%02x", (uint8_t)*text);
    glyph.width = strlen(glyph.shown);
    glyph.escaped = true;
    return glyph;
}

static char *escape_up_to(const char *text, size_t columns, const char *ending)
{
    char *result = must_alloc(strlen(text) * MAX_GROWTH + strlen(ending) + 1, 1), *end = result;
    while (*text) {
        struct glyph glyph = glyph_at(text);
        if (glyph.width > columns)
            break;
        end = stpcpy(end, glyph.shown);
        columns -= glyph.width;
        text += glyph.consumed;
    }
    stpcpy(end, ending);
    return result;
}

char *text_escape(const char *text)
{
    return escape_up_to(text, SIZE_MAX, "");
}

size_t text_width(const char *text)
{
    size_t width = 0;
    while (*text) {
        struct glyph glyph = glyph_at(text);
        width += glyph.width;
        text += glyph.consumed;
    }
    return width;
}

char *text_clip(const char *text, size_t columns)
{
    const char *mark = text_width(text) > columns && columns >= strlen("...") ? "..." : "";
    return escape_up_to(text, columns - strlen(mark), mark);
}

char *text_from_line(const char *bytes, size_t len)
{
    if (len && bytes[len - 1] == '\r')
        len--;
    char *line = must_alloc(len * MAX_GROWTH + 1, 1), *end = line;
    for (size_t i = 0; i < len; i++) {
        if (bytes[i] == '\t')
            end += sprintf(end, "%*s", (int)(TAB_STOP - (end - line) % TAB_STOP), "");
        else if (bytes[i] == '\0')
            end = stpcpy(end, "\\x00");
        else
            *end++ = bytes[i];
    }
    return line;
}

static char *quote_with_escapes(const char *text)
{
    char *word = must_alloc(strlen(text) * MAX_GROWTH + sizeof "$''", 1);
    char *end = stpcpy(word, "$'");
    while (*text) {
        struct glyph glyph = glyph_at(text);
        if (glyph.escaped || *text == '\'' || *text == '\\')
            for (size_t i = 0; i < glyph.consumed; i++)
                end += sprintf(end, "\\%03o", (uint8_t)text[i]);
        else
            end = stpcpy(end, glyph.shown);
        text += glyph.consumed;
    }
    stpcpy(end, "'");
    return word;
}

char *text_shell_quote(const char *text)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                "0123456789%+,-./:=@_";
    if (*text && text[strspn(text, plain)] == '\0')
        return must_strdup(text);
    AUTO_FREE char *escaped = text_escape(text);
    if (strcmp(escaped, text) != 0)
        return quote_with_escapes(text);

    char *word = must_alloc(strlen(text) * strlen("'\\''") + sizeof "''", 1);
    char *end = stpcpy(word, "'");
    for (; *text; text++) {
        if (*text == '\'')
            end = stpcpy(end, "'\\'");
        *end++ = *text;
    }
    stpcpy(end, "'");
    return word;
}

char *text_shell_command(const char *program, const struct target *target)
{
    VEC(char) line = { 0 };
    for (size_t i = 0; i < MAX(target->argv.len, 1); i++) {
        AUTO_FREE char *quoted = text_shell_quote(i ? target->argv.items[i] : program);
        for (const char *at = quoted; *at; at++)
            VEC_PUSH(&line, *at);
        VEC_PUSH(&line, i + 1 < target->argv.len ? ' ' : '\0');
    }
    return line.items;
}

struct short_text text_count(uint64_t count)
{
    char digits[24];
    int len = snprintf(digits, sizeof digits, "%" PRIu64, count);
    struct short_text result = { 0 };
    char *end = result.text;
    for (int i = 0; i < len; i++) {
        if (i > 0 && (len - i) % 3 == 0)
            *end++ = ',';
        *end++ = digits[i];
    }
    return result;
}

struct short_text text_seconds(double seconds)
{
    struct short_text result;
    seconds = seconds > 0 ? MIN(seconds, (double)UINT32_MAX) : 0; /* a corpus may hold anything */
    uint32_t whole = (uint32_t)seconds;
    if (whole < 100)
        snprintf(result.text, sizeof result.text, "%.*f s", whole < 10 ? 2 : 1, seconds);
    else if (whole < 3600)
        snprintf(result.text, sizeof result.text, "%u min %u s", whole / 60, whole % 60);
    else
        snprintf(result.text, sizeof result.text, "%u h %u min", whole / 3600, whole / 60 % 60);
    return result;
}
