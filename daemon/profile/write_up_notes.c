/* What the reader of a profile should know before believing it, each with its remedy. */
#include <sys/wait.h>

#include "daemon/profile/write_up.h"
#include "daemon/report/text.h"

#define FEWEST_SAMPLES 10
#define ENOUGH_SAMPLES 100
#define SHORTEST_WAIT_NS 10000000
#define NOTABLE_SHARE 0.2
#define NOTABLE_OVERHEAD 0.03
#define BUSY_SWITCHING 20 /* switches for each sample */
#define NOTE(write_up, ...) VEC_PUSH(&(write_up)->notes, must_format(__VA_ARGS__))

bool write_up_is_empty(const struct write_up *write_up)
{
    if (write_up->is_counted)
        return !write_up->hotspots.weight;
    return write_up->profile.total.samples < FEWEST_SAMPLES &&
           write_up->profile.total.blocked_ns < SHORTEST_WAIT_NS;
}

static void note_ending(struct write_up *write_up)
{
    const char *name = write_up->target->argv.items[0];
    int status = write_up->outcome.status;
    if (WIFSIGNALED(status))
        NOTE(write_up, "%s was killed by signal %d (%s); the profile is of its run up to then",
             name, WTERMSIG(status), strsignal(WTERMSIG(status)));
    else if (status)
        NOTE(write_up, "%s exited with status %d", name, WEXITSTATUS(status));
}

static void note_samples(struct write_up *write_up)
{
    const struct sampling_summary *sampling = &write_up->sampling;
    const struct profile_cost *total = &write_up->profile.total;
    double used_ns = (double)(write_up->outcome.user_ns + write_up->outcome.system_ns);
    if (total->samples < ENOUGH_SAMPLES)
        NOTE(write_up,
             "the run was too short %s: %.0f ms of processor time gave %s sample%s, and %d need "
             "%.0f ms. Give the program more work, %sor use --mode counts",
             total->samples < FEWEST_SAMPLES ? "to measure" : "for close figures", used_ns / 1e6,
             text_count(total->samples).text, text_plural(total->samples), ENOUGH_SAMPLES,
             1e3 * ENOUGH_SAMPLES / (double)sampling->rate_hz,
             strcmp(sampling->sampler, "bpf") == 0 ? "raise --rate, " : "");
    else if (!sampling->lost && !sampling->missed_threads &&
             (double)total->running_ns < (1 - NOTABLE_SHARE) * used_ns)
        NOTE(write_up,
             "samples cover %.0f%% of the processor time, because threads were too brief for the "
             "rest; raise --rate",
             100 * (double)total->running_ns / used_ns);
    if ((double)sampling->cost_ns > NOTABLE_OVERHEAD * used_ns &&
        sampling->switches > BUSY_SWITCHING * total->samples && total->samples >= ENOUGH_SAMPLES)
        NOTE(write_up,
             "threads left their processors %s times, and recording that is most of the "
             "overhead; --sampler timer avoids it, but sees no time blocked",
             text_count(sampling->switches).text);
    if (sampling->lost)
        NOTE(write_up, "%s records were lost, because they came faster than they were read",
             text_count(sampling->lost).text);
    if (sampling->missed_threads)
        NOTE(write_up,
             "%s thread%s could not be given a timer, and so no samples; see ulimit -i, or use "
             "--sampler bpf",
             text_count(sampling->missed_threads).text, text_plural(sampling->missed_threads));
}

static void note_counts(struct write_up *write_up)
{
    const struct counts_summary *counting = &write_up->counting;
    if (write_up_is_empty(write_up))
        NOTE(write_up, "nothing was counted; functions are found by unwind tables or symbols, and "
                       "the program needs one of the two");
    if (counting->functions_skipped)
        NOTE(write_up, "%u function%s ran uncounted, with code that cannot be moved",
             counting->functions_skipped, text_plural(counting->functions_skipped));
    if (counting->modules_skipped)
        NOTE(write_up, "%u program%s or librar%s ran uncounted, with no room for racefuzz's code",
             counting->modules_skipped, text_plural(counting->modules_skipped),
             counting->modules_skipped == 1 ? "y" : "ies");
    if (counting->transfers_lost)
        NOTE(write_up, "the targets of %s indirect jumps and calls were not recorded",
             text_count(counting->transfers_lost).text);
}

/* A counter is taken to cost as much as this many of the program's own instructions. */
#define COUNTER_WEIGHT 1.0

static double estimate_overhead(const struct write_up *write_up)
{
    const struct runner_outcome *run = &write_up->outcome;
    double used_ns = (double)(run->user_ns + run->system_ns), counters = 0;
    VEC_EACH(block, &write_up->profile.tallies[PROFILE_BLOCK].list)
        counters += COUNTER_WEIGHT * (double)block->count;
    double added_ns = (double)(write_up->supervising_ns + write_up->sampling.cost_ns);
    if (counters > 0)
        added_ns +=
            (double)run->user_ns * counters / (counters + (double)write_up->hotspots.weight);
    double whole_ns = MAX((double)run->wall_ns, used_ns + (double)write_up->supervising_ns);
    return added_ns / MAX(whole_ns - added_ns, whole_ns / 100);
}

/* Go's own table has them too. */
static bool has_lines(const struct write_up *write_up, uint32_t module)
{
    VEC_EACH(function, &write_up->hotspots.functions)
        if (site_module(function->site) == module && function->frame->line)
            return true;
    return false;
}

/* Of the heaviest file that is no runtime library, and of others only if they matter too. */
static void note_bare_modules(struct write_up *write_up)
{
    AUTO(map_free) struct map weights = { 0 };
    uint64_t enough = 0;
    VEC_EACH(function, &write_up->hotspots.functions) {
        const struct image *image = atlas_image(write_up->atlas, function->site);
        if (!image || image_is_runtime(image))
            continue;
        uint64_t *weight = map_slot(&weights, site_make(site_module(function->site), 0));
        *weight += function->self;
        enough = MAX(enough, *weight);
    }
    enough = MIN(enough, (uint64_t)(NOTABLE_SHARE * (double)write_up->hotspots.weight));
    MAP_EACH(entry, &weights) {
        struct source_map *source = atlas_source(write_up->atlas, entry->key);
        const char *name = image_name(atlas_image(write_up->atlas, entry->key));
        if (entry->value < enough)
            continue;
        if (!source_map_has_symbols(source))
            NOTE(write_up,
                 "%s has no symbols, so most functions are named by address and there are no "
                 "lines; build it with -g and do not strip it, or install its debug package",
                 name);
        else if (!has_lines(write_up, site_module(entry->key)))
            NOTE(write_up, "%s has no line table; for lines, build it with -g", name);
    }
}

void write_up_finish(struct write_up *write_up)
{
    atlas_learn_aliases(write_up->atlas, &write_up->profile);
    hotspots_find(&write_up->hotspots, &write_up->profile, write_up->atlas);
    if (!write_up->plain_runs)
        write_up->overhead = estimate_overhead(write_up);
    note_ending(write_up);
    if (write_up->is_counted)
        note_counts(write_up);
    else
        note_samples(write_up);
    if (!write_up_is_empty(write_up))
        note_bare_modules(write_up);
}
