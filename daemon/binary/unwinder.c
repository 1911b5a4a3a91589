#include "daemon/binary/unwinder.h"

#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <ucontext.h>

#include "daemon/binary/frame_rules.h"

enum {
    DWARF_RSP = 7,
    DWARF_RIP = 16,
    WORDS_TO_SCAN = 512,
    ONLY_THREAD = 1, /* libdwfl wants an id, and only hands it back to us */
};

struct unwinder {
    const module_list *modules;
    Dwfl *dwfl; /* NULL if it could not be set up */
    struct map rules;

    /* The walk in progress. */
    const struct memory_reader *memory;
    struct backtrace *trace;
    struct dwarf_registers registers;
    bool starts_in_call; /* `registers` has a return address less one for its rip */
    bool must_restart;
    uint64_t last_rsp;
};

static int open_elf(Dwfl_Module *handle, void **module, const char *name, Dwarf_Addr base,
                    char **path, Elf **elf)
{
    (void)handle, (void)name, (void)base, (void)path, (void)elf;
    const struct module *wanted = *module;
    return fcntl(image_file(wanted->image)->fd, F_DUPFD_CLOEXEC, 0);
}

/* libdwfl's own search would ask debuginfod, and would inflate all of libc's DWARF whenever
 * .eh_frame lacks an address. The only thing that unwinding can use is .debug_frame. */
static int open_debug_file(Dwfl_Module *handle, void **module, const char *name, Dwarf_Addr base,
                           const char *path, const char *link, GElf_Word crc, char **debug_path)
{
    (void)name, (void)base, (void)path, (void)link, (void)crc, (void)debug_path;
    /* Once the DWARF is open, a further call asks for dwz's shared file, which has no frames. */
    Dwarf_Addr bias;
    dwfl_module_info(handle, NULL, NULL, NULL, &bias, NULL, NULL, NULL);
    const struct elf_file *debug = bias == (Dwarf_Addr)-1 ? module_debug_file(*module) : NULL;
    if (!debug || !elf_file_section(debug, ".debug_frame"))
        return -1;
    return fcntl(debug->fd, F_DUPFD_CLOEXEC, 0);
}

static pid_t next_thread(Dwfl *dwfl, void *unwinder, void **thread)
{
    (void)dwfl;
    if (*thread)
        return 0;
    *thread = unwinder;
    return ONLY_THREAD;
}

static bool read_word(Dwfl *dwfl, Dwarf_Addr address, Dwarf_Word *word, void *unwinder)
{
    (void)dwfl;
    const struct memory_reader *memory = ((struct unwinder *)unwinder)->memory;
    return memory->read(memory->context, address, word, sizeof *word);
}

static bool set_registers(Dwfl_Thread *thread, void *unwinder)
{
    const struct dwarf_registers *registers = &((struct unwinder *)unwinder)->registers;
    return dwfl_thread_state_registers(thread, 0, COUNT_OF(registers->value), registers->value);
}

static void report_module(Dwfl *dwfl, struct module *module)
{
    /* libdwfl works the bias out from the first segment, rounded down to its alignment. */
    const Elf64_Phdr *first = elf_file_segment(image_file(module->image), PT_LOAD);
    remote_addr start = module->bias + (first->p_vaddr & -first->p_align);
    Dwfl_Module *handle = dwfl_report_module(dwfl, image_path(module->image), start, module->end);
    void **user_data;
    if (handle && dwfl_module_info(handle, &user_data, NULL, NULL, NULL, NULL, NULL, NULL))
        *user_data = module;
}

struct unwinder *unwinder_new(const module_list *modules)
{
    static const Dwfl_Callbacks file_callbacks = {
        .find_elf = open_elf,
        .find_debuginfo = open_debug_file,
    };
    static const Dwfl_Thread_Callbacks thread_callbacks = {
        .next_thread = next_thread,
        .memory_read = read_word,
        .set_initial_registers = set_registers,
    };
    struct unwinder *unwinder = must_alloc(1, sizeof *unwinder);
    unwinder->modules = modules;
    Dwfl *dwfl = dwfl_begin(&file_callbacks);
    if (!dwfl)
        return unwinder;
    for (size_t i = 0; i < modules->len; i++)
        report_module(dwfl, modules->items[i]);
    if (dwfl_report_end(dwfl, NULL, NULL) == 0 &&
        dwfl_attach_state(dwfl, NULL, ONLY_THREAD, &thread_callbacks, unwinder))
        unwinder->dwfl = dwfl;
    else
        dwfl_end(dwfl);
    return unwinder;
}

