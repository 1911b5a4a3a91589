#include "daemon/report/suggestion.h"

#include <ctype.h>
#include <stdint.h>

#include "schedules/base/memory.h"

#define MAX_LEN 32

/* Insertions, deletions, replacements and swaps of neighbours, each counting one. */
static size_t edit_distance(const char *a, size_t a_len, const char *b, size_t b_len)
{
    size_t cost[MAX_LEN + 1][MAX_LEN + 1] = { 0 };
    for (size_t i = 0; i <= a_len; i++) {
        for (size_t j = 0; j <= b_len; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            size_t best = cost[i - 1][j - 1] + (tolower((uint8_t)a[i - 1]) != b[j - 1]);
            best = MIN(best, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[a_len][b_len];
}

void suggestion_offer(struct suggestion *suggestion, const char *name)
{
    size_t typed_len = strlen(suggestion->typed), name_len = strlen(name);
    if (typed_len > MAX_LEN || name_len > MAX_LEN)
        return;
    size_t distance = edit_distance(suggestion->typed, typed_len, name, name_len);
    size_t allowed = (name_len + 1) / 3;
    if (typed_len >= 2 && strncmp(name, suggestion->typed, typed_len) == 0)
        distance = MIN(distance, allowed);
    if (distance <= allowed && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = name;
        suggestion->distance = distance;
    }
}
