#include "daemon/campaign/go_traceback.h"

#include "daemon/binary/standard_library.h"

static const char *next_line(const char *line)
{
    const char *end = strchrnul(line, '\n');
    return *end ? end + 1 : end;
}

/* A frame is "main.(*server).run(0x1, ...)" and then "\t/src/server.go:12 +0x1d". */
static bool read_frame(const char *call, struct frame *frame)
{
    const char *place = next_line(call);
    const char *arguments = memrchr(call, '(', (size_t)(place - call));
    const char *colon = memrchr(place, ':', strcspn(place, "\n"));
    if (*place != '\t' || !arguments || !colon || strncmp(call, "created by ", 11) == 0)
        return false;
    *frame = (struct frame){ .function = must_format("%.*s", (int)(arguments - call), call),
                             .file = must_format("%.*s", (int)(colon - place - 1), place + 1),
                             .line = (uint32_t)strtoul(colon + 1, NULL, 10) };
    frame->runtime = standard_library_owns_go_frame(frame->function);
    return true;
}

bool go_traceback_next(const char **text, struct traced_goroutine *goroutine)
{
    const char *heading = strstr(*text, "\ngoroutine ");
    if (!heading++)
        return false;
    *goroutine = (struct traced_goroutine){ .heading = must_format(
                                                "%.*s", (int)strcspn(heading, ":\n"), heading) };
    struct frame frame;
    for (*text = next_line(heading); read_frame(*text, &frame); *text = next_line(next_line(*text)))
        VEC_PUSH(&goroutine->stack, frame);
    return true;
}
