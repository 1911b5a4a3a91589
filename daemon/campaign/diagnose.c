#include "daemon/campaign/diagnose.h"

#include "daemon/campaign/goroutine_waits.h"
#include "daemon/campaign/last_words.h"
#include "daemon/campaign/readout.h"
#include "schedules/thread_name.h"

/* Unwinding more than these adds time and no insight. */
#define MAX_THREADS_SHOWN 1024

uint64_t diagnose_hash_place(const call_stack *stack)
{
    const struct frame *frame = call_stack_own_frame(stack);
    if (!frame)
        return 0;
    uint64_t name = frame->function ? mix_text(0, frame->function) : 0;
    return mix_in(name, frame->line ?: frame->module ? frame->offset : 0);
}

uint64_t diagnose_hash_function(const call_stack *stack)
{
    const struct frame *frame = call_stack_own_frame(stack);
    return frame && frame->function ? mix_text(0, frame->function) : diagnose_hash_place(stack);
}

char *diagnose_describe_wait(const struct engine *engine, struct inspector *inspector,
                             const struct rf_thread *thread)
{
    switch (thread->wait) {
    case RF_WAIT_FUTEX:
        break;
    case RF_WAIT_SLEEP:
        return must_strdup("sleeps");
    case RF_WAIT_SIGNAL:
        return must_strdup("waits for a signal");
    case RF_WAIT_CHILD:
        return must_strdup("waits for a child process to end");
    case RF_WAIT_FILE_LOCK:
        return must_strdup("waits for a file lock");
    default:
        return (int)thread->waits_on < 0
                   ? must_strdup("waits for descriptors")
                   : must_format("waits for descriptor %d", (int)thread->waits_on);
    }
    struct thread_name blocker = thread_name_of(thread->blocker);
    if (thread->joins)
        return must_format("waits for %s to end", blocker.text);
    AUTO_FREE char *name =
        inspector_name_location(inspector, engine, thread->waits_on, sizeof(uint32_t));
    return must_format("waits for `%s`%s%s%s", name, thread->blocker ? ", held by " : "",
                       thread->blocker ? blocker.text : "",
                       thread->timed ? ", with a timeout" : "");
}

static const char *state_name(const struct rf_thread *thread, enum rf_end end, bool is_first)
{
    if (thread->state == RF_PARKED)
        return "blocked";
    if (thread->state == RF_HELD)
        return "held";
    if (thread->state == RF_SPINNING)
        return "spinning";
    if (!is_first || end == RF_END_STOPPED || end == RF_END_HANG || end == RF_END_DEADLOCK)
        return "running";
    return end == RF_END_EXIT || end == RF_END_CLIENT ? "exiting" : "crashed";
}

static void add_threads(const struct engine *engine, struct inspector *inspector,
                        struct failure *failure, size_t limit)
{
    size_t count = MIN(failure->ending.threads, MIN(limit, RF_MAX_THREADS));
    for (size_t i = failure->threads.len; i < count; i++) {
        const struct rf_thread thread = engine->guest.arena.bulk->threads[i];
        struct place place = { .thread = thread.id,
                               .state = must_strdup(
                                   state_name(&thread, engine_last_result(engine)->end, i == 0)) };
        if (thread.state == RF_PARKED)
            place.detail = diagnose_describe_wait(engine, inspector, &thread);
        inspector_unwind(inspector, engine, i, &place.stack);
        VEC_PUSH(&failure->threads, place);
    }
}

void diagnose_all_threads(const struct engine *engine, struct inspector *inspector,
                          struct failure *failure)
{
    add_threads(engine, inspector, failure, MAX_THREADS_SHOWN);
}

/* " in function", or nothing. */
static char *where(const struct failure *failure)
{
    const struct frame *frame =
        failure->threads.len ? call_stack_own_frame(&failure->threads.items[0].stack) : NULL;
    if (frame && frame->function)
        return must_format(" in %s", frame->function);
    return frame && frame->module ? must_format(" in %s+%#lx", frame->module, frame->offset)
                                  : must_strdup("");
}

static const char *verb_of(unsigned access)
{
    return access & RF_WRITE ? "writing" : access & RF_READ ? "reading" : "at";
}

static unsigned faulting_access(const struct death *death)
{
    remote_addr rip = death->rip;
    const struct loaded *loaded = death->space ? space_module_at(death->space, rip) : NULL;
    struct insn insn;
    return loaded && loaded_decode(loaded, rip, &insn) && insn.site.kind == RF_SITE_ACCESS
               ? insn.site.access
               : 0;
}

static char *describe_signal(const struct death *death, const struct rf_ending *ending)
{
    const char *known = sigabbrev_np((int)ending->code);
    AUTO_FREE char *name =
        known ? must_format("SIG%s", known) : must_format("signal %u", ending->code);
    if (!ending->detail || (ending->code != SIGSEGV && ending->code != SIGBUS))
        return TAKE_PTR(name);
    if (ending->detail == SI_KERNEL)
        return must_format("%s through a wild pointer", name);
    if (ending->address == death->rip)
        return must_format("%s jumping to 0x%lx", name, ending->address);
    return must_format("%s %s 0x%lx", name, verb_of(faulting_access(death)), ending->address);
}

