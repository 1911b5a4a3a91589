#include "daemon/debug/packet.h"

#include <stdarg.h>
#include <stdio.h>

#define INTERRUPT 3
#define ESCAPE '}'
#define ESCAPE_BIT 0x20

/* What is left of a packet. Taking what is not there makes it bad, and yields zero. */
struct cursor {
    const char *at, *end;
    bool is_bad;
};

static int hex_value(char digit)
{
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    digit |= 'a' - 'A';
    return digit >= 'a' && digit <= 'f' ? digit - 'a' + 10 : -1;
}

static void add_to_body(struct packet_reader *reader, uint8_t byte)
{
    reader->sum += byte;
    if (reader->len < sizeof reader->body)
        reader->body[reader->len++] = (char)byte;
    else
        reader->is_damaged = true;
}

enum packet_event packet_feed(struct packet_reader *reader, uint8_t byte)
{
    if (byte == '$') {
        reader->stage = READER_BODY;
        reader->is_damaged = false;
        reader->len = reader->sum = 0;
        return PACKET_NONE;
    }
    switch (reader->stage) {
    case READER_BETWEEN:
        return byte == INTERRUPT ? PACKET_INTERRUPT : byte == '-' ? PACKET_RESEND : PACKET_NONE;
    case READER_BODY:
        if (byte == '#')
            reader->stage = READER_SUM_HIGH;
        else
            add_to_body(reader, byte);
        return PACKET_NONE;
    case READER_SUM_HIGH:
        reader->is_damaged |= hex_value((char)byte) != reader->sum >> 4;
        reader->stage = READER_SUM_LOW;
        return PACKET_NONE;
    case READER_SUM_LOW:
        reader->is_damaged |= hex_value((char)byte) != (reader->sum & 0xf);
        reader->stage = READER_BETWEEN;
        break;
    }
    return reader->is_damaged ? PACKET_DAMAGED : PACKET_WHOLE;
}

static bool skip(struct cursor *cursor, const char *text)
{
    size_t len = strlen(text);
    if ((size_t)(cursor->end - cursor->at) < len || memcmp(cursor->at, text, len) != 0)
        return false;
    cursor->at += len;
    return true;
}

static void expect(struct cursor *cursor, const char *text)
{
    cursor->is_bad |= !skip(cursor, text);
}

static uint64_t take_number(struct cursor *cursor)
{
    const char *start = cursor->at;
    uint64_t value = 0;
    for (; cursor->at < cursor->end && hex_value(*cursor->at) >= 0; cursor->at++) {
        cursor->is_bad |= value >> 60 != 0;
        value = value << 4 | (uint64_t)hex_value(*cursor->at);
    }
    cursor->is_bad |= cursor->at == start;
    return value;
}

static uint64_t take_thread(struct cursor *cursor)
{
    return skip(cursor, "-1") ? 0 : take_number(cursor);
}

static void take_name(struct cursor *cursor, char name[PACKET_MAX_NAME])
{
    size_t len = 0;
    while (cursor->at < cursor->end && *cursor->at != ':' && len < PACKET_MAX_NAME - 1)
        name[len++] = *cursor->at++;
    name[len] = '\0';
    expect(cursor, ":");
}

static void take_hex_data(struct cursor *cursor, struct request *request)
{
    for (; cursor->end - cursor->at >= 2; cursor->at += 2) {
        int high = hex_value(cursor->at[0]), low = hex_value(cursor->at[1]);
        if (high < 0 || low < 0)
            return;
        request->data[request->data_len++] = (uint8_t)(high << 4 | low);
    }
}

static void take_binary_data(struct cursor *cursor, struct request *request)
{
    while (cursor->at < cursor->end) {
        bool is_escaped = *cursor->at == ESCAPE;
        if (is_escaped && cursor->end - cursor->at < 2)
            return;
        cursor->at += is_escaped;
        request->data[request->data_len++] = (uint8_t)*cursor->at++ ^ (is_escaped ? ESCAPE_BIT : 0);
    }
}

static void ignore_rest(struct cursor *cursor, struct request *request)
{
    (void)request;
    cursor->at = cursor->end;
}

static void parse_thread(struct cursor *cursor, struct request *request)
{
    request->thread = take_thread(cursor);
}

static void parse_range(struct cursor *cursor, struct request *request)
{
    request->address = take_number(cursor);
    expect(cursor, ",");
    request->length = take_number(cursor);
}

static void parse_register(struct cursor *cursor, struct request *request)
{
    request->number = take_number(cursor);
    expect(cursor, "=");
    take_hex_data(cursor, request);
}

static void parse_hex_write(struct cursor *cursor, struct request *request)
{
    parse_range(cursor, request);
    expect(cursor, ":");
    take_hex_data(cursor, request);
    cursor->is_bad |= request->data_len != request->length;
}

static void parse_binary_write(struct cursor *cursor, struct request *request)
{
    parse_range(cursor, request);
    expect(cursor, ":");
    take_binary_data(cursor, request);
    cursor->is_bad |= request->data_len != request->length;
}

static void parse_object(struct cursor *cursor, struct request *request)
{
    take_name(cursor, request->object);
    if (!skip(cursor, "read:")) {
        request->kind = REQUEST_UNKNOWN;
        ignore_rest(cursor, request);
        return;
    }
    take_name(cursor, request->annex);
    parse_range(cursor, request);
}

static void parse_tls(struct cursor *cursor, struct request *request)
{
    request->thread = take_thread(cursor);
    expect(cursor, ",");
    request->address = take_number(cursor);
    expect(cursor, ",");
    request->number = take_number(cursor);
}

