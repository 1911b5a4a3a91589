#include "daemon/report/stacks.h"

#include "daemon/report/location.h"
#include "daemon/report/text.h"
#include "schedules/base/map.h"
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

/* As a reader sees it: two instructions of one line are the same. */
static uint64_t hash_frame(const struct frame *frame)
{
    uint64_t hash = mix_in(frame->line, frame->line ? 0 : frame->offset);
    return mix_text(mix_text(mix_text(hash, frame->function), frame->file), frame->module);
}

static int compare_crowds(const void *left, const void *right)
{
    const struct crowd *a = left, *b = right;
    return COMPARE(a->stack, b->stack) ?: COMPARE(a->place, b->place);
}

crowd_list stacks_crowds(const struct finding *finding)
{
    crowd_list crowds = { 0 };
    VEC_RESERVE(&crowds, 1);
    AUTO(map_free) struct map stacks = { 0 };
    AUTO(map_free) struct map twins = { 0 };
    VEC_EACH(place, &finding->threads) {
        uint64_t hash = 0;
        VEC_EACH(frame, &place->stack)
            hash = mix_in(hash, hash_frame(frame));
        uint64_t *stack = map_slot(&stacks, hash | 1);
        uint64_t *number =
            map_slot(&twins, mix_text(mix_text(hash, place->state), place->detail) | 1);
        *stack = *stack ?: stacks.len;
        if (!*number) {
            VEC_PUSH(&crowds, (struct crowd){ .place = place, .stack = *stack });
            *number = crowds.len;
        }
        VEC_PUSH(&crowds.items[*number - 1].threads, place->thread);
    }
    VEC_SORT(&crowds, compare_crowds);
    return crowds;
}

void crowd_list_free(crowd_list *crowds)
{
    VEC_EACH(crowd, crowds)
        VEC_FREE(&crowd->threads);
    VEC_FREE(crowds);
}

char *crowd_names(const struct crowd *crowd)
{
    char names[MAX_NAMES * (sizeof(struct thread_name) + 2)] = "", *end = names;
    size_t count = crowd->threads.len;
    for (size_t i = 0; i < MIN(count, MAX_NAMES); i++)
        end = stpcpy(stpcpy(end, i ? ", " : ""), thread_name_of(crowd->threads.items[i]).text);
    return count > MAX_NAMES ? must_format("%s and %zu more", names, count - MAX_NAMES)
                             : must_strdup(names);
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

stack_rows stacks_fold(const call_stack *stack)
{
    stack_rows rows = { 0 };
    const struct frame *frames = stack->items;
    size_t len = frames_worth_showing(stack), at = 0;
    for (size_t lines = 0; at < len && lines < MAX_FRAME_LINES; lines++) {
        size_t runtime = 0, repeats = 1;
        while (at + runtime < len && frames[at + runtime].runtime)
            runtime++;
        while (at + repeats < len && hash_frame(&frames[at]) == hash_frame(&frames[at + repeats]))
            repeats++;
        VEC_PUSH(&rows, (struct stack_row){ .frame = &frames[at] });
        if (runtime > MAX_RUNTIME_RUN && runtime < len) {
            VEC_PUSH(&rows, (struct stack_row){ NULL, runtime - 2, "runtime" });
            at += runtime - 1;
        } else if (repeats > 2) {
            VEC_PUSH(&rows, (struct stack_row){ NULL, repeats - 1, "identical" });
            at += repeats;
        } else {
            at++;
        }
    }
    if (at < len)
        VEC_PUSH(&rows, (struct stack_row){ NULL, len - at, "more" });
    return rows;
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

static void print_stack(struct terminal *out, const call_stack *stack)
{
    AUTO_VEC stack_rows rows = stacks_fold(stack);
    VEC_EACH(row, &rows) {
        if (row->frame)
            print_frame(out, row->frame);
        else
            terminal_line(out, STYLE_FAINT, "%*s... %zu %s frame%s", FRAME_INDENT, "", row->folded,
                          row->kind, text_plural(row->folded));
    }
}

static void print_crowd(struct terminal *out, const struct crowd *crowd)
{
    AUTO_FREE char *names = crowd_names(crowd);
    terminal_put(out, STYLE_STRONG, "  %s", names);
    if (crowd->place->state)
        terminal_put(out, STYLE_PLAIN, " %s", crowd->place->state);
    if (crowd->place->detail)
        terminal_put(out, STYLE_PLAIN, ": %s", crowd->place->detail);
    terminal_newline(out);
}

void stacks_print(struct terminal *out, const struct finding *finding)
{
    AUTO(crowd_list_free) crowd_list crowds = stacks_crowds(finding);
    for (size_t first = 0, next = 0; first < crowds.len; first = next) {
        terminal_newline(out);
        while (next < crowds.len && crowds.items[next].stack == crowds.items[first].stack)
            print_crowd(out, &crowds.items[next++]);
        print_stack(out, &crowds.items[first].place->stack);
    }
}
