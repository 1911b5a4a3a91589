#include "daemon/trace/inject.h"

#include <elf.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/mman.h>

#include "daemon/trace/loading.h"
#include "daemon/trace/mappings.h"

#define USER_CS_64 0x33
#define PAGE_DOWN(address) ((address) & ~(uint64_t)(RF_PAGE - 1))
#define PAGE_UP(address) PAGE_DOWN((address) + RF_PAGE - 1)

struct placement {
    struct guest *guest;
    struct member *member;
    struct rf_launch *launch;
    struct mappings mappings;
};

static void placement_cleanup(struct placement *placement)
{
    mappings_free(&placement->mappings);
}

static bool read_auxiliary(const struct tracee *tracee, remote_addr *entry, remote_addr *loader,
                           struct error *err)
{
    Elf64_auxv_t vector[64] = { 0 };
    AUTO_CLOSE int fd = tracee_open(tracee, "auxv", O_RDONLY, err);
    if (fd < 0 ||
        (read(fd, vector, sizeof vector) < 0 && !fail_errno(err, "reading the auxiliary vector")))
        return false;
    for (const Elf64_auxv_t *item = vector; item < vector + COUNT_OF(vector); item++) {
        if (item->a_type == AT_ENTRY)
            *entry = item->a_un.a_val;
        if (item->a_type == AT_BASE)
            *loader = item->a_un.a_val;
    }
    return true;
}

/* Pads need room at a fixed distance, and so does the way from there to the cache. */
static void give_low_mirror(struct placement *placement, struct loaded *loaded,
                            remote_addr image_end)
{
    remote_addr start = PAGE_DOWN(loaded->start + RF_MIRROR_SHIFT);
    remote_addr veneers = PAGE_UP(loaded->end + RF_MIRROR_SHIFT + RF_PAGE);
    if (image_end > start)
        return;
    loaded->veneers = veneers;
    placement->launch->low_mirror = start;
    placement->launch->low_mirror_size = veneers + RF_VENEER_SIZE - start;
}

/* Where a module has gone, and how far that is from where exec put it. */
struct move {
    remote_addr start, end;
    uint64_t shift;
};

/* `inside` is any address in one of the module's mappings. */
static bool place(struct placement *placement, const struct module *module, remote_addr inside,
                  struct move *move, struct error *err)
{
    const struct mapping *first = mappings_find(&placement->mappings, inside);
    VEC_EACH(mapping, &placement->mappings.list)
        if (first && mapping < first && strcmp(mapping->path, first->path) == 0)
            first = mapping;
    if (!first)
        return fail(err, "%s: its entry point is not mapped", image_name(module->image));
    uint64_t low = PAGE_DOWN(image_segment(module->image, 0)->address), size = 0;
    const struct image_segment *segment;
    for (unsigned i = 0; (segment = image_segment(module->image, i)); i++)
        size = PAGE_UP(segment->address + segment->memory_size) - low;

    bool moves = image_is_position_independent(module->image);
    remote_addr to = moves ? space_reserve(&placement->guest->space, module, size) : first->start;
    if (!to)
        return fail(err, "there is no room left for %s", image_name(module->image));
    *move = (struct move){ to, to + size, to - first->start };
    struct rf_launch *launch = placement->launch;
    VEC_EACH(mapping, &placement->mappings.list) {
        if (mapping < first || mapping->start >= first->start + size)
            continue;
        if (launch->segments == RF_MAX_SEGMENTS)
            return fail(err, "%s has more than %d segments", image_name(module->image),
                        RF_MAX_SEGMENTS);
        launch->segment[launch->segments++] =
            (struct rf_segment){ mapping->start, mapping->end, mapping->start + move->shift };
    }
    /* Only one program can have its fixed addresses in the tables, and it should be one that
     * matters. */
    struct loaded *loaded = moves || launch->is_perturbed
                                ? loading_add(placement->guest, placement->member, module, to - low)
                                : NULL;
    if (!moves && loaded)
        give_low_mirror(placement, loaded, to + size);
    if (!moves && !loaded)
        launch->is_foreign = placement->member->is_foreign = true;
    return true;
}

