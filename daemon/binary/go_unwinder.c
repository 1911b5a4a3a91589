#include "daemon/binary/go_unwinder.h"

enum { DWARF_RBP = 6, DWARF_RSP = 7, DWARF_RIP = 16, WORD = sizeof(uint64_t) };

#define MAX_GOROUTINES 4096

/* The start of runtime.g, which the runtime's assembly depends on. */
struct goroutine {
    remote_addr stack_low, stack_high, go_limit, c_limit, panic, defer, thread, sp, pc;
};

enum role {
    ROLE_ORDINARY,
    ROLE_OUTERMOST,
    ROLE_CHANGES_STACK, /* and leaves the frame pointer on the old one */
    ROLE_INTERRUPTS,    /* a signal handler faked the call, so its caller stands at no call */
};

struct cursor {
    remote_addr sp, bp;
    struct backtrace_entry entry;
};

static enum role role_of(const char *name)
{
    static const struct {
        const char *name;
        enum role role;
    } roles[] = {
        { "runtime.goexit", ROLE_OUTERMOST },
        { "runtime.mstart", ROLE_OUTERMOST },
        { "runtime.rt0_go", ROLE_OUTERMOST },
        { "runtime.mcall", ROLE_OUTERMOST },
        { "runtime.morestack", ROLE_OUTERMOST },
        { "runtime.sigtramp", ROLE_OUTERMOST },
        { "runtime.systemstack", ROLE_CHANGES_STACK },
        { "runtime.nanotime1", ROLE_CHANGES_STACK },
        { "time.now", ROLE_CHANGES_STACK },
        { "runtime.sigpanic", ROLE_INTERRUPTS },
        { "runtime.asyncPreempt", ROLE_INTERRUPTS },
    };
    for (size_t i = 0; i < COUNT_OF(roles); i++)
        if (strcmp(name, roles[i].name) == 0)
            return roles[i].role;
    return ROLE_ORDINARY;
}

static bool read_word(const struct memory_reader *memory, remote_addr address, remote_addr *word)
{
    return memory->read(memory->context, address, word, sizeof *word);
}

/* A function with a frame keeps its caller's frame pointer just below the return address. */
static bool step_out(struct cursor *at, enum role role, int32_t frame_size,
                     const struct memory_reader *memory)
{
    if (role == ROLE_OUTERMOST || frame_size < 0)
        return false;
    bool has_frame = frame_size > 0 || role == ROLE_CHANGES_STACK;
    remote_addr slot = role == ROLE_CHANGES_STACK ? at->bp + WORD : at->sp + (uint64_t)frame_size;
    at->sp = slot + WORD;
    at->entry.is_return_address = role != ROLE_INTERRUPTS;
    return read_word(memory, slot, &at->entry.pc) &&
           (!has_frame || read_word(memory, slot - WORD, &at->bp));
}

bool go_unwinder_walk(const module_list *modules, const struct dwarf_registers *registers,
                      const struct memory_reader *memory, struct backtrace *trace)
{
    struct cursor at = { .sp = registers->value[DWARF_RSP],
                         .bp = registers->value[DWARF_RBP],
                         .entry.pc = registers->value[DWARF_RIP] };
    const struct module *module = module_at(modules, at.entry.pc);
    size_t len = 0;
    while (module && len < trace->most) {
        const struct go_table *table = image_go_table(module->image);
        uint64_t address = at.entry.pc - at.entry.is_return_address - module->bias;
        struct go_function function;
        if (!go_table_function_at(table, address, &function))
            break;
        trace->entries[len++] = at.entry;
        trace->len = len;
        if (!step_out(&at, role_of(function.name), go_table_frame_size(table, &function, address),
                      memory))
            break;
    }
    return len > 0;
}

/* A slice is read by two loads, `mov disp32(%rip), reg`, of neighbouring words. */
static uint64_t first_slice_read(struct span code, uint64_t address)
{
    enum { LOAD_LENGTH = 7 };
    uint64_t previous = 0;
    for (size_t at = 0; at + LOAD_LENGTH <= code.len; at++) {
        const uint8_t *bytes = code.bytes + at;
        if ((bytes[0] & 0xf8) != 0x48 || bytes[1] != 0x8b || (bytes[2] & 0xc7) != 5)
            continue;
        int32_t distance;
        memcpy(&distance, bytes + 3, sizeof distance);
        uint64_t source = address + at + LOAD_LENGTH + (uint64_t)(int64_t)distance;
        if (source == previous + WORD || source + WORD == previous)
            return MIN(source, previous);
        previous = source;
    }
    return 0;
}

/* runtime.allgs, found through a function that reads it because stripping removes its name. */
static uint64_t find_all_goroutines(const struct image *image)
{
    const struct go_table *table = image_go_table(image);
    struct go_function function;
    for (uint32_t i = 0; i < table->count; i++)
        if (go_table_function(table, i, &function) &&
            strcmp(function.name, "runtime.forEachG") == 0)
            return first_slice_read(span_part(elf_file_at(image_file(image), function.start), 0,
                                              function.end - function.start),
                                    function.start);
    return 0;
}

void go_unwinder_list_parked(const struct module *module, const struct memory_reader *memory,
                             dwarf_registers_list *parked)
{
    uint64_t slice = find_all_goroutines(module->image), items, count;
    if (!slice || !read_word(memory, module->bias + slice, &items) ||
        !read_word(memory, module->bias + slice + WORD, &count))
        return;
    for (uint64_t i = 0; i < MIN(count, MAX_GOROUTINES); i++) {
        remote_addr address;
        struct goroutine g;
        if (read_word(memory, items + i * WORD, &address) &&
            memory->read(memory->context, address, &g, sizeof g) && !g.thread &&
            g.sp >= g.stack_low && g.sp < g.stack_high)
            VEC_PUSH(parked, (struct dwarf_registers){ .value[DWARF_RSP] = g.sp,
                                                       .value[DWARF_RIP] = g.pc });
    }
}
