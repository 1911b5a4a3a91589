#include "daemon/live/process.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define PAGE_DOWN(address) ((address) & ~(uint64_t)(RF_PAGE - 1))
#define PAGE_UP(address) PAGE_DOWN((address) + RF_PAGE - 1)
/* Far enough from a module's mirror to leave room for its neighbours', and well within a jump. */
#define VENEER_DISTANCE 0x10000000
#define VENEER_REACH 0x60000000

void process_release_code(struct live_code *code)
{
    if (!code || --code->users)
        return;
    patcher_free(code->patcher);
    space_free(&code->space);
    if (code->memory)
        munmap(code->memory, COMMONS_CACHE_SIZE);
    if (code->tables)
        munmap(code->tables, sizeof *code->tables);
    VEC_EACH(annex, &code->annexes)
        annex_free(*annex);
    VEC_FREE(&code->annexes);
    VEC_FREE(&code->mirrors);
    VEC_FREE(&code->veneer_areas);
    VEC_FREE(&code->wanted);
    free(code);
}

struct process *process_new(pid_t pid, const struct process *parent)
{
    struct process *process = must_alloc(1, sizeof *process);
    struct error ignored;
    process->tracee.pid = pid;
    process->is_client = parent && parent->is_client;
    if (parent && parent->code) {
        process->code = parent->code;
        process->code->users++;
        /* The view stays empty: the parent may have been patched since the kernel copied it. */
        if (!mappings_read(&process->mappings, &process->tracee, &ignored))
            process->mappings.list.len = 0;
    }
    return process;
}

static void forget_program(struct process *process)
{
    process_release_code(TAKE_PTR(process->code));
    VEC_FREE(&process->view.versions);
    process->view.version = 0;
    if (process->tracee.memory_fd > 0)
        close(process->tracee.memory_fd);
    process->tracee.memory_fd = 0;
}

void process_free(struct process *process)
{
    forget_program(process);
    mappings_free(&process->mappings);
    free(process);
}

static long call_at(const struct task *task, remote_addr caller, long number,
                    const uint64_t arguments[6])
{
    static const uint8_t order[] = { RF_RDI, RF_RSI, RF_RDX, RF_R10, RF_R8, RF_R9 };
    struct user_regs_struct regs;
    struct error ignored;
    if (!tracee_get_registers(&task->tracee, &regs, &ignored))
        return -ESRCH;
    regs.rip = caller;
    regs.orig_rax = -1ULL;
    regs.rax = (uint64_t)number;
    for (size_t i = 0; i < COUNT_OF(order); i++)
        *tracee_register(&regs, order[i]) = arguments[i];
    return task_call(task, &regs);
}

long process_call(const struct task *task, long number, const uint64_t arguments[6])
{
    return call_at(task, commons_agent_entries()->call, number, arguments);
}

/* With an `offset` of -1 the memory is anonymous. */
static bool map_in(const struct task *task, remote_addr caller, struct extent extent,
                   int protection, int64_t offset)
{
    unsigned flags = MAP_FIXED_NOREPLACE | MAP_NORESERVE |
                     (offset < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED);
    const uint64_t arguments[] = { extent.start,         extent.end - extent.start,
                                   (unsigned)protection, flags,
                                   RF_SHARED_FD,         (uint64_t)MAX(offset, 0) };
    return (remote_addr)call_at(task, caller, SYS_mmap, arguments) == extent.start;
}

bool process_map_commons(const struct task *task, struct extent extent, int protection,
                         uint64_t offset)
{
    return map_in(task, commons_agent_entries()->call, extent, protection, (int64_t)offset);
}

static bool has_commons(const struct process *process, const struct commons *commons)
{
    AUTO_FREE char *path = must_format("/proc/%d/fd/%d", process->tracee.pid, RF_SHARED_FD);
    struct stat theirs, ours;
    return stat(path, &theirs) == 0 && fstat(commons->fd, &ours) == 0 &&
           theirs.st_ino == ours.st_ino && theirs.st_dev == ours.st_dev;
}

/* A program before it has closed the descriptor, so it opens ours. */
static void reopen_commons(struct process *process, const struct task *task, remote_addr caller,
                           remote_addr stack, const struct commons *commons)
{
    AUTO_FREE char *path = must_format("/proc/%d/fd/%d", getpid(), commons->fd);
    remote_addr text = stack - RF_LIVE_RED_ZONE - strlen(path) - 1;
    struct error ignored;
    long fd = tracee_write(&process->tracee, text, path, strlen(path) + 1, &ignored)
                  ? call_at(task, caller, SYS_open, (uint64_t[6]){ text, O_RDWR })
                  : -1;
    if (fd < 0)
        return;
    long high =
        call_at(task, caller, SYS_fcntl, (uint64_t[6]){ (uint64_t)fd, F_DUPFD, RF_SHARED_FD });
    call_at(task, caller, SYS_close, (uint64_t[6]){ (uint64_t)fd });
    if (high > RF_SHARED_FD) /* the program has its own use for the number */
        call_at(task, caller, SYS_close, (uint64_t[6]){ (uint64_t)high });
}

