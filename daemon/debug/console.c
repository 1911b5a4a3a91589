#include "daemon/debug/console.h"

#include <stdarg.h>

#include "daemon/report/text.h"

#define BYTES_PER_PACKET 4096
#define MAX_WAITING 65536

static void flush(struct console *console)
{
    packet_text *waiting = &console->waiting;
    if (!console->link && waiting->len > 2 * MAX_WAITING) {
        memcpy(waiting->items, waiting->items + waiting->len - MAX_WAITING, MAX_WAITING);
        waiting->len = MAX_WAITING;
    }
    if (!console->link)
        return;
    for (size_t done = 0; done < waiting->len; done += BYTES_PER_PACKET) {
        AUTO_VEC packet_text body = { 0 };
        packet_put(&body, "O", 1);
        packet_put_hex(&body, waiting->items + done, MIN(waiting->len - done, BYTES_PER_PACKET));
        link_send(console->link, body.items, body.len);
    }
    waiting->len = 0;
}

static void put_escaped(struct console *console, const char *text)
{
    AUTO_FREE char *escaped = text_escape(text);
    packet_put(&console->waiting, escaped, strlen(escaped));
}

void console_put_output(struct console *console, const char *bytes, size_t len)
{
    AUTO_FREE char *text = memcpy(must_alloc(len + 1, 1), bytes, len);
    for (char *at = text; at < text + len;) {
        char *end = at + strcspn(at, "\n\t"), separator = *end;
        *end = '\0';
        put_escaped(console, at);
        if (separator)
            VEC_PUSH(&console->waiting, separator);
        else if (end < text + len)
            packet_put_format(&console->waiting, "\\x00");
        console->is_in_line = separator != '\n';
        at = end + 1;
    }
    flush(console);
}

void console_say(struct console *console, const char *format, ...)
{
    char line[sizeof(struct error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    packet_put_format(&console->waiting, "%sracefuzz: ", console->is_in_line ? "\n" : "");
    put_escaped(console, line);
    VEC_PUSH(&console->waiting, '\n');
    console->is_in_line = false;
    flush(console);
}

void console_open(struct console *console, struct link *link)
{
    console->link = link;
    flush(console);
}
