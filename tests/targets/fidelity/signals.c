/* Correct uses of signals and timers. */
#include <poll.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>
#include <ucontext.h>

#include "../scenario.h"

static atomic_int handled, handled_by;
static atomic_bool finished;
static sem_t posted; /* all zero is a semaphore at 0 */
static int ends[2];

static void note_signal(int number, siginfo_t *info, void *context)
{
    (void)context;
    CHECK(info->si_signo == number);
    handled_by = gettid();
    handled++;
    sem_post(&posted);
}

static void handle(int number, void (*handler)(int, siginfo_t *, void *), int flags)
{
    struct sigaction action = { .sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags };
    CHECK(sigaction(number, &action, NULL) == 0);
}

static sigset_t mask(int how, int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    CHECK(pthread_sigmask(how, &set, NULL) == 0);
    return set;
}

static void wait_for_post(void)
{
    CHECK(TEMP_FAILURE_RETRY(sem_wait(&posted)) == 0);
}

static void *unblock_own_signal(void *unused)
{
    sigset_t pending;
    CHECK(raise(SIGUSR1) == 0 && raise(SIGUSR1) == 0 && handled == 0);
    CHECK(sigpending(&pending) == 0 && sigismember(&pending, SIGUSR1));
    mask(SIG_UNBLOCK, SIGUSR1);
    CHECK(handled == 1 && handled_by == gettid());
    return unused;
}

SCENARIO(masks_are_inherited_and_signals_merge)
{
    handle(SIGUSR1, note_signal, 0);
    mask(SIG_BLOCK, SIGUSR1);
    run_threads(1, unblock_own_signal);
}

static void *suspend_until_signalled(void *unused)
{
    sigset_t none;
    sigemptyset(&none);
    CHECK_ERROR(sigsuspend(&none), EINTR);
    CHECK(handled == 1 && handled_by == gettid());
    return unused;
}

static void *signal_process(void *unused)
{
    CHECK(kill(getpid(), SIGUSR1) == 0);
    return unused;
}

SCENARIO(process_signal_goes_to_a_thread_that_takes_it)
{
    handle(SIGUSR1, note_signal, 0);
    mask(SIG_BLOCK, SIGUSR1);
    run_pair(suspend_until_signalled, signal_process);
}

static void *collect_queued(void *set)
{
    siginfo_t info;
    for (int i = 0; i < 3; i++)
        CHECK(sigwaitinfo(set, &info) == SIGRTMIN && info.si_value.sival_int == i);
    struct timespec soon = timespec_of(MS);
    CHECK_ERROR(sigtimedwait(set, &info, &soon), EAGAIN);
    return NULL;
}

SCENARIO(sigwait_takes_queued_signals_in_order)
{
    sigset_t set = mask(SIG_BLOCK, SIGRTMIN);
    pthread_t collector = start(collect_queued, &set);
    for (int i = 0; i < 3; i++)
        CHECK(sigqueue(getpid(), SIGRTMIN, (union sigval){ .sival_int = i }) == 0);
    join(collector);
}

static void *read_through_signals(void *unused)
{
    char byte;
    CHECK(read(ends[0], &byte, 1) == 1);
    return unused;
}

SCENARIO(restarted_read)
{
    handle(SIGUSR1, note_signal, SA_RESTART);
    CHECK(pipe(ends) == 0);
    pthread_t reader = start(read_through_signals, NULL);
    for (int i = 0; i < 2; i++) {
        sleep_ns(MS);
        pthread_kill(reader, SIGUSR1);
        wait_for_post();
    }
    CHECK(write(ends[1], "x", 1) == 1);
    join(reader);
}

static void *be_interrupted(void *unused)
{
    char byte;
    struct timespec span = timespec_of(HOUR), left;
    CHECK_ERROR(read(ends[0], &byte, 1), EINTR);
    handle(SIGUSR1, note_signal, SA_RESTART); /* which the next two ignore; see signal(7) */
    CHECK_ERROR(poll(&(struct pollfd){ .fd = ends[0], .events = POLLIN }, 1, -1), EINTR);
    CHECK_ERROR(nanosleep(&span, &left), EINTR);
    CHECK(left.tv_sec > 0 && left.tv_sec <= span.tv_sec);
    finished = true;
    return unused;
}

SCENARIO(interrupted_calls)
{
    handle(SIGUSR1, note_signal, 0);
    CHECK(pipe(ends) == 0);
    pthread_t sleeper = start(be_interrupted, NULL);
    for (; !finished; sleep_ns(MS))
        pthread_kill(sleeper, SIGUSR1);
    join(sleeper);
}

