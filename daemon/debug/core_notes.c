#include "daemon/debug/core_notes.h"

#include <stdio.h>
#include <sys/procfs.h>

static void put_padded(packet_text *notes, const void *bytes, size_t len)
{
    packet_put(notes, bytes, len);
    packet_put(notes, &(uint32_t){ 0 }, -len % sizeof(uint32_t));
}

static void put_note(packet_text *notes, uint32_t type, const void *bytes, size_t len)
{
    const char *owner = type == NT_X86_XSTATE ? "LINUX" : "CORE";
    Elf64_Nhdr header = { (uint32_t)strlen(owner) + 1, (uint32_t)len, type };
    packet_put(notes, &header, sizeof header);
    put_padded(notes, owner, header.n_namesz);
    put_padded(notes, bytes, len);
}

static void put_thread(packet_text *notes, const struct view_thread *thread, int signal)
{
    struct registers registers;
    prstatus_t status;
    view_registers(thread, &registers);
    memset(&status, 0, sizeof status);
    status.pr_info.si_signo = status.pr_cursig = (short)signal;
    status.pr_pid = (pid_t)thread->number;
    status.pr_fpvalid = true;
    memcpy(status.pr_reg, &registers.general, sizeof status.pr_reg);
    put_note(notes, NT_PRSTATUS, &status, sizeof status);
    put_note(notes, NT_FPREGSET, registers.vectors, sizeof(struct user_fpregs_struct));
    put_note(notes, NT_X86_XSTATE, registers.vectors, registers_vector_size());
}

static void put_process(packet_text *notes, const struct view *view, size_t index)
{
    const struct view_process *process = &view->processes.items[index];
    prpsinfo_t info;
    memset(&info, 0, sizeof info);
    VEC_EACH(thread, &view->threads)
        if (thread->process == index && !info.pr_pid)
            info.pr_pid = (pid_t)thread->process_number;
    snprintf(info.pr_fname, sizeof info.pr_fname, "%s", image_name(process->modules.items->image));
    snprintf(info.pr_psargs, sizeof info.pr_psargs, "%s",
             image_path(process->modules.items->image));
    put_note(notes, NT_PRPSINFO, &info, sizeof info);
    struct view_auxiliary vector = view_auxiliary(process);
    put_note(notes, NT_AUXV, vector.items, vector.count * sizeof *vector.items);
}

/* /proc writes a newline in a path as \012. */
static void put_path(packet_text *names, const char *path)
{
    for (const char *newline; (newline = strstr(path, "\\012")); path = newline + 4)
        packet_put_format(names, "%.*s\n", (int)(newline - path), path);
    packet_put(names, path, strlen(path) + 1);
}

static void put_files(packet_text *notes, const struct mappings *mappings)
{
    AUTO_VEC packet_text note = { 0 }, names = { 0 };
    uint64_t head[] = { 0, RF_PAGE }; /* how many; the unit of offsets */
    packet_put(&note, head, sizeof head);
    VEC_EACH(mapping, &mappings->list) {
        if (*mapping->path != '/' || strstr(mapping->path, " (deleted)"))
            continue;
        uint64_t row[] = { mapping->start, mapping->end, mapping->file_offset / RF_PAGE };
        packet_put(&note, row, sizeof row);
        put_path(&names, mapping->path);
        head[0]++;
    }
    memcpy(note.items, head, sizeof head);
    packet_put(&note, names.items, names.len);
    put_note(notes, NT_FILE, note.items, note.len);
}

void core_notes_write(packet_text *notes, const struct view *view, const struct view_stop *stop,
                      const struct mappings *mappings)
{
    const struct view_thread *first = view_find(view, stop->thread);
    put_thread(notes, first, stop->signal.si_signo);
    put_note(notes, NT_SIGINFO, &stop->signal, sizeof stop->signal);
    put_process(notes, view, first->process);
    put_files(notes, mappings);
    VEC_EACH(thread, &view->threads)
        if (thread != first && thread->process == first->process)
            put_thread(notes, thread, stop->signal.si_signo);
}
