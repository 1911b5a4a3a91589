#include "daemon/debug/core.h"

#include <fcntl.h>

#include "daemon/debug/core_notes.h"
#include "daemon/debug/unstored.h"
#include "daemon/report/text.h"
#include "daemon/trace/pagemap.h"

#define CHUNK_SIZE (1 << 20)
/* A shorter run of untouched pages is written out, to spare a segment. */
#define FIRST_GAP (4 * RF_PAGE)
/* Another process may have filled any part of shared memory, so all of it is read up to this size.
 */
#define MAX_WHOLE_SHARED ((uint64_t)1 << 28)

typedef VEC(Elf64_Phdr) segment_list;

struct contents {
    struct mappings mappings;
    page_runs pages;
    segment_list segments; /* the notes first */
    packet_text notes;
    struct unstored unstored;
};

static void contents_free(struct contents *contents)
{
    mappings_free(&contents->mappings);
    VEC_FREE(&contents->pages);
    VEC_FREE(&contents->segments);
    VEC_FREE(&contents->notes);
    unstored_free(&contents->unstored);
}

static bool is_programs_own(const struct view_process *process, const struct mapping *mapping)
{
    if ((mapping->start >= RF_BASE && mapping->start < RF_MODULES) ||
        (mapping->start >= RF_MODULES_END && mapping->start < RF_BULK_END))
        return false;
    /* Under the serial engine the kernel's stack and vDSO are not used. */
    if (*mapping->path == '[' && process->first_sp)
        return strncmp(mapping->path, "[anon", strlen("[anon")) == 0;
    return strncmp(mapping->path, "[v", strlen("[v")) != 0 || strcmp(mapping->path, "[vdso]") == 0;
}

static bool find_pages_of(const struct mapping *mapping, int pagemap, page_runs *pages,
                          struct error *err)
{
    remote_addr start = mapping->start, end = mapping->end;
    bool is_file = *mapping->path == '/';
    if (mapping->is_shared &&
        (mapping->is_shared_writable || strstr(mapping->path, " (deleted)")) &&
        end - start > MAX_WHOLE_SHARED)
        return pagemap_scan(pagemap, start, end, pages, err);
    if (mapping->is_shared_writable || strcmp(mapping->path, "[vdso]") == 0 ||
        (is_file && strstr(mapping->path, " (deleted)") && end - start <= MAX_WHOLE_SHARED)) {
        VEC_PUSH(pages, (struct page_run){ start, end });
        return true;
    }
    /* A module's first page has its build id, by which a debugger checks the file. */
    if (is_file && mapping->file_offset == 0) {
        VEC_PUSH(pages, (struct page_run){ start, start + RF_PAGE });
        start += RF_PAGE;
    }
    return pagemap_find_private(pagemap, start, end, pages, err);
}

static bool find_pages(struct contents *contents, const struct view_process *process,
                       struct error *err)
{
    struct mappings *mappings = &contents->mappings;
    AUTO_CLOSE int pagemap = tracee_open(process->tracee, "pagemap", O_RDONLY, err);
    if (pagemap < 0 || !mappings_read(mappings, process->tracee, err))
        return false;
    size_t kept = 0;
    VEC_EACH(mapping, &mappings->list) {
        if (!mapping->is_readable || !is_programs_own(process, mapping))
            continue;
        AUTO_VEC page_runs pages = { 0 };
        if (!find_pages_of(mapping, pagemap, &pages, err))
            return false;
        VEC_EACH(run, &pages)
            VEC_PUSH(&contents->pages, *run);
        mappings->list.items[kept++] = *mapping;
    }
    mappings->list.len = kept;
    return true;
}

/* A segment is some pages, and then a gap that reads as the mapped file or as zeros. */
static void cut_into_segments(struct contents *contents, uint64_t least_gap)
{
    segment_list *segments = &contents->segments;
    size_t next = 0;
    segments->len = 0;
    VEC_PUSH(segments, (Elf64_Phdr){ .p_type = PT_NOTE, .p_filesz = contents->notes.len });
    VEC_EACH(mapping, &contents->mappings.list) {
        bool is_writable = mapping->is_private_writable || mapping->is_shared_writable;
        Elf64_Phdr last = { .p_type = PT_LOAD,
                            .p_flags = PF_R | (is_writable ? PF_W : 0) |
                                       (mapping->is_executable ? PF_X : 0),
                            .p_vaddr = mapping->start,
                            .p_align = RF_PAGE };
        for (; next < contents->pages.len && contents->pages.items[next].start < mapping->end;
             next++) {
            struct page_run run = contents->pages.items[next];
            if (run.start - last.p_vaddr - last.p_filesz >= least_gap) {
                last.p_memsz = run.start - last.p_vaddr;
                VEC_PUSH(segments, last);
                last.p_vaddr = run.start;
            }
            last.p_filesz = run.end - last.p_vaddr;
        }
        last.p_memsz = mapping->end - last.p_vaddr;
        VEC_PUSH(segments, last);
    }
}

