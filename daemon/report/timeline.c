#include "daemon/report/timeline.h"

#include "daemon/report/location.h"
#include "daemon/report/markup.h"
#include "daemon/report/stacks.h"
#include "daemon/report/text.h"
#include "schedules/base/map.h"
#include "schedules/thread_name.h"

#define STEP_LANE_PX 56
#define IDLE_LANE_PX 30
#define SPAN_LANE_PX 24
#define AXIS_PX 20
#define MAX_OWN_LANES 10   /* with more threads than this, twins that take no step share a lane */
#define MAX_SHARED_LANES 8 /* then all the rest share one */
#define MAX_SPAN_LANES 32
#define MAX_LABELLED_STEPS 8
#define MAX_LABEL_WIDTH 24
#define MIN_STEP_PX 28

/* clang-format off */
const char timeline_style[] =
    ".t0{--lane:#57657a}.t1{--lane:#0b62d6}.t2{--lane:#8a3fd1}.t3{--lane:#0a7d78}"
    ".t4{--lane:#4d7a0c}.t5{--lane:#a8349b}\n"
    "@media (prefers-color-scheme:dark){.t0{--lane:#a3b1c6}.t1{--lane:#62a8ff}.t2{--lane:#c49bff}"
    ".t3{--lane:#4fd0c8}.t4{--lane:#a5d65c}.t5{--lane:#f091e4}}\n"
    ".thread{color:var(--lane);font-weight:700;white-space:nowrap}\n"
    ".lanes{display:flex;gap:10px}\n"
    ".lanes>div{flex:none;max-width:24%;font-size:13px;line-height:1.25}\n"
    ".lanes>div>div{display:flex;flex-direction:column;justify-content:center}\n"
    ".lanes>div>div>*{overflow:hidden;text-overflow:ellipsis;white-space:nowrap}\n"
    ".lanes svg{flex:1;width:0;overflow:visible}\n"
    ".rail{stroke:var(--lane);stroke-width:2;opacity:.4}.rail.idle{stroke-dasharray:2 5}\n"
    ".order{stroke:var(--faint);stroke-width:1.3;stroke-dasharray:4 3}\n"
    ".hold{fill:#f5b81c;fill-opacity:.3;stroke:var(--warn)}\n"
    ".step circle{fill:var(--lane);stroke:var(--panel);stroke-width:2}\n"
    ".step.holds circle{fill:var(--warn)}.step.fails circle{fill:var(--bad)}\n"
    ".step:hover{text-decoration:none}.step:hover circle{stroke:var(--text)}\n"
    ".step text{text-anchor:middle}.step .n{fill:var(--page);font-weight:700}\n"
    ".step .at{font-family:var(--mono);font-size:11px;paint-order:stroke;stroke:var(--panel);"
    "stroke-width:4}\n"
    ".running{--state:var(--good)}.waiting{--state:var(--accent)}.blocked{--state:var(--line)}"
    ".held{--state:#e8a90c}.span{fill:var(--state)}\n"
    ".key{display:flex;flex-wrap:wrap;gap:2px 18px;margin-top:6px;font-size:13px;"
    "color:var(--faint)}\n"
    ".key i{display:inline-block;width:11px;height:11px;margin-right:6px;border-radius:3px;"
    "background:var(--state)}\n"
    "@media (max-width:900px){.step .at{display:none}}\n"
    "@media (max-width:520px){.lanes .ends{display:none}}\n";
/* clang-format on */

struct lane {
    thread_id thread;          /* the first of them */
    size_t threads;            /* that share it */
    const struct place *place; /* where it was seen, or NULL */
    const char *state;         /* at the failure, or NULL */
    bool takes_steps;
    unsigned height_px, middle_px;
};

struct lanes {
    VEC(struct lane) all;
    struct map by_thread; /* 1 + index */
    unsigned height_px;
};

static void lanes_free(struct lanes *lanes)
{
    VEC_FREE(&lanes->all);
    map_free(&lanes->by_thread);
}

/* NULL if the thread has none. */
static struct lane *lane_of(const struct lanes *lanes, thread_id thread)
{
    uint64_t number = map_get(&lanes->by_thread, mix64(thread) | 1);
    return number ? &lanes->all.items[number - 1] : NULL;
}

static void assign(struct lanes *lanes, thread_id thread, const struct lane *lane)
{
    *map_slot(&lanes->by_thread, mix64(thread) | 1) = lane - lanes->all.items + 1;
}

static struct lane *add_lane(struct lanes *lanes, struct lane lane)
{
    lane.threads = 1;
    lane.middle_px = lanes->height_px + lane.height_px / 2;
    lanes->height_px += lane.height_px;
    struct lane *added = VEC_PUSH(&lanes->all, lane);
    assign(lanes, lane.thread, added);
    return added;
}

