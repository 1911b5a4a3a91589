#include "daemon/binary/image.h"

#include <ctype.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>

#include "daemon/binary/eh_frame.h"
#include "daemon/binary/image_file.h"
#include "daemon/binary/ownership.h"
#include "daemon/binary/symbol_table.h"
#include "schedules/base/memory.h"
#include "schedules/base/mix.h"

struct image {
    char *path;
    struct elf_file file;
    VEC(struct image_segment) segments;
    bool is_loader, is_runtime, is_static_program;
    struct go_table go;

    /* Each of the parts below is written once, under the lock, and then only read. */
    pthread_mutex_t lock;
    atomic_bool has_identity, has_functions, has_dynamic_symbols, has_all_symbols, has_owners;
    ownership owners;
    char *identity;
    struct eh_frame functions;
    struct symbol_table dynamic_symbols, all_symbols;
};

static void build_once(struct image *image, atomic_bool *done, void (*build)(struct image *))
{
    /* Acquire: pairs with the release below, so a reader that skips the lock sees the part. */
    if (atomic_load_explicit(done, memory_order_acquire))
        return;
    pthread_mutex_lock(&image->lock);
    if (!atomic_load_explicit(done, memory_order_relaxed)) {
        build(image);
        atomic_store_explicit(done, true, memory_order_release);
    }
    pthread_mutex_unlock(&image->lock);
}

static int compare_segments(const void *left, const void *right)
{
    const struct image_segment *a = left, *b = right;
    return COMPARE(a->address, b->address);
}

static bool read_segments(struct image *image, struct error *err)
{
    const struct elf_file *file = &image->file;
    for (size_t i = 0; i < file->segment_count; i++) {
        const Elf64_Phdr *header = &file->segments[i];
        if (header->p_type != PT_LOAD)
            continue;
        struct span contents = elf_file_segment_bytes(file, header);
        if (contents.len != header->p_filesz)
            return fail(err, "%s is truncated: it ends before segment %zu does", image->path, i);
        if (header->p_filesz > header->p_memsz || header->p_memsz > UINT64_MAX - header->p_vaddr)
            return fail(err, "%s is corrupt: segment %zu has an impossible size", image->path, i);
        struct image_segment segment = {
            .address = header->p_vaddr,
            .memory_size = header->p_memsz,
            .file_offset = header->p_offset,
            .file_size = header->p_filesz,
            .executable = header->p_flags & PF_X,
            .writable = header->p_flags & PF_W,
            .bytes = contents.len ? contents.bytes : file->all.bytes,
        };
        VEC_PUSH(&image->segments, segment);
    }
    if (!image->segments.len)
        return fail(err, "%s is corrupt: it has nothing to load", image->path);
    VEC_SORT(&image->segments, compare_segments);
    return true;
}

static const char *library_name(const struct image *image)
{
    const struct elf_file *file = &image->file;
    uint64_t offset = elf_file_dynamic(file, DT_SONAME);
    const char *soname =
        offset ? span_string(elf_file_at(file, elf_file_dynamic(file, DT_STRTAB)), offset) : NULL;
    return soname ? soname : image_name(image);
}

static bool is_runtime_library(const char *name)
{
    static const char *const prefixes[] = {
        "libc.so",     "libc.musl-",   "libm.so",      "libmvec.so",   "libpthread.so",
        "libdl.so",    "librt.so",     "libgcc_s.so",  "libatomic.so", "libstdc++.so",
        "libc++.so",   "libc++abi.so", "libunwind.so", "libasan.so",   "libtsan.so",
        "libubsan.so", "liblsan.so",   "libhwasan.so", "libclang_rt.", "libstd.so",
    };
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    /* Rust's has a hash in its name. */
    return strncmp(name, "libstd-", 7) == 0 && isxdigit((unsigned char)name[7]);
}

static void classify(struct image *image)
{
    const struct elf_file *file = &image->file;
    bool needs_loader = elf_file_segment(file, PT_INTERP) != NULL;
    const char *name = library_name(image);
    image->is_static_program = !needs_loader && (file->header->e_type == ET_EXEC ||
                                                 (elf_file_dynamic(file, DT_FLAGS_1) & DF_1_PIE));
    image->is_loader =
        !needs_loader && !image->is_static_program &&
        (strncmp(name, "ld-linux", 8) == 0 || strncmp(image_name(image), "ld-musl", 7) == 0);
    image->is_runtime = image->is_loader || is_runtime_library(name);
}

struct image *image_open(const char *path, struct error *err)
{
    struct image *image = must_alloc(1, sizeof *image);
    image->path = must_strdup(path);
    pthread_mutex_init(&image->lock, NULL);
    if (!elf_file_open(&image->file, path, err) || !read_segments(image, err)) {
        image_close(image);
        return NULL;
    }
    classify(image);
    image->go = go_table_find(&image->file);
    return image;
}

