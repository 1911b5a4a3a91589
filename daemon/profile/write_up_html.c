/* The flame graph is plain positioned boxes, so it shows without the script, which adds zooming and
 * searching. */
#include "daemon/profile/flame.h"
#include "daemon/profile/write_up.h"
#include "daemon/report/markup.h"
#include "daemon/report/text.h"

#define ROW_PIXELS 19
#define THINNEST_SHARE 2e-4 /* a fifth of a pixel, until it is zoomed */
#define MAX_BOXES 30000
#define SHADES 5

/* clang-format off */
static const char style[] =
    ":root{--own:28;--light:76%;--vivid:92%}"
    "@media (prefers-color-scheme:dark){:root{--light:31%;--vivid:62%}}\n"
    ".flame{position:relative;overflow:hidden auto;max-height:80vh}.flame.waits{--own:215}\n"
    ".flame div{position:absolute;height:18px;overflow:hidden;white-space:nowrap;"
    "text-overflow:ellipsis;text-indent:4px;font:12px/18px var(--mono);cursor:pointer;"
    "border-radius:2px;box-shadow:inset -1px 0 var(--page);"
    "background:hsl(calc(var(--own) + (var(--shade) - 2)*7) var(--vivid) var(--light))}\n"
    ".flame .library{background:hsl(215 10% calc(var(--light) + var(--shade)*2%))}\n"
    ".flame .inlined{font-style:italic}.flame .above{opacity:.55}\n"
    ".flame .found{background:hsl(290 var(--vivid) var(--light))}\n"
    ".flame div:hover{outline:1px solid var(--text);outline-offset:-1px}\n"
    ".bar{display:flex;gap:12px;align-items:center;margin-bottom:8px}\n"
    ".bar span{flex:1;overflow:hidden;white-space:nowrap;text-overflow:ellipsis}\n"
    ".bar input{font:inherit;width:min(14em,40%);padding:2px 8px;color:inherit;"
    "background:var(--panel);border:1px solid var(--line);border-radius:6px}\n"
    "td{overflow-wrap:normal;vertical-align:baseline}th.number,th:empty{width:1%}\n";

static const char script[] =
    "for (const graph of document.querySelectorAll('.flame')) {\n"
    "  const [label, search] = graph.previousElementSibling.children, hint = label.textContent;\n"
    "  const boxes = [...graph.children].map(node => ({ node, left: parseFloat(node.style.left),\n"
    "    width: parseFloat(node.style.width), top: parseFloat(node.style.top) }));\n"
    "  let resting = hint;\n"
    "  graph.onmouseover = event => label.textContent = event.target.title || resting;\n"
    "  graph.onmouseleave = () => label.textContent = resting;\n"
    "  graph.onclick = event => {\n"
    "    const focus = boxes.find(box => box.node === event.target) ?? boxes[0];\n"
    "    const holds = (a, b) => Math.abs(b.left + b.width / 2 - a.left - a.width / 2) < a.width / 2;\n"
    "    for (const box of boxes) {\n"
    "      const isAbove = box.top < focus.top, style = box.node.style;\n"
    "      box.node.hidden = isAbove ? !holds(box, focus) : !holds(focus, box);\n"
    "      box.node.classList.toggle('above', isAbove);\n"
    "      style.left = (isAbove ? 0 : 100 * (box.left - focus.left) / focus.width) + '%';\n"
    "      style.width = (isAbove ? 100 : 100 * box.width / focus.width) + '%';\n"
    "    }\n"
    "  };\n"
    "  search.oninput = () => {\n"
    "    const wanted = search.value.toLowerCase();\n"
    "    let share = 0, end = 0;\n"
    "    for (const box of boxes) {\n"
    "      const isFound = wanted !== '' && box.node.textContent.toLowerCase().includes(wanted);\n"
    "      box.node.classList.toggle('found', isFound);\n"
    "      if (isFound && box.left + box.width / 2 > end)\n"
    "        share += box.width, end = box.left + box.width;\n"
    "    }\n"
    "    label.textContent = resting = wanted ? `${share.toFixed(1)}% matches` : hint;\n"
    "  };\n"
    "}\n";
