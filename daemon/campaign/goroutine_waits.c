#include "daemon/campaign/goroutine_waits.h"

static const char *describe_wait(const call_stack *stack)
{
    static const struct {
        const char *function, *wait;
    } waits[] = {
        { "Mutex).", "waits for a lock" },
        { "sync.(*WaitGroup).Wait", "waits for others to end" },
        { "testing.(*T).Run", "waits for a test to end" },
        { "sync.(*Cond).Wait", "waits for a condition" },
        { "runtime.chansend", "waits to send" },
        { "runtime.chanrecv", "waits to receive" },
        { "runtime.selectgo", "waits in a select" },
        { "time.Sleep", "sleeps" },
    };
    for (size_t i = 0; i < COUNT_OF(waits); i++)
        VEC_EACH(frame, stack)
            if (frame->runtime && frame->function && strstr(frame->function, waits[i].function))
                return waits[i].wait;
    return "waits";
}

static bool is_in_own_code(const call_stack *stack)
{
    const struct frame *frame = call_stack_own_frame(stack);
    return frame && !frame->runtime;
}

/* Its record is kept for reuse, and after runtime.Goexit its old frames are still there. */
static bool has_ended(const call_stack *stack)
{
    return stack->items->function && strcmp(stack->items->function, "runtime.goexit1") == 0;
}

void goroutine_waits_replace_threads(const struct engine *engine, struct inspector *inspector,
                                     struct failure *failure)
{
    AUTO_VEC call_stack_list stacks = { 0 };
    if (failure->threads.len)
        inspector_unwind_goroutines(inspector, engine, 0, &stacks);
    if (!stacks.len)
        return;
    thread_id first = failure->threads.items[0].thread;
    size_t kept = 0;
    VEC_EACH(place, &failure->threads) {
        if (is_in_own_code(&place->stack))
            failure->threads.items[kept++] = *place;
        else
            place_free(place);
    }
    failure->threads.len = kept;
    failure->ending.threads = 0; /* so that none is added again */
    VEC_EACH(stack, &stacks) {
        if (!is_in_own_code(stack) || has_ended(stack)) {
            call_stack_free(stack);
            continue;
        }
        VEC_PUSH(&failure->threads,
                 (struct place){ .thread = first,
                                 .state = must_strdup("blocked"),
                                 .detail = must_format("a goroutine %s", describe_wait(stack)),
                                 .stack = *stack });
    }
}
