#include "daemon/profile/calibration.h"

#include <asm/prctl.h>
#include <math.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "daemon/patch/routine_copy.h"
#include "daemon/profile/intrusion.h"
#include "daemon/timing.h"

#define CACHE_SIZE (1 << 20)
#define ROUNDS 24 /* of a specimen's loop, in one call */
#define CALLS 40  /* in one timed span */
#define ADJUSTMENTS 4
#define MAX_GROWTH 4
#define TIMED_FILLERS 4096
#define RULE ((struct k_best){ .k = 2, .max_tries = 6, .tolerance = 0.01 })

/* Specimens of the kinds of code that padding meets. In: %rdi rounds, %rsi 64 words of data. They
 * follow the calling convention, and refer to nothing outside themselves. */
#define SPECIMEN(name, body)                                                        \
    extern const uint8_t name[], name##_end[];                                      \
    __asm__(".pushsection .text\n.balign 64\n" #name ":\nxor %eax, %eax\n1:\n" body \
            "\nsub $1, %rdi\njnz 1b\nret\n" #name "_end:\n.popsection")

SPECIMEN(specimen_chain,
         "imul %rax, %rax\nadd %rdi, %rax\nrol $7, %rax\nimul %rdi, %rax\nnot %rax");
SPECIMEN(specimen_wide, ".rept 4\nadd %rdi, %rax\nxor %rdi, %rcx\nsub %rdi, %rdx\n"
                        "lea 3(%r8), %r8\n.endr");
SPECIMEN(specimen_memory, "mov (%rsi,%rax,8), %rax\nmov 8(%rsi,%rdi,8), %rcx\nand %rax, %rcx\n"
                          "mov %rcx, 256(%rsi,%rdi,8)\nmov 16(%rsi,%rax,8), %rax");
SPECIMEN(specimen_branches, "test $1, %dil\njz 2f\nadd %rdi, %rax\n2: test $2, %dil\njnz 3f\n"
                            "xor %rdi, %rcx\n3: cmp $5, %rdi\njb 4f\nlea 1(%rdx), %rdx\n4:");

static const struct {
    const uint8_t *start, *end;
} specimens[] = {
    { specimen_chain, specimen_chain_end },
    { specimen_wide, specimen_wide_end },
    { specimen_memory, specimen_memory_end },
    { specimen_branches, specimen_branches_end },
};

static const double targets[] = { 1.5, 2, 4 };

typedef void specimen_function(uint64_t rounds, uint64_t *data);

/* A near cache in this process, and the slots that its code finds through %gs. */
struct bench {
    uint8_t *memory;
    struct cache cache;
    uint64_t slots[4], data[64];
    specimen_function *first, *second; /* what a timed span calls in turn; either may be NULL */
};

static void *as_pointer(const struct bench *bench, remote_addr address)
{
    return bench->memory + (address - bench->cache.base);
}

static bool bench_open(struct bench *bench, struct error *err)
{
    void *memory = mmap(NULL, CACHE_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return fail_errno(err, "making memory to try padding in");
    bench->memory = memory;
    cache_init_near(&bench->cache, memory, (remote_addr)memory, CACHE_SIZE);
    return syscall(SYS_arch_prctl, ARCH_SET_GS, bench->slots) == 0 ||
           fail_errno(err, "setting %%gs");
}

static void bench_close(struct bench *bench)
{
    syscall(SYS_arch_prctl, ARCH_SET_GS, 0);
    cache_free(&bench->cache);
    if (bench->memory)
        munmap(bench->memory, CACHE_SIZE);
}

static void bench_clear(struct bench *bench)
{
    cache_free(&bench->cache);
    cache_init_near(&bench->cache, bench->memory, (remote_addr)bench->memory, CACHE_SIZE);
}

static void run_span(void *context)
{
    struct bench *bench = context;
    for (int i = 0; i < CALLS; i++) {
        if (bench->first)
            bench->first(ROUNDS, bench->data);
        if (bench->second)
            bench->second(ROUNDS, bench->data);
    }
}

static double time_pair(struct bench *bench, specimen_function *first, specimen_function *second)
{
    bench->first = first;
    bench->second = second;
    run_span(bench);
    return (double)timing_k_best(run_span, bench, RULE);
}

static specimen_function *pad(struct bench *bench, const struct routine *routine,
                              struct padding_level padding)
{
    struct routine_copy copy = { 0 };
    bench_clear(bench);
    routine_copy_make(&copy, &bench->cache, routine,
                      &(struct copy_order){ .end = routine->steps.len, .padding = padding });
    specimen_function *function = as_pointer(bench, routine_copy_place(&copy, 0));
    routine_copy_free(&copy);
    return function;
}

static void run_fillers(void *context)
{
    struct bench *bench = context;
    bench->first(0, NULL);
}

static double time_filler_ns(struct bench *bench, enum filler filler, double cycles_per_ns)
{
    bench_clear(bench);
    bench->first = as_pointer(bench, cache_here(&bench->cache));
    filler_emit(&bench->cache, filler, TIMED_FILLERS, 0);
    CACHE_EMIT(&bench->cache, 0xc3);
    return (double)timing_k_best(run_fillers, bench, TIMING_K_BEST) / cycles_per_ns / TIMED_FILLERS;
}

bool calibration_measure_filler(enum filler filler, double *ns, struct error *err)
{
    AUTO(bench_close) struct bench bench = { 0 };
    if (!bench_open(&bench, err))
        return false;
    *ns = time_filler_ns(&bench, filler, timing_cycles_per_ns());
    return true;
}

struct trial {
    const struct routine *routine;
    specimen_function *plain, *neighbour;
    double target, filler_cycles;
};

/* Adjusts the padding a few times in proportion, as `slow` does. Then the neighbour runs beside it,
 * and should cost what it did. */
static void try_style(struct bench *bench, struct trial trial, struct calibrated_style *sums)
{
    double plain = time_pair(bench, trial.plain, NULL);
    double beside_plain = time_pair(bench, trial.plain, trial.neighbour) - plain;
    double instructions = (double)trial.routine->steps.len * ROUNDS * CALLS;
    struct padding_level padding = { sums->style, (trial.target - 1) * plain / instructions /
                                                      trial.filler_cycles };
    specimen_function *padded = NULL;
    double took = 0;
    for (int i = 0; i <= ADJUSTMENTS; i++) {
        padded = pad(bench, trial.routine, padding);
        took = time_pair(bench, padded, NULL);
        double growth = (trial.target - 1) / fmax(took / plain - 1, 1e-3);
        padding.per_instruction *= fmin(growth, MAX_GROWTH);
    }
    double beside_padded = time_pair(bench, padded, trial.neighbour) - took;
    sums->error += fabs(took / plain / trial.target - 1);
    sums->disturbance +=
        fabs(beside_padded - beside_plain) / time_pair(bench, NULL, trial.neighbour);
}

static int compare_styles(const void *left, const void *right)
{
    const struct calibrated_style *a = left, *b = right;
    return COMPARE(a->error + a->disturbance, b->error + b->disturbance);
}

static void rank(struct bench *bench, struct calibration *calibration, double cycles_per_ns)
{
    struct calibrated_style *ranking = calibration->ranking;
    for (size_t i = 0; i < CALIBRATION_STYLES; i++)
        ranking[i] =
            (struct calibrated_style){ .style = { i / PLACEMENT_COUNT, i % PLACEMENT_COUNT } };
    for (size_t i = 0; i < COUNT_OF(specimens); i++) {
        AUTO(routine_free) struct routine routine;
        const uint8_t *start = specimens[i].start;
        routine_decode_bytes(&routine, start, (uintptr_t)specimens[i].end - (uintptr_t)start,
                             (remote_addr)start);
        struct trial trial = {
            &routine, (specimen_function *)start,
            .neighbour = (specimen_function *)specimens[(i + 1) % COUNT_OF(specimens)].start
        };
        for (size_t j = 0; j < CALIBRATION_STYLES * COUNT_OF(targets); j++) {
            struct calibrated_style *sums = &ranking[j % CALIBRATION_STYLES];
            trial.target = targets[j / CALIBRATION_STYLES];
            trial.filler_cycles = calibration->filler_ns[sums->style.filler] * cycles_per_ns;
            try_style(bench, trial, sums);
        }
    }
    const size_t trials = COUNT_OF(specimens) * COUNT_OF(targets);
    for (size_t i = 0; i < CALIBRATION_STYLES; i++) {
        ranking[i].error /= (double)trials;
        ranking[i].disturbance /= (double)trials;
    }
    qsort(ranking, CALIBRATION_STYLES, sizeof *ranking, compare_styles);
}

bool calibration_measure(struct calibration *calibration, struct error *err)
{
    AUTO(bench_close) struct bench bench = { 0 };
    if (!bench_open(&bench, err))
        return false;
    calibration_name_cpu(calibration->cpu, sizeof calibration->cpu);
    double cycles_per_ns = timing_cycles_per_ns();
    for (enum filler filler = 0; filler < FILLER_COUNT; filler++)
        calibration->filler_ns[filler] = time_filler_ns(&bench, filler, cycles_per_ns);
    rank(&bench, calibration, cycles_per_ns);
    calibration->sample_ns = intrusion_of_sample_ns();
    calibration->stop_ns = intrusion_of_stop_ns();
    return true;
}
