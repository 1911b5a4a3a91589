/* Runs random code where it was written and again from the cache, and compares all that it can see.
 * The cache and the shared memory are at their real addresses; the agent's entry points are stood
 * in for. */
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "daemon/patch/relocate.h"
#include "tests/unit/checks.h"
#include "tests/unit/random_code.h"

#define SEEDS 400
#define NEAR RF_MODULES
#define FAR 0x20000000 /* as a program at a fixed address is */
#define VISIBLE_FLAGS 0xcd5
#define NEVER 1000000
#define SKIP_STATUS 77
#define SHARED ((struct rf_shared *)RF_SHARED)

struct cpu {
    uint64_t registers[RF_NO_REGISTER];
    uint8_t vectors[16][32];
    uint64_t flags;
};

struct machine {
    struct cpu cpu;
    struct code_data data;
    uint64_t fs_word;
};

struct variant {
    remote_addr base;
    bool is_linked; /* as in an analysis run; otherwise as in a patch */
    bool has_probes;
};

/* Shared with the assembly below. */
struct cpu cpu;
uint64_t going_to;
void run_code(void), finish_code(void), enter_stub(void), lookup_stub(void), jump_stub(void);

static __thread uint64_t fs_word;
static remote_addr code_base, relocated_at[CODE_SIZE];
static uint32_t entries_at[CODE_SIZE], probe_period;
static bool follows_faults;
static sigjmp_buf crashed;

__asm__(".pushsection .text\n"
        ".lcomm saved_rsp, 8\n .lcomm code_rsp, 8\n"
        ".macro each_register load\n"
        "  .set at, 0\n"
        "  .irp r, rax,rcx,rdx,rbx,rsp,rbp,rsi,rdi,r8,r9,r10,r11,r12,r13,r14,r15\n"
        "    .if \\load\n mov cpu+at(%rip), %\\r\n .else\n mov %\\r, cpu+at(%rip)\n .endif\n"
        "    .set at, at+8\n"
        "  .endr\n"
        "  .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"
        "    .if \\load\n vmovdqu cpu+at(%rip), %ymm\\n\n"
        "    .else\n vmovdqu %ymm\\n, cpu+at(%rip)\n .endif\n"
        "    .set at, at+32\n"
        "  .endr\n"
        ".endm\n"
        /* Loads `cpu` and goes to going_to. It returns when the code jumps to finish_code. */
        "run_code:\n"
        "  .irp r, rbx,rbp,r12,r13,r14,r15\n push %\\r\n .endr\n"
        "  mov %rsp, saved_rsp(%rip)\n"
        "  push cpu+640(%rip)\n popfq\n"
        "  each_register 1\n"
        "  jmp *going_to(%rip)\n"
        "finish_code:\n"
        "  each_register 0\n"
        "  mov saved_rsp(%rip), %rsp\n"
        "  pushfq\n pop cpu+640(%rip)\n cld\n vzeroupper\n"
        "  .irp r, r15,r14,r13,r12,rbp,rbx\n pop %\\r\n .endr\n"
        "  ret\n"
        /* Sets %rcx to function(%rcx), keeps everything else, and goes to going_to. */
        ".macro stub name, function\n"
        "\\name:\n"
        "  mov %rsp, code_rsp(%rip)\n mov saved_rsp(%rip), %rsp\n pushfq\n cld\n"
        "  .irp r, rax,rdx,rsi,rdi,r8,r9,r10,r11\n push %\\r\n .endr\n"
        "  mov %rcx, %rdi\n call \\function\n mov %rax, %rcx\n"
        "  .irp r, r11,r10,r9,r8,rdi,rsi,rdx,rax\n pop %\\r\n .endr\n"
        "  popfq\n mov code_rsp(%rip), %rsp\n"
        "  jmp *going_to(%rip)\n"
        ".endm\n"
        "stub enter_stub, on_enter\n stub lookup_stub, on_lookup\n stub jump_stub, on_jump\n"
        ".popsection");

_Static_assert(offsetof(struct cpu, flags) == 640, "the assembly says so");

#define STAND_IN __attribute__((used, target("general-regs-only"))) static

STAND_IN uint64_t on_enter(uint64_t rcx)
{
    entries_at[SHARED->slots.site]++;
    SHARED->countdown[SHARED->slots.site] = probe_period;
    going_to = RF_CACHE + SHARED->slots.resume;
    return rcx;
}

STAND_IN uint64_t on_lookup(uint64_t target)
{
    going_to = target - code_base < CODE_SIZE ? relocated_at[target - code_base] : 0;
    return SHARED->slots.rcx;
}

STAND_IN uint64_t on_jump(uint64_t target)
{
    going_to = target;
    return SHARED->slots.rcx;
}

/* Patched code branches back to the original. That is made to fault, and so comes here, which keeps
 * every instruction running from the cache. */
