#include "daemon/debug/view.h"

#include <fcntl.h>

void view_clear(struct view *view)
{
    VEC_EACH(process, &view->processes)
        VEC_FREE(&process->modules);
    VEC_EACH(thread, &view->threads)
        view_drop_edits(thread);
    view->processes.len = view->threads.len = 0;
}

void view_free(struct view *view)
{
    view_clear(view);
    VEC_FREE(&view->processes);
    VEC_FREE(&view->threads);
}

struct view_stop view_stop_at_failure(const struct view *view, const struct failure *failure,
                                      bool by_signal)
{
    struct view_stop stop = { .thread = view->threads.items->number };
    VEC_EACH(thread, &view->threads)
        if (failure->threads.len && thread->id == failure->threads.items->thread)
            stop.thread = thread->number;
    if (by_signal) {
        stop.signal.si_signo = (int)failure->ending.code;
        stop.signal.si_code = (int)failure->ending.detail;
        stop.signal.si_addr = (void *)failure->ending.address;
    }
    return stop;
}

struct view_thread *view_find(const struct view *view, uint64_t number)
{
    VEC_EACH(thread, &view->threads)
        if (thread->number == number)
            return thread;
    return NULL;
}

void view_registers(const struct view_thread *thread, struct registers *registers)
{
    if (thread->edited) {
        *registers = *thread->edited;
        return;
    }
    registers->general = thread->general;
    registers_load_vectors(registers, thread->vectors);
}

struct registers *view_edit(struct view_thread *thread)
{
    if (!thread->edited) {
        struct registers *registers = must_alloc(1, sizeof *registers);
        view_registers(thread, registers);
        thread->edited = registers;
    }
    return thread->edited;
}

void view_drop_edits(struct view_thread *thread)
{
    free(TAKE_PTR(thread->edited));
}

/* Returns whether any of the bytes are code. With `to`, copies those from the modules' files. */
static bool find_code(const struct view_process *process, remote_addr start, size_t len,
                      uint8_t *to)
{
    bool is_found = false;
    VEC_EACH(module, &process->modules) {
        const struct image_segment *segment;
        for (unsigned i = 0; (segment = image_segment(module->image, i)); i++) {
            remote_addr base = module->bias + segment->address;
            remote_addr low = MAX(base, start), high = MIN(base + segment->file_size, start + len);
            if (!segment->executable || segment->writable || low >= high)
                continue;
            if (to)
                memcpy(to + (low - start), segment->bytes + (low - base), high - low);
            is_found = true;
        }
    }
    return is_found;
}

bool view_is_code(const struct view_process *process, remote_addr start, size_t len)
{
    return find_code(process, start, len, NULL);
}

bool view_has_module_at(const struct view_process *process, remote_addr address)
{
    const struct image_segment *segment;
    VEC_EACH(module, &process->modules)
        for (unsigned i = 0; (segment = image_segment(module->image, i)); i++)
            if (address - module->bias - segment->address < segment->memory_size)
                return true;
    return false;
}

size_t view_read(const struct view_process *process, remote_addr from, void *to, size_t len)
{
    size_t done = tracee_read(process->tracee, from, to, len) ? len : 0;
    while (done < len) {
        size_t part = MIN(len - done, RF_PAGE - (from + done) % RF_PAGE);
        if (!tracee_read(process->tracee, from + done, (uint8_t *)to + done, part))
            break;
        done += part;
    }
    find_code(process, from, done, to);
    return done;
}

const Elf64_Phdr *view_program_header(const struct view_module *module, uint32_t type)
{
    const struct image_segment *first = image_segment(module->image, 0);
    const Elf64_Ehdr *file = (const void *)first->bytes;
    if (first->file_offset || first->file_size < sizeof *file ||
        file->e_phoff % _Alignof(Elf64_Phdr) || file->e_phoff > first->file_size ||
        file->e_phnum > (first->file_size - file->e_phoff) / sizeof(Elf64_Phdr))
        return NULL;
    const Elf64_Phdr *headers = (const void *)(first->bytes + file->e_phoff);
    for (size_t i = 0; i < file->e_phnum; i++)
        if (headers[i].p_type == type)
            return &headers[i];
    return NULL;
}

/* It follows the environment's pointers, of which unsetenv() may have left several null. */
static bool read_from_stack(const struct view_process *process, struct view_auxiliary *vector)
{
    uint64_t word;
    remote_addr at = process->first_sp;
    do {
        at += sizeof word;
        if (!tracee_read(process->tracee, at, &word, sizeof word))
            return false;
    } while (word == 0 || word >= RF_PAGE);
    return tracee_read(process->tracee, at, vector->items, sizeof vector->items);
}

static bool read_from_kernel(const struct view_process *process, struct view_auxiliary *vector)
{
    struct error ignored;
    AUTO_CLOSE int fd = tracee_open(process->tracee, "auxv", O_RDONLY, &ignored);
    return fd >= 0 && read(fd, vector->items, sizeof vector->items) > 0;
}

struct view_auxiliary view_auxiliary(const struct view_process *process)
{
    struct view_auxiliary vector = { 0 };
    if (!(process->first_sp ? read_from_stack : read_from_kernel)(process, &vector))
        return vector;
    while (vector.count < VIEW_MAX_AUXILIARY && vector.items[vector.count++].a_type != AT_NULL)
        continue;
    return vector;
}

uint64_t view_auxiliary_value(const struct view_process *process, uint64_t type)
{
    struct view_auxiliary vector = view_auxiliary(process);
    for (size_t i = 0; i < vector.count; i++)
        if (vector.items[i].a_type == type)
            return vector.items[i].a_un.a_val;
    return 0;
}
