#include "daemon/binary/debuginfo.h"

#include "daemon/binary/frames.h"
#include "daemon/binary/go_unwinder.h"
#include "daemon/binary/unwinder.h"
#include "daemon/binary/variable.h"
#include "schedules/base/map.h"

enum { SHOWN_DEPTH_MAX = 64 };

struct debuginfo {
    module_list modules;
    struct unwinder *unwinder; /* NULL until needed, and again when the modules change */
    /* The threads of a program mostly stand at the same few places. */
    VEC(call_stack) described;
    struct map described_at; /* address to 1 + an index into `described` */
};

struct debuginfo *debuginfo_new(void)
{
    return must_alloc(1, sizeof(struct debuginfo));
}

static void forget_frames(struct debuginfo *info)
{
    VEC_EACH(frames, &info->described)
        call_stack_free(frames);
    VEC_FREE(&info->described);
    map_free(&info->described_at);
}

void debuginfo_free(struct debuginfo *info)
{
    if (!info)
        return;
    forget_frames(info);
    unwinder_free(info->unwinder);
    VEC_EACH(module, &info->modules)
        module_free(*module);
    VEC_FREE(&info->modules);
    free(info);
}

void debuginfo_add_module(struct debuginfo *info, struct image *image, uint64_t bias)
{
    VEC_EACH(known, &info->modules)
        if ((*known)->image == image && (*known)->bias == bias)
            return;
    unwinder_free(TAKE_PTR(info->unwinder));
    struct module *added = module_new(image, bias);
    /* Whatever was at these addresses has been unloaded. */
    for (size_t i = info->modules.len; i-- > 0;) {
        struct module *old = info->modules.items[i];
        if (old->start < added->end && added->start < old->end) {
            forget_frames(info);
            module_free(old);
            VEC_REMOVE(&info->modules, i);
        }
    }
    VEC_PUSH(&info->modules, added);
}

static const call_stack *describe(struct debuginfo *info, struct module *module,
                                  remote_addr address)
{
    uint64_t *known = map_slot(&info->described_at, address);
    if (!*known) {
        call_stack *frames = VEC_PUSH(&info->described, (call_stack){ 0 });
        frames_describe(module, address - module->bias, frames);
        *known = info->described.len;
    }
    return &info->described.items[*known - 1];
}

static void append_frames(struct debuginfo *info, struct backtrace_entry entry, call_stack *stack)
{
    remote_addr instruction = entry.pc - entry.is_return_address;
    struct module *module = instruction ? module_at(&info->modules, instruction) : NULL;
    if (!module) {
        VEC_PUSH(stack, (struct frame){ .offset = entry.pc });
        return;
    }
    const call_stack *frames = describe(info, module, instruction);
    for (size_t i = 0; i < frames->len; i++) {
        const struct frame *frame = &frames->items[i];
        struct frame *copy = VEC_PUSH(stack, *frame);
        copy->function = must_strdup(frame->function);
        copy->file = must_strdup(frame->file);
        copy->module = must_strdup(frame->module);
        copy->offset = entry.pc - module->bias;
    }
}

static struct unwinder *unwinder_of(struct debuginfo *info)
{
    if (!info->unwinder)
        info->unwinder = unwinder_new(&info->modules);
    return info->unwinder;
}

void debuginfo_backtrace(struct debuginfo *info, const struct dwarf_registers *registers,
                         const struct memory_reader *memory, struct backtrace *trace)
{
    if (!go_unwinder_walk(&info->modules, registers, memory, trace))
        unwinder_walk_often(unwinder_of(info), registers, memory, trace);
}

void debuginfo_unwind(struct debuginfo *info, const struct dwarf_registers *registers,
                      const struct memory_reader *memory, call_stack *stack)
{
    struct backtrace_entry entries[SHOWN_DEPTH_MAX];
    struct backtrace trace = { entries, .most = COUNT_OF(entries) };
    if (!go_unwinder_walk(&info->modules, registers, memory, &trace))
        unwinder_walk(unwinder_of(info), registers, memory, &trace);
    for (size_t i = 0; i < trace.len; i++)
        append_frames(info, trace.entries[i], stack);
}

void debuginfo_parked_goroutines(struct debuginfo *info, remote_addr address,
                                 const struct memory_reader *memory, dwarf_registers_list *parked)
{
    const struct module *module = module_at(&info->modules, address);
    if (module)
        go_unwinder_list_parked(module, memory, parked);
}

char *debuginfo_variable(struct debuginfo *info, remote_addr address, size_t size)
{
    struct module *module = module_at(&info->modules, address);
    return module ? variable_describe(module, address - module->bias, size) : NULL;
}
