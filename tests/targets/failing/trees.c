/* Process trees in which a child fails, and a parent that does not pass the failure on. */
#include "../family.h"

static int value;
static int *volatile published = &value;

static void *use(void *unused)
{
    if (published)
        *published = 1;
    return unused;
}

static void *withdraw(void *unused)
{
    published = NULL;
    return unused;
}

static void race(void)
{
    run_pair(use, withdraw);
}

SCENARIO(ignores_a_racing_child)
{
    reap(spawn(race));
}

SCENARIO(death_test)
{
    CHECK(WTERMSIG(reap(spawn(abort))) == SIGABRT);
}

SCENARIO(death_test_then_a_racing_child)
{
    death_test();
    ignores_a_racing_child();
}

SCENARIO(waits_for_a_child_that_waits_for_it)
{
    int ends[2];
    CHECK(pipe(ends) == 0);
    pid_t child = fork();
    if (child == 0)
        _exit(get_byte(ends[0]));
    reap(child);
}