static bool is_chosen(const char *only, const char *path)
{
    return !only || fnmatch(only, path, 0) == 0 || fnmatch(only, basename(path), 0) == 0;
}

static bool is_tool(const char *path)
{
    return fnmatch("/usr/bin/*", path, 0) == 0 || fnmatch("/bin/*", path, 0) == 0;
}

static bool place_modules(struct guest *guest, struct member *member, remote_addr first_rip,
                          struct error *err)
{
    struct rf_launch *launch = &guest->arena.shared->launch;
    AUTO(placement_cleanup)
    struct placement placement = { .guest = guest, .member = member, .launch = launch };
    remote_addr entry = 0, loader_base = 0;
    if (!read_auxiliary(&member->tracee, &entry, &loader_base, err) ||
        !mappings_read(&placement.mappings, &member->tracee, err))
        return false;
    AUTO_FREE char *path = tracee_read_link(&member->tracee, "exe");
    const struct module *module = catalog_open(guest->catalog, path ? path : "the program", err);
    struct move program, loader;
    *launch = (struct rf_launch){ .is_perturbed = path && is_chosen(guest->only, path),
                                  .is_tool = path && !guest->only && is_tool(path) };
    if (!module || !place(&placement, module, entry, &program, err))
        return false;
    member->program = module;
    member->program_bias = program.start - PAGE_DOWN(image_segment(module->image, 0)->address);
    member->is_tool = launch->is_tool;
    const struct mapping *mapping = mappings_find(&placement.mappings, loader_base);
    loader = (struct move){ .shift = program.shift };
    if (mapping && (!(module = catalog_open(guest->catalog, mapping->path, err)) ||
                    !place(&placement, module, loader_base, &loader, err)))
        return false;
    launch->entry = first_rip + loader.shift;
    launch->program_start = program.start;
    launch->program_end = program.end;
    launch->program_shift = program.shift;
    launch->loader_start = loader.start;
    launch->loader_end = loader.end;
    launch->loader_shift = loader.shift;
    return true;
}

/* Borrows the first instruction to make one mmap, which returns into what it has mapped. */
static bool map_agent(struct tracee *tracee, struct user_regs_struct *regs, struct error *err)
{
    static const uint8_t call_mmap[] = { 0xb8, 9, 0, 0, 0, 0x0f, 0x05 };
    uint8_t saved[sizeof call_mmap];
    remote_addr borrowed = regs->rip;
    if (!tracee_read(tracee, borrowed, saved, sizeof saved))
        return fail_errno(err, "reading the program's first instruction");
    regs->rdi = RF_BASE;
    regs->rsi = arena_agent_size();
    regs->rdx = PROT_READ | PROT_EXEC;
    regs->r10 = MAP_SHARED | MAP_FIXED_NOREPLACE | MAP_POPULATE;
    regs->r8 = RF_SHARED_FD;
    regs->r9 = 0;
    if (!tracee_write(tracee, borrowed, call_mmap, sizeof call_mmap, err) ||
        !tracee_set_registers(tracee, regs, err))
        return false;
    for (struct stop stop = { STOP_EXEC, 0 }; stop.kind != STOP_SYSCALL;) {
        if (stop.kind != STOP_NONE)
            tracee_resume(tracee);
        if (!tracee_wait(tracee, &stop, err))
            return false;
        if (!tracee->pid || (stop.kind == STOP_SIGNAL && stop.number == SIGSEGV))
            return fail(err, "the program died before its first instruction");
    }
    if (!tracee_write(tracee, borrowed, saved, sizeof saved, err) ||
        !tracee_get_registers(tracee, regs, err))
        return false;
    regs->rip = arena_agent_entries()->start;
    return tracee_set_registers(tracee, regs, err);
}

bool inject(struct guest *guest, struct member *member, struct error *err)
{
    struct user_regs_struct regs;
    if (!tracee_get_registers(&member->tracee, &regs, err))
        return false;
    if (regs.cs != USER_CS_64)
        return fail(err,
                    "the program starts one that is not 64-bit, which racefuzz does not support");
    if (!place_modules(guest, member, regs.rip, err))
        return false;
    guest->arena.shared->launch.kernel_sp = regs.rsp;
    return map_agent(&member->tracee, &regs, err);
}
