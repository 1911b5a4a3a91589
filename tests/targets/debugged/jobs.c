/* Two threads take the last job. The tests find lines by the words in capitals. */
#include <dlfcn.h>
#include <sys/mman.h>

#include "../scenario.h"

static int job = 42;
static int *volatile queue[2] = { NULL, &job };
static volatile int jobs_left = 1;
static _Thread_local long own_number = -1;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static volatile long rounds;

__attribute__((used, noinline)) static double scale(double factor, int value)
{
    return factor * value;
}

__attribute__((used, noinline)) static int steal_jobs(void)
{
    fprintf(stderr, "stealing %d\n", jobs_left);
    return jobs_left = 0;
}

__attribute__((used, noinline)) static int lock_twice(void)
{
    pthread_mutex_lock(&lock);
    return pthread_mutex_lock(&lock);
}

__attribute__((noinline)) static int take_job(long number)
{
    int taken = 0;
    if (jobs_left > 0) {       /* LOOK */
        int index = jobs_left; /* TAKE */
        jobs_left = index - 1; /* COUNT */
        taken = *queue[index]; /* USE */
    }
    return taken + (int)number; /* DONE */
}

static void *work(void *argument)
{
    long number = (long)argument + 1;
    own_number = 100 * number;
    fprintf(stderr, "worker %ld starts\n", number); /* GREET */
    errno = (int)(70 + number);
    return (void *)(long)take_job(number); /* CALL */
}

SCENARIO(races)
{
    run_threads(2, work); /* RUN */
}

SCENARIO(shouts)
{
    fputs("\033[2Jloud\377\n", stderr);
    races();
}

SCENARIO(loads_a_library)
{
    void *library = dlopen(getenv("LIBRARY"), RTLD_NOW);
    CHECK(library);
    CHECK(((int (*)(int))dlsym(library, "plugin_add"))(5) == 12);
    races();
}

__attribute__((target("avx"))) static void *wait_with_a_vector(void *argument)
{
    long result = 34; /* pause */
    __asm__ volatile("vbroadcastss %1, %%ymm7; syscall"
                     : "+a"(result)
                     : "m"((float){ 1.5F })
                     : "rcx", "r11", "xmm7");
    return argument;
}

SCENARIO(keeps_a_vector)
{
    start(wait_with_a_vector, NULL);
    races();
}

SCENARIO(reserves_much)
{
    size_t size = (size_t)8 << 30;
    char *volatile area = mmap(NULL, size, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(area != MAP_FAILED);
    area[size / 2] = 'x';
    races();
}

/* It computes from when a debugger sets `rounds` until one clears it. */
SCENARIO(computes_on_request)
{
    if (rounds) { /* ASK */
        fputs("computing\n", stderr);
        while (rounds > 0)
            rounds = rounds % 1000 + 1;
    }
    races();
}