const char *timeline_colour(thread_id thread)
{
    static const char *const classes[] = { "t5", "t1", "t2", "t3", "t4" };
    /* By the sum of the numbers in its name, so a thread differs from its parent and neighbours. */
    struct thread_name name = thread_name_of(thread);
    unsigned long sum = 0;
    for (char *at = name.text; *at == 'T' || *at == '.';)
        sum += strtoul(at + 1, &at, 10);
    return thread == THREAD_MAIN ? "t0" : classes[sum % COUNT_OF(classes)];
}

const char *timeline_mood(const struct step *step)
{
    if (step->is_failure)
        return "fails";
    return step->is_hold ? "holds" : "";
}

static void add_onlookers(struct lanes *lanes, const struct finding *finding)
{
    AUTO(crowd_list_free) crowd_list crowds = stacks_crowds(finding);
    bool shares = finding->threads.len > MAX_OWN_LANES;
    size_t most = lanes->all.len + (shares ? MAX_SHARED_LANES : MAX_OWN_LANES);
    struct lane *last = NULL;
    VEC_EACH(crowd, &crowds) {
        const struct place *place = crowd->place;
        VEC_EACH(thread, &crowd->threads) {
            struct lane *own = lane_of(lanes, *thread);
            if (own) {
                own->state = place->state;
            } else if (last && shares && last->place == place) {
                last->threads++;
            } else if (last && lanes->all.len >= most) {
                last->threads++;
                last->place = NULL;
                last->state = "various";
            } else {
                last =
                    add_lane(lanes, (struct lane){ *thread, .place = place, .state = place->state,
                                                   .height_px = IDLE_LANE_PX });
            }
        }
    }
}

static void write_names(FILE *out, const struct lanes *lanes)
{
    fputs("<div>", out);
    VEC_EACH(lane, &lanes->all) {
        const char *routine = lane->place ? steps_routine(lane->place) : NULL;
        markup_put(out,
                   "<div style=\"height:%upx\" title=\"%s\"><span class=\"faint\">"
                   "<span class=\"thread %s\">%s</span>",
                   lane->height_px, routine, timeline_colour(lane->thread),
                   thread_name_of(lane->thread).text);
        if (lane->threads > 1)
            markup_put(out, " +%zu", lane->threads - 1);
        markup_put(out, " %s</span></div>", routine);
    }
    fputs("</div>\n", out);
}

static void write_states(FILE *out, const struct lanes *lanes, const struct finding *finding)
{
    /* An exit status or a failed check may come with no threads at all. */
    const char *gone = finding->threads.len ? "ended" : "";
    fputs("<div class=\"ends\">", out);
    VEC_EACH(lane, &lanes->all) {
        bool fails = finding->threads.len && finding->threads.items[0].thread == lane->thread;
        markup_put(out, "<div style=\"height:%upx\"><span class=\"%s\">%s</span></div>",
                   lane->height_px, fails ? "bad" : "faint", lane->state ?: gone);
    }
    fputs("</div>\n", out);
}

static double percent_of(size_t step, size_t count)
{
    return MIN(100, 100 * ((double)step + 0.5) / (double)count);
}

/* A hold lasts until its thread's next step. */
static void write_holds(FILE *out, const struct lanes *lanes, const step_list *steps)
{
    AUTO_FREE size_t *steps_after = must_alloc(lanes->all.len, sizeof *steps_after);
    for (size_t i = steps->len; i-- > 0;) {
        const struct lane *lane = lane_of(lanes, steps->items[i].place->thread);
        size_t *after = &steps_after[lane - lanes->all.items];
        double start = percent_of(i, steps->len);
        if (steps->items[i].is_hold)
            markup_put(out,
                       "<rect class=\"hold\" x=\"%.2f%%\" width=\"%.2f%%\" y=\"%u\" height=\"14\" "
                       "rx=\"3\"/>\n",
                       start, percent_of(steps->len - *after, steps->len) - start,
                       lane->middle_px - 7);
        *after = steps->len - i;
    }
}

static void write_step(FILE *out, const struct step *step, size_t index, size_t count,
                       unsigned middle_px, const char *anchor)
{
    AUTO_FREE char *location = location_of_place(step->place);
    AUTO_FREE char *label = text_clip(location, MAX_LABEL_WIDTH);
    double x = percent_of(index, count);
    markup_put(out,
               "<a class=\"step %s %s\" href=\"#%s-%zu\"><title>%s: %s</title>"
               "<circle cx=\"%.2f%%\" cy=\"%u\" r=\"12\"/>"
               "<text class=\"n\" x=\"%.2f%%\" y=\"%u\">%zu</text>",
               timeline_colour(step->place->thread), timeline_mood(step), anchor, index + 1,
               location, step->detail, x, middle_px, x, middle_px + 4, index + 1);
    if (count <= MAX_LABELLED_STEPS)
        markup_put(out, "<text class=\"at\" x=\"%.2f%%\" y=\"%u\">%s</text>", x, middle_px + 25,
                   label);
    fputs("</a>\n", out);
}

