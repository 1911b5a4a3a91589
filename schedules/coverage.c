#include "schedules/coverage.h"

static bool same_counts(const struct coverage_point *a, const struct coverage_point *b)
{
    return a->pairs == b->pairs && a->pairs_reversed == b->pairs_reversed && a->blocks == b->blocks;
}

/* The inner point whose neighbours are closest together. */
static size_t most_crowded(const coverage_history *history)
{
    const struct coverage_point *at = history->items;
    size_t best = 1;
    for (size_t i = 2; i + 1 < history->len; i++)
        if (at[i + 1].seconds * at[best - 1].seconds < at[best + 1].seconds * at[i - 1].seconds)
            best = i;
    return best;
}

void coverage_add(coverage_history *history, struct coverage_point point)
{
    size_t len = history->len;
    /* Time with no runs in it went on confirming a failure. */
    if (len && point.runs == history->items[len - 1].runs &&
        same_counts(&point, &history->items[len - 1]))
        return;
    /* A last point that brought nothing new only told how long the search had gone on. */
    if (len >= 2 && same_counts(&history->items[len - 1], &history->items[len - 2]))
        history->len--;
    VEC_PUSH(history, point);
    if (history->len > COVERAGE_MAX_POINTS) {
        size_t crowded = most_crowded(history);
        VEC_REMOVE(history, crowded);
    }
}
