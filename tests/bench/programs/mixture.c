/* Six functions, each limited by another part of the processor. mixture ROUNDS */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define APART __attribute__((noinline))
#define SIDE 24
#define LINKS 32768
#define KEYS 96
#define SIEVE 12000

static uint32_t links[LINKS];
static double left[SIDE][SIDE], right[SIDE][SIDE], product[SIDE][SIDE];
static uint64_t random_state;

APART static uint64_t divide(uint64_t value)
{
    for (uint64_t i = 3; i < 1500; i++)
        value = value / i + value * 77;
    return value;
}

APART static uint32_t chase(uint32_t at)
{
    for (int i = 0; i < 2500; i++)
        at = links[at];
    return at;
}

APART static void multiply(void)
{
    for (int i = 0; i < SIDE; i++)
        for (int j = 0; j < SIDE; j++)
            for (int k = 0; k < SIDE; k++)
                product[i][j] += left[i][k] * right[k][j];
}

APART static uint64_t sort(void)
{
    uint64_t keys[KEYS];
    for (int i = 0; i < KEYS; i++) {
        uint64_t key = random_state = random_state * 6364136223846793005U + 1;
        int at = i;
        for (; at > 0 && keys[at - 1] > key; at--)
            keys[at] = keys[at - 1];
        keys[at] = key;
    }
    return keys[0];
}

APART static uint64_t sieve(void)
{
    char is_composite[SIEVE] = { 0 };
    uint64_t primes = 0;
    for (int i = 2; i < SIEVE; i++) {
        if (is_composite[i])
            continue;
        primes++;
        for (int multiple = 2 * i; multiple < SIEVE; multiple += i)
            is_composite[multiple] = 1;
    }
    return primes;
}

APART static uint64_t fibonacci(int n) // NOLINT(misc-no-recursion)
{
    return n < 2 ? 1 : fibonacci(n - 1) + fibonacci(n - 2);
}

int main(int argc, char **argv)
{
    uint64_t sum = 0;
    for (uint32_t i = 0; i < LINKS; i++)
        links[i] = (i * 2661 + 36979) % LINKS;
    for (int i = 0; i < SIDE; i++)
        left[i][i] = right[i][SIDE - 1 - i] = 1;
    for (long round = argc > 1 ? strtol(argv[1], NULL, 10) : 0; round > 0; round--) {
        multiply();
        sum += divide(sum) + chase((uint32_t)(round % LINKS)) + sort() + sieve() +
               fibonacci(18 + (int)(round % 2));
    }
    printf("%lu %g\n", (unsigned long)sum, product[0][SIDE - 1]);
    return 0;
}
