#include "schedules/likeness.h"

/* Words with a digit are addresses, values, thread names and places in the source. */
static const char *next_fixed_word(const char *text, size_t *len)
{
    for (;; text += *len) {
        text += strspn(text, " ");
        *len = strcspn(text, " ");
        if (strcspn(text, "0123456789") >= *len)
            return text;
    }
}

static bool have_same_words(const char *a, const char *b)
{
    for (size_t a_len, b_len;; a += a_len, b += b_len) {
        a = next_fixed_word(a, &a_len);
        b = next_fixed_word(b, &b_len);
        if (a_len != b_len || memcmp(a, b, a_len) != 0)
            return false;
        if (!a_len)
            return true;
    }
}

/* One build may be stripped and the other not. */
static bool may_be_same_function(const struct place *a, const struct place *b)
{
    const char *a_name = place_own_function(a), *b_name = place_own_function(b);
    return !a_name || !b_name || strcmp(a_name, b_name) == 0;
}

bool likeness_of_failure(const struct finding *known, enum failure_kind kind, const char *summary,
                         const struct place *failing)
{
    const struct place *known_failing = known->threads.len ? known->threads.items : NULL;
    if (kind != known->kind || !may_be_same_function(known_failing, failing))
        return false;
    /* A check's summary quotes what the check printed. */
    return kind == FAILURE_CHECK || have_same_words(known->summary, summary);
}

static bool races_in(const struct finding *finding, const struct place *place)
{
    VEC_EACH(slowdown, &finding->slowdowns)
        if (may_be_same_function(&slowdown->held, place) ||
            (slowdown->was_overtaken && may_be_same_function(&slowdown->overtaken_by, place)))
            return true;
    return false;
}

bool likeness_of_bug(const struct finding *known, const struct finding *found)
{
    bool shares_race = !known->slowdowns.len || !found->slowdowns.len;
    VEC_EACH(slowdown, &found->slowdowns)
        shares_race |= races_in(known, &slowdown->held) &&
                       (!slowdown->was_overtaken || races_in(known, &slowdown->overtaken_by));
    return shares_race && likeness_of_failure(known, found->kind, found->summary,
                                              found->threads.len ? found->threads.items : NULL);
}