static void write_rails(FILE *out, const struct lanes *lanes, const step_list *steps)
{
    VEC_EACH(lane, &lanes->all)
        markup_put(out, "<line class=\"rail %s %s\" x2=\"100%%\" y1=\"%u\" y2=\"%u\"/>\n",
                   timeline_colour(lane->thread), lane->takes_steps ? "" : "idle", lane->middle_px,
                   lane->middle_px);
    for (size_t i = 1; i < steps->len; i++) {
        const struct lane *from = lane_of(lanes, steps->items[i - 1].place->thread);
        const struct lane *to = lane_of(lanes, steps->items[i].place->thread);
        if (from != to)
            markup_put(out,
                       "<line class=\"order\" x1=\"%.2f%%\" y1=\"%u\" x2=\"%.2f%%\" y2=\"%u\"/>\n",
                       percent_of(i - 1, steps->len), from->middle_px, percent_of(i, steps->len),
                       to->middle_px);
    }
}

void timeline_write_steps(FILE *out, const struct finding *finding, const char *anchor)
{
    AUTO_VEC step_list steps = steps_of(finding);
    AUTO(lanes_free) struct lanes lanes = { 0 };
    VEC_EACH(step, &steps)
        if (!lane_of(&lanes, step->place->thread))
            add_lane(&lanes, (struct lane){ step->place->thread, .place = step->place,
                                            .takes_steps = true, .height_px = STEP_LANE_PX });
    if (steps.len == 0)
        return;
    add_onlookers(&lanes, finding);

    fputs("<div class=\"panel\"><div class=\"lanes scroll\">", out);
    write_names(out, &lanes);
    markup_put(out, "<svg height=\"%u\" style=\"min-width:%zupx\">\n", lanes.height_px,
               steps.len * MIN_STEP_PX);
    write_rails(out, &lanes, &steps);
    write_holds(out, &lanes, &steps);
    VEC_EACH(step, &steps)
        write_step(out, step, step - steps.items, steps.len,
                   lane_of(&lanes, step->place->thread)->middle_px, anchor);
    fputs("</svg>", out);
    write_states(out, &lanes, finding);
    fputs("</div>", out);
    if (finding->slowdowns.len)
        fputs("<div class=\"key\"><span><i class=\"held\"></i>held by racefuzz, as a busy machine "
              "could hold it</span></div>",
              out);
    fputs("</div>\n", out);
}

static void add_span_lane(struct lanes *lanes, thread_id thread, const struct place *place)
{
    if (!lane_of(lanes, thread) && lanes->all.len < MAX_SPAN_LANES)
        add_lane(lanes, (struct lane){ thread, .place = place, .height_px = SPAN_LANE_PX });
}

static void write_span(FILE *out, const struct thread_span *span, const struct lane *lane,
                       uint64_t first_ns, double window_ns)
{
    const char *state = span_state_name(span->state);
    double length_ns = (double)(span->end_ns - span->start_ns);
    markup_put(out,
               "<rect class=\"span %s\" x=\"%.2f%%\" width=\"%.2f%%\" y=\"%u\" height=\"14\">"
               "<title>%s for %.3f ms</title></rect>\n",
               state, 100 * (double)(span->start_ns - first_ns) / window_ns,
               MAX(0.15, 100 * length_ns / window_ns), lane->middle_px - 7, state, length_ns / 1e6);
}

void timeline_write_spans(FILE *out, const struct finding *finding)
{
    AUTO(lanes_free) struct lanes lanes = { 0 };
    VEC_EACH(step, &finding->steps)
        add_span_lane(&lanes, step->thread, step);
    VEC_EACH(place, &finding->threads)
        add_span_lane(&lanes, place->thread, place);
    uint64_t first_ns = UINT64_MAX, last_ns = 0;
    VEC_EACH(span, &finding->spans) {
        add_span_lane(&lanes, span->thread, NULL);
        first_ns = MIN(first_ns, span->start_ns);
        last_ns = MAX(last_ns, span->end_ns);
    }

    fputs("<div class=\"panel\"><div class=\"lanes\">", out);
    write_names(out, &lanes);
    markup_put(out, "<svg height=\"%u\">\n", lanes.height_px + AXIS_PX);
    /* Short spells of running matter most, so they go on top. */
    for (enum span_state state = SPAN_STATE_COUNT; state-- > 0;)
        VEC_EACH(span, &finding->spans)
            if (span->state == state && lane_of(&lanes, span->thread))
                write_span(out, span, lane_of(&lanes, span->thread), first_ns,
                           (double)MAX(last_ns - first_ns, 1));
    markup_put(out,
               "<text y=\"%u\">%.2f ms</text>"
               "<text x=\"100%%\" y=\"%u\" text-anchor=\"end\">%.2f ms</text></svg></div>\n",
               lanes.height_px + AXIS_PX - 4, (double)first_ns / 1e6, lanes.height_px + AXIS_PX - 4,
               (double)last_ns / 1e6);
    fputs("<div class=\"key\"><span><i class=\"running\"></i>running</span>"
          "<span><i class=\"waiting\"></i>waiting for a processor</span>"
          "<span><i class=\"blocked\"></i>blocked</span>"
          "<span><i class=\"held\"></i>held by racefuzz</span></div></div>\n",
          out);
}
