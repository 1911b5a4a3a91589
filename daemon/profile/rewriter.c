#include "daemon/profile/rewriter.h"

#include <sys/ptrace.h>

#include "daemon/profile/way_back.h"

static size_t text_size(const struct rewritten *function)
{
    return function->routine.limit - function->routine.start;
}

static void rewritten_free(struct rewritten *function)
{
    routine_free(&function->routine);
    routine_copy_free(&function->copy);
    VEC_FREE(&function->doors);
    free(function->text);
    free(function->shown);
    free(function->boundaries);
    free(function);
}

static void end_program(struct rewriter *rewriter, struct program *program)
{
    if (rewriter->program_ends)
        rewriter->program_ends(rewriter->context, program);
    for (size_t i = rewriter->programs.len; i-- > 0;)
        if (rewriter->programs.items[i] == program)
            VEC_REMOVE(&rewriter->programs, i);
    VEC_EACH(function, &program->functions)
        rewritten_free(*function);
    VEC_FREE(&program->functions);
    VEC_FREE(&program->touched);
    harvest_free(&program->harvest);
    map_free(&program->arrivals);
    map_free(&program->traps);
    process_release_code(program->code);
    free(program);
}

static size_t seat_of(const struct rewriter *rewriter, const struct task *task)
{
    return sheets_index(&rewriter->supervisor->commons, task);
}

struct program *rewriter_program_of(const struct rewriter *rewriter, const struct task *task)
{
    size_t seat = task->record ? seat_of(rewriter, task) : SIZE_MAX;
    return seat < rewriter->seats.len ? rewriter->seats.items[seat] : NULL;
}

static void take_seat(struct rewriter *rewriter, const struct task *task, struct program *program)
{
    size_t seat = seat_of(rewriter, task);
    while (rewriter->seats.len <= seat)
        VEC_PUSH(&rewriter->seats, NULL);
    rewriter->seats.items[seat] = program;
    program->threads++;
}

static void leave_seat(struct rewriter *rewriter, size_t seat)
{
    struct program *program =
        seat < rewriter->seats.len ? TAKE_PTR(rewriter->seats.items[seat]) : NULL;
    if (!program)
        return;
    sheets_reap(&rewriter->sheets, seat, &program->harvest);
    if (--program->threads == 0)
        end_program(rewriter, program);
}

void rewriter_free(struct rewriter *rewriter)
{
    for (size_t seat = 0; seat < rewriter->seats.len; seat++)
        leave_seat(rewriter, seat);
    VEC_EACH(source, &rewriter->sources)
        if (*source)
            source_map_free(*source);
    VEC_FREE(&rewriter->sources);
    VEC_FREE(&rewriter->seats);
    VEC_FREE(&rewriter->programs);
    sheets_close(&rewriter->sheets);
}

static bool has_vanished(const struct task *task)
{
    struct user_regs_struct regs;
    struct error ignored;
    return !tracee_get_registers(&task->tracee, &regs, &ignored);
}

static bool on_exec(struct rewriter *rewriter, const struct task *task, struct error *err)
{
    struct commons *commons = &rewriter->supervisor->commons;
    struct live_code *code = task->process->code;
    struct annex_reserve reserve;
    leave_seat(rewriter, seat_of(rewriter, task));
    if (!code->memory) {
        rewriter->modules_left_out++;
        return true;
    }
    if (!sheets_map(&rewriter->sheets, task, commons, err) ||
        !annex_reserve(&reserve, task, commons, err))
        return has_vanished(task);
    struct program *program = *VEC_PUSH(&rewriter->programs, must_alloc(1, sizeof *program));
    *program = (struct program){ .code = code, .reserve = reserve };
    code->users++;
    take_seat(rewriter, task, program);
    sheets_give(&rewriter->sheets, commons, task);
    return true;
}

static bool on_modules(struct rewriter *rewriter, struct program *program, const struct task *task,
                       struct error *err)
{
    struct live_code *code = program->code;
    struct process *process = task->process;
    VEC_EACH(entry, &code->annexes) {
        const struct loaded *loaded = &(*entry)->loaded;
        if (!process_has_module(process, loaded))
            code_view_forget(&process->view, patcher_pages(code->patcher), loaded->start,
                             loaded->end);
        else if (!annex_share(*entry, task) && !has_vanished(task))
            return fail(err, "a process of %s has no room for relocated code beside %s",
                        rewriter->supervisor->name, image_name(loaded->module->image));
    }
    for (; program->modules_seen < code->space.modules.len; program->modules_seen++) {
        const struct loaded *loaded = &code->space.modules.items[program->modules_seen];
        if (image_is_loader(loaded->module->image) || loaded->start >= loaded->end)
            continue;
        struct annex *annex =
            annex_new(&program->reserve, task, &rewriter->supervisor->commons, loaded);
        if (annex)
            VEC_PUSH(&code->annexes, annex);
        rewriter->modules_left_out += !annex;
    }
    return true;
}

