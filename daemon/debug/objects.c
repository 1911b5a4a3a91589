#include "daemon/debug/objects.h"

#include "daemon/report/text.h"
#include "schedules/base/map.h"
#include "schedules/thread_name.h"

/* gdb takes a module's number for the address of its link map, but never looks there. */
#define PROGRAM_NUMBER 1

static void put_xml_text(packet_text *text, const char *value)
{
    for (const unsigned char *at = (const unsigned char *)value; *at; at++) {
        if (*at < ' ' || strchr("<>&'\"", *at))
            packet_put_format(text, "&#%d;", *at);
        else
            packet_put(text, at, 1);
    }
}

/* XML has no way to say other control characters, or bytes that are not UTF-8. */
static void put_path(packet_text *text, const char *path)
{
    AUTO_FREE char *plain = must_strdup(path);
    for (char *at = plain; (at = strpbrk(at, "\t\n\r"));)
        *at = ' ';
    AUTO_FREE char *escaped = text_escape(plain);
    put_xml_text(text, strcmp(escaped, plain) == 0 ? path : escaped);
}

/* Its state, after its process if there are several, and any name that the program gave it. */
static char *describe_thread(const struct view *view, const struct view_thread *thread)
{
    const char *program = image_name(view->processes.items[thread->process].modules.items->image);
    /* A thread that nobody has named has the start of its program's name. */
    bool is_named = strncmp(thread->name, program, strlen(thread->name)) != 0;
    AUTO_FREE char *process =
        view->processes.len > 1 ? must_format("%s[%u]: ", program, thread->process_number) : NULL;
    AUTO_FREE char *state = view->describe(view->context, thread);
    AUTO_FREE char *whole = must_format("%s%s%s%s", process ?: "", is_named ? thread->name : "",
                                        is_named ? ": " : "", state);
    return text_escape(whole);
}

static void write_threads(packet_text *text, const struct view *view)
{
    packet_put_format(text, "<threads>");
    VEC_EACH(thread, &view->threads) {
        AUTO_FREE char *shown = describe_thread(view, thread);
        packet_put_format(text, "<thread id='%x' name='%s'>", thread->number,
                          thread_name_of(thread->id).text);
        put_xml_text(text, shown);
        packet_put_format(text, "</thread>");
    }
    packet_put_format(text, "</threads>");
}

static uint64_t number_of(const struct view *view, const struct view_module *module)
{
    return module->image == view->program
               ? PROGRAM_NUMBER
               : module->bias + image_segment(module->image, 0)->address + RF_PAGE;
}

const struct view_module *objects_find_module(const struct view *view,
                                              const struct view_process *process, uint64_t number)
{
    VEC_EACH(module, &process->modules)
        if (number_of(view, module) == (number ?: PROGRAM_NUMBER))
            return module;
    return NULL;
}

static void write_libraries(packet_text *text, const struct view *view)
{
    AUTO(map_free) struct map listed = { 0 };
    *map_slot(&listed, PROGRAM_NUMBER) = true;
    packet_put_format(text, "<library-list-svr4 version='1.0' main-lm='%#x'>", PROGRAM_NUMBER);
    VEC_EACH(process, &view->processes) {
        VEC_EACH(module, &process->modules) {
            if ((*map_slot(&listed, number_of(view, module)))++)
                continue;
            const Elf64_Phdr *dynamic = view_program_header(module, PT_DYNAMIC);
            packet_put_format(text, "<library name='");
            put_path(text, image_path(module->image));
            packet_put_format(text, "' lm='%#lx' l_addr='%#lx' l_ld='%#lx' lmid='0'/>",
                              number_of(view, module), module->bias,
                              dynamic ? module->bias + dynamic->p_vaddr : 0);
        }
    }
    packet_put_format(text, "</library-list-svr4>");
}

static void write_auxiliary(packet_text *text, const struct view *view)
{
    VEC_EACH(process, &view->processes) {
        if (process->modules.items->image == view->program) {
            struct view_auxiliary vector = view_auxiliary(process);
            packet_put(text, vector.items, vector.count * sizeof *vector.items);
            return;
        }
    }
}

bool objects_write(packet_text *text, const char *name, const struct view *view,
                   const struct view_stop *stop)
{
    if (strcmp(name, "features") == 0)
        registers_describe(text);
    else if (strcmp(name, "threads") == 0)
        write_threads(text, view);
    else if (strcmp(name, "libraries-svr4") == 0)
        write_libraries(text, view);
    else if (strcmp(name, "auxv") == 0)
        write_auxiliary(text, view);
    else if (strcmp(name, "exec-file") == 0)
        packet_put_format(text, "%s", view->program ? image_path(view->program) : "");
    else if (strcmp(name, "siginfo") == 0)
        packet_put(text, &stop->signal, sizeof stop->signal);
    else
        return false;
    return true;
}