static void on_fault(int number, siginfo_t *info, void *context)
{
    greg_t *rip = &((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    uint64_t offset = (uint64_t)*rip - code_base;
    (void)info;
    if (number != SIGSEGV || !follows_faults || offset >= CODE_SIZE || !relocated_at[offset])
        siglongjmp(crashed, number);
    *rip = (greg_t)relocated_at[offset];
}

/* cmocka puts its own handlers in place for each test. */
static void catch_faults(void)
{
    static char stack[1 << 17];
    struct sigaction action = { .sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK };
    assert_int_equal(sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof stack }, NULL), 0);
    assert_int_equal(sigaction(SIGSEGV, &action, NULL) | sigaction(SIGILL, &action, NULL), 0);
}

#define FAR_JUMP_SIZE 14

static remote_addr write_far_jump(remote_addr at, void (*target)(void))
{
    memcpy((void *)at, (const uint8_t[]){ 0xff, 0x25, 0, 0, 0, 0 }, 6);
    memcpy((uint8_t *)at + 6, &target, sizeof target);
    return at;
}

static struct code_data *data_of_code(void)
{
    return (struct code_data *)(code_base + CODE_SIZE);
}

static void protect_code(int protection)
{
    assert_int_equal(mprotect((void *)code_base, CODE_SIZE, protection), 0);
}

/* Returns the address at which it ends. */
static remote_addr write_code(uint64_t seed)
{
    struct coder coder = { .at = (uint8_t *)code_base,
                           .data = data_of_code(),
                           .fs_offset = (char *)&fs_word - (char *)__builtin_thread_pointer(),
                           .random = seed };
    protect_code(PROT_READ | PROT_WRITE | PROT_EXEC);
    put_block(&coder);
    assert_true((remote_addr)coder.at + FAR_JUMP_SIZE < code_base + CODE_SIZE);
    return write_far_jump((remote_addr)coder.at, finish_code);
}

static void execute(remote_addr start, uint64_t seed, struct machine *after)
{
    struct code_data *data = data_of_code();
    uint64_t random = ~seed;
    for (size_t i = 0; i < sizeof cpu; i++)
        ((uint8_t *)&cpu)[i] = (uint8_t)mix_next(&random);
    for (size_t i = 0; i < sizeof *data; i++)
        ((uint8_t *)data)[i] = (uint8_t)mix_next(&random);
    cpu.flags &= VISIBLE_FLAGS;
    cpu.registers[RF_RSP] = (uint64_t)&data->stack[COUNT_OF(data->stack) / 2];
    fs_word = seed;
    going_to = start;
    if (sigsetjmp(crashed, true))
        fail_msg("seed %lu: the code that starts at %#lx crashed", seed, start);
    run_code();
    after->cpu = cpu;
    after->cpu.flags &= VISIBLE_FLAGS;
    after->data = *data;
    after->fs_word = fs_word;
}

static void assert_same(const struct machine *native, const struct machine *moved, uint64_t seed)
{
    for (int i = 0; i < RF_NO_REGISTER; i++)
        if (native->cpu.registers[i] != moved->cpu.registers[i])
            fail_msg("seed %lu: register %d is %#lx, not %#lx", seed, i, moved->cpu.registers[i],
                     native->cpu.registers[i]);
    if (native->cpu.flags != moved->cpu.flags)
        fail_msg("seed %lu: flags are %#lx, not %#lx", seed, moved->cpu.flags, native->cpu.flags);
    if (memcmp(native->cpu.vectors, moved->cpu.vectors, sizeof cpu.vectors) != 0)
        fail_msg("seed %lu: the vector registers differ", seed);
    for (size_t i = 0; i < sizeof native->data; i++)
        if (((const uint8_t *)&native->data)[i] != ((const uint8_t *)&moved->data)[i])
            fail_msg("seed %lu: byte %zu of the data differs", seed, i);
    if (native->fs_word != moved->fs_word)
        fail_msg("seed %lu: the thread-local word differs", seed);
}

struct link {
    remote_addr where, target;
};

struct translation {
    struct cache cache;
    VEC(struct insn) insns;
    VEC(struct link) links;
    uint32_t sites; /* numbered from 1 */
};

static void translation_free(struct translation *translation)
{
    cache_free(&translation->cache);
    VEC_FREE(&translation->insns);
    VEC_FREE(&translation->links);
}

static void link_later(void *context, remote_addr target)
{
    struct translation *translation = context;
    VEC_PUSH(&translation->links, (struct link){ cache_here(&translation->cache), target });
    cache_emit_displacement(&translation->cache, RF_CACHE, 0);
}

static void decode_all(struct translation *translation, remote_addr end)
{
    for (remote_addr at = code_base; at < end;) {
        struct insn *insn = VEC_PUSH(&translation->insns, (struct insn){ 0 });
        assert_true(decode((const uint8_t *)at, end - at, at, insn));
        assert_int_not_equal(insn->flow, FLOW_UNMOVABLE);
        at = insn_end(insn);
    }
}

