#include "daemon/campaign/known.h"

#include <unistd.h>

#include "daemon/campaign/diagnose.h"
#include "schedules/likeness.h"
#include "schedules/secrets.h"

/* Lower is nearer. Between builds, the distance grows with how differently the lines lie. */
enum { SAME_ID, SAME_PLACE, ALIKE };
#define UNRELATED UINT64_MAX
/* Minimising has failed, so the few holds that are explained say nothing of the race. */
#define TANGLED_SLOWDOWNS 100

static uint64_t hash_functions(const struct explained_slowdown *slowdown)
{
    return diagnose_hash_function(&slowdown->held.stack) +
           diagnose_hash_function(&slowdown->overtaken_by.stack);
}

/* The "`store[5]`" of "writes `store[5]`", and whatever follows it. */
static const char *location_of(const struct explained_slowdown *slowdown)
{
    const char *detail = slowdown->was_overtaken ? slowdown->overtaken_by.detail : NULL;
    return detail ? strchr(detail, '`') : NULL;
}

static bool have_same_arguments(const struct target *a, const struct target *b)
{
    for (size_t i = 1; i < MIN(a->argv.len, b->argv.len); i++)
        if (strcmp(a->argv.items[i], b->argv.items[i]) != 0)
            return false;
    return a->argv.len == b->argv.len;
}

/* As within one search: on the same location or between the same functions. One that needs no
 * slowdown stands for every way of getting there, but only with its own arguments. */
static bool is_same_race(const struct finding *stored, const struct finding *found)
{
    VEC_EACH(a, &stored->slowdowns)
        VEC_EACH(b, &found->slowdowns)
            if (hash_functions(a) == hash_functions(b) ||
                (location_of(a) && location_of(b) && strcmp(location_of(a), location_of(b)) == 0))
                return true;
    bool is_tangled = found->schedule.plan.slowdowns.len >= TANGLED_SLOWDOWNS;
    return (!stored->slowdowns.len || !found->slowdowns.len || is_tangled) &&
           have_same_arguments(&stored->target, &found->target);
}

/* Whether the failing code is known to be unchanged, so that another signature is another failure.
 */
static bool has_same_code(const struct known *known, const struct finding *stored,
                          const struct finding *found)
{
    const struct frame *frame = finding_own_frame(stored);
    const char *program = basename(stored->target.path);
    const char *name = frame && frame->module && !frame->runtime ? frame->module : program;
    VEC_EACH(module, &stored->schedule.modules) {
        if (strcmp(module->name, name) != 0)
            continue;
        VEC_EACH(other, &found->schedule.modules)
            if (strcmp(module->identity, other->identity) == 0)
                return true;
        return strcmp(module->identity, known->build) == 0;
    }
    return false;
}

/* Unrelated programs may share a name, but hardly a source file's too. Without symbols all crashes
 * look alike, so the holds must be in code that has not changed. */
static bool can_be_compared(const struct finding *stored, const struct finding *found)
{
    const struct frame *a = finding_own_frame(stored), *b = finding_own_frame(found);
    if (a && b && a->file && b->file && strcmp(basename(a->file), basename(b->file)) != 0)
        return false;
    if (!(a && !a->function) && !(b && !b->function))
        return true;
    VEC_EACH(label, &stored->schedule.labels)
        VEC_EACH(other, &found->schedule.labels)
            if (label->landmark.code && label->landmark.code == other->landmark.code)
                return true;
    return false;
}

static long first_number(const char *text)
{
    return strtol(text + strcspn(text, "0123456789"), NULL, 10);
}

/* From the first hold to the failure, which an edit elsewhere leaves as it is. */
static int64_t lines_to_failure(const struct finding *finding)
{
    const struct frame *failing = finding_own_frame(finding);
    const struct frame *held = finding->slowdowns.len
                                   ? call_stack_own_frame(&finding->slowdowns.items[0].held.stack)
                                   : NULL;
    return (int64_t)(failing ? failing->line : 0) - (held ? held->line : 0);
}

