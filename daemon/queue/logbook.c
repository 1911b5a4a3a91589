#include "daemon/queue/logbook.h"

#include <stdarg.h>
#include <time.h>

#include "daemon/report/text.h"

/* Less than a pipe takes in one piece, even if every column is four bytes. */
#define MAX_COLUMNS 1000

void logbook_write(struct terminal *log, uint32_t job, const char *format, ...)
{
    char text[2 * MAX_COLUMNS], when[32] = "", who[24] = "";
    va_list args;
    va_start(args, format);
    (void)vsnprintf(text, sizeof text, format, args);
    va_end(args);
    struct tm fields;
    if (gmtime_r(&(time_t){ time(NULL) }, &fields))
        strftime(when, sizeof when, "%FT%TZ", &fields);
    if (job)
        (void)snprintf(who, sizeof who, "job %u: ", job);
    AUTO_FREE char *shown = text_clip(text, MAX_COLUMNS);
    flockfile(log->file);
    terminal_line(log, STYLE_PLAIN, "%s %s%s", when, who, shown);
    terminal_flush(log);
    funlockfile(log->file);
}
