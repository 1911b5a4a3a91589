#include "daemon/report/stacks.h"

#include "daemon/report/location.h"
#include "daemon/report/text.h"
#include "schedules/thread_name.h"

#define MAX_NAMES 6        /* threads named on one line */
#define MAX_FRAME_LINES 24 /* of one stack */
#define MAX_RUNTIME_RUN 3  /* runtime frames in a row that are shown in full */
#define FRAME_INDENT 6
#define MIN_FUNCTION_WIDTH 32

static bool same_text(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

/* As a reader sees them: two instructions of one line are the same. */
static bool same_frame(const struct frame *a, const struct frame *b)
{
    return a->line == b->line && (a->line || a->offset == b->offset) &&
           same_text(a->function, b->function) && same_text(a->file, b->file) &&
           same_text(a->module, b->module);
}

static bool same_stack(const struct place *a, const struct place *b)
{
    if (a->stack.len != b->stack.len)
        return false;
    for (size_t i = 0; i < a->stack.len; i++)
        if (!same_frame(&a->stack.items[i], &b->stack.items[i]))
            return false;
    return true;
}

static bool twins(const struct place *a, const struct place *b)
{
    return same_text(a->state, b->state) && same_text(a->detail, b->detail) && same_stack(a, b);
}

/* The runtime's start-up frames, outside the program's outermost one, say nothing. */
static size_t frames_worth_showing(const call_stack *stack)
{
    size_t outermost_own = 0;
    for (size_t i = 0; i < stack->len; i++) {
        const struct frame *frame = &stack->items[i];
        if (!frame->runtime && !same_text(frame->function, "_start"))
            outermost_own = i + 1;
    }
    return outermost_own ?: stack->len;
}

static void print_frame(struct terminal *out, const struct frame *frame)
{
    AUTO_FREE char *location = location_of_frame(frame);
    const char *note = frame->inlined ? ", inlined" : "";
    enum style style = frame->runtime ? STYLE_FAINT : STYLE_PLAIN;
    terminal_cell(out, STYLE_PLAIN, "", FRAME_INDENT);
    if (!frame->function) {
        terminal_line(out, style, "%s%s", location, note);
        return;
    }
    /* The name of a template instance can fill a screen. */
    size_t rest = FRAME_INDENT + strlen(" ()") + text_width(location) + strlen(note);
    size_t room = MAX(out->columns, rest + MIN_FUNCTION_WIDTH) - rest;
    AUTO_FREE char *function = text_clip(frame->function, room);
    terminal_line(out, style, "%s (%s%s)", function, location, note);
}

static void print_fold(struct terminal *out, size_t count, const char *kind)
{
    terminal_line(out, STYLE_FAINT, "%*s... %zu %s frame%s", FRAME_INDENT, "", count, kind,
                  text_plural(count));
}

static void print_stack(struct terminal *out, const call_stack *stack)
{
    const struct frame *frames = stack->items;
    size_t len = frames_worth_showing(stack), at = 0;
    for (size_t lines = 0; at < len && lines < MAX_FRAME_LINES; lines++) {
        size_t runtime = 0, repeats = 1;
        while (at + runtime < len && frames[at + runtime].runtime)
            runtime++;
        while (at + repeats < len && same_frame(&frames[at], &frames[at + repeats]))
            repeats++;
        print_frame(out, &frames[at]);
        if (runtime > MAX_RUNTIME_RUN && runtime < len) {
            print_fold(out, runtime - 2, "runtime");
            at += runtime - 1;
        } else if (repeats > 2) {
            print_fold(out, repeats - 1, "identical");
            at += repeats;
        } else {
            at++;
        }
    }
    if (at < len)
        print_fold(out, len - at, "more");
}

/* One line for threads[0] and its twins among the rest, which are marked as shown. */
static void print_twins(struct terminal *out, const struct place *threads, bool *shown, size_t len)
{
    size_t count = 0;
    for (size_t i = 0; i < len; i++) {
        if (!twins(threads, &threads[i]))
            continue;
        shown[i] = true;
        if (count++ < MAX_NAMES)
            terminal_put(out, STYLE_STRONG, "%s%s", i ? ", " : "  ",
                         thread_name_of(threads[i].thread).text);
    }
    if (count > MAX_NAMES)
        terminal_put(out, STYLE_STRONG, " and %zu more", count - MAX_NAMES);
    if (threads->state)
        terminal_put(out, STYLE_PLAIN, " %s", threads->state);
    if (threads->detail)
        terminal_put(out, STYLE_PLAIN, ": %s", threads->detail);
    terminal_newline(out);
}

void stacks_print(struct terminal *out, const struct finding *finding)
{
    const struct place *threads = finding->threads.items;
    size_t len = finding->threads.len;
    AUTO_FREE bool *shown = must_alloc(len, sizeof *shown);
    for (size_t first = 0; first < len; first++) {
        if (shown[first])
            continue;
        terminal_newline(out);
        for (size_t i = first; i < len; i++)
            if (!shown[i] && same_stack(&threads[first], &threads[i]))
                print_twins(out, threads + i, shown + i, len - i);
        print_stack(out, &threads[first].stack);
    }
}
