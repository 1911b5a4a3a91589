/* The agent's first steps in a process fresh from exec. Nothing has been relocated yet, so the
 * program and its loader can still be moved, and given a new stack, at fixed addresses. */
#include <linux/auxvec.h>
#include <linux/mman.h>
#include <linux/prctl.h>
#include <linux/resource.h>

#include "agent/child.h"
#include "agent/host.h"
#include "agent/identity.h"
#include "agent/memory.h"
#include "agent/run.h"

#define HWCAP2_FSGSBASE 2
#define MAX_STACK_SIZE ((uint64_t)1 << 30)
/* Each variable starts on such a boundary, so that how long the others are never decides whether
 * a string function takes its path for the end of a page. */
#define VARIABLE_ALIGNMENT 256
#define VECTOR_ROOM 0x400000  /* for argv, envp and the auxiliary vector */
#define STRING_ROOM 0x4000000 /* the kernel allows 6 MiB, before alignment */

static void must(long result)
{
    if (sys_failed(result))
        sys_broken(RF_BROKEN_LAYOUT, result);
}

static long map_shared(uint64_t start, uint64_t end, int protection)
{
    return SYS(mmap, start, end - start, protection, MAP_SHARED | MAP_FIXED_NOREPLACE, RF_SHARED_FD,
               start - RF_BASE);
}

static void map_own_memory(void)
{
    if (sys_failed(map_shared(RF_COMMON, RF_CACHE, PROT_READ | PROT_WRITE)))
        __builtin_trap();
    must(map_shared(RF_CACHE, RF_MODULES, PROT_READ | PROT_EXEC));
    must(map_shared(RF_MODULES_END, RF_MIRROR_END, PROT_READ | PROT_EXEC));
    must(map_shared(RF_SCRATCH, RF_BULK_END, PROT_READ | PROT_WRITE));
    const struct rf_launch *launch = &shared.launch;
    if (launch->low_mirror) {
        must(sys_map_zeros(launch->low_mirror, launch->low_mirror_size, PROT_READ | PROT_EXEC));
        memory_claim(launch->low_mirror, launch->low_mirror + launch->low_mirror_size);
    }
}

static void move_modules(void)
{
    for (uint32_t i = 0; i < shared.launch.segments; i++) {
        const struct rf_segment *segment = &shared.launch.segment[i];
        uint64_t size = segment->end - segment->start;
        if (segment->move_to != segment->start)
            must(SYS(mremap, segment->start, size, size, MREMAP_MAYMOVE | MREMAP_FIXED,
                     segment->move_to));
        memory_claim(segment->move_to, segment->move_to + size);
    }
}

static void map_stack(void)
{
    struct rlimit64 limit;
    must(SYS(prlimit64, 0, RLIMIT_STACK, 0, &limit));
    /* The kernel grows it down as far as the limit, which counts what lies above as well. So that
     * part is a mapping of its own. */
    uint64_t top = RF_FIRST_SP + RF_PAGE;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE | MAP_GROWSDOWN;
    must(SYS(mmap, top - 0x21000, 0x21000, PROT_READ | PROT_WRITE, flags, -1));
    must(sys_map_zeros(top, VECTOR_ROOM + STRING_ROOM, PROT_READ | PROT_WRITE));
    memory_claim(top - MIN(PAGE_UP(limit.rlim_cur), MAX_STACK_SIZE),
                 top + VECTOR_ROOM + STRING_ROOM);
}

static uint64_t copy_string(char **room, uint64_t from)
{
    size_t size = strlen((const char *)from) + 1;
    char *copy = memcpy(*room, (const void *)from, size);
    *room += size;
    return (uint64_t)copy;
}

/* Returns whether the kernel lets user code set the FS base. */
static bool copy_auxiliary_vector(uint64_t *to, const uint64_t *from, char *room)
{
    bool has_fsgsbase = false;
    do {
        uint64_t type = from[0], value = from[1];
        if (type == AT_SYSINFO_EHDR) { /* the vDSO would read the real clock */
            type = AT_IGNORE;
            value = 0;
        } else if (type == AT_PHDR || type == AT_ENTRY) {
            value += shared.launch.program_shift;
        } else if (type == AT_BASE && value) {
            value += shared.launch.loader_shift;
        } else if (type == AT_RANDOM) {
            value = (uint64_t)room;
            identity_fill_random(value, 16);
            room += 16;
        } else if (type == AT_EXECFN || type == AT_PLATFORM) {
            value = copy_string(&room, value);
        } else if (type == AT_HWCAP2) {
            has_fsgsbase = value & HWCAP2_FSGSBASE;
        }
        *to++ = type;
        *to++ = value;
        from += 2;
    } while (from[-2] != AT_NULL);
    return has_fsgsbase;
}

/* The kernel's own stack stays mapped, or /proc/self/environ would go empty. */
static bool build_stack(void)
{
    const uint64_t *from = (const uint64_t *)shared.launch.kernel_sp;
    uint64_t *to = (uint64_t *)RF_FIRST_SP;
    char *auxiliary_room = (char *)RF_FIRST_SP + VECTOR_ROOM;
    char *room = auxiliary_room + 2 * (size_t)RF_PAGE;
    *to++ = *from++; /* argc */
    for (; *from; from++)
        *to++ = copy_string(&room, *from);
    room = (char *)PAGE_UP((uint64_t)room);
    for (to++, from++; *from; from++) {
        room = (char *)ROUND_UP((uint64_t)room, VARIABLE_ALIGNMENT);
        *to++ = copy_string(&room, *from);
    }
    return copy_auxiliary_vector(to + 1, from + 1, auxiliary_room);
}

_Noreturn void start_agent(void);

void start_agent(void)
{
    /* Rewind works page by page. */
    SYS(prctl, PR_SET_THP_DISABLE, 1);
    map_own_memory();
    move_modules();
    map_stack();
    fiber_init(build_stack());
    must(SYS(prctl, PR_SET_TSC, PR_TSC_SIGSEGV));

    memory_note_program(&shared.launch);

    bool joins = shared.launch.joins;
    struct fiber *first = joins ? child_finish_exec() : process_begin_first();
    first->process->is_perturbed = shared.launch.is_perturbed;
    first->process->is_foreign = shared.launch.is_foreign;
    first->process->is_tool = shared.launch.is_tool && !first->process->is_client;
    if (!shared.launch.is_tool && !first->process->is_client)
        run_result.flags |= RF_RAN_OWN_PROGRAM;
    if (shared.launch.is_foreign && shared.launch.is_perturbed)
        run_result.flags |= RF_RAN_FOREIGN;
    first->regs =
        (struct rf_regs){ .r[RF_RSP] = RF_FIRST_SP, .rip = shared.launch.entry, .flags = 0x202 };
    first->stack_top = RF_FIRST_SP;
    SYS(prctl, PR_GET_NAME, first->name);
    /* A client must wait for its turn, and from here on other hosts are awake. */
    bool has_turn = first->state == RF_RUNNING;
    sys_ask(RF_ASK_STARTED, 0, 0, 0);
    if (joins)
        host_serve(has_turn ? first : NULL);
    run_control(first);
}