static void translate(struct translation *translation, const struct variant *variant,
                      remote_addr end, uint64_t random)
{
    struct cache *cache = &translation->cache;
    struct rf_entries entries = { .enter = write_far_jump(RF_BASE, enter_stub),
                                  .lookup = write_far_jump(RF_BASE + 16, lookup_stub),
                                  .jump = write_far_jump(RF_BASE + 32, jump_stub) };
    struct relocator relocator = { cache, variant->is_linked ? link_later : NULL, translation,
                                   .notes_calls = random % 2 };
    cache_init(cache, (uint8_t *)RF_CACHE, SHARED, &entries);
    decode_all(translation, end);
    memset(relocated_at, 0, (end - code_base) * sizeof *relocated_at);
    for (size_t i = 0; i < translation->insns.len; i++) {
        const struct insn *insn = &translation->insns.items[i];
        uint32_t site = variant->has_probes && mix_below(&random, 2) ? ++translation->sites : 0;
        SHARED->sites[site] = insn->site;
        relocated_at[insn->address - code_base] = cache_here(cache);
        if (variant->is_linked && mix_below(&random, 8) == 0)
            relocate_mark_seen(cache, (uint32_t)i);
        relocate(&relocator, insn, translation->insns.len - i, site);
    }
    relocated_at[end - code_base] = write_far_jump(cache_here(cache), finish_code);
    VEC_EACH(link, &translation->links)
        cache_relink(cache, link->where,
                     mix_below(&random, 2) ? relocated_at[link->target - code_base]
                                           : relocate_lookup(cache, link->target));
}

static void execute_relocated(uint32_t sites, uint32_t period, const struct machine *native,
                              uint64_t seed)
{
    struct machine moved;
    probe_period = period;
    for (uint32_t site = 1; site <= sites; site++) {
        SHARED->countdown[site] = period;
        entries_at[site] = 0;
    }
    execute(relocated_at[0], seed, &moved);
    assert_same(native, &moved, seed);
}

static void check_seed(const struct variant *variant, uint64_t seed)
{
    static uint32_t arrivals[CODE_SIZE];
    AUTO(translation_free) struct translation translation = { 0 };
    struct machine native;
    remote_addr end = write_code(seed);
    follows_faults = false;
    execute(code_base, seed, &native);
    translate(&translation, variant, end, seed);
    protect_code(PROT_READ);
    follows_faults = !variant->is_linked;

    execute_relocated(translation.sites, NEVER, &native, seed);
    uint64_t total = 0;
    for (uint32_t site = 1; site <= translation.sites; site++)
        total += arrivals[site] = NEVER - SHARED->countdown[site];
    assert_int_equal(total > 0, variant->has_probes);
    for (uint32_t period = 1; variant->has_probes && period <= 2; period++) {
        execute_relocated(translation.sites, period, &native, seed);
        for (uint32_t site = 1; site <= translation.sites; site++)
            if (entries_at[site] != arrivals[site] / period)
                fail_msg("seed %lu: %u arrivals entered %u times with a period of %u", seed,
                         arrivals[site], entries_at[site], period);
    }
}

static void relocated_code_behaves_like_the_original(void **state)
{
    const struct variant *variant = *state;
    code_base = variant->base;
    catch_faults();
    for (uint64_t seed = 1; seed <= SEEDS; seed++)
        check_seed(variant, seed);
}

static bool map_at(remote_addr address, size_t size)
{
    return mmap((void *)address, size, PROT_READ | PROT_WRITE | PROT_EXEC,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1,
                0) == (void *)address;
}

static int map_layout(void **state)
{
    const size_t size = CODE_SIZE + sizeof(struct code_data);
    (void)state;
    return !(map_at(RF_BASE, RF_PAGE) && map_at(RF_SHARED, RF_MODULES - RF_SHARED) &&
             map_at(NEAR, size) && map_at(FAR, size));
}

#define VARIANT(title, ...)                                                   \
    {                                                                         \
        .name = title, .test_func = relocated_code_behaves_like_the_original, \
        .initial_state = &(struct variant){ __VA_ARGS__ },                    \
    }

int main(void)
{
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2")) {
        print_message("skipped: the random code needs AVX2 and BMI2\n");
        return SKIP_STATUS;
    }
    const struct CMUnitTest tests[] = {
        VARIANT("near code behaves the same in a patch", NEAR, false, false),
        VARIANT("near code behaves the same in a patch with probes", NEAR, false, true),
        VARIANT("near code behaves the same linked", NEAR, true, false),
        VARIANT("near code behaves the same linked with probes", NEAR, true, true),
        VARIANT("far code behaves the same in a patch", FAR, false, false),
        VARIANT("far code behaves the same in a patch with probes", FAR, false, true),
        VARIANT("far code behaves the same linked", FAR, true, false),
        VARIANT("far code behaves the same linked with probes", FAR, true, true),
    };
    return cmocka_run_group_tests(tests, map_layout, NULL);
}