/* Borrows the program's first instruction for system calls. The first time it only traps, since the
 * exec has yet to return its result. */
static bool map_agent(struct process *process, const struct task *task,
                      const struct commons *commons)
{
    static const uint8_t call[] = { 0x0f, 0x05, 0xcc };
    uint8_t saved[sizeof call];
    struct user_regs_struct regs;
    struct error ignored;
    const uint64_t code_segment_64 = 0x33;
    if (!tracee_get_registers(&task->tracee, &regs, &ignored) || regs.cs != code_segment_64 ||
        !tracee_read(&task->tracee, regs.rip, saved, sizeof saved) ||
        !tracee_write(&process->tracee, regs.rip, call, sizeof call, &ignored))
        return false;
    call_at(task, regs.rip + sizeof call - 1, 0, (uint64_t[6]){ 0 });
    if (!has_commons(process, commons))
        reopen_commons(process, task, regs.rip, regs.rsp, commons);
    bool mapped = has_commons(process, commons) &&
                  map_in(task, regs.rip, (struct extent){ RF_BASE, RF_LIVE_SITES },
                         PROT_READ | PROT_WRITE | PROT_EXEC, 0);
    regs.rax = 0;
    return tracee_write(&process->tracee, regs.rip, saved, sizeof saved, &ignored) &&
           tracee_set_registers(&task->tracee, &regs, &ignored) && mapped;
}

