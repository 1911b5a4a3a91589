#include "daemon/report/source.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "daemon/os.h"
#include "daemon/report/source_access.h"
#include "daemon/report/text.h"

#define MAX_MARKS 8
#define CONTEXT_LINES 1
#define MAX_FILE_BYTES (32 << 20) /* the SQLite amalgamation has 9 MB */
#define MAX_LINE_BYTES 1024
#define GUTTER 12
#define MIN_LINE_WIDTH 40

struct marks {
    const struct frame *frames[MAX_MARKS];
    size_t len;
};

/* How far `line` of `file` is from the nearest mark. */
static uint32_t distance(const struct marks *marks, const char *file, uint32_t line)
{
    uint32_t nearest = UINT32_MAX;
    for (size_t i = 0; i < marks->len; i++) {
        const struct frame *mark = marks->frames[i];
        if (strcmp(mark->file, file) == 0)
            nearest = MIN(nearest, MAX(line, mark->line) - MIN(line, mark->line));
    }
    return nearest;
}

static void add_mark(struct marks *marks, const struct place *place)
{
    const struct frame *frame = call_stack_own_frame(&place->stack);
    if (marks->len < MAX_MARKS && frame && frame->file && frame->line &&
        distance(marks, frame->file, frame->line) > 0)
        marks->frames[marks->len++] = frame;
}

static struct marks marks_of(const struct finding *finding)
{
    struct marks marks = { 0 };
    if (finding->threads.len > 0)
        add_mark(&marks, &finding->threads.items[0]);
    VEC_EACH(slowdown, &finding->slowdowns) {
        add_mark(&marks, &slowdown->held);
        if (slowdown->was_overtaken)
            add_mark(&marks, &slowdown->overtaken_by);
    }
    VEC_EACH(step, &finding->steps)
        add_mark(&marks, step);
    if (finding->kind == FAILURE_DEADLOCK || finding->kind == FAILURE_HANG)
        VEC_EACH(thread, &finding->threads)
            add_mark(&marks, thread);
    return marks;
}

static struct marks marks_in(const struct marks *marks, const char *file)
{
    struct marks own = { 0 };
    for (size_t i = 0; i < marks->len; i++)
        if (strcmp(marks->frames[i]->file, file) == 0)
            own.frames[own.len++] = marks->frames[i];
    return own;
}

static char *read_bytes(const char *path, size_t *len)
{
    /* Merely opening a device can act on it, so look first. */
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
        return NULL;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    size_t size = MIN(status.st_size, MAX_FILE_BYTES);
    char *bytes = must_alloc(size, 1);
    ssize_t got = read(fd, bytes, size);
    *len = MAX(got, 0);
    return bytes;
}

static void read_lines(struct source_file *file, const struct marks *marks, uint32_t context)
{
    size_t len = 0;
    AUTO_FREE char *bytes = read_bytes(file->path, &len);
    for (size_t at = 0, number = 1; at < len; number++) {
        const char *line = bytes + at, *newline = memchr(line, '\n', len - at);
        size_t line_len = newline ? (size_t)(newline - line) : len - at;
        at += line_len + 1;
        uint32_t away = distance(marks, file->name, number);
        if (away <= context)
            VEC_PUSH(&file->lines,
                     (struct source_line){ number, away == 0,
                                           text_from_line(line, MIN(line_len, MAX_LINE_BYTES)) });
    }
}

source_list source_read(const struct finding *finding, uint32_t context)
{
    source_list files = { 0 };
    struct marks marks = marks_of(finding);
    for (size_t i = 0; i < marks.len; i++) {
        struct source_file file = { .name = marks.frames[i]->file };
        struct marks own = marks_in(&marks, file.name);
        if (own.frames[0] == marks.frames[i])
            file.path = source_access_path(finding, own.frames, own.len);
        if (file.path)
            read_lines(&file, &marks, context);
        if (file.lines.len)
            VEC_PUSH(&files, file);
        else
            free(file.path);
    }
    return files;
}

void source_list_free(source_list *files)
{
    VEC_EACH(file, files) {
        VEC_EACH(line, &file->lines)
            free(line->text);
        VEC_FREE(&file->lines);
        free(file->path);
    }
    VEC_FREE(files);
}

static void print_line(struct terminal *out, const struct source_line *line)
{
    size_t room = MAX(out->columns, GUTTER + MIN_LINE_WIDTH) - GUTTER;
    AUTO_FREE char *shown = text_clip(line->text, room);
    terminal_line(out, line->is_marked ? STYLE_PLAIN : STYLE_FAINT, "  %c %5u |%s%s",
                  line->is_marked ? '>' : ' ', line->number, *shown ? " " : "", shown);
}

void source_print(struct terminal *out, const struct finding *finding)
{
    AUTO(source_list_free) source_list files = source_read(finding, CONTEXT_LINES);
    VEC_EACH(file, &files) {
        terminal_newline(out);
        terminal_line(out, STYLE_STRONG, "  %s", file->path);
        VEC_EACH(line, &file->lines) {
            if (line > file->lines.items && line->number > line[-1].number + 1)
                terminal_line(out, STYLE_FAINT, "      ...");
            print_line(out, line);
        }
    }
}