static void parse_point(struct cursor *cursor, struct request *request)
{
    request->number = take_number(cursor);
    expect(cursor, ",");
    parse_range(cursor, request);
    cursor->is_bad |= request->number >= POINT_COUNT;
}

/* Signals are read and dropped: the schedule alone decides which the program gets. */
static struct packet_resume take_action(struct cursor *cursor)
{
    struct packet_resume action = { .steps = true };
    if (skip(cursor, "r")) {
        action.range_start = take_number(cursor);
        expect(cursor, ",");
        action.range_end = take_number(cursor);
    } else if (skip(cursor, "S")) {
        take_number(cursor);
    } else if (skip(cursor, "C")) {
        take_number(cursor);
        action.steps = false;
    } else if (!skip(cursor, "s")) {
        expect(cursor, "c");
        action.steps = false;
    }
    if (skip(cursor, ":"))
        action.thread = take_thread(cursor);
    return action;
}

static void parse_actions(struct cursor *cursor, struct request *request)
{
    struct packet_resume *resume = &request->resume;
    *resume = take_action(cursor);
    bool is_alone = resume->thread != 0;
    while (skip(cursor, ";")) {
        struct packet_resume action = take_action(cursor);
        is_alone = false;
        if (action.steps && !resume->steps)
            *resume = action;
    }
    resume->is_alone = is_alone;
}

static void parse_run(struct cursor *cursor, struct request *request)
{
    for (; cursor->at < cursor->end; cursor->at++)
        request->number += *cursor->at == ';';
}

/* The first row whose text begins the packet counts. A row with no parser must be all of it. */
static const struct {
    const char *text;
    enum request_kind kind;
    void (*parse)(struct cursor *cursor, struct request *request);
} forms[] = {
    { "qSupported", REQUEST_SUPPORTED, ignore_rest },
    { "QStartNoAckMode", REQUEST_NO_ACKS, NULL },
    { "!", REQUEST_EXTENDED, NULL },
    { "qAttached", REQUEST_ATTACHED, ignore_rest },
    { "?", REQUEST_WHY_STOPPED, NULL },
    { "qC", REQUEST_CURRENT_THREAD, NULL },
    { "Hg", REQUEST_SELECT_THREAD, parse_thread },
    { "Hc", REQUEST_SELECT_RESUMED, parse_thread },
    { "T", REQUEST_IS_ALIVE, parse_thread },
    { "g", REQUEST_READ_REGISTERS, NULL },
    { "P", REQUEST_WRITE_REGISTER, parse_register },
    { "m", REQUEST_READ_MEMORY, parse_range },
    { "M", REQUEST_WRITE_MEMORY, parse_hex_write },
    { "X", REQUEST_WRITE_MEMORY, parse_binary_write },
    { "qXfer:", REQUEST_READ_OBJECT, parse_object },
    { "qGetTLSAddr:", REQUEST_TLS_ADDRESS, parse_tls },
    { "Z", REQUEST_INSERT, parse_point },
    { "z", REQUEST_REMOVE, parse_point },
    { "vCont?", REQUEST_RESUME_ACTIONS, NULL },
    { "vCont;", REQUEST_RESUME, parse_actions },
    { "qRcmd,", REQUEST_MONITOR, take_hex_data },
    { "vRun;", REQUEST_RUN, parse_run },
    { "vKill;", REQUEST_KILL, ignore_rest },
    { "k", REQUEST_KILL_SILENTLY, NULL },
    { "D", REQUEST_DETACH, ignore_rest },
};

void packet_parse(const char *body, size_t len, struct request *request)
{
    memset(request, 0, offsetof(struct request, data));
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        struct cursor cursor = { body, body + len, false };
        if (!skip(&cursor, forms[i].text) || (!forms[i].parse && cursor.at != cursor.end))
            continue;
        request->kind = forms[i].kind;
        if (forms[i].parse)
            forms[i].parse(&cursor, request);
        if (cursor.is_bad || cursor.at != cursor.end)
            request->kind = REQUEST_MALFORMED;
        break;
    }
    request->data[request->data_len] = '\0';
}

void packet_put(packet_text *text, const void *bytes, size_t len)
{
    VEC_RESERVE(text, text->len + len + 1);
    if (len)
        memcpy(text->items + text->len, bytes, len);
    text->len += len;
}

void packet_put_format(packet_text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t len = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    VEC_RESERVE(text, text->len + len + 1);
    va_start(arguments, format);
    vsnprintf(text->items + text->len, len + 1, format, arguments);
    va_end(arguments);
    text->len += len;
}

void packet_put_hex(packet_text *text, const void *bytes, size_t len)
{
    static const char digits[] = "0123456789abcdef";
    for (const uint8_t *byte = bytes; len > 0; byte++, len--) {
        VEC_PUSH(text, digits[*byte >> 4]);
        VEC_PUSH(text, digits[*byte & 0xf]);
    }
}

void packet_frame(packet_text *out, const char *body, size_t len)
{
    uint8_t sum = 0;
    VEC_PUSH(out, '$');
    size_t start = out->len;
    for (size_t i = 0; i < len; i++) {
        bool is_special = body[i] == '$' || body[i] == '#' || body[i] == '*' || body[i] == ESCAPE;
        if (is_special)
            VEC_PUSH(out, ESCAPE);
        VEC_PUSH(out, (char)(body[i] ^ (is_special ? ESCAPE_BIT : 0)));
    }
    for (size_t i = start; i < out->len; i++)
        sum += (uint8_t)out->items[i];
    VEC_PUSH(out, '#');
    packet_put_hex(out, &sum, sizeof sum);
}
