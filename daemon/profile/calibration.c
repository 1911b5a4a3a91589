#include "daemon/profile/calibration.h"

#include <asm/prctl.h>
#include <math.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "daemon/patch/routine_copy.h"
#include "daemon/profile/intrusion.h"
#include "daemon/timing.h"

#define CACHE_SIZE (1 << 20)
#define CALLS 24 /* in one timed span */
#define NEIGHBOUR_ROUNDS 2
#define ADJUSTMENTS 4
#define MAX_GROWTH 4
#define TIMED_FILLERS 4096
#define RULE ((struct k_best){ .k = 3, .max_tries = 8, .tolerance = 0.01 })

/* Specimens of the kinds of code that padding meets: loops round `times` copies of a body. In: %rdi
 * rounds, %rsi zeroed words. They follow the calling convention, and refer to nothing outside. */
#define SPECIMEN(name, times, body)                                                        \
    extern const uint8_t name[], name##_end[];                                             \
    __asm__(".pushsection .text\n.balign 64\n" #name ":\nxor %eax, %eax\n1: .rept " #times \
            "\n" body "\n.endr\nsub $1, %rdi\njnz 1b\nret\n" #name "_end:\n.popsection")

#define INDEPENDENT "add %rdi, %rax\nxor %rdi, %rcx\nsub %rdi, %rdx\nlea 3(%r8), %r8"

SPECIMEN(specimen_chain, 1, "imul %rax, %rax\nadd %rdi, %rax\nrol $7, %rax\nimul %rdi, %rax");
SPECIMEN(specimen_wide, 4, INDEPENDENT);
SPECIMEN(specimen_memory, 24,
         "mov (%rsi,%rax,8), %rax\nmov 8(%rsi), %rcx\nand %rax, %rcx\n"
         "mov %rcx, 16(%rsi)\njnz 2f\nadd 24(%rsi), %rdx\n2:");
SPECIMEN(specimen_branches, 48,
         "test $1, %dil\njz 2f\nadd %rdi, %rax\n2: xor %rdi, %rcx\n"
         "lea 1(%rdx), %rdx");
/* It runs unpadded beside each of them, and is large enough to compete for the caches of code. */
SPECIMEN(specimen_neighbour, 400, INDEPENDENT);

static const struct specimen {
    const uint8_t *start, *end;
    uint64_t rounds;
} specimens[] = {
    { specimen_chain, specimen_chain_end, 24 },
    { specimen_wide, specimen_wide_end, 24 },
    { specimen_memory, specimen_memory_end, 2 },
    { specimen_branches, specimen_branches_end, 2 },
};

static const double targets[] = { 1.5, 2, 4 };

typedef void specimen_function(uint64_t rounds, uint64_t *data);

/* A near cache in this process, and the slots that its code finds through %gs. */
struct bench {
    uint8_t *memory;
    struct cache cache;
    uint64_t slots[4], data[4];
    uint64_t rounds;                   /* of `first` */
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
            bench->first(bench->rounds, bench->data);
        if (bench->second)
            bench->second(NEIGHBOUR_ROUNDS, bench->data);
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
    specimen_function *plain;
    double target, filler_cycles;
};

/* Adjusts the padding a few times in proportion, as `slow` does. Then the neighbour runs beside it,
 * and should cost what it did. */
static struct calibrated_style try_style(struct bench *bench, struct trial trial,
                                         struct padding_style style)
{
    specimen_function *neighbour = (specimen_function *)specimen_neighbour;
    double plain = time_pair(bench, trial.plain, NULL);
    double beside_plain = time_pair(bench, trial.plain, neighbour) - plain;
    double instructions = (double)trial.routine->steps.len * (double)bench->rounds * CALLS;
    struct padding_level padding = { style, (trial.target - 1) * plain / instructions /
                                                trial.filler_cycles };
    specimen_function *padded = NULL;
    double took = 0;
    for (int i = 0; i <= ADJUSTMENTS; i++) {
        padded = pad(bench, trial.routine, padding);
        took = time_pair(bench, padded, NULL);
        double growth = (trial.target - 1) / fmax(took / plain - 1, 1e-3);
        padding.per_instruction *= fmin(growth, MAX_GROWTH);
    }
    double beside_padded = time_pair(bench, padded, neighbour) - took;
    return (struct calibrated_style){ style, fabs(took / plain / trial.target - 1),
                                      fabs(beside_padded - beside_plain) /
                                          time_pair(bench, NULL, neighbour) };
}

static int compare_styles(const void *left, const void *right)
{
    const struct calibrated_style *a = left, *b = right;
    return COMPARE(a->error + a->disturbance, b->error + b->disturbance);
}

static double middle_of(double a, double b, double c)
{
    return fmax(fmin(a, b), fmin(fmax(a, b), c));
}

/* Adds the middle result of three passes, which a burst of noise does not reach. */
static void try_styles(struct bench *bench, struct trial trial, struct calibration *calibration,
                       double cycles_per_ns)
{
    struct calibrated_style passes[3][CALIBRATION_STYLES];
    for (size_t pass = 0; pass < COUNT_OF(passes); pass++) {
        for (size_t i = 0; i < CALIBRATION_STYLES; i++) {
            struct padding_style style = calibration->ranking[i].style;
            trial.filler_cycles = calibration->filler_ns[style.filler] * cycles_per_ns;
            passes[pass][i] = try_style(bench, trial, style);
        }
    }
    const size_t trials = COUNT_OF(specimens) * COUNT_OF(targets);
    for (size_t i = 0; i < CALIBRATION_STYLES; i++) {
        const struct calibrated_style *a = &passes[0][i], *b = &passes[1][i], *c = &passes[2][i];
        calibration->ranking[i].error += middle_of(a->error, b->error, c->error) / (double)trials;
        calibration->ranking[i].disturbance +=
            middle_of(a->disturbance, b->disturbance, c->disturbance) / (double)trials;
    }
}

static void rank(struct bench *bench, struct calibration *calibration, double cycles_per_ns)
{
    for (size_t i = 0; i < CALIBRATION_STYLES; i++)
        calibration->ranking[i] =
            (struct calibrated_style){ .style = { i / PLACEMENT_COUNT, i % PLACEMENT_COUNT } };
    for (const struct specimen *specimen = specimens; specimen < specimens + COUNT_OF(specimens);
         specimen++) {
        AUTO(routine_free) struct routine routine;
        remote_addr start = (remote_addr)specimen->start;
        routine_decode_bytes(&routine, specimen->start, (remote_addr)specimen->end - start, start);
        bench->rounds = specimen->rounds;
        for (size_t i = 0; i < COUNT_OF(targets); i++) {
            struct trial trial = { &routine, (specimen_function *)specimen->start,
                                   .target = targets[i] };
            try_styles(bench, trial, calibration, cycles_per_ns);
        }
    }
    qsort(calibration->ranking, CALIBRATION_STYLES, sizeof *calibration->ranking, compare_styles);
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