void unwinder_free(struct unwinder *unwinder)
{
    if (!unwinder)
        return;
    dwfl_end(unwinder->dwfl);
    map_free(&unwinder->rules);
    free(unwinder);
}

static bool is_known_code(const struct unwinder *unwinder, remote_addr address)
{
    const struct module *module = module_at(unwinder->modules, address);
    return module && module_has_code_at(module, address);
}

/* After a call through a bad pointer nothing has run, so the return address is on top of the stack.
 * If one is there, this makes the caller the start of the next walk. */
static bool restart_in_caller(struct unwinder *unwinder, Dwfl_Frame *frame)
{
    struct dwarf_registers caller = { 0 };
    for (unsigned i = 0; i < DWARF_RIP; i++)
        dwfl_frame_reg(frame, i, &caller.value[i]);
    Dwarf_Word top;
    if (!read_word(NULL, caller.value[DWARF_RSP], &top, unwinder) ||
        !is_known_code(unwinder, top - 1))
        return false;
    caller.value[DWARF_RSP] += sizeof top;
    caller.value[DWARF_RIP] = top - 1;
    unwinder->registers = caller;
    unwinder->starts_in_call = unwinder->must_restart = true;
    return true;
}

static bool has_unwind_table(struct module *module, remote_addr address)
{
    uint64_t start, end;
    return image_function_bounds(module->image, address - module->bias, &start, &end);
}

/* musl is built without unwind tables. A program's own code may have them in its DWARF instead. */
static bool is_in_bare_library(const struct unwinder *unwinder, remote_addr address)
{
    struct module *module = module_at(unwinder->modules, address);
    if (!module || !module_has_code_at(module, address) || has_unwind_table(module, address) ||
        !(image_is_static_program(module->image) || image_is_runtime(module->image)))
        return false;
    struct die_index *dies = module_dies(module);
    Dwarf_Die unit;
    return !dies || !die_index_unit(dies, address - module->bias, &unit);
}

enum evidence { IS_NO_RETURN_ADDRESS, MAY_BE_RETURN_ADDRESS, IS_RETURN_ADDRESS };

/* Whether `address` follows a call from code with unwind tables into a library without. */
static enum evidence weigh_word(const struct unwinder *unwinder, remote_addr address)
{
    enum { CALL = 0xe8, CALL_LENGTH = 5 };
    struct module *module = module_at(unwinder->modules, address);
    uint64_t start, end;
    if (!module || !image_function_bounds(module->image, address - 1 - module->bias, &start, &end))
        return IS_NO_RETURN_ADDRESS;
    struct span call =
        span_part(elf_file_at(image_file(module->image), address - module->bias - CALL_LENGTH), 0,
                  CALL_LENGTH);
    if (!call.len || *call.bytes != CALL)
        return IS_NO_RETURN_ADDRESS;
    int32_t distance;
    memcpy(&distance, call.bytes + 1, sizeof distance);
    if (image_is_static_program(module->image) &&
        has_unwind_table(module, address + (uint64_t)(int64_t)distance))
        return IS_NO_RETURN_ADDRESS;
    /* After a call that never returns comes the next function, to which the word may point. */
    return address - module->bias == end ? MAY_BE_RETURN_ADDRESS : IS_RETURN_ADDRESS;
}

/* Guesses the caller from the words on the stack, and makes it the start of the next walk. */
static void restart_by_scanning(struct unwinder *unwinder, Dwfl_Frame *frame)
{
    struct dwarf_registers caller = { 0 };
    for (unsigned i = 0; i < DWARF_RIP; i++)
        dwfl_frame_reg(frame, i, &caller.value[i]);
    enum evidence best = IS_NO_RETURN_ADDRESS;
    Dwarf_Word word;
    for (int i = 0; i < WORDS_TO_SCAN && best != IS_RETURN_ADDRESS &&
                    read_word(NULL, caller.value[DWARF_RSP], &word, unwinder);
         i++) {
        enum evidence evidence = weigh_word(unwinder, word);
        caller.value[DWARF_RSP] += sizeof word;
        caller.value[DWARF_RIP] = word - 1;
        if (evidence <= best)
            continue;
        best = evidence;
        unwinder->registers = caller;
        unwinder->starts_in_call = unwinder->must_restart = true;
    }
}