static void check_on_alternate_stack(int number, siginfo_t *info, void *context)
{
    stack_t stack;
    CHECK(sigaltstack(NULL, &stack) == 0 && stack.ss_flags == SS_ONSTACK);
    CHECK((uintptr_t)&stack - (uintptr_t)stack.ss_sp < stack.ss_size);
    note_signal(number, info, context);
}

static void *use_alternate_stack(void *number)
{
    static char stacks[2][1 << 16];
    stack_t stack = { .ss_sp = stacks[(intptr_t)number], .ss_size = sizeof *stacks }, old;
    CHECK(sigaltstack(&stack, &old) == 0 && old.ss_flags == SS_DISABLE);
    raise(SIGUSR1);
    return NULL;
}

SCENARIO(alternate_stacks)
{
    handle(SIGUSR1, check_on_alternate_stack, SA_ONSTACK);
    run_threads(2, use_alternate_stack);
    CHECK(handled == 2);
}

/* Its first instruction is the load, so that a handler knows which address to expect. */
int load_word(const void *from);
__asm__(".pushsection .text\nload_word: movl (%rdi), %eax\nret\n.popsection");

#define UNMAPPED ((void *)0x18)

static __thread sigjmp_buf recovery;

static void jump_out(int number, siginfo_t *info, void *context)
{
    const greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    CHECK(info->si_addr == UNMAPPED && info->si_code == SEGV_MAPERR);
    CHECK(registers[REG_RIP] == (greg_t)load_word);
    handled++;
    siglongjmp(recovery, number);
}

static void *fault_twice(void *unused)
{
    for (volatile int i = 0; i < 2; i++)
        if (sigsetjmp(recovery, true) == 0)
            load_word(UNMAPPED);
    return unused;
}

SCENARIO(fault_handler_sees_original_addresses)
{
    handle(SIGSEGV, jump_out, 0);
    run_threads(2, fault_twice);
    CHECK(handled == 4);
}

static void redirect_load(int number, siginfo_t *info, void *context)
{
    static const int answer = 42;
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_RDI] = (greg_t)&answer;
    note_signal(number, info, context);
}

static void *load_with_help(void *unused)
{
    CHECK(load_word(UNMAPPED) == 42);
    return unused;
}

SCENARIO(fault_handler_changes_registers)
{
    handle(SIGSEGV, redirect_load, 0);
    run_threads(2, load_with_help);
}

SCENARIO(interval_timer)
{
    handle(SIGALRM, note_signal, 0);
    int64_t began = now_ns(CLOCK_MONOTONIC);
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 1000 }, { 0, 1000 } }, NULL) == 0);
    for (int i = 0; i < 3; i++)
        wait_for_post();
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL) == 0);
    CHECK(now_ns(CLOCK_MONOTONIC) - began >= 3 * MS);
}

static void post_from_timer_thread(union sigval value)
{
    sem_post(value.sival_ptr);
}

SCENARIO(posix_timers)
{
    struct sigevent events[] = {
        { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1 },
        { .sigev_notify = SIGEV_THREAD,
          .sigev_notify_function = post_from_timer_thread,
          .sigev_value.sival_ptr = &posted },
    };
    handle(SIGUSR1, note_signal, 0);
    for (size_t i = 0; i < COUNT_OF(events); i++) {
        timer_t timer;
        struct itimerspec setting = { .it_value = timespec_of(MS) };
        CHECK(timer_create(CLOCK_MONOTONIC, &events[i], &timer) == 0);
        CHECK(timer_settime(timer, 0, &setting, NULL) == 0);
        wait_for_post();
        CHECK(timer_gettime(timer, &setting) == 0 && setting.it_value.tv_nsec == 0);
        CHECK(timer_delete(timer) == 0);
    }
}

static void *write_to_nobody(void *unused)
{
    CHECK_ERROR(write(ends[1], "x", 1), EPIPE);
    CHECK(handled == 1 && handled_by == gettid());
    signal(SIGPIPE, SIG_IGN);
    CHECK_ERROR(write(ends[1], "x", 1), EPIPE);
    CHECK(handled == 1);
    return unused;
}

SCENARIO(broken_pipe)
{
    handle(SIGPIPE, note_signal, 0);
    CHECK(pipe(ends) == 0 && close(ends[0]) == 0);
    run_threads(1, write_to_nobody);
}