/* Programs give up with these as they do with abort: a failed CHECK, or __builtin_trap. */
static bool is_trap(uint32_t number)
{
    return number == SIGTRAP || number == SIGILL;
}

enum failure_kind diagnose_kind_of_signal(uint32_t number)
{
    if (number == SIGABRT)
        return FAILURE_ASSERT;
    bool is_fault = number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE ||
                    number == SIGTRAP || number == SIGSYS;
    return is_fault ? FAILURE_CRASH : FAILURE_EXIT;
}

/* A thread that only waits for another to end is not the trouble. */
static int stuck_rank(const struct place *place)
{
    if (strcmp(place->state, "blocked") != 0)
        return 0;
    return strstr(place->detail, "held by") || strstr(place->detail, "for a lock") ? 1
           : strstr(place->detail, " to end")                                      ? 4
           : strstr(place->detail, "waits") && !strstr(place->detail, "timeout")   ? 2
                                                                                   : 3;
}

static int compare_stuck(const void *left, const void *right)
{
    const struct place *a = left, *b = right;
    return COMPARE(stuck_rank(a), stuck_rank(b)) ?: COMPARE(a->thread, b->thread) ?: COMPARE(diagnose_hash_place(&a->stack), diagnose_hash_place(&b->stack));
}

void diagnose_order_stuck(struct failure *failure)
{
    VEC_SORT(&failure->threads, compare_stuck);
}

void diagnose_stuck(struct failure *failure)
{
    diagnose_order_stuck(failure);
    if (!failure->threads.len) {
        failure->summary = must_strdup("no thread can go on");
        return;
    }
    /* The set of places where the most telling threads wait: twins do not make a different bug. */
    const struct place *first = &failure->threads.items[0];
    AUTO(map_free) struct map places = { 0 };
    VEC_EACH(place, &failure->threads)
        if (stuck_rank(place) == stuck_rank(first))
            *map_slot(&places, diagnose_hash_place(&place->stack) | 1) = true;
    MAP_EACH(entry, &places)
        failure->signature += mix64(entry->key);
    AUTO_FREE char *place = where(failure);
    bool is_named = first->detail && strstr(first->detail, "goroutine");
    failure->summary = is_named ? must_format("%s%s", first->detail, place)
                                : must_format("%s %s%s%s", thread_name_of(first->thread).text,
                                              first->detail ? first->detail : "spins for ever",
                                              first->detail ? "," : "", place);
}

void diagnose_death(struct failure *failure, const struct death *death, const char *errors,
                    const char *output)
{
    uint32_t code = failure->ending.code;
    bool by_signal = death->by_signal;
    AUTO_FREE char *place = where(failure);
    struct last_words words = { 0 };
    bool gave_up = by_signal && (code == SIGABRT || is_trap(code));
    if (!by_signal || gave_up)
        words = last_words_find(errors, output, by_signal ? LAST_WORDS_ABORTED : (int)code);
    AUTO_FREE char *message = words.message;
    AUTO_FREE char *line = output_last_line((struct output){ errors, strlen(errors) });
    failure->kind = by_signal ? diagnose_kind_of_signal(code) : FAILURE_EXIT;
    failure->signature = mix_in(
        code, failure->threads.len ? diagnose_hash_place(&failure->threads.items[0].stack) : 0);
    if (words.kind == FAILURE_DEADLOCK || words.kind == FAILURE_HANG) { /* Go saw it first */
        failure->kind = words.kind;
        failure->signature = 0;
    } else if (message) {
        failure->kind = words.kind;
        failure->signature = mix_in(words.names_place ? code : failure->signature, words.identity);
        size_t len = strlen(message);
        failure->summary = must_format("%.*s%s", (int)len - (message[len - 1] == '.'), message,
                                       by_signal || words.wants_place ? place : "");
    } else if (by_signal) {
        AUTO_FREE char *what = describe_signal(death, &failure->ending);
        bool explains = *line && gave_up;
        failure->summary =
            must_format("%s%s%s%s", what, place, explains ? ": " : "", explains ? line : "");
    } else {
        failure->summary =
            must_format("%sexit status %u%s%s", death->is_client ? "the client's " : "", code,
                        *line ? ": " : "", line);
    }
}

static void diagnose_end(const struct engine *engine, struct failure *failure)
{
    uint32_t end = engine_last_result(engine)->end;
    AUTO_FREE char *errors = readout_long_tail(engine, 1);
    AUTO_FREE char *output = readout_long_tail(engine, 0);
    struct death death = { .by_signal = end == RF_END_SIGNAL,
                           .is_client = end == RF_END_CLIENT,
                           .rip = engine->guest.arena.bulk->threads[0].regs.rip,
                           .space = &engine->guest.space };
    diagnose_death(failure, &death, errors, output);
}

