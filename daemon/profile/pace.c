#include "daemon/profile/pace.h"

#include <math.h>

/* What is assumed of how a marker's rate varies from cycle to cycle, until there are a few. */
#define CYCLE_DOUBT 0.2
#define TAIL 0.25 /* of a squared surprise: what it adds to the doubt about the expectation */

static const struct guess unknown = { 1, INFINITY, 0 };

double pace_sum(const struct series *series, struct cycles cycles, enum phase phase)
{
    double sum = 0;
    for (size_t i = cycles.first; i < cycles.end; i++)
        sum += series->at[i][phase];
    return sum;
}

double pace_unpadded(const struct series *series, struct cycles cycles)
{
    return pace_sum(series, cycles, PHASE_WARMING) + pace_sum(series, cycles, PHASE_PLAIN);
}

static double variance_of(double scatter, double cycles)
{
    return scatter * cycles / fmax(cycles - 1, 1) + pow(CYCLE_DOUBT / cycles, 2);
}

struct guess pace_project(const struct series *ns, const struct series *marks, struct cycles cycles)
{
    double all_ns = pace_unpadded(ns, cycles), all_marks = pace_unpadded(marks, cycles);
    double padded_marks = pace_sum(marks, cycles, PHASE_PADDED), scatter = 0, squares = 0;
    if (all_ns <= 0 || all_marks < 1 || padded_marks < 1)
        return unknown;
    double last_misfit = 0;
    for (size_t i = cycles.first; i < cycles.end; i++) {
        struct cycles one = { i, i + 1 };
        double part = pace_unpadded(ns, one) / all_ns;
        double misfit = pace_unpadded(marks, one) / all_marks - part;
        /* A slow drift does no harm, since padded phases lie between the others. */
        scatter += pow(misfit - last_misfit, 2) / 2;
        last_misfit = misfit;
        squares += part * part;
    }
    /* The padded phases are as uneven as the others, for the work that they did. */
    return (struct guess){ padded_marks * all_ns / all_marks,
                           (variance_of(scatter, 1 / squares) + 1 / all_marks) *
                               (1 + all_marks / padded_marks),
                           1 / squares };
}

struct guess pace_of_warming(const struct series *ns, const struct series *marks,
                             struct cycles cycles)
{
    double all_ns[PHASES], all_marks[PHASES], scatter = 0, squares = 0;
    for (enum phase phase = PHASE_WARMING; phase < PHASES; phase++) {
        all_ns[phase] = pace_sum(ns, cycles, phase);
        all_marks[phase] = pace_sum(marks, cycles, phase);
        if (all_ns[phase] <= 0 || all_marks[phase] < 1)
            return unknown;
    }
    /* What moves both phases of a cycle alike does no harm. */
    for (size_t i = cycles.first; i < cycles.end; i++) {
        double excess[PHASES];
        for (enum phase phase = PHASE_WARMING; phase < PHASES; phase++)
            excess[phase] =
                marks->at[i][phase] / all_marks[phase] - ns->at[i][phase] / all_ns[phase];
        scatter += pow(excess[PHASE_WARMING] - excess[PHASE_PLAIN], 2);
        squares += pow(ns->at[i][PHASE_PLAIN] / all_ns[PHASE_PLAIN], 2);
    }
    return (struct guess){ all_ns[PHASE_WARMING] / all_marks[PHASE_WARMING] *
                               all_marks[PHASE_PLAIN] / all_ns[PHASE_PLAIN],
                           variance_of(scatter, 1 / squares) + 1 / all_marks[PHASE_WARMING] +
                               1 / all_marks[PHASE_PLAIN],
                           1 / squares };
}

void pace_vote(struct poll *poll, struct guess guess)
{
    if (!isfinite(guess.variance) || guess.value <= 0)
        return;
    double weight = 1 / guess.variance;
    poll->weights += weight;
    poll->logs += weight * log(guess.value);
    poll->squares += weight * pow(log(guess.value), 2);
    poll->cycles += weight * guess.cycles;
    poll->most_weight = fmax(poll->most_weight, weight);
}

/* Markers err together, so several are held to be no surer than the best, and less sure where they
 * disagree. */
struct guess pace_outcome(const struct poll *poll)
{
    if (poll->weights <= 0)
        return unknown;
    double mean = poll->logs / poll->weights;
    double spread = fmax(poll->squares / poll->weights - mean * mean, 0);
    return (struct guess){ exp(mean), 1 / poll->most_weight + spread / 2,
                           poll->cycles / poll->weights };
}

struct guess pace_weigh(struct guess expected, struct guess seen)
{
    if (!isfinite(seen.variance) || seen.value <= 0 || expected.value <= 0 ||
        expected.variance <= 0)
        return expected;
    double surprise = pow(log(seen.value / expected.value), 2);
    double doubt = expected.variance + fmax(surprise - 4 * seen.variance, 0) * TAIL;
    double trust = doubt / (doubt + seen.variance + surprise / pow(seen.cycles, 2));
    return (struct guess){ expected.value * pow(seen.value / expected.value, trust),
                           doubt * (1 - trust), fmax(expected.cycles, seen.cycles) };
}