static bool plan_segments(struct contents *contents, struct error *err)
{
    if (contents->mappings.list.len + 1 >= PN_XNUM)
        return fail(err, "the program has more than %d mappings", PN_XNUM - 2);
    cut_into_segments(contents, FIRST_GAP);
    for (uint64_t gap = 2 * FIRST_GAP; contents->segments.len >= PN_XNUM; gap *= 2)
        cut_into_segments(contents, gap);
    uint64_t offset = sizeof(Elf64_Ehdr) + contents->segments.len * sizeof(Elf64_Phdr);
    VEC_EACH(segment, &contents->segments) {
        segment->p_offset = offset;
        offset += segment->p_filesz;
        offset += -offset % RF_PAGE;
    }
    return true;
}

static void write_head(FILE *out, const struct contents *contents)
{
    static const char zeros[RF_PAGE];
    Elf64_Ehdr header = {
        .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
        .e_type = ET_CORE,
        .e_machine = EM_X86_64,
        .e_version = EV_CURRENT,
        .e_phoff = sizeof header,
        .e_ehsize = sizeof header,
        .e_phentsize = sizeof(Elf64_Phdr),
        .e_phnum = (uint16_t)contents->segments.len,
    };
    fwrite(&header, sizeof header, 1, out);
    fwrite(contents->segments.items, sizeof(Elf64_Phdr), contents->segments.len, out);
    fwrite(contents->notes.items, 1, contents->notes.len, out);
    fwrite(zeros, 1, -(contents->segments.items->p_offset + contents->notes.len) % RF_PAGE, out);
}

/* Each chunk is read with a margin, so that a variable is found where it straddles two. */
static void write_segment(FILE *out, const Elf64_Phdr *segment, const struct view_process *process,
                          const struct unstored *unstored, char *buffer)
{
    for (uint64_t done = 0; done < segment->p_filesz && !ferror(out); done += CHUNK_SIZE) {
        uint64_t start = done - MIN(done, unstored->longest);
        uint64_t len = MIN(segment->p_filesz, done + CHUNK_SIZE + unstored->longest) - start;
        size_t got = view_read(process, segment->p_vaddr + start, buffer, len);
        memset(buffer + got, 0, len - got); /* past the end of a mapped file */
        unstored_blank(unstored, buffer, got);
        fwrite(buffer + (done - start), 1, MIN(segment->p_filesz - done, CHUNK_SIZE), out);
    }
}

static void tell_how_to_open(const struct debug_wishes *wishes, const struct view_process *process)
{
    AUTO_FREE char *program = text_shell_quote(image_path(process->modules.items->image));
    AUTO_FREE char *core = text_shell_quote(wishes->core->is_stdout ? "FILE" : wishes->core->path);
    terminal_line(wishes->status, STYLE_PLAIN, "wrote a core file; open it with: gdb %s -c %s",
                  program, core);
    terminal_flush(wishes->status);
}

void core_say_none(const struct debug_wishes *wishes)
{
    terminal_line(wishes->status, STYLE_WARNING, "nothing failed, so no core file was written");
    terminal_flush(wishes->status);
}

bool core_write(const struct debug_wishes *wishes, const struct target *target,
                const struct view *view, const struct view_stop *stop, struct error *err)
{
    const struct view_process *process =
        &view->processes.items[view_find(view, stop->thread)->process];
    AUTO(contents_free) struct contents contents = { 0 };
    if (!find_pages(&contents, process, err))
        return fail_while(err, "making a core file");
    core_notes_write(&contents.notes, view, stop, &contents.mappings);
    unstored_collect(&contents.unstored, target, process->tracee);
    unstored_blank(&contents.unstored, contents.notes.items, contents.notes.len); /* in registers */
    FILE *out = plan_segments(&contents, err) ? output_file_begin(wishes->core, err) : NULL;
    if (!out)
        return false;
    write_head(out, &contents);
    AUTO_FREE char *buffer = must_alloc(CHUNK_SIZE + 2 * contents.unstored.longest, 1);
    for (size_t i = 1; i < contents.segments.len; i++)
        write_segment(out, &contents.segments.items[i], process, &contents.unstored, buffer);
    if (!output_file_finish(wishes->core, err))
        return false;
    tell_how_to_open(wishes, process);
    return true;
}
