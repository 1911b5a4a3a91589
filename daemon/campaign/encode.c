#include "daemon/campaign/encode.h"

/* In runs longer than this, patches that a batch does not need cost more than removing them does.
 * In shorter ones they are removed only once there are many. */
#define LONG_RUN_WORK 100000
#define MAX_IDLE_PATCHES 2000

void encode_launch(struct engine *engine, const struct setting *setting)
{
    const struct target *target = engine->subject->target;
    struct rf_setting *shared = &engine->guest.arena.shared->setting;
    engine->launched_with = (struct setting){ .seed = setting->seed,
                                              .epoch_s = setting->epoch_s,
                                              .tick_ns = setting->tick_ns };
    engine->patched.len = 0;
    shared->seed = setting->seed;
    shared->epoch_s = setting->epoch_s;
    shared->tick_ns = setting->tick_ns;
    shared->cpus = target->cpus;
    shared->has_client = target->client != NULL;
    shared->reaches_hosts = target->network_host;
    shared->forks = engine->restart != RESTART_EXEC;
    shared->output_size = subject_needs_output(engine->subject) ? RF_MAX_OUTPUT : RF_OUTPUT_TAIL;
    for (size_t i = 0; i < COUNT_OF(target->ok_exit); i++)
        shared->ok_exit[i] = target->ok_exit[i];
    workspace_describe(&engine->workspace, engine->subject, engine->guest.arena.shared);
}

static uint32_t encode_site(struct engine *engine, site_id site, bool is_stepped)
{
    struct patcher *patcher = engine->guest.patcher;
    if (!site)
        return 0;
    bool was_wanted;
    uint32_t index = patcher_want(patcher, site, is_stepped, &was_wanted);
    if (!was_wanted)
        VEC_PUSH(&engine->patched, site);
    return index;
}

static struct rf_point encode_point(struct engine *engine, const struct point *point,
                                    bool is_stepped)
{
    return (struct rf_point){ .thread = point->thread,
                              .arrival = point->arrival,
                              .site = encode_site(engine, point->site, is_stepped) };
}

static void drop_idle_patches(struct engine *engine)
{
    bool drops_all =
        engine->analysis_work > LONG_RUN_WORK || engine->patched.len > MAX_IDLE_PATCHES;
    size_t kept = 0;
    VEC_EACH(site, &engine->patched) {
        if (drops_all || (engine->guest.traps && patcher_traps_at(engine->guest.patcher, *site)))
            patcher_drop(engine->guest.patcher, *site);
        else
            engine->patched.items[kept++] = *site;
    }
    engine->patched.len = kept;
}

static struct rf_walk encode_walk(struct rf_shared *shared, const struct walk *walk,
                                  struct rf_walk *room)
{
    struct rf_walk encoded = { .seed = walk->seed,
                               .limit_ns = walk->limit_ns,
                               .address = walk->address,
                               .kind = walk->kind,
                               .parameter = walk->parameter,
                               .length = walk->length,
                               .max_steps = walk->max_steps,
                               .first_data = room->first_data,
                               .data = (uint32_t)walk->data.len,
                               .logs_choices = walk->logs_choices };
    VEC_EACH(word, &walk->data)
        shared->walk_data[room->first_data++] = *word;
    room->max_steps += walk->logs_choices ? walk->max_steps : 0;
    return encoded;
}

static bool fits(const struct order *order, const struct rf_plan *room)
{
    return room->first_slowdown + order->plan->slowdowns.len <= RF_MAX_SLOWDOWNS &&
           room->first_checked + order->plan->checked.len <= RF_MAX_LISTED &&
           (!order->walk || (room->walk.first_data + order->walk->data.len <= RF_MAX_WALK_DATA &&
                             room->walk.max_steps + order->walk->max_steps <= RF_MAX_CHOICES));
}

