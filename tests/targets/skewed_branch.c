/* A branch that goes one way 99 times in 100. The argument says which, so no compiler can know. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define APART __attribute__((noinline))

static volatile uint64_t sink;

APART void went_left(uint64_t value)
{
    sink = value;
}

APART void went_right(uint64_t value)
{
    sink = ~value;
}

static inline uint64_t scramble(uint64_t value, uint64_t key)
{
    value = (value ^ value >> 29) * key;
    value = (value ^ value >> 31) * key;
    return value ^ value >> 27;
}

APART uint64_t choose(int is_left, uint64_t value)
{
    if (is_left) {
        value = scramble(value, 0xbf58476d1ce4e5b9);
        went_left(value);
        value += 3;
    } else {
        value = scramble(~value, 0x94d049bb133111eb) * 7;
        went_right(value);
        value ^= 5;
    }
    return value;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    long percent_left = strtol(argv[1], NULL, 10), rounds = strtol(argv[2], NULL, 10);
    uint64_t value = 1;
    for (long i = 0; i < rounds; i++)
        value = choose(i % 100 < percent_left, value);
    printf("%lu\n", value);
    return 0;
}
