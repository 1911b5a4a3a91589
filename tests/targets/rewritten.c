/* Code that is hard to run from a copy. Each scenario checks itself, and calls tick() a number of
 * times that it prints. $ROUNDS scales the work. */
#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "scenario.h"

#define APART __attribute__((noinline, noipa))
#define THREADS 4

static __thread volatile uint64_t sink;

APART static void tick(void)
{
    sink = sink * 3 + 1;
}

static long rounds(void)
{
    const char *text = getenv("ROUNDS");
    return text ? strtol(text, NULL, 10) : 1000;
}

static void say_ticks(long ticks)
{
    printf("%ld\n", ticks);
}

APART static void tick_times(long times)
{
    for (long i = 0; i < times; i++)
        tick();
}

APART static void skewed(long times)
{
    for (long i = 0; i < times; i++) {
        if (i % 10 == 0)
            tick(); /* SELDOM */
        else
            sink++; /* OFTEN */
    }
}

SCENARIO(branches)
{
    skewed(rounds() * 10);
    say_ticks(rounds());
}

APART static void hanoi(int discs) // NOLINT(misc-no-recursion)
{
    if (!discs)
        return;
    hanoi(discs - 1);
    tick();
    hanoi(discs - 1);
    sink++;
}

SCENARIO(recursion)
{
    int discs = 64 - __builtin_clzl((unsigned long)rounds());
    hanoi(discs);
    say_ticks((1L << discs) - 1);
}

/* Each case is entered both by the table and from the case before. */
APART static long fall_through(long which)
{
    volatile long sum = 0;
    switch (which) {
    case 0:
        sum += 1; /* FIRST_CASE */
        /* falls through */
    case 1:
        sum += 20; /* SECOND_CASE */
        /* falls through */
    case 2:
        sum += 300; /* THIRD_CASE */
        /* falls through */
    case 3:
        sum += 4000;
        /* falls through */
    case 4:
        sum += 50000;
        break;
    case 5:
        tick();
        break;
    default:
        abort();
    }
    return sum;
}

SCENARIO(jump_table)
{
    static const long sums[] = { 54321, 54320, 54300, 54000, 50000, 0 };
    for (long i = 0, count = rounds() * 6; i < count; i++)
        CHECK(fall_through(i % 6) == sums[i % 6]);
    say_ticks(rounds());
}

APART static void other_callee(void)
{
    sink++;
}

APART static void dispatch(long times)
{
    static void (*volatile callees[])(void) = { tick, other_callee, other_callee };
    for (long i = 0; i < times; i++)
        callees[i % 3]();
}

SCENARIO(pointers)
{
    dispatch(rounds() * 3);
    say_ticks(rounds());
}

/* Returns 2 * x + (x < 7). It keeps x in the red zone and in %xmm7, and the carry across a jump, a
 * computed jump and a return. */
long keeps_state(long x);
__asm__(".text\n"
        ".type compare, @function\ncompare: .cfi_startproc\n"
        "mov %rdi, -8(%rsp)\nmov %rdi, -128(%rsp)\nmovq %rdi, %xmm7\nlea 2f(%rip), %rcx\n"
        "cmp $7, %rdi\njmp 1f\nud2\n1: mov -8(%rsp), %rax\njmp *%rcx\nud2\n"
        "2: jc 3f\nmov -128(%rsp), %rax\n3: movq %xmm7, %rdx\nret\n"
        ".cfi_endproc\n.size compare, . - compare\n"
        ".type keeps_state, @function\nkeeps_state: .cfi_startproc\n"
        "call compare\nadc %rdx, %rax\nret\n"
        ".cfi_endproc\n.size keeps_state, . - keeps_state\n");

SCENARIO(flags_and_red_zone)
{
    for (long i = 0, count = rounds(); i < count; i++, tick())
        CHECK(keeps_state(i % 16) == 2 * (i % 16) + (i % 16 < 7));
    say_ticks(rounds());
}

/* Returns x + 1, but x if that is even, for then its small callee returns past the addition. */
long skips_if_even(long x);
__asm__(".text\n"
        ".type skip, @function\nskip: .cfi_startproc\n"
        "test $1, %dil\njnz 1f\naddq $4, (%rsp)\n1: ret\n"
        ".cfi_endproc\n.size skip, . - skip\n"
        ".type skips_if_even, @function\nskips_if_even: .cfi_startproc\n"
        "mov %rdi, %rax\ncall skip\nadd $1, %rax\nadd $0, %rax\nret\n"
        ".cfi_endproc\n.size skips_if_even, . - skips_if_even\n");

SCENARIO(changed_return_address)
{
    for (long i = 0, count = rounds(); i < count; i++, tick())
        CHECK(skips_if_even(i) == i + i % 2);
    say_ticks(rounds());
}

static bool is_in_a_module(const void *address)
{
    Dl_info info;
    return dladdr(address, &info);
}

APART static void *return_address(void)
{
    tick();
    return __builtin_return_address(0);
}

SCENARIO(return_addresses)
{
    for (long i = 0, count = rounds(); i < count; i++)
        CHECK((uintptr_t)return_address() - (uintptr_t)return_addresses < 4096);
    void *frames[16];
    int depth = backtrace(frames, COUNT_OF(frames));
    CHECK(depth >= 3);
    say_ticks(rounds());
}

