/* A profiler to audit, for LD_PRELOAD. With SKEW set it blames the caller for two samples in three,
 * as one does that can stop a thread only between calls. */
#include <execinfo.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>

/* The handler, the kernel's frame, the interrupted code, and its caller. */
enum { INTERRUPTED = 2, CALLER, FRAMES };

static void *samples[1 << 16];
static size_t count;
static int is_skewed;

static void take_sample(int number)
{
    (void)number;
    void *frames[FRAMES];
    if (backtrace(frames, FRAMES) == FRAMES && count < sizeof samples / sizeof *samples) {
        samples[count] = frames[is_skewed && count % 3 ? CALLER : INTERRUPTED];
        count++;
    }
}

__attribute__((constructor)) static void begin(void)
{
    void *frame;
    backtrace(&frame, 1); /* which loads the unwinder, as a handler must not */
    is_skewed = getenv("SKEW") != NULL;
    sigaction(SIGPROF, &(struct sigaction){ .sa_handler = take_sample, .sa_flags = SA_RESTART },
              NULL);
    setitimer(ITIMER_PROF, &(struct itimerval){ { 0, 1000 }, { 0, 1000 } }, NULL);
}

__attribute__((destructor)) static void end(void)
{
    signal(SIGPROF, SIG_IGN);
    const char *path = getenv("RACEFUZZ_SAMPLES");
    FILE *out = path ? fopen(path, "w") : NULL;
    if (!out)
        abort();
    for (size_t i = 0; i < count; i++)
        fprintf(out, "%p 1\n", samples[i]);
    fclose(out);
}
