/* Programs that a daemon must put up with. Each has two threads, and none has a race. */
#include <fcntl.h>
#include <limits.h>
#include <sys/auxv.h>

#include "scenario.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int counter;

static void *add_one(void *unused)
{
    pthread_mutex_lock(&lock);
    counter++;
    pthread_mutex_unlock(&lock);
    return unused;
}

SCENARIO(behaves)
{
    run_threads(2, add_one);
}

SCENARIO(deletes_itself)
{
    run_threads(2, add_one);
    unlink((const char *)getauxval(AT_EXECFN));
}

static void *flood(void *unused)
{
    static const char noise[1 << 16] = "\033[2J\377\n";
    for (int i = 0; i < 1024; i++)
        CHECK(write(i % 2 ? STDOUT_FILENO : STDERR_FILENO, noise, sizeof noise) > 0);
    return unused;
}

SCENARIO(floods_its_output)
{
    run_threads(2, flood);
}

SCENARIO(litters)
{
    run_threads(2, add_one);
    char name[PATH_MAX];
    snprintf(name, sizeof name, "%s", scratch_path("litter-XXXXXX"));
    CHECK(mkstemp(name) >= 0);
    if (fork() == 0)
        _exit(0);
}

SCENARIO(never_passes)
{
    run_threads(2, add_one);
    fputs("no \033[31mconfiguration\n", stderr);
    exit(9);
}
