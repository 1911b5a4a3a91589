/* Towers of Hanoi with real piles: nearly all calls and returns. hanoi DISCS */
#include <stdio.h>
#include <stdlib.h>

#define APART __attribute__((noinline))
#define MAX_DISCS 40

static int piles[3][MAX_DISCS], heights[3];
static long moves;

APART static void push_disc(int pile, int disc)
{
    if (heights[pile] && piles[pile][heights[pile] - 1] <= disc)
        abort();
    piles[pile][heights[pile]++] = disc;
}

APART static int pop_disc(int pile)
{
    if (!heights[pile])
        abort();
    return piles[pile][--heights[pile]];
}

APART static void move_top(int from, int to)
{
    push_disc(to, pop_disc(from));
    moves++;
}

APART static void move_discs(int discs, int from, int to) // NOLINT(misc-no-recursion)
{
    if (discs > 1)
        move_discs(discs - 1, from, 3 - from - to);
    move_top(from, to);
    if (discs > 1)
        move_discs(discs - 1, 3 - from - to, to);
}

int main(int argc, char **argv)
{
    int discs = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 0;
    if (discs < 1 || discs > MAX_DISCS)
        return 2;
    for (int disc = discs; disc > 0; disc--)
        push_disc(0, disc);
    move_discs(discs, 0, 1);
    printf("%ld\n", moves);
    return 0;
}