/* clang-format on */

static bool is_drawn(const flame *tree, const struct flame_node *node, double thinnest)
{
    return (double)node->total >= thinnest * (double)tree->items[0].total;
}

static size_t count_boxes(const flame *tree, double thinnest, uint32_t *deepest)
{
    size_t count = *deepest = 0;
    VEC_EACH(node, tree) {
        if (is_drawn(tree, node, thinnest)) {
            count++;
            *deepest = MAX(*deepest, node->depth);
        }
    }
    return count;
}

static void draw_box(FILE *out, const flame *tree, const struct flame_node *node,
                     enum flame_measure measure)
{
    const struct frame *frame = node->frame;
    double whole = (double)tree->items[0].total, share = 100 * (double)node->total / whole;
    AUTO_FREE char *amount = measure == FLAME_INSTRUCTIONS
                                 ? must_format("%s instructions", text_count(node->total).text)
                                 : must_format("%.1f ms", (double)node->total / 1e6);
    AUTO_FREE char *label = write_up_short_name(node->name);
    const char *source = !frame ? NULL : frame->file ? basename(frame->file) : frame->module;
    markup_put(out,
               "<div class=\"%s %s\" style=\"left:%.5f%%;width:%.5f%%;top:%upx;--shade:%u\" "
               "title=\"%.1f%%, %s: %s%s%s%s\">%s</div>\n",
               !frame || frame->runtime ? "library" : "", frame && frame->inlined ? "inlined" : "",
               100 * (double)node->left / whole, share, node->depth * ROW_PIXELS,
               (unsigned)(atlas_key(0, node->name) % SHADES), share, amount, node->name,
               frame && frame->inlined ? " (inlined)" : "", source ? " in " : "", source, label);
}

static void draw_graph(FILE *out, const struct write_up *write_up, enum flame_measure measure)
{
    static const char *const headings[] = {
        [FLAME_RUNNING] = "Time on a processor",
        [FLAME_BLOCKED] = "Time blocked",
        [FLAME_INSTRUCTIONS] = "Instructions executed",
    };
    AUTO_VEC flame tree = { 0 };
    flame_build(&tree, &write_up->profile, write_up->atlas, measure);
    if (!tree.items[0].total)
        return;
    double thinnest = THINNEST_SHARE;
    uint32_t deepest;
    while (count_boxes(&tree, thinnest, &deepest) > MAX_BOXES)
        thinnest *= 2;
    markup_put(
        out,
        "<h2>%s</h2>\n<div class=\"bar\"><span class=\"faint\">Click a frame to zoom. Grey is "
        "a runtime library or the kernel; italic is inlined.</span>"
        "<input type=\"search\" placeholder=\"Search\" aria-label=\"Search\"></div>\n"
        "<div class=\"flame %s\" style=\"height:%upx\">\n",
        headings[measure], measure == FLAME_BLOCKED ? "waits" : "", (deepest + 1) * ROW_PIXELS);
    VEC_EACH(node, &tree)
        if (is_drawn(&tree, node, thinnest))
            draw_box(out, &tree, node, measure);
    fputs("</div>\n", out);
}

void write_up_write_html(FILE *out, const struct write_up *write_up)
{
    AUTO_FREE char *title = write_up_title(write_up);
    AUTO_FREE char *summary = write_up_summary(write_up);
    markup_page_begin(out, &(struct markup_page){ title, style, script });
    markup_put(out, "<h1>%s</h1>\n<p class=\"faint\">%s</p>\n", title, summary);
    VEC_EACH(note, &write_up->notes)
        markup_put(out, "<p class=\"panel warn\">%s</p>\n", *note);
    draw_graph(out, write_up, write_up->is_counted ? FLAME_INSTRUCTIONS : FLAME_RUNNING);
    draw_graph(out, write_up, FLAME_BLOCKED);
    for (size_t i = 0; i < WRITE_UP_SHEETS; i++) {
        AUTO(sheet_free) struct sheet sheet = { 0 };
        write_up_sheet(write_up, i, &sheet);
        sheet_write_html(out, &sheet);
    }
    markup_page_end(out);
}
