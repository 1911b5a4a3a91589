#include "daemon/campaign/checkpoint.h"

#include <sys/stat.h>

#include "daemon/background.h"
#include "daemon/binary/image.h"
#include "daemon/os.h"
#include "schedules/base/mix.h"

/* The gap between saves doubles from the first to the longest. */
#define FIRST_GAP_NS 1000000000
#define LONGEST_GAP_NS 10000000000

struct checkpoint {
    struct corpus *corpus;
    char *key, *family, *shard, *build;
    struct search_record before, now;
    uint64_t saved_runs, saved_time_ns; /* the totals at the last save */
    uint64_t due_ns, gap_ns;
    pthread_t saver;
    bool is_saving, has_failed, has_told;
    struct error error;
};

/* With every mention of `directory` left out. */
static uint64_t hash_word(uint64_t hash, const char *word, const char *directory)
{
    size_t len = strlen(directory);
    for (const char *at; len > 1 && (at = strstr(word, directory)); word = at + len)
        hash = mix_bytes(hash, word, (uint64_t)(at - word));
    return mix_text(hash, word);
}

static char *family_of(const struct target *target)
{
    uint64_t hash = 0;
    for (size_t i = 1; i < target->argv.len; i++)
        hash = hash_word(hash, target->argv.items[i], target->directory);
    return must_format("%016lx %s", hash, basename(target->path));
}

/* Without a shard, this is the key of schema 1. */
static char *key_of(const struct target *target, const char *shard)
{
    uint64_t hash = 0;
    for (size_t i = 1; i < target->argv.len; i++)
        hash = mix_text(hash, target->argv.items[i]);
    return must_format("%s%s%016lx %s", shard, *shard ? " " : "", hash, target->path);
}

static char *build_of(const char *path)
{
    struct error ignored;
    struct image *image = image_open(path, &ignored);
    struct stat script = { 0 };
    if (!image)
        stat(path, &script);
    char *build = image ? must_strdup(image_identity(image))
                        : must_format("%lx%lx", script.st_mtime, script.st_size);
    image_close(image);
    return build;
}

static struct search_name name_of(const struct checkpoint *checkpoint)
{
    return (struct search_name){ checkpoint->key, checkpoint->family, checkpoint->shard,
                                 checkpoint->build };
}

struct checkpoint *checkpoint_open(struct corpus *corpus, const struct target *target,
                                   const struct campaign_options *options, struct error *err)
{
    AUTO(checkpoint_cleanup) struct checkpoint *checkpoint = must_alloc(1, sizeof *checkpoint);
    char *shard =
        options->shards ? must_format("%u/%u", options->shard, options->shards) : must_strdup("");
    *checkpoint = (struct checkpoint){ .corpus = corpus,
                                       .key = key_of(target, shard),
                                       .family = family_of(target),
                                       .shard = shard,
                                       .build = build_of(target->path),
                                       .due_ns = os_now_ns() + FIRST_GAP_NS,
                                       .gap_ns = FIRST_GAP_NS };
    struct search_name name = name_of(checkpoint);
    if (!corpus_load_search(corpus, &name, &checkpoint->before, err))
        return NULL;
    checkpoint->now.rounds = checkpoint->before.rounds + 1;
    VEC_ASSIGN(&checkpoint->now.tried, &checkpoint->before.tried);
    checkpoint->saved_runs = checkpoint->before.runs;
    checkpoint->saved_time_ns = checkpoint->before.time_ns;
    return TAKE_PTR(checkpoint);
}

void checkpoint_cleanup(struct checkpoint **owner)
{
    struct checkpoint *checkpoint = TAKE_PTR(*owner);
    if (!checkpoint)
        return;
    checkpoint_wait(checkpoint);
    free(checkpoint->key);
    free(checkpoint->family);
    free(checkpoint->shard);
    free(checkpoint->build);
    search_record_free(&checkpoint->before);
    search_record_free(&checkpoint->now);
    free(checkpoint);
}

const struct search_record *checkpoint_record(const struct checkpoint *checkpoint)
{
    return &checkpoint->before;
}

const char *checkpoint_build(const struct checkpoint *checkpoint)
{
    return checkpoint->build;
}

bool checkpoint_is_about(const struct checkpoint *checkpoint, const struct target *other)
{
    AUTO_FREE char *family = family_of(other);
    return strcmp(family, checkpoint->family) == 0;
}

static void *save(void *context)
{
    struct checkpoint *checkpoint = context;
    struct search_record *now = &checkpoint->now;
    struct search_name name = name_of(checkpoint);
    checkpoint->has_failed =
        !corpus_save_search(checkpoint->corpus, &name, now, now->runs - checkpoint->saved_runs,
                            now->time_ns - checkpoint->saved_time_ns, &checkpoint->error);
    if (checkpoint->has_failed)
        return NULL;
    checkpoint->saved_runs = now->runs;
    checkpoint->saved_time_ns = now->time_ns;
    schedule_list_free(&now->schedules);
    return NULL;
}

bool checkpoint_is_due(struct checkpoint *checkpoint, const struct campaign_listener *listener)
{
    if (!checkpoint || (checkpoint->is_saving && pthread_tryjoin_np(checkpoint->saver, NULL) != 0))
        return false;
    checkpoint->is_saving = false;
    if (checkpoint->has_failed && !checkpoint->has_told) {
        AUTO_FREE char *note = must_format("%s; the search goes on, and will try to save again",
                                           checkpoint->error.text);
        listener->on_note(listener->context, note);
    }
    checkpoint->has_told = checkpoint->has_failed;
    return os_now_ns() >= checkpoint->due_ns;
}

void checkpoint_set_plans(struct checkpoint *checkpoint, schedule_list *kept,
                          const tried_list *tried)
{
    VEC_ASSIGN(&checkpoint->now.tried, tried);
    if (!kept->len)
        return;
    schedule_list_free(&checkpoint->now.schedules);
    checkpoint->now.schedules = *kept;
    *kept = (schedule_list){ 0 };
}

/* The live engine counts afresh when it takes over. */
static void set_totals(struct checkpoint *checkpoint, const struct campaign_progress *progress)
{
    struct search_record *now = &checkpoint->now;
    now->runs = MAX(checkpoint->saved_runs, checkpoint->before.runs + progress->runs);
    now->time_ns = MAX(checkpoint->saved_time_ns,
                       checkpoint->before.time_ns + (uint64_t)(progress->seconds * 1e9));
}

void checkpoint_begin_save(struct checkpoint *checkpoint, const struct campaign_progress *progress)
{
    if (!progress->concurrent)
        return;
    checkpoint->due_ns = os_now_ns() + checkpoint->gap_ns;
    checkpoint->gap_ns = MIN(2 * checkpoint->gap_ns, LONGEST_GAP_NS);
    set_totals(checkpoint, progress);
    checkpoint->is_saving = background_start(&checkpoint->saver, save, checkpoint);
}

void checkpoint_wait(struct checkpoint *checkpoint)
{
    if (checkpoint->is_saving)
        pthread_join(checkpoint->saver, NULL);
    checkpoint->is_saving = false;
}

bool checkpoint_save(struct checkpoint *checkpoint, const struct campaign_progress *progress,
                     struct error *err)
{
    checkpoint_wait(checkpoint);
    if (!progress->concurrent)
        return true;
    set_totals(checkpoint, progress);
    save(checkpoint);
    return !checkpoint->has_failed || fail(err, "%s", checkpoint->error.text);
}
