#include "daemon/campaign/resume.h"

#include "daemon/live/live_search.h"

/* The kept schedules are those of this program with these arguments. */
static char *schedule_key(const struct target *target)
{
    uint64_t hash = 0;
    for (size_t i = 1; i < target->argv.len; i++)
        hash = mix_bytes(hash, target->argv.items[i], strlen(target->argv.items[i]));
    return must_format("%016lx %s", hash, target->path);
}

bool resume_on_engines(const struct target *target, const struct campaign_options *options,
                       const struct campaign_listener *listener, struct campaign_progress *result,
                       schedule_list *kept, struct error *err)
{
    const char *engine = options->engine;
    if (!engine || strcmp(engine, "live") != 0) {
        if (campaign_run(target, options, listener, result, kept, err))
            return true;
        if (engine || result->loss == LOSS_NONE)
            return false;
        AUTO_FREE char *note = must_format("%s; going on with the live engine", err->text);
        listener->on_note(listener->context, note);
    }
    return live_search_run(target, options, listener, result, err);
}

bool resume_search(struct corpus *corpus, const struct target *target,
                   const struct campaign_options *options, const struct campaign_listener *listener,
                   struct campaign_progress *result, struct error *err)
{
    AUTO_FREE char *key = schedule_key(target);
    AUTO(schedule_list_free) schedule_list seeds = { 0 };
    AUTO(schedule_list_free) schedule_list kept = { 0 };
    struct campaign_options seeded = *options;
    seeded.seeds = &seeds;
    return corpus_load_schedules(corpus, key, &seeds, err) &&
           resume_on_engines(target, &seeded, listener, result, &kept, err) &&
           (!kept.len || corpus_replace_schedules(corpus, key, &kept, err));
}
