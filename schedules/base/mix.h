/* Hashing and seeded random numbers. Freestanding: the agent uses it too, so a change here
 * changes the random bytes that stored schedules give their targets. */
#pragma once

#include <stdint.h>

/* The SplitMix64 finaliser: a bijection in which every input bit reaches every output bit. */
static inline uint64_t mix64(uint64_t x)
{
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ULL;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebULL;
    return x ^ (x >> 31);
}

#define MIX_GOLDEN 0x9e3779b97f4a7c15ULL

/* Folds `value` into `hash`; the order of values matters. */
static inline uint64_t mix_in(uint64_t hash, uint64_t value)
{
    return mix64(hash * 31 + value + MIX_GOLDEN);
}

static inline uint64_t mix_bytes(uint64_t hash, const void *bytes, uint64_t len)
{
    const uint8_t *at = bytes;
    uint64_t word = 0;
    for (; len >= sizeof word; len -= sizeof word, at += sizeof word) {
        __builtin_memcpy(&word, at, sizeof word);
        hash = mix_in(hash, word);
    }
    for (word = 1; len > 0; len--)
        word = word << 8 | *at++;
    return mix_in(hash, word);
}

/* NULL counts as empty. */
static inline uint64_t mix_text(uint64_t hash, const char *text)
{
    return mix_bytes(hash, text, text ? __builtin_strlen(text) : 0);
}

/* The state of a generator is its seed. */
static inline uint64_t mix_next(uint64_t *state)
{
    return mix64(*state += MIX_GOLDEN);
}

/* Uniform in [0, bound). */
static inline uint64_t mix_below(uint64_t *state, uint64_t bound)
{
    return (uint64_t)(((unsigned __int128)mix_next(state) * bound) >> 64);
}
