#include "daemon/binary/symbol_table.h"

#include "schedules/base/memory.h"
#include "schedules/base/mix.h"

enum {
    VERSION_HIDDEN = 0x8000,
    /* Mangled names run to kilobytes, and hashing them whole would read all of a huge string
     * table. The price is longer chains for names that begin alike. */
    HASHED_PREFIX_LEN = 24,
};

static struct symbol_table make_table(struct span symbols, struct span names)
{
    symbols = span_aligned(symbols, _Alignof(Elf64_Sym));
    if (!names.len || names.bytes[names.len - 1] != '\0')
        return (struct symbol_table){ 0 };
    return (struct symbol_table){
        .symbols = (const Elf64_Sym *)symbols.bytes,
        .count = (uint32_t)MIN(symbols.len / sizeof(Elf64_Sym), INT32_MAX),
        .names = names,
    };
}

struct symbol_table symbol_table_full(const struct elf_file *file)
{
    const Elf64_Shdr *section = elf_file_section(file, ".symtab");
    if (!section || section->sh_link >= file->section_count)
        return (struct symbol_table){ 0 };
    return make_table(elf_file_section_bytes(file, section),
                      elf_file_section_bytes(file, &file->sections[section->sh_link]));
}

static struct span dynamic_table(const struct elf_file *file, int64_t tag, size_t alignment)
{
    uint64_t address = elf_file_dynamic(file, tag);
    return address ? span_aligned(elf_file_at(file, address), alignment) : (struct span){ 0 };
}

/* A GNU hash table is four header words, a Bloom filter, the buckets, and a chain word for each
 * hashed symbol. The last symbol ends the chain that starts last, and an odd word marks an end. */
static uint64_t count_by_gnu_hash(struct span table)
{
    const uint32_t *words = (const uint32_t *)table.bytes;
    size_t len = table.len / sizeof *words;
    if (len < 4)
        return 0;
    uint64_t first_hashed = words[1];
    uint64_t buckets = 4 + 2 * (uint64_t)words[2];
    uint64_t chains = buckets + words[0];
    uint64_t last = 0;
    for (uint64_t i = buckets; i < chains && i < len; i++)
        last = MAX(last, words[i]);
    if (last < first_hashed)
        return first_hashed;
    for (; chains + last - first_hashed < len; last++)
        if (words[chains + last - first_hashed] & 1)
            return last + 1;
    return 0;
}

static uint64_t count_dynamic_symbols(const struct elf_file *file)
{
    const Elf64_Shdr *section = elf_file_section(file, ".dynsym");
    if (section)
        return section->sh_size / sizeof(Elf64_Sym);
    struct span hash = dynamic_table(file, DT_HASH, 4);
    if (hash.len >= 2 * sizeof(uint32_t))
        return ((const uint32_t *)hash.bytes)[1];
    return count_by_gnu_hash(dynamic_table(file, DT_GNU_HASH, 4));
}

struct symbol_table symbol_table_dynamic(const struct elf_file *file)
{
    uint64_t count = count_dynamic_symbols(file);
    struct symbol_table table = make_table(
        span_part(dynamic_table(file, DT_SYMTAB, 1), 0, count * sizeof(Elf64_Sym)),
        span_part(dynamic_table(file, DT_STRTAB, 1), 0, elf_file_dynamic(file, DT_STRSZ)));
    struct span versions = span_part(dynamic_table(file, DT_VERSYM, 2), 0, count * 2);
    table.versions = (const uint16_t *)versions.bytes;
    return table;
}

void symbol_table_free(struct symbol_table *table)
{
    free(table->buckets);
    free(table->next);
    *table = (struct symbol_table){ 0 };
}

bool symbol_table_is_defined(const struct symbol_table *table, uint32_t index)
{
    const Elf64_Sym *symbol = &table->symbols[index];
    unsigned type = ELF64_ST_TYPE(symbol->st_info);
    return symbol->st_shndx != SHN_UNDEF && symbol->st_shndx != SHN_ABS && symbol->st_name &&
           symbol->st_name < table->names.len &&
           (type == STT_FUNC || type == STT_OBJECT || type == STT_NOTYPE || type == STT_GNU_IFUNC);
}

const char *symbol_table_name(const struct symbol_table *table, uint32_t index)
{
    return (const char *)table->names.bytes + table->symbols[index].st_name;
}

bool symbol_table_is_old_version(const struct symbol_table *table, uint32_t index)
{
    if (table->versions)
        return table->versions[index] & VERSION_HIDDEN;
    const char *at = strchr(symbol_table_name(table, index), '@');
    return at && at[1] != '@';
}

static uint32_t bucket_of(const struct symbol_table *table, const char *name)
{
    size_t len = strnlen(name, HASHED_PREFIX_LEN);
    const char *version = memchr(name, '@', len);
    return mix_bytes(0, name, version ? (size_t)(version - name) : len) & table->bucket_mask;
}

void symbol_table_index(struct symbol_table *table)
{
    table->bucket_mask = UINT32_MAX >> __builtin_clz(table->count / 8 + 1);
    table->buckets = must_alloc((size_t)table->bucket_mask + 1, sizeof *table->buckets);
    table->next = must_alloc(table->count, sizeof *table->next);
    for (uint32_t i = 1; i < table->count; i++) {
        if (!symbol_table_is_defined(table, i))
            continue;
        uint32_t *bucket = &table->buckets[bucket_of(table, symbol_table_name(table, i))];
        table->next[i] = *bucket;
        *bucket = i;
    }
}

const Elf64_Sym *symbol_table_find(const struct symbol_table *table, const char *name)
{
    size_t len = strlen(name);
    const Elf64_Sym *local = NULL;
    for (uint32_t i = table->buckets[bucket_of(table, name)]; i; i = table->next[i]) {
        const char *found = symbol_table_name(table, i);
        if (strncmp(found, name, len) != 0 || (found[len] && found[len] != '@') ||
            symbol_table_is_old_version(table, i))
            continue;
        if (ELF64_ST_BIND(table->symbols[i].st_info) != STB_LOCAL)
            return &table->symbols[i];
        local = &table->symbols[i];
    }
    return local;
}
