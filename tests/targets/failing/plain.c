/* Programs whose trouble, if any, is not a race. */
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "../scenario.h"

static atomic_int count;

static void *count_one(void *unused)
{
    count++;
    return unused;
}

SCENARIO(single_thread)
{
    puts("alone");
}

SCENARIO(always_exits_5)
{
    run_threads(2, count_one);
    exit(5);
}

static int *volatile nowhere;

SCENARIO(always_crashes)
{
    run_threads(2, count_one);
    *nowhere = 1;
}

SCENARIO(consumes_a_file)
{
    CHECK(unlink("ticket") == 0);
    run_threads(2, count_one);
}

SCENARIO(prints_its_world)
{
    run_threads(2, count_one);
    const char *greeting = getenv("GREETING");
    printf("%s %ld\n", greeting ? greeting : "nothing", sysconf(_SC_NPROCESSORS_ONLN));
}

SCENARIO(computes_for_ever)
{
    run_threads(2, count_one);
    for (volatile uint64_t state = 1;;)
        state = state * 3 + 1;
}

SCENARIO(prints_for_ever)
{
    static char line[1 << 16];
    memset(line, 'x', sizeof line - 1);
    run_threads(2, count_one);
    for (;;)
        puts(line);
}

/* Lets a test know that the search is under way, through the FIFO `running`. */
static void announce(void)
{
    int fd = open("running", O_WRONLY | O_NONBLOCK);
    CHECK(fd >= 0);
    (void)!write(fd, "x", 1); /* a full FIFO has said enough */
    close(fd);
}

SCENARIO(announces_each_run)
{
    run_threads(3, count_one);
    announce();
}

SCENARIO(announces_and_computes)
{
    announce();
    computes_for_ever();
}
