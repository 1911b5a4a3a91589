#include "daemon/debug/tls.h"

#include <link.h>

#define MAX_LINKS 65536
#define DTV_ENTRY_SIZE 16 /* in glibc's dynamic thread vector */

static uint64_t word_at(const struct view_process *process, remote_addr address)
{
    uint64_t word;
    return tracee_read(process->tracee, address, &word, sizeof word) ? word : 0;
}

static remote_addr find_symbol(const struct view_process *process, const char *name)
{
    VEC_EACH(module, &process->modules) {
        uint64_t address = image_is_runtime(module->image) ? image_symbol(module->image, name) : 0;
        if (address)
            return module->bias + address;
    }
    return 0;
}

/* The program's block ends at the thread pointer, as the x86-64 ABI has it. */
static remote_addr block_of_program(const Elf64_Phdr *header, uint64_t fs_base)
{
    uint64_t alignment = header->p_align ?: 1;
    return fs_base - header->p_memsz - (-(header->p_vaddr + header->p_memsz) & (alignment - 1));
}

/* glibc describes its link map's private fields to debuggers: bits, count and offset. */
static uint64_t module_number(const struct view_process *process, const struct view_module *module)
{
    uint32_t field[3];
    if (!tracee_read(process->tracee, find_symbol(process, "_thread_db_link_map_l_tls_modid"),
                     field, sizeof field))
        return 0;
    remote_addr link =
        word_at(process, find_symbol(process, "_r_debug") + offsetof(struct r_debug, r_map));
    for (int i = 0; link && i < MAX_LINKS; i++) {
        if (word_at(process, link + offsetof(struct link_map, l_addr)) == module->bias)
            return word_at(process, link + field[2]);
        link = word_at(process, link + offsetof(struct link_map, l_next));
    }
    return 0;
}

remote_addr tls_block(const struct view_process *process, const struct view_module *module,
                      uint64_t fs_base)
{
    const Elf64_Phdr *header = view_program_header(module, PT_TLS);
    if (!header || !fs_base)
        return 0;
    if (module->image == process->modules.items[0].image)
        return block_of_program(header, fs_base);
    uint64_t number = module_number(process, module);
    remote_addr vector = word_at(process, fs_base + sizeof(void *));
    if (!number || number > word_at(process, vector - DTV_ENTRY_SIZE))
        return 0;
    remote_addr block = word_at(process, vector + number * DTV_ENTRY_SIZE);
    return block == UINT64_MAX ? 0 : block;
}