static void diagnose_misuse(const struct engine *engine, struct failure *failure)
{
    const struct rf_ending *ending = &failure->ending;
    AUTO_FREE char *place = where(failure);
    failure->kind = FAILURE_HEAP;
    failure->signature =
        mix_in(ending->code,
               failure->threads.len ? diagnose_hash_place(&failure->threads.items[0].stack) : 0);
    if (ending->code == RF_USE_AFTER_FREE) {
        failure->needs_check = space_site_id(&engine->guest.space, ending->site);
        failure->summary = must_format("use after free: %s byte %lu of a %lu-byte object%s",
                                       verb_of(ending->access), ending->address - ending->object,
                                       ending->object_size, place);
    } else if (ending->code == RF_DOUBLE_FREE) {
        failure->summary =
            must_format("double free of a %lu-byte object%s", ending->object_size, place);
    } else {
        failure->summary = must_format("%s%s",
                                       ending->code == RF_INVALID_FREE
                                           ? "free of a pointer that malloc did not return"
                                           : "free of an object that was overrun",
                                       place);
    }
}

void diagnose_timeout(struct failure *failure)
{
    failure->kind = FAILURE_HANG;
    failure->is_timeout = true;
    failure->signature = mix_in(FAILURE_HANG, 0);
    failure->summary = must_strdup("the run does not end within --timeout");
}

static bool diagnose_output(struct engine *engine, struct failure *failure, struct error *err)
{
    const struct output streams[2] = { readout_output(engine, 0), readout_output(engine, 1) };
    if (subject_needs_output(engine->subject) &&
        !shell_judge_output(engine->subject, &engine->workspace, streams, engine->cancel,
                            &failure->summary, err))
        return false;
    failure->kind = failure->summary ? FAILURE_CHECK : FAILURE_NONE;
    return true;
}

bool diagnose_sanitizer_fits(const struct target *target, const char *errors, struct error *err)
{
    const char *misfit = last_words_find_misfit(errors);
    return !misfit ||
           fail(
               err,
               "%s is built with %s, which leaves no room in memory for racefuzz; build it without",
               target->argv.items[0], misfit);
}

void diagnose_settle(struct failure *failure, bool is_stuck, bool has_stalled)
{
    failure->signature = mix_in(failure->kind, failure->signature);
    bool may_be_watchdog = failure->kind == FAILURE_ASSERT || failure->kind == FAILURE_EXIT ||
                           failure->kind == FAILURE_CHECK ||
                           (failure->kind == FAILURE_HANG && !is_stuck);
    failure->is_over_stall = may_be_watchdog && has_stalled;
}

bool diagnose(struct engine *engine, struct inspector *inspector, struct failure *failure,
              struct error *err)
{
    const struct rf_result *result = engine_last_result(engine);
    const struct target *target = engine->subject->target;
    *failure = (struct failure){ .ending = engine->ending };
    bool is_stuck = result->end == RF_END_DEADLOCK || result->end == RF_END_HANG;
    if (result->end == RF_END_EXIT &&
        target->ok_exit[failure->ending.code % COUNT_OF(target->ok_exit)]) {
        if (!diagnose_output(engine, failure, err))
            return false;
    } else {
        AUTO_FREE char *errors = readout_long_tail(engine, 1);
        if (!diagnose_sanitizer_fits(target, errors, err))
            return false;
        add_threads(engine, inspector, failure, is_stuck ? MAX_THREADS_SHOWN : 1);
        if (result->end == RF_END_STOPPED) {
            diagnose_timeout(failure);
            failure->is_over_stall = result->stall_ns > target->max_stall_ns;
            return true;
        }
        if (is_stuck)
            failure->kind = result->end == RF_END_HANG ? FAILURE_HANG : FAILURE_DEADLOCK;
        else if (result->end == RF_END_HEAP)
            diagnose_misuse(engine, failure);
        else
            diagnose_end(engine, failure);
        if (!failure->summary) {
            goroutine_waits_replace_threads(engine, inspector, failure);
            diagnose_stuck(failure);
        }
    }
    failure->signature = mix_in(failure->kind, failure->signature);
    bool may_be_watchdog = failure->kind == FAILURE_ASSERT || failure->kind == FAILURE_EXIT ||
                           failure->kind == FAILURE_CHECK ||
                           (failure->kind == FAILURE_CRASH && is_trap(failure->ending.code)) ||
                           (failure->kind == FAILURE_HANG && !is_stuck);
    failure->is_over_stall = may_be_watchdog && result->stall_ns > target->max_stall_ns;
    return true;
}

void failure_free(struct failure *failure)
{
    free(failure->summary);
    VEC_EACH(place, &failure->threads)
        place_free(place);
    VEC_FREE(&failure->threads);
    *failure = (struct failure){ 0 };
}