bool process_begin_program(struct process *process, const struct task *task,
                           struct commons *commons, struct error *err)
{
    forget_program(process);
    struct live_code *code = process->code = must_alloc(1, sizeof *code);
    code->users = 1;
    code->may_jump = true;
    void *tables = mmap(NULL, sizeof *code->tables, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (tables == MAP_FAILED)
        return fail_errno(err, "reserving address space (see `racefuzz doctor`)");
    madvise(tables, sizeof *code->tables, MADV_NOHUGEPAGE);
    code->tables = tables;
    uint64_t offset;
    if (!(code->memory = commons_add_cache(commons, &offset, err)))
        return false;
    space_init(&code->space, code->memory + (RF_CACHE - RF_LIVE_SITES), code->tables,
               &(struct rf_entries){ 0 });
    code->space.cache.live_probe = commons_agent_entries()->probe;
    code->patcher = patcher_new(&code->space);
    if (!map_agent(process, task, commons) ||
        !map_in(task, commons_agent_entries()->call, (struct extent){ RF_LIVE_SITES, RF_MODULES },
                PROT_READ | PROT_EXEC, (int64_t)offset))
        munmap(TAKE_PTR(code->memory), COMMONS_CACHE_SIZE);
    return true;
}

static void add_module(struct live_code *code, const struct module *module, remote_addr start)
{
    const struct image_segment *first = image_segment(module->image, 0);
    if (!first)
        return;
    const struct loaded *loaded =
        space_add_module(&code->space, module, start - PAGE_DOWN(first->address));
    /* Code that takes the place of an unloaded library is left alone. */
    if (!loaded)
        return;
    uint64_t hook = image_is_loader(module->image) && code->memory
                        ? image_symbol(module->image, "_dl_debug_state")
                        : 0;
    if (hook && !code->loader_hook) {
        code->loader_hook = loaded->bias + hook;
        code_pages_write(patcher_pages(code->patcher), loaded, code->loader_hook,
                         &(uint8_t){ RF_TRAP_BYTE }, 1);
    }
}

static bool is_racefuzz(const struct mapping *mapping)
{
    return strncmp(mapping->path, COMMONS_PATH, strlen(COMMONS_PATH)) == 0;
}

void process_find_modules(struct process *process, const struct task *task, struct catalog *catalog)
{
    struct error ignored;
    if (!mappings_read(&process->mappings, &task->tracee, &ignored))
        process->mappings.list.len = 0;
    const struct mapping *first = NULL;
    VEC_EACH(mapping, &process->mappings.list) {
        if (mapping->path[0] == '/' && mapping->file_offset == 0)
            first = mapping;
        if (!mapping->is_executable || !first || strcmp(mapping->path, first->path) != 0 ||
            is_racefuzz(mapping) || space_module_at(&process->code->space, mapping->start))
            continue;
        const struct module *module = catalog_open(catalog, mapping->path, &ignored);
        if (module)
            add_module(process->code, module, first->start);
    }
}

static bool add_mirror(struct live_code *code, const struct task *task, struct extent extent)
{
    if (!map_in(task, commons_agent_entries()->call, extent, PROT_READ | PROT_EXEC, -1))
        return false;
    VEC_PUSH(&code->mirrors, extent);
    return true;
}

/* Where the room is taken, the module's patches stay traps. */
static void give_mirror(struct live_code *code, const struct task *task, struct loaded *loaded)
{
    struct extent pads = { PAGE_DOWN(loaded->start + RF_MIRROR_SHIFT),
                           PAGE_UP(loaded->end + RF_MIRROR_SHIFT + 16) };
    if (!add_mirror(code, task, pads))
        return;
    VEC_EACH(area, &code->veneer_areas)
        if (*area - pads.start + VENEER_REACH < 2 * (uint64_t)VENEER_REACH)
            loaded->veneers = *area;
    remote_addr area = pads.end + VENEER_DISTANCE;
    if (!loaded->veneers && add_mirror(code, task, (struct extent){ area, area + RF_VENEER_SIZE }))
        loaded->veneers = *VEC_PUSH(&code->veneer_areas, area);
}

static void want(struct live_code *code, const struct task *task, site_id site)
{
    bool was_wanted;
    if (!site)
        return;
    VEC_EACH(loaded, &code->space.modules)
        if (task && code->may_jump && loaded->module->index == site_module(site) &&
            !loaded->veneers)
            give_mirror(code, task, loaded);
    patcher_want(code->patcher, site, false, &was_wanted);
    VEC_PUSH(&code->wanted, site);
}

static void publish_site(struct live_code *code, site_id site)
{
    const struct loaded *loaded = space_module_of(&code->space, site);
    struct insn insn;
    if (!loaded || !loaded_decode(loaded, loaded->bias + site_offset(site), &insn))
        return;
    ((struct rf_live_site *)code->memory)[space_site_index(&code->space, site)] =
        (struct rf_live_site){
            .id = site,
            .address = insn.address,
            .passing = insn.is_site && insn.site.kind >= RF_SITE_MALLOC ? RF_LIVE_PASSES_UNSEEN
                       : insn.flow == FLOW_NEXT                         ? RF_LIVE_PASSES_AFTER
                                                                        : RF_LIVE_PASSES_AT_ONCE,
        };
}

bool process_patch(struct process *process, const struct task *task, const struct plan *plan,
                   const site_list *more, struct error *err)
{
    struct live_code *code = process->code;
    if (!code || !code->memory)
        return true;
    /* With jumps in place the plan never changes, and they must not be written again. */
    for (size_t i = 0; !task && i < code->wanted.len; i++)
        patcher_drop(code->patcher, code->wanted.items[i]);
    code->wanted.len = 0;
    VEC_EACH(slowdown, &plan->slowdowns) {
        want(code, task, slowdown->at.site);
        want(code, task, slowdown->other.site);
    }
    for (size_t i = 0; more && i < more->len; i++)
        want(code, task, more->items[i]);
    VEC_EACH(site, &code->wanted)
        publish_site(code, *site);
    if (!patcher_apply(code->patcher, err))
        return false;
    process_flush(process);
    return true;
}

static bool is_code_of(const struct mapping *mapping, const struct loaded *loaded)
{
    return mapping && mapping->is_executable &&
           strcmp(basename(mapping->path), image_name(loaded->module->image)) == 0;
}

bool process_has_module(const struct process *process, const struct loaded *loaded)
{
    return is_code_of(mappings_find(&process->mappings, loaded->start), loaded);
}

static bool has_page(void *context, remote_addr page)
{
    const struct process *process = context;
    VEC_EACH(mirror, &process->code->mirrors)
        if (page >= mirror->start && page < mirror->end)
            return true;
    const struct mapping *mapping = mappings_find(&process->mappings, page);
    VEC_EACH(loaded, &process->code->space.modules)
        if (mapping && page + RF_PAGE > loaded->start && page < loaded->end)
            return is_code_of(mapping, loaded);
    return false;
}

static bool write_code(void *context, remote_addr to, const void *from, size_t len,
                       struct error *err)
{
    return tracee_write(&((struct process *)context)->tracee, to, from, len, err);
}

void process_flush(struct process *process)
{
    struct error ignored;
    struct code_writer writer = { process, has_page, write_code };
    if (!code_pages_flush(patcher_pages(process->code->patcher), &process->view, &writer, &ignored))
        process->view.version = 0;
}

remote_addr process_origin(const struct live_code *code, remote_addr address)
{
    const struct origin *origin = code->memory ? cache_origin(&code->space.cache, address) : NULL;
    if (origin)
        return origin->address;
    VEC_EACH(annex, &code->annexes) {
        remote_addr original = annex_origin(*annex, address);
        if (original)
            return original;
    }
    return address;
}

bool process_leave_cache(const struct task *task, struct user_regs_struct *regs,
                         bool only_if_borrowing)
{
    const struct live_code *code = task->process->code;
    const struct origin *origin =
        code && code->memory ? cache_origin(&code->space.cache, regs->rip) : NULL;
    if (!origin || (only_if_borrowing && origin->borrowed == RF_NO_REGISTER))
        return false;
    regs->rip = origin->borrowed == ORIGIN_JUMPING ? task->record->target : origin->address;
    if (origin->borrowed < RF_NO_REGISTER)
        *tracee_register(regs, origin->borrowed) =
            origin->borrowed == RF_RCX ? task->record->rcx : task->record->scratch;
    return true;
}