static jmp_buf escape;

APART static void leap(int depth) // NOLINT(misc-no-recursion)
{
    if (depth)
        leap(depth - 1);
    else if (tick(), sink | 1)
        longjmp(escape, 1);
    sink++;
}

SCENARIO(long_jumps)
{
    long count = rounds() / 8;
    for (volatile long i = 0; i < count; i++)
        if (!setjmp(escape))
            leap(3);
    say_ticks(count);
}

static void *tick_in_thread(void *unused)
{
    tick_times(rounds());
    return unused;
}

SCENARIO(threads)
{
    run_threads(THREADS, tick_in_thread);
    run_threads(THREADS, tick_in_thread);
    say_ticks(rounds() * 2 * THREADS);
}

static void await_success(pid_t child)
{
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

SCENARIO(forks)
{
    tick_times(rounds());
    pid_t child = fork();
    tick_times(rounds());
    if (!child)
        _exit(0);
    await_success(child);
    say_ticks(3 * rounds());
}

/* As Python's subprocess does. */
SCENARIO(exec_with_no_descriptors)
{
    pid_t child = fork();
    if (!child) {
        for (int fd = 3; fd < 1024; fd++)
            close(fd);
        execl("/proc/self/exe", "rewritten", "branches", (char *)NULL);
        _exit(1);
    }
    await_success(child);
}

static atomic_long signals_seen, strange_addresses;

static void note_signal(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    greg_t at = ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    strange_addresses += !is_in_a_module((void *)at); // NOLINT(performance-no-int-to-ptr)
    signals_seen++;
}

static void handle(int number, void (*handler)(int, siginfo_t *, void *))
{
    struct sigaction action = { .sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_RESTART };
    CHECK(sigaction(number, &action, NULL) == 0);
}

static void set_timer(long period_us)
{
    struct itimerval timer = { { 0, period_us }, { 0, period_us } };
    CHECK(setitimer(ITIMER_REAL, &timer, NULL) == 0);
}

SCENARIO(timer_signals)
{
    long laps = 0, least = rounds() / 100;
    handle(SIGALRM, note_signal);
    CHECK(raise(SIGALRM) == 0);
    set_timer(1000);
    for (; signals_seen < 300 || laps < least; laps++) {
        skewed(100);
        dispatch(30);
        for (long i = 0; i < 6; i++)
            fall_through(i);
        CHECK(keeps_state(laps % 16) == 2 * (laps % 16) + (laps % 16 < 7));
    }
    set_timer(0);
    CHECK(strange_addresses == 0);
    say_ticks(laps * 21);
}

static volatile char *guarded;

static void unguard(int number, siginfo_t *info, void *context)
{
    note_signal(number, info, context);
    CHECK(info->si_addr == guarded && mprotect((void *)guarded, 1, PROT_WRITE) == 0);
}

APART static void touch(void)
{
    sink++;
    *guarded = 1; /* FAULTS */
    tick();
}

SCENARIO(mended_faults)
{
    guarded = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    handle(SIGSEGV, unguard);
    for (int i = 0; i < 100; i++) {
        CHECK(mprotect((void *)guarded, 1, PROT_NONE) == 0);
        for (long j = rounds() / 100; j > 0; j--)
            touch();
    }
    CHECK(signals_seen == 100 && strange_addresses == 0);
    say_ticks(rounds() / 100 * 100);
}

#define TRANSFER (4 << 20)

static void *drain(void *fd)
{
    static char buffer[4096];
    while (read(*(int *)fd, buffer, sizeof buffer) > 0)
        continue;
    return NULL;
}

/* With no signal handlers, no call is cut short. */
SCENARIO(whole_calls)
{
    static char buffer[TRANSFER];
    const struct iovec halves[] = { { buffer, TRANSFER / 2 }, { buffer, TRANSFER / 2 } };
    int ends[2], zeros = open("/dev/zero", O_RDONLY), poller = epoll_create1(0);
    long count = 1 + rounds() / 500000;
    CHECK(pipe(ends) == 0);
    pthread_t reader = start(drain, ends);
    for (long i = 0; i < count; i++, tick()) {
        CHECK(write(ends[1], buffer, TRANSFER) == TRANSFER);
        CHECK(writev(ends[1], halves, 2) == TRANSFER);
        CHECK(read(zeros, buffer, TRANSFER) == TRANSFER);
        CHECK(epoll_wait(poller, &(struct epoll_event){ 0 }, 1, 1) == 0);
    }
    close(ends[1]);
    join(reader);
    say_ticks(count);
}

SCENARIO(reloaded_library)
{
    for (int i = 0; i < 3; i++, tick()) {
        void *library = dlopen("libm.so.6", RTLD_NOW);
        CHECK(library);
        double (*power)(double, double) = dlsym(library, "pow");
        for (long j = rounds() / 10; j > 0; j--)
            CHECK(power(2, (double)(j % 8)) == 1 << j % 8);
        CHECK(dlclose(library) == 0);
    }
    say_ticks(3);
}
