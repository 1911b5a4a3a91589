#include "daemon/profile/pace.h"

#include <math.h>

/* What is assumed of how a marker's rate varies from phase to phase, until there are a few. */
#define CYCLE_DOUBT 0.1
#define FUNCTION_DOUBT 0.15
#define SAMPLING_NS 1e5 /* the least variance of a function's time, for each nanosecond of it */
#define LEAST_REACH 0.4
#define FADING 0.9

double pace_phase_ns(const struct epoch *epoch, enum phase phase)
{
    double sum = 0;
    for (size_t i = 0; i < epoch->cycle_count; i++)
        sum += epoch->cycles[i][phase].cpu_ns;
    return sum;
}

/* How much slower `phase` was than the plain ones. */
static struct slowness read_marker(const struct epoch *epoch, enum phase phase, size_t marker)
{
    const enum phase sides[] = { PHASE_PLAIN, phase };
    double marks[2] = { 0 }, ns[2], count = (double)epoch->cycle_count;
    for (size_t side = 0; side < 2; side++) {
        ns[side] = pace_phase_ns(epoch, sides[side]);
        for (size_t i = 0; i < epoch->cycle_count; i++)
            marks[side] += epoch->cycles[i][sides[side]].marks[marker];
        if (marks[side] < 1 || ns[side] <= 0)
            return (struct slowness){ 0, INFINITY };
    }
    /* What moves both phases of a cycle alike does no harm. */
    double scatter = 0;
    for (size_t i = 0; i < epoch->cycle_count; i++) {
        double excess[2];
        for (size_t side = 0; side < 2; side++) {
            const struct phase_reading *reading = &epoch->cycles[i][sides[side]];
            excess[side] = reading->marks[marker] / marks[side] - reading->cpu_ns / ns[side];
        }
        scatter += pow(excess[0] - excess[1], 2);
    }
    return (struct slowness){
        log(marks[0] / ns[0] * ns[1] / marks[1]),
        scatter * count / fmax(count - 1, 1) + pow(CYCLE_DOUBT / count, 2) + 1 / marks[0] +
            1 / marks[1],
    };
}

/* Markers err together, so several are held to be no surer than the best, and less sure where they
 * disagree. */
struct slowness pace_of_epoch(const struct epoch *epoch, enum phase phase)
{
    double sum = 0, squares = 0, weights = 0, least = INFINITY;
    for (size_t i = 0; i < PACE_MARKERS; i++) {
        struct slowness one = read_marker(epoch, phase, i);
        sum += one.mean / one.variance;
        squares += one.mean * one.mean / one.variance;
        weights += 1 / one.variance;
        least = fmin(least, one.variance);
    }
    if (weights <= 0)
        return (struct slowness){ 0, INFINITY };
    double mean = sum / weights;
    return (struct slowness){ mean, least + (squares / weights - mean * mean) / 2 };
}

struct slowness pace_temper(struct slowness expected, struct slowness seen)
{
    double reach = fmax(2 * sqrt(expected.variance), LEAST_REACH);
    double mean =
        fmax(fmin(seen.mean, expected.mean + reach), fmax(expected.mean - reach, -LEAST_REACH / 2));
    return (struct slowness){ mean, seen.variance + pow(seen.mean - mean, 2) };
}

struct slowness pace_combine(struct slowness expected, struct slowness seen)
{
    double trust = expected.variance / (expected.variance + seen.variance);
    return (struct slowness){ expected.mean + trust * (seen.mean - expected.mean),
                              expected.variance * (1 - trust) };
}

void pace_note_plain(struct pace_record *pace, double ns, double marks)
{
    if (ns > 0 || marks > 0)
        *pace = (struct pace_record){ pace->ns * FADING + ns, pace->marks * FADING + marks,
                                      pace->ns_ns * FADING + ns * ns,
                                      pace->ns_marks * FADING + ns * marks,
                                      pace->marks_marks * FADING + marks * marks };
}

struct slowness pace_compare(const struct pace_record *pace, double ns, double marks)
{
    if (pace->ns <= 0 || pace->marks < 1 || ns <= 0 || marks < 1)
        return (struct slowness){ 0, INFINITY };
    double each_ns = pace->ns / pace->marks, native_ns = marks * each_ns;
    double misfit =
        pace->ns_ns - 2 * each_ns * pace->ns_marks + pow(each_ns, 2) * pace->marks_marks;
    double phase_ns = pace->ns_ns / pace->ns;
    double spread_ns =
        (fmax(misfit, 0) + pow(FUNCTION_DOUBT * phase_ns, 2)) / pace->ns + SAMPLING_NS;
    return (struct slowness){ log(ns / native_ns),
                              spread_ns * (1 / pace->ns + 1 / fmin(native_ns, ns)) };
}