void image_close(struct image *image)
{
    if (!image)
        return;
    symbol_table_free(&image->all_symbols);
    symbol_table_free(&image->dynamic_symbols);
    eh_frame_free(&image->functions);
    VEC_FREE(&image->owners);
    free(image->identity);
    pthread_mutex_destroy(&image->lock);
    VEC_FREE(&image->segments);
    elf_file_close(&image->file);
    free(image->path);
    free(image);
}

const struct elf_file *image_file(const struct image *image)
{
    return &image->file;
}

const struct go_table *image_go_table(const struct image *image)
{
    return &image->go;
}

const char *image_path(const struct image *image)
{
    return image->path;
}

const char *image_name(const struct image *image)
{
    const char *slash = strrchr(image->path, '/');
    return slash ? slash + 1 : image->path;
}

static void build_identity(struct image *image)
{
    struct span id = elf_file_build_id(&image->file);
    if (id.len) {
        image->identity = span_hex(id);
        return;
    }
    uint64_t hash = 0;
    VEC_EACH(segment, &image->segments) {
        if (!segment->executable)
            continue;
        /* Some linkers put the ELF header in the code segment, and stripping rewrites it. */
        uint64_t skipped = segment->file_offset ? 0 : MIN(sizeof(Elf64_Ehdr), segment->file_size);
        hash = mix_bytes(hash, segment->bytes + skipped, segment->file_size - skipped);
    }
    image->identity = must_format("%016" PRIx64, hash);
}

const char *image_identity(const struct image *image)
{
    struct image *cache = (struct image *)image;
    build_once(cache, &cache->has_identity, build_identity);
    return image->identity;
}

bool image_is_position_independent(const struct image *image)
{
    return image->file.header->e_type == ET_DYN;
}

bool image_is_static_program(const struct image *image)
{
    return image->is_static_program;
}

bool image_is_runtime(const struct image *image)
{
    return image->is_runtime;
}

bool image_is_loader(const struct image *image)
{
    return image->is_loader;
}

static void build_owners(struct image *image)
{
    ownership_find(&image->owners, &image->file, &image->go, image->is_static_program);
}

enum code_owner image_code_owner(struct image *image, uint64_t address)
{
    if (image->is_runtime)
        return OWNER_LIBRARY;
    build_once(image, &image->has_owners, build_owners);
    return ownership_at(&image->owners, address);
}

const char *image_go_function(const struct image *image, uint64_t address, bool *is_assembly)
{
    struct go_function function;
    if (!go_table_function_at(&image->go, address, &function))
        return NULL;
    *is_assembly = function.is_assembly;
    return function.name;
}

const struct image_segment *image_segment(const struct image *image, unsigned index)
{
    return index < image->segments.len ? &image->segments.items[index] : NULL;
}

bool image_address_of_offset(const struct image *image, uint64_t offset, uint64_t *address)
{
    const uint64_t page = 4096;
    VEC_EACH(segment, &image->segments) {
        if (segment->executable && offset >= segment->file_offset / page * page &&
            offset < segment->file_offset + segment->file_size) {
            *address = segment->address + offset - segment->file_offset;
            return true;
        }
    }
    return false;
}

static void build_functions(struct image *image)
{
    eh_frame_index(&image->functions, &image->file);
}

bool image_function_bounds(struct image *image, uint64_t address, uint64_t *start, uint64_t *end)
{
    struct go_function function;
    if (go_table_function_at(&image->go, address, &function)) {
        *start = function.start;
        *end = function.end;
        return true;
    }
    build_once(image, &image->has_functions, build_functions);
    return eh_frame_bounds(&image->functions, address, start, end);
}

static void build_dynamic_symbols(struct image *image)
{
    image->dynamic_symbols = symbol_table_dynamic(&image->file);
    symbol_table_index(&image->dynamic_symbols);
}

static void build_all_symbols(struct image *image)
{
    image->all_symbols = symbol_table_full(&image->file);
    symbol_table_index(&image->all_symbols);
}

uint64_t image_symbol(struct image *image, const char *name)
{
    build_once(image, &image->has_dynamic_symbols, build_dynamic_symbols);
    const Elf64_Sym *symbol = symbol_table_find(&image->dynamic_symbols, name);
    if (!symbol) {
        build_once(image, &image->has_all_symbols, build_all_symbols);
        symbol = symbol_table_find(&image->all_symbols, name);
    }
    /* The value of an indirect function is its resolver, not the function. */
    return symbol && ELF64_ST_TYPE(symbol->st_info) != STT_GNU_IFUNC ? symbol->st_value : 0;
}
