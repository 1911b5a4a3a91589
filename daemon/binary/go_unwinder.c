#include "daemon/binary/go_unwinder.h"

enum { DWARF_RBP = 6, DWARF_RSP = 7, DWARF_RIP = 16, WORD = sizeof(uint64_t) };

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
    while (module && len < UNWINDER_DEPTH_MAX) {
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
