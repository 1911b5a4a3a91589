/* Reads the clock in a loop, 30 calls deep, and prints the share of its time that went in gaps.
 * Unlike a run's length, that does not depend on how fast the processor happens to be. */
#include <stdio.h>
#include <time.h>

#define DEPTH 30
#define RUN_NS 500000000
#define SHORTEST_GAP_NS 300
#define LONGEST_GAP_NS 500000 /* a longer one is another program's turn */

static long now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static double watch_clock(void)
{
    long own_ns = 0, stolen_ns = 0;
    for (long last_ns = now_ns(); own_ns < RUN_NS;) {
        long gap_ns = now_ns() - last_ns;
        last_ns += gap_ns;
        if (gap_ns < SHORTEST_GAP_NS)
            own_ns += gap_ns;
        else if (gap_ns < LONGEST_GAP_NS)
            stolen_ns += gap_ns;
    }
    return (double)stolen_ns / (double)own_ns;
}

__attribute__((noinline)) static double descend(int depth)
{
    volatile double frame[16];
    frame[0] = depth ? descend(depth - 1) : watch_clock();
    return frame[0];
}

int main(void)
{
    printf("%f\n", descend(DEPTH));
    return 0;
}
