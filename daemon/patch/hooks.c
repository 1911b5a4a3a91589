#include "daemon/patch/hooks.h"

#include "daemon/patch/outline.h"

static const struct {
    const char *name;
    enum rf_site_kind kind;
} allocator[] = {
    { "__libc_malloc", RF_SITE_MALLOC },          { "__libc_free", RF_SITE_FREE },
    { "__libc_calloc", RF_SITE_CALLOC },          { "__libc_realloc", RF_SITE_REALLOC },
    { "__libc_memalign", RF_SITE_MEMALIGN },      { "aligned_alloc", RF_SITE_MEMALIGN },
    { "posix_memalign", RF_SITE_POSIX_MEMALIGN }, { "malloc_usable_size", RF_SITE_USABLE_SIZE },
};

/* Other allocators export these names too, but have more ways in and out than the agent knows. */
static bool has_glibc_allocator(struct image *image)
{
    if (image_is_static_program(image))
        return image_symbol(image, "_int_malloc");
    return image_is_runtime(image) && image_symbol(image, "gnu_get_libc_version");
}

static void find_allocator(struct module *module)
{
    if (!has_glibc_allocator(module->image))
        return;
    for (size_t i = 0; i < COUNT_OF(allocator); i++) {
        uint64_t offset = image_symbol(module->image, allocator[i].name);
        if (offset)
            VEC_PUSH(&module->hooks, (struct hook){ offset, allocator[i].kind });
    }
}

static void confirm_random(struct module *module, const struct image_segment *segment,
                           uint64_t opcode_at)
{
    AUTO_VEC outline function = { 0 };
    outline_function(&function, module->image, opcode_at);
    const struct outline_entry *entry = outline_find(&function, opcode_at);
    struct insn insn;
    if (entry &&
        decode(segment->bytes + (entry->address - segment->address), entry->length, entry->address,
               &insn) &&
        insn.is_site && insn.site.kind == RF_SITE_RDRAND)
        VEC_PUSH(&module->hooks, (struct hook){ entry->address, RF_SITE_RDRAND });
}

/* rdrand and rdseed are 0f c7 with a ModRM byte from f0. Such bytes are rare. */
static void find_random(struct module *module, const struct image_segment *segment)
{
    const uint8_t *end = segment->bytes + segment->file_size;
    for (const uint8_t *at = segment->bytes + 1;
         at + 1 < end && (at = memchr(at, 0xc7, (size_t)(end - 1 - at))); at++)
        if (at[-1] == 0x0f && at[1] >= 0xf0)
            confirm_random(module, segment, segment->address + (uint64_t)(at - segment->bytes));
}

void hooks_find(struct module *module)
{
    find_allocator(module);
    if (module->hooks.len && !image_is_static_program(module->image))
        return; /* glibc itself has none */
    const struct image_segment *segment;
    for (unsigned i = 0; (segment = image_segment(module->image, i)); i++)
        if (segment->executable)
            find_random(module, segment);
}