struct annex *rewriter_annex_at(const struct program *program, remote_addr address)
{
    VEC_EACH(annex, &program->code->annexes)
        if (address >= (*annex)->loaded.start && address < (*annex)->loaded.end)
            return *annex;
    return NULL;
}

struct source_map *rewriter_source(struct rewriter *rewriter, const struct module *module)
{
    while (rewriter->sources.len <= module->index)
        VEC_PUSH(&rewriter->sources, NULL);
    struct source_map **source = &rewriter->sources.items[module->index];
    if (!*source)
        *source = source_map_new(module->image);
    return *source;
}

bool rewriter_bounds(struct rewriter *rewriter, const struct loaded *loaded, remote_addr address,
                     struct extent *bounds)
{
    struct image *image = loaded->module->image;
    struct source_function function;
    uint64_t offset = address - loaded->bias, start, end;
    if (!image_function_bounds(image, offset, &function.start, &function.end) &&
        (image_is_runtime(image) ||
         !source_map_function_at(rewriter_source(rewriter, loaded->module), offset, &function) ||
         offset >= function.end || image_function_bounds(image, function.start, &start, &end) ||
         image_function_bounds(image, function.end - 1, &start, &end)))
        return false;
    *bounds = (struct extent){ loaded->bias + function.start, loaded->bias + function.end };
    return bounds->start >= loaded->start && bounds->end <= loaded->end;
}

