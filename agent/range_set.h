/* A sorted set of disjoint address ranges. All zero is empty. */
#pragma once

#include "agent/sys.h"

/* The kernel's default limit on mappings is 65,530. */
#define RANGE_SET_CAPACITY 65536

struct range {
    uint64_t start, end;
    uint64_t guard; /* these two are the owner's, and only range_set_insert() keeps them */
    uint64_t kind;
};

struct range_set {
    uint64_t len;
    struct range ranges[RANGE_SET_CAPACITY];
};

/* The first range that overlaps [start, end), or NULL. */
struct range *range_set_find(struct range_set *set, uint64_t start, uint64_t end);
/* Adds a range that overlaps none, as an entry of its own. */
void range_set_insert(struct range_set *set, struct range range);
/* Adds a range, joining it to those that it touches. */
void range_set_add(struct range_set *set, uint64_t start, uint64_t end);
void range_set_remove(struct range_set *set, uint64_t start, uint64_t end);
/* The lowest address in [low, high) with `size` free bytes, or 0. */
uint64_t range_set_first_gap(struct range_set *set, uint64_t low, uint64_t high, uint64_t size);
