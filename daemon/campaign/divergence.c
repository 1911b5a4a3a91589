#include "daemon/campaign/divergence.h"

#include "schedules/thread_name.h"

/* Each slowdown has two marks: its `at`, and its `other`. */
struct sightings {
    uint32_t *order; /* for each mark, when it was first reached, from 1; or 0 */
    uint32_t count;
};

static char *describe_site(const struct schedule *schedule, site_id site)
{
    const struct site_label *label = schedule_find_label(schedule, site);
    AUTO_FREE char *place =
        label && label->file && label->line
            ? must_format("%s:%u", basename(label->file), label->line)
            : must_format("%s+%#lx", schedule->modules.items[site_module(site)].name,
                          site_offset(site));
    return label && label->function ? must_format("%s in %s", place, label->function)
                                    : TAKE_PTR(place);
}

static char *describe_point(const struct schedule *schedule, struct point point)
{
    AUTO_FREE char *site = describe_site(schedule, point.site);
    return point.arrival > 1 ? must_format("%s (arrival %lu)", site, point.arrival)
                             : TAKE_PTR(site);
}

static struct thread_name name_of(thread_id thread)
{
    return thread == THREAD_ANY ? (struct thread_name){ "a thread" } : thread_name_of(thread);
}

static bool name_step(const struct schedule *schedule, const struct slowdown *slowdown,
                      struct error *text)
{
    return fail_while(text, "step %td of %zu", slowdown - schedule->plan.slowdowns.items + 1,
                      schedule->plan.slowdowns.len);
}

bool divergence_refuse_site(const struct schedule *schedule, const struct slowdown *slowdown,
                            site_id site, struct error *why_not)
{
    AUTO_FREE char *place = describe_site(schedule, site);
    error_set(why_not, "%s was not found again: %s is not the build that it was found in", place,
              schedule->modules.items[site_module(site)].name);
    return name_step(schedule, slowdown, why_not);
}

static void note_mark(void *context, size_t index)
{
    struct sightings *sightings = context;
    sightings->order[index] = sightings->order[index] ?: ++sightings->count;
}

/* `unmet` says that some hold ended before its condition came true, and it may have been this. */
static bool check_step(const struct schedule *schedule, const struct slowdown *slowdown,
                       const uint32_t order[2], bool unmet, struct error *divergence)
{
    struct thread_name held = name_of(slowdown->at.thread), other = name_of(slowdown->other.thread);
    AUTO_FREE char *at = describe_point(schedule, slowdown->at);
    AUTO_FREE char *until = slowdown->other.site ? describe_point(schedule, slowdown->other) : NULL;
    if (!order[0])
        error_set(divergence, "%s never reached %s",
                  slowdown->at.thread == THREAD_ANY ? "the threads" : held.text, at);
    else if (until && order[1] && order[1] < order[0])
        error_set(divergence, "%s reached %s before %s could be held at %s", other.text, until,
                  held.text, at);
    else if (until && unmet)
        error_set(divergence, "while %s was held at %s, %s did not reach %s", held.text, at,
                  other.text, until);
    else
        return true;
    return name_step(schedule, slowdown, divergence);
}

bool divergence_find(const struct bench *bench, const struct schedule *schedule,
                     struct error *divergence, struct error *err)
{
    const struct plan *plan = &schedule->plan;
    size_t steps = MIN(plan->slowdowns.len, RF_MAX_LISTED / 2), conditions = 0;
    AUTO_FREE struct point *marks = must_alloc(2 * steps + 1, sizeof *marks);
    AUTO_FREE uint32_t *order = must_alloc(2 * steps + 1, sizeof *order);
    for (size_t i = 0; i < steps; i++) {
        const struct slowdown *slowdown = &plan->slowdowns.items[i];
        marks[2 * i] = slowdown->at;
        marks[2 * i + 1] = slowdown->other.site ? slowdown->other : slowdown->at;
        conditions += slowdown->until != UNTIL_IDLE;
    }
    struct batch batch = { .setting = bench->setting,
                           .orders = &(struct order){ .plan = plan, .flags = RF_PLAN_MARKS },
                           .count = 1,
                           .timeout_ns = bench->timeout_ns,
                           .marks = marks,
                           .mark_count = 2 * steps,
                           .on_mark = note_mark,
                           .context = &(struct sightings){ order, 0 } };
    *divergence->text = '\0';
    if (steps && !engine_run(bench->engine, &batch, err))
        return false;
    if (!steps || bench->engine->end != BATCH_STOPPED)
        return true;
    /* Only a count of the holds that were met is known, so with several, blame needs more. */
    size_t met = engine_last_result(bench->engine)->holds_met;
    for (size_t i = 0; i < steps; i++)
        if (!check_step(schedule, &plan->slowdowns.items[i], &order[2 * i],
                        met < conditions && (!met || !order[2 * i + 1]), divergence))
            break;
    return true;
}
