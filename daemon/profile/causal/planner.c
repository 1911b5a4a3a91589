#include "daemon/profile/causal/planner.h"

#include <math.h>

#define SMALLEST_SHARE 0.02 /* halving such a line gains a point at most */
#define GOOD_ERROR 0.01
#define SMALLEST_CURVED_GAIN 0.02
#define ENOUGH_REPEATS 3
#define ESSENTIAL_LINES 3
#define EXPERIMENTS_PER_BASELINE 3

/* What a first experiment at each step is worth beside one at the headline. */
static const double step_worth[STUDY_STEPS + 1] = { 0,    0.03, 0.06, 0.04, 0.03, 1,
                                                    0.03, 0.04, 0.06, 0.03, 0.1 };

struct bid {
    struct trial_choice choice;
    enum plan_need need;
    double worth;
};

/* At the point where it is greatest. */
static struct gain best_headline(const struct study *study, size_t line)
{
    struct gain best = { 0, 0, 0 }, gain;
    for (size_t point = 0; point < study->points.len; point++) {
        if (!study_gain(study, (struct trial_choice){ line, STUDY_HEADLINE_STEP }, point, &gain))
            continue;
        best.value = MAX(best.value, gain.value);
        best.error = isnan(gain.error) ? INFINITY : MAX(best.error, gain.error);
    }
    return best;
}

bool planner_would_try(const struct study *study, size_t index)
{
    const struct study_line *line = &study->lines.items[index];
    return line->samples && !study_runs_alone(study, index) &&
           (line->is_chosen || study_share(study, index) >= SMALLEST_SHARE);
}

static bool is_essential(const struct study *study, size_t line)
{
    size_t hotter = 0;
    for (size_t other = 0; other < study->lines.len; other++)
        hotter +=
            planner_would_try(study, other) && study_share(study, other) > study_share(study, line);
    return hotter < ESSENTIAL_LINES || study->lines.items[line].is_chosen;
}

static void bid_for_line(const struct study *study, size_t line, bool wants_curve, struct bid *best)
{
    struct gain gain = best_headline(study, line);
    double most = MIN(study_share(study, line), 1) * study_speedup(STUDY_HEADLINE_STEP);
    for (unsigned step = 1; step <= STUDY_STEPS; step++) {
        struct bid bid = { .choice = { line, step } };
        uint32_t done = study_tally(study, bid.choice, 0).experiments;
        bid.worth = step_worth[step] * (most + MIN(gain.value, most)) / ((done + 1.0) * (done + 1));
        if (!done && (step == STUDY_HEADLINE_STEP ? is_essential(study, line) : wants_curve))
            bid.need = NEED_ESSENTIAL;
        else if (step == STUDY_HEADLINE_STEP)
            bid.need =
                done < ENOUGH_REPEATS || gain.error > GOOD_ERROR ? NEED_USEFUL : NEED_NOTHING;
        else if (!done &&
                 (gain.value >= SMALLEST_CURVED_GAIN || study->lines.items[line].is_chosen))
            bid.need = NEED_USEFUL;
        bool is_wanted = bid.need != NEED_NOTHING, was_wanted = best->need != NEED_NOTHING;
        enum plan_need need = MAX(bid.need, best->need);
        if (is_wanted != was_wanted ? is_wanted : bid.worth > best->worth)
            *best = bid;
        best->need = need;
    }
}

static size_t best_line(const struct study *study)
{
    size_t best = SIZE_MAX;
    double best_gain = 0;
    for (size_t line = 0; line < study->lines.len; line++) {
        double gain = best_headline(study, line).value;
        if (gain > best_gain) {
            best = line;
            best_gain = gain;
        }
    }
    return best;
}

/* Lines that run alone are known as well as their shares are. */
static bool needs_samples(const struct study *study)
{
    for (size_t line = 0; line < study->lines.len; line++)
        if (study_runs_alone(study, line) && best_headline(study, line).error > GOOD_ERROR)
            return true;
    return false;
}

enum plan_need planner_choose(const struct study *study, bool wants_curve,
                              struct trial_choice *choice)
{
    *choice = (struct trial_choice){ 0 };
    if (!study->baselines)
        return NEED_ESSENTIAL;
    struct bid best = { 0 };
    size_t curved = wants_curve ? best_line(study) : SIZE_MAX;
    for (size_t line = 0; line < study->lines.len; line++)
        if (planner_would_try(study, line))
            bid_for_line(study, line, line == curved, &best);
    if (!best.choice.step || (best.need == NEED_NOTHING && needs_samples(study)))
        return needs_samples(study) || study->baselines < 2 ? NEED_USEFUL : NEED_NOTHING;
    /* Without a second one there are no error bars. */
    if (study->baselines < 2 && study->experiments >= 2)
        return NEED_ESSENTIAL;
    if (study->baselines * EXPERIMENTS_PER_BASELINE > study->experiments)
        *choice = best.choice;
    return best.need;
}
