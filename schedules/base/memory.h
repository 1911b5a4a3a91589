/* Allocation that cannot fail (running out of memory aborts), scoped ownership, and vectors. */
#pragma once

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "schedules/base/error.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

/* Zero-filled. */
__attribute__((returns_nonnull)) void *must_alloc(size_t count, size_t size);
/* NULL stays NULL. */
char *must_strdup(const char *text);
__attribute__((returns_nonnull)) PRINTF_LIKE(1) char *must_format(const char *format, ...);

void cleanup_free(void *pointer_to_pointer);
#define AUTO(cleanup_function) __attribute__((cleanup(cleanup_function)))
#define AUTO_FREE AUTO(cleanup_free)
#define TAKE_PTR(p)                 \
    ({                              \
        __typeof__(p) taken_ = (p); \
        (p) = NULL;                 \
        taken_;                     \
    })

/* A growable array. All zero is empty. Pushing may move the items. */
#define VEC(type)        \
    struct {             \
        type *items;     \
        size_t len, cap; \
    }

__attribute__((returns_nonnull)) void *vec_grow(void *items, size_t *cap, size_t need, size_t size);
void cleanup_vec(void *vec);

#define AUTO_VEC AUTO(cleanup_vec)
#define VEC_RESERVE(v, need)          \
    ((v)->items && (need) <= (v)->cap \
         ? (void)0                    \
         : (void)((v)->items =        \
                      vec_grow((v)->items, &(v)->cap, (need), sizeof(__typeof__(*(v)->items)))))
#define VEC_PUSH(v, ...)                                 \
    ({                                                   \
        __typeof__(*(v)->items) pushed_ = (__VA_ARGS__); \
        VEC_RESERVE(v, (v)->len + 1);                    \
        (v)->items[(v)->len] = pushed_;                  \
        &(v)->items[(v)->len++];                         \
    })
/* Makes `to` a shallow copy of `from`, reusing its storage. */
#define VEC_ASSIGN(to, from)                                      \
    ({                                                            \
        VEC_RESERVE(to, (from)->len);                             \
        for ((to)->len = 0; (to)->len < (from)->len; (to)->len++) \
            (to)->items[(to)->len] = (from)->items[(to)->len];    \
    })
#define VEC_REMOVE(v, index)                                             \
    ((v)->len--, memmove((v)->items + (index), (v)->items + (index) + 1, \
                         ((v)->len - (index)) * sizeof(__typeof__(*(v)->items))))
#define VEC_SORT(v, compare) \
    ((v)->len > 1 ? qsort((v)->items, (v)->len, sizeof(__typeof__(*(v)->items)), compare) : (void)0)
#define VEC_FREE(v) (free((v)->items), (v)->items = NULL, (v)->len = (v)->cap = 0)
#define VEC_EACH(item, v) \
    for (__auto_type item = (v)->items; item && item < (v)->items + (v)->len; item++)

/* -1, 0 or 1, for qsort comparators. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
