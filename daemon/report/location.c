#include "daemon/report/location.h"

#include <inttypes.h>

char *location_of_frame(const struct frame *frame)
{
    if (frame && frame->file && frame->line)
        return must_format("%s:%u", basename(frame->file), frame->line);
    if (frame && frame->module)
        return must_format("%s+0x%" PRIx64, frame->module, frame->offset);
    if (frame && frame->offset)
        return must_format("0x%" PRIx64, frame->offset);
    return must_strdup("?");
}

char *location_of_place(const struct place *place)
{
    return location_of_frame(call_stack_own_frame(&place->stack));
}

char *location_headline(const struct finding *finding)
{
    const char *summary = finding->summary ? finding->summary : "";
    if (finding->threads.len == 0 || finding->threads.items[0].stack.len == 0)
        return must_strdup(summary);
    /* Where in libc a program called exit() tells nobody anything. */
    const struct place *failing = &finding->threads.items[0];
    if (failing->state && strcmp(failing->state, "exiting") == 0 &&
        !call_stack_own_frame(&failing->stack)->line)
        return must_strdup(summary);
    AUTO_FREE char *location = location_of_place(failing);
    if (strstr(summary, location))
        return must_strdup(summary);
    return must_format("%s (%s)", summary, location);
}