static uint64_t id_key(const char *id)
{
    return strtoul(id, NULL, 16) + 1;
}

/* The same failure and race, in code that has been edited since. */
static bool is_alike(const struct finding *stored, const struct finding *found)
{
    const struct place *failing = found->threads.len ? found->threads.items : NULL;
    bool has_holds = stored->slowdowns.len && found->slowdowns.len;
    if (!can_be_compared(stored, found) ||
        (found->kind == FAILURE_EXIT &&
         first_number(stored->summary) != first_number(found->summary)))
        return false;
    return (has_holds && likeness_of_bug(stored, found)) ||
           (is_same_race(stored, found) &&
            likeness_of_failure(stored, found->kind, found->summary, failing));
}

static uint64_t distance(const struct known *known, const struct finding *stored,
                         const struct finding *found)
{
    if (strcmp(stored->id, found->id) == 0)
        return SAME_ID;
    /* Signatures compare only within one engine. */
    bool is_same_engine = (stored->pace == PACE_SERIAL) == (found->pace == PACE_SERIAL);
    bool is_same_build = is_same_engine && has_same_code(known, stored, found);
    /* After an edit, one failure may come to lie on the line that another had. */
    uint64_t shift =
        is_same_build ? 0 : (uint64_t)llabs(lines_to_failure(stored) - lines_to_failure(found));
    if (is_same_engine && stored->signature == found->signature)
        return is_same_race(stored, found) ? SAME_PLACE + 2 * shift : UNRELATED;
    uint64_t taken_by = map_get(&known->signatures, id_key(stored->id));
    bool is_taken = taken_by && taken_by != (found->signature | 1);
    return !is_same_build && !is_taken && is_alike(stored, found) ? ALIKE + 2 * shift : UNRELATED;
}

char *known_ignored_for(const struct known *known, const char *id)
{
    for (size_t i = 0; known->told && i < known->told->len; i++)
        if (strcmp(known->told->items[i], id) == 0)
            return must_strdup("");
    struct corpus_standing standing;
    struct error unread;
    return corpus_look_up(known->corpus, id, &standing, &unread) ? standing.ignored_for : NULL;
}

static void take_stored_id(const struct known *known, const finding_list *stored,
                           struct finding *finding)
{
    AUTO_FREE char *summary = must_strdup(finding->summary);
    secrets_mask_text(&summary, &finding->target, environ);
    struct finding as_stored = *finding; /* shallow */
    as_stored.summary = summary;
    uint64_t least = UNRELATED;
    VEC_EACH(other, stored) {
        uint64_t apart = distance(known, other, &as_stored);
        if (apart < least)
            memcpy(finding->id, other->id, sizeof finding->id);
        least = MIN(least, apart);
    }
}

struct recognition known_recognise(struct known *known, struct finding *finding)
{
    AUTO(corpus_findings_free) finding_list stored = { 0 };
    struct error unread; /* storing the finding will say what is wrong, and still show it */
    if (!known || !corpus_load_findings_in(known->corpus, basename(finding->target.path), SIZE_MAX,
                                           &stored, &unread))
        return (struct recognition){ 0 };
    take_stored_id(known, &stored, finding);
    uint64_t *signature = map_slot(&known->signatures, id_key(finding->id));
    bool is_repeat = *signature;
    *signature = finding->signature | 1;
    return (struct recognition){ known_ignored_for(known, finding->id), is_repeat };
}

bool recognition_announce(const struct recognition *recognition, const struct finding *finding,
                          const struct campaign_listener *listener,
                          struct campaign_progress *progress, struct error *err)
{
    if (recognition->is_repeat)
        return true;
    if (!recognition->ignored_for) {
        progress->findings++;
        return listener->on_finding(listener->context, finding, err);
    }
    progress->ignored++;
    if (listener->on_ignored)
        listener->on_ignored(listener->context, finding, recognition->ignored_for);
    return true;
}

void recognition_free(struct recognition *recognition)
{
    free(TAKE_PTR(recognition->ignored_for));
}

void known_free(struct known *known)
{
    map_free(&known->signatures);
}
