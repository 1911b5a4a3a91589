#include "daemon/profile/causal/charger.h"

#include "daemon/profile/snapshot.h"

#define MAX_DEPTH 128
#define NO_LINE 1 /* in `by_site`; a line is its index + 2 */

struct charger {
    struct study *study;
    struct atlas *atlas;
    const named_lines *chosen;
    struct recorder *recorder;
    struct rf_sample *sample;
    struct map by_site, by_place;
    line_list charged;
};

struct charger *charger_new(struct study *study, struct atlas *atlas, const named_lines *chosen)
{
    struct charger *charger = must_alloc(1, sizeof *charger);
    *charger = (struct charger){ study, atlas, chosen, recorder_new(), .sample = snapshot_new() };
    VEC_EACH(named, chosen) {
        size_t index = study_add_line(study, named->file, named->line, NULL);
        study->lines.items[index].is_chosen = true;
    }
    return charger;
}

void charger_free(struct charger *charger)
{
    if (!charger)
        return;
    recorder_free(charger->recorder);
    free(charger->sample);
    map_free(&charger->by_site);
    map_free(&charger->by_place);
    VEC_FREE(&charger->charged);
    free(charger);
}

void charger_note_process(struct charger *charger, const struct process *process,
                          struct catalog *catalog)
{
    recorder_note_mappings(charger->recorder, process, catalog);
}

/* The runtime's debug files are not even opened. */
static const call_stack *frames_at(struct charger *charger, site_id site)
{
    struct image *image = atlas_image(charger->atlas, site);
    return image && !image_is_runtime(image) ? &atlas_spot(charger->atlas, site)->frames : NULL;
}

static uint64_t line_of_frame(struct charger *charger, const struct frame *frame)
{
    uint64_t *line = map_slot(&charger->by_place, atlas_key(frame->line, frame->file) | 1);
    if (!*line)
        *line = 2 + study_add_line(charger->study, frame->file, frame->line, frame->function);
    return *line;
}

static bool charge_own_line(struct charger *charger, site_id site)
{
    uint64_t *line = map_slot(&charger->by_site, site);
    const call_stack *frames = *line ? NULL : frames_at(charger, site);
    for (size_t i = 0; frames && i < frames->len && !*line; i++) {
        const struct frame *frame = &frames->items[i];
        if (frame->file && frame->line && !frame->runtime)
            *line = line_of_frame(charger, frame);
    }
    *line = *line ?: NO_LINE;
    if (*line != NO_LINE)
        VEC_PUSH(&charger->charged, *line - 2);
    return *line != NO_LINE;
}

static const struct frame *find_frame(struct charger *charger, const struct named_line *named,
                                      const site_id *sites, size_t depth)
{
    for (size_t i = 0; named->path && i < depth; i++) {
        const call_stack *frames = frames_at(charger, sites[i]);
        for (size_t j = 0; frames && j < frames->len; j++) {
            const struct frame *frame = &frames->items[j];
            if (frame->line == named->line && frame->file && strcmp(frame->file, named->path) == 0)
                return frame;
        }
    }
    return NULL;
}

static void charge_chosen(struct charger *charger, const site_id *sites, size_t depth)
{
    for (size_t index = 0; index < charger->chosen->len; index++) {
        const struct frame *frame =
            find_frame(charger, &charger->chosen->items[index], sites, depth);
        struct study_line *line = &charger->study->lines.items[index];
        if (frame)
            VEC_PUSH(&charger->charged, index);
        if (frame && !line->function) {
            free(line->file);
            line->file = must_strdup(frame->file);
            line->function = must_strdup(frame->function);
        }
    }
}

const line_list *charger_charge(struct charger *charger, const struct task *task,
                                const struct user_regs_struct *regs)
{
    struct live_code *code = task->process->code;
    const struct loaded *loaded = space_module_at(&code->space, regs->rip);
    charger->charged.len = 0;
    if (!charger->chosen->len && loaded && charge_own_line(charger, loaded_site(loaded, regs->rip)))
        return &charger->charged;
    site_id sites[MAX_DEPTH];
    snapshot_take(charger->sample, task, regs, RF_SAMPLE_STACK_BYTES);
    size_t depth = recorder_unwind(charger->recorder, code, charger->sample, sites, MAX_DEPTH);
    charge_chosen(charger, sites, depth);
    for (size_t i = 0; !charger->chosen->len && i < depth; i++)
        if (charge_own_line(charger, sites[i]))
            break;
    return &charger->charged;
}