/* The index of the first function that starts after `address`. */
static size_t position_after(const struct program *program, remote_addr address)
{
    size_t low = 0, high = program->functions.len;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (program->functions.items[middle]->routine.start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct rewritten *rewriter_find(const struct program *program, remote_addr address)
{
    size_t after = position_after(program, address);
    struct rewritten *function = after ? program->functions.items[after - 1] : NULL;
    return function && routine_covers(&function->routine, address) ? function : NULL;
}

struct rewritten *rewriter_add(struct program *program, struct annex *annex, struct extent bounds)
{
    rewritten_list *functions = &program->functions;
    size_t at = position_after(program, bounds.start);
    struct rewritten *function = must_alloc(1, sizeof *function);
    struct routine *routine = &function->routine;
    if (!routine_decode(routine, &annex->loaded, bounds.start, bounds.end) ||
        (at > 0 && functions->items[at - 1]->routine.limit > routine->start) ||
        (at < functions->len && functions->items[at]->routine.start < routine->limit)) {
        rewritten_free(function);
        return NULL;
    }
    function->annex = annex;
    function->boundaries = doors_boundaries(routine);
    function->text =
        memcpy(must_alloc(text_size(function), 1), routine->bytes, text_size(function));
    function->shown =
        memcpy(must_alloc(text_size(function), 1), routine->bytes, text_size(function));
    VEC_RESERVE(functions, functions->len + 1);
    memmove(functions->items + at + 1, functions->items + at,
            (functions->len++ - at) * sizeof(struct rewritten *));
    return functions->items[at] = function;
}

void rewriter_touch(struct program *program, struct rewritten *function)
{
    if (!function->is_touched)
        VEC_PUSH(&program->touched, function);
    function->is_touched = true;
}

void rewriter_draw(struct program *program, struct rewritten *function)
{
    doors_draw(function->text, &function->doors, &function->routine, &function->copy,
               &function->annex->mirror);
    function->active = &function->copy;
    rewriter_touch(program, function);
}

void rewriter_erase(struct program *program, struct rewritten *function)
{
    memcpy(function->text, function->routine.bytes, text_size(function));
    rewriter_touch(program, function);
}

/* A thread must never see half of a change. So first each instruction that will change becomes a
 * trap, then the rest of its bytes are written, and last its first. */
enum pass { PASS_TRAPS, PASS_TAILS, PASS_ALL };

static void advance(struct rewritten *function, enum pass pass, size_t from, size_t to)
{
    uint8_t *shown = function->shown;
    const uint8_t *text = function->text;
    if (pass == PASS_ALL)
        memcpy(shown + from, text + from, to - from);
    for (size_t i = from; pass != PASS_ALL && i < to; i++) {
        size_t len = MIN(INSN_MAX_LENGTH, text_size(function) - i);
        if (pass == PASS_TAILS && (!function->boundaries[i] || doors_is_trap(text[i])))
            shown[i] = text[i];
        else if (pass == PASS_TRAPS && function->boundaries[i] && !doors_is_trap(shown[i]) &&
                 memcmp(shown + i, text + i, len) != 0)
            shown[i] = RF_TRAP_BYTE;
    }
}

static void write_pass(struct program *program, struct rewritten *function, enum pass pass)
{
    size_t from = 0, to = text_size(function);
    while (from < to && function->shown[from] == function->text[from])
        from++;
    while (from < to && function->shown[to - 1] == function->text[to - 1])
        to--;
    if (from == to)
        return;
    from -= MIN(from, INSN_MAX_LENGTH);
    advance(function, pass, from, to);
    code_pages_write(patcher_pages(program->code->patcher), &function->annex->loaded,
                     function->routine.start + from, function->shown + from, to - from);
}

void rewriter_publish(struct rewriter *rewriter, struct program *program, bool are_all_stopped)
{
    for (enum pass pass = are_all_stopped ? PASS_ALL : PASS_TRAPS; pass <= PASS_ALL; pass++) {
        VEC_EACH(function, &program->touched)
            write_pass(program, *function, pass);
        VEC_EACH(process, &rewriter->supervisor->processes)
            if ((*process)->code == program->code)
                process_flush(*process);
    }
    for (; program->touched.len; program->touched.len--)
        program->touched.items[program->touched.len - 1]->is_touched = false;
}

/* Where a thread that is about to trap at `address` goes on, or 0. */
static remote_addr enter(struct program *program, remote_addr address)
{
    struct rewritten *function = rewriter_find(program, address);
    if (!function || !function->active ||
        !doors_is_trap(function->shown[address - function->routine.start]))
        return 0;
    size_t step = routine_step_at(&function->routine, address);
    if (step == ROUTINE_NO_STEP)
        return 0;
    ++*map_slot(&program->arrivals, function->routine.steps.items[step].insn.address);
    return routine_copy_place(function->active, step) ?: routine_copy_place(&function->copy, step);
}

static bool leave(struct rewriter *rewriter, struct program *program, const struct task *task,
                  struct user_regs_struct *regs, bool has_faulted)
{
    struct tally_sheet *sheet = &rewriter->sheets.all[seat_of(rewriter, task)];
    struct way_back way = way_back_take(task, sheet, regs, has_faulted);
    const struct rewritten *function = way.was_in_copy ? rewriter_find(program, regs->rip) : NULL;
    size_t step = function ? routine_step_at(&function->routine, regs->rip) : ROUTINE_NO_STEP;
    if (step == ROUTINE_NO_STEP)
        return way.has_moved;
    const struct routine *routine = &function->routine;
    if (way.was_counted)
        sheet->counters[routine->steps.items[routine_leader(routine, step)].counter]--;
    if (!routine->steps.items[step].stays)
        --*map_slot(&program->arrivals, regs->rip);
    return true;
}

void rewriter_settle(struct rewriter *rewriter, const struct task *task)
{
    struct program *program = rewriter_program_of(rewriter, task);
    struct user_regs_struct regs;
    /* The kernel may yet step back two bytes, to restart a system call. */
    if (!program || ptrace(PTRACE_GETREGS, task->tracee.pid, NULL, &regs) < 0 ||
        task_will_restart(&regs))
        return;
    leave(rewriter, program, task, &regs, false);
    remote_addr copy = enter(program, regs.rip);
    if (copy) {
        regs.rip = copy;
        ptrace(PTRACE_SETREGS, task->tracee.pid, NULL, &regs);
    }
}

static void on_trap(struct program *program, struct notice *notice)
{
    const struct annex *annex = rewriter_annex_at(program, notice->regs->rip);
    remote_addr copy = annex && process_has_module(notice->process, &annex->loaded)
                           ? enter(program, notice->regs->rip)
                           : 0;
    if (!copy)
        return;
    ++*map_slot(&program->traps, notice->regs->rip);
    notice->regs->rip = copy;
    notice->is_taken = true;
}

static void on_signal(struct rewriter *rewriter, struct program *program, struct notice *notice)
{
    siginfo_t info = *notice->info;
    int signal = info.si_signo;
    bool has_faulted =
        info.si_code > 0 && (signal == SIGSEGV || signal == SIGBUS || signal == SIGILL ||
                             signal == SIGFPE || signal == SIGTRAP);
    remote_addr was_at = notice->regs->rip;
    if (!leave(rewriter, program, notice->task, notice->regs, has_faulted))
        return;
    --*map_slot(&program->traps, notice->regs->rip);
    if (has_faulted && (remote_addr)info.si_addr == was_at)
        memcpy(&info.si_addr, &notice->regs->rip, sizeof info.si_addr);
    ptrace(PTRACE_SETSIGINFO, notice->task->tracee.pid, NULL, &info);
}

bool rewriter_notify(struct rewriter *rewriter, struct notice *notice, struct error *err)
{
    rewriter->supervisor = notice->supervisor;
    if (notice->kind == NOTICE_EXEC)
        return on_exec(rewriter, notice->task, err);
    struct program *program = notice->task ? rewriter_program_of(rewriter, notice->task) : NULL;
    if (!program)
        return true;
    switch (notice->kind) {
    case NOTICE_MODULES:
        return on_modules(rewriter, program, notice->task, err);
    case NOTICE_CLONE:
        take_seat(rewriter, notice->child, program);
        process_flush(notice->child->process); /* a fork may have copied half of a change */
        break;
    case NOTICE_BIRTH:
        sheets_give(&rewriter->sheets, &notice->supervisor->commons, notice->task);
        break;
    case NOTICE_TRAP:
        on_trap(program, notice);
        break;
    case NOTICE_SIGNAL:
        on_signal(rewriter, program, notice);
        break;
    case NOTICE_THREAD_END:
        leave_seat(rewriter, seat_of(rewriter, notice->task));
        break;
    default:
        break;
    }
    return true;
}