/* `room` says how much of each shared array the batch has used, and is moved on. */
static struct rf_plan encode_plan(struct engine *engine, const struct order *order,
                                  struct rf_plan *room)
{
    struct rf_shared *shared = engine->guest.arena.shared;
    const struct plan *plan = order->plan;
    struct rf_plan encoded = { .flags = order->flags,
                               .first_slowdown = room->first_slowdown,
                               .first_checked = room->first_checked };
    if (order->walk)
        encoded.walk = encode_walk(shared, order->walk, &room->walk);
    encoded.slowdowns = (uint32_t)plan->slowdowns.len;
    encoded.checked = (uint32_t)plan->checked.len;
    VEC_EACH(slowdown, &plan->slowdowns) {
        shared->slowdowns[room->first_slowdown++] = (struct rf_slowdown){
            .at = encode_point(engine, &slowdown->at, false),
            .other = encode_point(engine, &slowdown->other, slowdown->until == UNTIL_PASSES),
            .buffered = encode_point(engine, &slowdown->buffered, false),
            .limit_ns = slowdown->limit_ns,
            .until = slowdown->until,
        };
        if (slowdown->buffered.site)
            encoded.flags |= RF_PLAN_RELOCATED;
    }
    VEC_EACH(site, &plan->checked)
        shared->checked[room->first_checked++] = encode_site(engine, *site, false);
    return encoded;
}

_Static_assert((int)UNTIL_PASSES == RF_UNTIL_PASSES && (int)UNTIL_ARRIVES == RF_UNTIL_ARRIVES &&
                   (int)UNTIL_STOPS == RF_UNTIL_STOPS,
               "the agent numbers them otherwise");
_Static_assert((int)WALK_STAY == RF_WALK_STAY && (int)WALK_UNIFORM == RF_WALK_UNIFORM &&
                   WALK_ANY_CHOICE == RF_ANY_CHOICE,
               "the agent numbers them otherwise");
_Static_assert(WALK_MAX_STEPS <= RF_MAX_WALK_DATA && RF_MAX_WALK_HOLDS <= SCHEDULE_MAX_SLOWDOWNS &&
                   SCHEDULE_MAX_SLOWDOWNS <= RF_MAX_SLOWDOWNS &&
                   SCHEDULE_MAX_SITES <= RF_MAX_LISTED,
               "a plan must fit in a batch");

static void encode_lists(struct engine *engine, const struct batch *batch)
{
    struct rf_shared *shared = engine->guest.arena.shared;
    uint32_t count = 0;
    VEC_EACH(yield, &batch->setting->yields)
        shared->yields[count++] =
            (struct rf_yield){ .site = encode_site(engine, yield->site, false),
                               .period = yield->period,
                               .tick_ns = yield->tick_ns };
    shared->yield_count = count;
    for (count = 0; count < MIN(batch->mark_count, RF_MAX_LISTED); count++)
        shared->marks[count] = encode_point(engine, &batch->marks[count], false);
    shared->mark_count = count;
    shared->death_count = 0;
    VEC_EACH(thread, &batch->setting->deaths)
        shared->deaths[shared->death_count++] = *thread;
}

static uint32_t append_steps(struct engine *engine, const site_list *sites, uint32_t count)
{
    for (size_t i = 0; i < sites->len && count < RF_MAX_LISTED; i++)
        engine->guest.arena.shared->steps[count++] = encode_site(engine, sites->items[i], false);
    return count;
}

/* Only those that some walk among the first `count` orders needs are patched. */
static void encode_steps(struct engine *engine, const struct batch *batch, size_t count)
{
    uint32_t outer = 0, all = 0;
    for (size_t i = 0; i < count; i++) {
        const struct walk *walk = batch->orders[i].walk;
        if (walk && !outer)
            outer = append_steps(engine, &batch->steps->outer, 0);
        if (walk && walk->steps_inside && !all)
            all = append_steps(engine, &batch->steps->inner, outer);
        if (walk)
            engine->guest.arena.shared->plans[i].walk.steps = walk->steps_inside ? all : outer;
    }
}

void encode_batch(struct engine *engine, const struct batch *batch)
{
    struct rf_shared *shared = engine->guest.arena.shared;
    bool one_by_one = engine->restart != RESTART_REWIND || subject_needs_output(engine->subject);
    size_t limit = one_by_one ? 1 : MIN(batch->count, RF_MAX_BATCH), count = 0;
    struct rf_plan room = { 0 };

    drop_idle_patches(engine);
    encode_lists(engine, batch);
    while (count < limit) {
        const struct order *order = &batch->orders[count];
        if (!fits(order, &room))
            break;

        shared->results[count].flags = 0;
        shared->plans[count++] = encode_plan(engine, order, &room);
        if (order->flags & RF_PLAN_RECORD) /* there is one log */
            break;
    }
    shared->plans[count - 1].flags |= RF_PLAN_LAST;
    encode_steps(engine, batch, count);
    shared->time_limit_ns = batch->setting->time_limit_ns;
    shared->finished = shared->stop = shared->event_count = shared->choice_count = 0;
}
