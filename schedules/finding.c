#include "schedules/finding.h"

#include <assert.h>

static const char *const kind_names[] = {
    [FAILURE_NONE] = "none",           [FAILURE_ASSERT] = "assert",     [FAILURE_CRASH] = "crash",
    [FAILURE_HEAP] = "heap",           [FAILURE_DEADLOCK] = "deadlock", [FAILURE_HANG] = "hang",
    [FAILURE_SANITIZER] = "sanitizer", [FAILURE_EXIT] = "exit",         [FAILURE_CHECK] = "check",
};

const char *failure_kind_name(enum failure_kind kind)
{
    assert((size_t)kind < COUNT_OF(kind_names));
    return kind_names[kind];
}

enum failure_kind failure_kind_named(const char *name)
{
    for (size_t kind = 0; kind < COUNT_OF(kind_names); kind++)
        if (strcmp(name, kind_names[kind]) == 0)
            return (enum failure_kind)kind;
    return FAILURE_NONE;
}

const char *span_state_name(enum span_state state)
{
    static const char *const names[SPAN_STATE_COUNT] = { "running", "waiting", "blocked", "held" };
    assert(state < SPAN_STATE_COUNT);
    return names[state];
}

bool finding_id_is_valid(const char *text)
{
    size_t digits = strspn(text, "0123456789abcdef");
    return digits == 8 && !text[digits];
}

const struct frame *call_stack_own_frame(const call_stack *stack)
{
    VEC_EACH(frame, stack)
        if (!frame->runtime)
            return frame;
    return stack->len ? stack->items : NULL;
}

const char *place_own_function(const struct place *place)
{
    const struct frame *frame = place ? call_stack_own_frame(&place->stack) : NULL;
    return frame ? frame->function : NULL;
}

const struct frame *finding_own_frame(const struct finding *finding)
{
    return finding->threads.len ? call_stack_own_frame(&finding->threads.items[0].stack) : NULL;
}

double finding_replay_rate(const struct finding *finding)
{
    return finding->tried ? (double)finding->reproduced / finding->tried : 0;
}

void call_stack_copy(call_stack *to, const call_stack *from)
{
    *to = (call_stack){ 0 };
    VEC_EACH(frame, from) {
        struct frame *copy = VEC_PUSH(to, *frame);
        copy->function = must_strdup(frame->function);
        copy->file = must_strdup(frame->file);
        copy->module = must_strdup(frame->module);
    }
}

void call_stack_free(call_stack *stack)
{
    VEC_EACH(frame, stack) {
        free(frame->function);
        free(frame->file);
        free(frame->module);
    }
    VEC_FREE(stack);
}

void place_free(struct place *place)
{
    call_stack_free(&place->stack);
    free(place->state);
    free(place->detail);
    *place = (struct place){ 0 };
}

void finding_free(struct finding *finding)
{
    free(finding->summary);
    VEC_EACH(slowdown, &finding->slowdowns) {
        place_free(&slowdown->held);
        place_free(&slowdown->overtaken_by);
    }
    VEC_FREE(&finding->slowdowns);
    VEC_EACH(step, &finding->steps)
        place_free(step);
    VEC_FREE(&finding->steps);
    VEC_EACH(thread, &finding->threads)
        place_free(thread);
    VEC_FREE(&finding->threads);
    free(finding->output);
    VEC_FREE(&finding->spans);
    VEC_FREE(&finding->coverage);
    schedule_free(&finding->schedule);
    target_free(&finding->target);
    *finding = (struct finding){ 0 };
}
