#include "daemon/campaign/inspector.h"

#include "schedules/trace.h"

void inspector_free(struct inspector *inspector)
{
    if (inspector->info)
        debuginfo_free(TAKE_PTR(inspector->info));
}

static struct debuginfo *info_for(struct inspector *inspector, const struct engine *engine)
{
    if (!inspector->info)
        inspector->info = debuginfo_new();
    VEC_EACH(loaded, &engine->guest.space.modules)
        debuginfo_add_module(inspector->info, loaded->module->image, loaded->bias);
    return inspector->info;
}

static bool read_memory(void *context, remote_addr from, void *to, size_t len)
{
    return context && tracee_read(context, from, to, len);
}

static struct memory_reader memory_of(const struct engine *engine, size_t index)
{
    pid_t pid = (pid_t)engine->guest.arena.bulk->threads[index].real_pid;
    return (struct memory_reader){ (void *)guest_find(&engine->guest, pid), read_memory };
}

void inspector_unwind_registers(struct debuginfo *info, const struct rf_regs *regs,
                                const struct memory_reader *memory, call_stack *stack)
{
    static const uint8_t dwarf_order[] = { RF_RAX, RF_RDX, RF_RCX, RF_RBX, RF_RSI, RF_RDI,
                                           RF_RBP, RF_RSP, RF_R8,  RF_R9,  RF_R10, RF_R11,
                                           RF_R12, RF_R13, RF_R14, RF_R15 };
    struct dwarf_registers registers = { .value[COUNT_OF(dwarf_order)] = regs->rip };
    for (size_t i = 0; i < COUNT_OF(dwarf_order); i++)
        registers.value[i] = regs->r[dwarf_order[i]];
    debuginfo_unwind(info, &registers, memory, stack);
}

void inspector_unwind(struct inspector *inspector, const struct engine *engine, size_t index,
                      call_stack *stack)
{
    const struct rf_regs regs = engine->guest.arena.bulk->threads[index].regs;
    struct memory_reader memory = memory_of(engine, index);
    inspector_unwind_registers(info_for(inspector, engine), &regs, &memory, stack);
}

void inspector_unwind_goroutines(struct inspector *inspector, const struct engine *engine,
                                 size_t index, call_stack_list *stacks)
{
    struct debuginfo *info = info_for(inspector, engine);
    struct memory_reader memory = memory_of(engine, index);
    AUTO_VEC dwarf_registers_list parked = { 0 };
    debuginfo_parked_goroutines(info, engine->guest.arena.bulk->threads[index].regs.rip, &memory,
                                &parked);
    VEC_EACH(registers, &parked)
        debuginfo_unwind(info, registers, &memory, VEC_PUSH(stacks, (call_stack){ 0 }));
}

void inspector_locate(struct inspector *inspector, const struct engine *engine, site_id site,
                      call_stack *stack)
{
    const struct loaded *loaded = space_module_of(&engine->guest.space, site);
    struct dwarf_registers registers = { 0 };
    if (!loaded)
        return;
    registers.value[COUNT_OF(registers.value) - 1] = loaded->bias + site_offset(site);
    debuginfo_unwind(info_for(inspector, engine), &registers,
                     &(struct memory_reader){ NULL, read_memory }, stack);
}

char *inspector_name_location(struct inspector *inspector, const struct engine *engine,
                              uint64_t address, size_t size)
{
    switch (location_kind(address)) {
    case LOCATION_DESCRIPTOR:
        return must_format("descriptor %u", location_number(address));
    case LOCATION_OBJECT:
        return must_strdup("an open file");
    case LOCATION_PATH:
        return must_strdup("a file name");
    case LOCATION_SIGNAL:
        return must_format("the action of signal %u", location_number(address));
    case LOCATION_SHARED:
        return must_format("shared memory+%#lx", location_shared_offset(address));
    case LOCATION_MEMORY:
        address = location_address(address);
        break;
    }
    char *variable = debuginfo_variable(info_for(inspector, engine), address, size);
    if (variable)
        return variable;
    if (address >= RF_HEAP && address < RF_HEAP_END)
        return must_format("heap+%#lx", address - RF_HEAP);
    if ((address >= RF_STACKS && address < RF_MAPPINGS) ||
        (address >= RF_MAPPINGS_END && address < RF_FIRST_SP))
        return must_format("stack memory %#lx", address);
    return must_format("%#lx", address);
}