static int on_frame(Dwfl_Frame *frame, void *context)
{
    struct unwinder *unwinder = context;
    struct backtrace *trace = unwinder->trace;
    Dwarf_Addr pc;
    Dwarf_Word rsp = 0;
    bool is_exact;
    if (!dwfl_frame_pc(frame, &pc, &is_exact))
        return DWARF_CB_ABORT;
    if (unwinder->starts_in_call) {
        unwinder->starts_in_call = is_exact = false;
        pc++;
    }
    dwfl_frame_reg(frame, DWARF_RSP, &rsp);
    if (trace->len && pc == trace->entries[trace->len - 1].pc && rsp == unwinder->last_rsp)
        return DWARF_CB_ABORT;
    unwinder->last_rsp = rsp;
    trace->entries[trace->len++] = (struct backtrace_entry){ pc, !is_exact };
    if (trace->len == trace->most ||
        (is_exact && !is_known_code(unwinder, pc) && restart_in_caller(unwinder, frame)))
        return DWARF_CB_ABORT;
    if (is_in_bare_library(unwinder, pc - !is_exact)) {
        restart_by_scanning(unwinder, frame);
        return DWARF_CB_ABORT;
    }
    return DWARF_CB_OK;
}

/* libdwfl takes a saved rip of 0 for the end of the stack, even in a signal frame, where it means
 * that the signal came from a call through NULL. If the walk ended at a handler's return address,
 * this makes the interrupted code the start of the next. */
static void restart_below_signal(struct unwinder *unwinder)
{
    /* mov $SYS_rt_sigreturn, %rax; syscall */
    static const uint8_t trampoline[] = { 0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05 };
    static const uint8_t saved_at[] = {
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
        REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP,
    };
    const struct memory_reader *memory = unwinder->memory;
    struct backtrace_entry *last = &unwinder->trace->entries[unwinder->trace->len - 1];
    remote_addr saved_address = unwinder->last_rsp + offsetof(ucontext_t, uc_mcontext.gregs);
    uint8_t code[sizeof trampoline];
    gregset_t saved;
    if (!memory->read(memory->context, last->pc, code, sizeof code) ||
        memcmp(code, trampoline, sizeof code) != 0 ||
        !memory->read(memory->context, saved_address, saved, sizeof saved))
        return;
    last->is_return_address = false;
    for (size_t i = 0; i < COUNT_OF(saved_at); i++)
        unwinder->registers.value[i] = (uint64_t)saved[saved_at[i]];
    unwinder->must_restart = true;
}

void unwinder_walk(struct unwinder *unwinder, const struct dwarf_registers *registers,
                   const struct memory_reader *memory, struct backtrace *trace)
{
    unwinder->memory = memory;
    unwinder->trace = trace;
    unwinder->registers = *registers;
    unwinder->starts_in_call = false;
    unwinder->must_restart = unwinder->dwfl != NULL;
    trace->len = 0;
    while (unwinder->must_restart) {
        unwinder->must_restart = false;
        size_t known = trace->len;
        /* Many stacks end in an error, and the frames up to there are good. */
        dwfl_getthread_frames(unwinder->dwfl, ONLY_THREAD, on_frame, unwinder);
        if (!unwinder->must_restart && trace->len > known && trace->len < trace->most)
            restart_below_signal(unwinder);
    }
    if (!trace->len)
        trace->entries[trace->len++] =
            (struct backtrace_entry){ registers->value[DWARF_RIP], false };
}

void unwinder_walk_often(struct unwinder *unwinder, const struct dwarf_registers *registers,
                         const struct memory_reader *memory, struct backtrace *trace)
{
    if (!unwinder->dwfl ||
        !frame_rules_walk(&unwinder->rules, unwinder->dwfl, registers, memory, trace))
        unwinder_walk(unwinder, registers, memory, trace);
}
