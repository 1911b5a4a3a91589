#include "daemon/debug/registers.h"

#include <cpuid.h>

#include "daemon/trace/tracee.h"

#define USER_CS 0x33
#define USER_SS 0x2b
/* Offsets in an XSAVE area. */
#define TAGS_AT 4
#define MXCSR_AT 24
#define FEATURES_AT 464 /* in the part that is left to software; gdb looks for XCR0 there */
#define LEGACY_SIZE 416
#define IN_USE_AT 512
#define EMPTY_TAG 3U

enum { LEGACY = 0x3, AVX = 0x4, AVX512 = 0xe0 };

static const struct {
    unsigned bit, offset, size;
} components[] = { { 2, 576, 256 }, { 5, 1088, 64 }, { 6, 1152, 512 }, { 7, 1664, 1024 } };

/* `count` registers, numbered from `first` within `name` if that has a %u. */
struct bank {
    const char *name, *type;
    size_t size, stored; /* as gdb has it; as we do */
    size_t offset, stride;
    unsigned first, count;
};

#define GENERAL(name, type, size)                                                  \
    {                                                                              \
#name, type, size, size, offsetof(struct registers, general.name), 0, 0, 1 \
    }
#define VECTORS(name, type, size, offset, stride, first, count)                                    \
    {                                                                                              \
        name, type, size, size, offsetof(struct registers, vectors) + offset, stride, first, count \
    }
#define X87(name, offset, stored)                                                     \
    {                                                                                 \
        name, "int", 4, stored, offsetof(struct registers, vectors) + offset, 0, 0, 1 \
    }

/* clang-format off */
static const struct bank core_banks[] = {
    GENERAL(rax, "int64", 8), GENERAL(rbx, "int64", 8), GENERAL(rcx, "int64", 8),
    GENERAL(rdx, "int64", 8), GENERAL(rsi, "int64", 8), GENERAL(rdi, "int64", 8),
    GENERAL(rbp, "data_ptr", 8), GENERAL(rsp, "data_ptr", 8),
    GENERAL(r8, "int64", 8), GENERAL(r9, "int64", 8), GENERAL(r10, "int64", 8),
    GENERAL(r11, "int64", 8), GENERAL(r12, "int64", 8), GENERAL(r13, "int64", 8),
    GENERAL(r14, "int64", 8), GENERAL(r15, "int64", 8),
    GENERAL(rip, "code_ptr", 8), GENERAL(eflags, "eflags", 4),
    GENERAL(cs, "int32", 4), GENERAL(ss, "int32", 4), GENERAL(ds, "int32", 4),
    GENERAL(es, "int32", 4), GENERAL(fs, "int32", 4), GENERAL(gs, "int32", 4),
    VECTORS("st%u", "i387_ext", 10, 32, 16, 0, 8),
    X87("fctrl", 0, 2), X87("fstat", 2, 2),
    { "ftag", "int", 4, 4, offsetof(struct registers, x87_tags), 0, 0, 1 },
    X87("fiseg", 12, 4), X87("fioff", 8, 4), X87("foseg", 20, 4), X87("fooff", 16, 4),
    X87("fop", 6, 2), { 0 },
}, sse_banks[] = {
    VECTORS("xmm%u", "vec128", 16, 160, 16, 0, 16), X87("mxcsr", MXCSR_AT, 4), { 0 },
}, linux_banks[] = {
    GENERAL(orig_rax, "int", 8), { 0 },
}, segment_banks[] = {
    GENERAL(fs_base, "int", 8), GENERAL(gs_base, "int", 8), { 0 },
}, avx_banks[] = {
    VECTORS("ymm%uh", "uint128", 16, 576, 16, 0, 16), { 0 },
}, avx512_banks[] = {
    VECTORS("xmm%u", "vec128", 16, 1664, 64, 16, 16),
    VECTORS("ymm%uh", "uint128", 16, 1680, 64, 16, 16),
    VECTORS("k%u", "uint64", 8, 1088, 8, 0, 8),
    VECTORS("zmm%uh", "v2_int128", 32, 1152, 32, 0, 16),
    VECTORS("zmm%uh", "v2_int128", 32, 1696, 64, 16, 16), { 0 },
};

#define FLAG(name, bit) "<field name='" #name "' start='" #bit "' end='" #bit "'/>"
#define FLAGS_TYPE \
    "<flags id='eflags' size='4'>" FLAG(CF, 0) FLAG(PF, 2) FLAG(AF, 4) FLAG(ZF, 6) FLAG(SF, 7) \
    FLAG(TF, 8) FLAG(IF, 9) FLAG(DF, 10) FLAG(OF, 11) "</flags>"

#define LANES(count, name, type) \
    "<vector id='v" #count "_" #name "' type='" type "' count='" #count "'/>"
#define VIEW(name) "<field name='" #name "' type='" #name "'/>"
#define VECTOR_TYPES \
    LANES(4, float, "ieee_single") LANES(2, double, "ieee_double") LANES(16, int8, "int8") \
    LANES(8, int16, "int16") LANES(4, int32, "int32") LANES(2, int64, "int64") \
    LANES(2, int128, "uint128") \
    "<union id='vec128'>" VIEW(v4_float) VIEW(v2_double) VIEW(v16_int8) VIEW(v8_int16) \
    VIEW(v4_int32) VIEW(v2_int64) VIEW(uint128) "</union>"
/* clang-format on */

static const struct feature {
    const char *name, *types;
    uint64_t needs;
    const struct bank *banks;
} features[] = {
    { "core", FLAGS_TYPE, LEGACY, core_banks },
    { "sse", VECTOR_TYPES, LEGACY, sse_banks },
    { "linux", "", LEGACY, linux_banks },
    { "segments", "", LEGACY, segment_banks },
    { "avx", "", AVX, avx_banks },
    { "avx512", VECTOR_TYPES, AVX512, avx512_banks },
};

static uint64_t enabled_features(void)
{
    return LEGACY | (__builtin_cpu_supports("avx") ? AVX : 0) |
           (__builtin_cpu_supports("avx512f") ? AVX512 : 0);
}

size_t registers_vector_size(void)
{
    return enabled_features() & AVX512 ? REGISTERS_AVX512_SIZE : REGISTERS_AVX_SIZE;
}

struct user_regs_struct registers_from_agent(const struct rf_regs *regs, uint64_t fs_base)
{
    struct user_regs_struct general = { .rip = regs->rip,
                                        .eflags = regs->flags,
                                        .fs_base = fs_base,
                                        .cs = USER_CS,
                                        .ss = USER_SS,
                                        .orig_rax = -1ULL };
    for (unsigned i = 0; i < RF_NO_REGISTER; i++)
        *tracee_register(&general, i) = regs->r[i];
    return general;
}

struct rf_regs registers_for_agent(struct user_regs_struct general)
{
    struct rf_regs regs = { .rip = general.rip, .flags = general.eflags };
    for (unsigned i = 0; i < RF_NO_REGISTER; i++)
        regs.r[i] = *tracee_register(&general, i);
    return regs;
}

static size_t native_offset(size_t component)
{
    unsigned size, offset, unused;
    /* The first is in one place everywhere, and in a virtual machine cpuid is slow. */
    if (component == 0)
        return components[0].offset;
    __cpuid_count(0xd, components[component].bit, size, offset, unused, unused);
    return MIN(offset, REGISTERS_NATIVE_SIZE - components[component].size);
}

void registers_load_vectors(struct registers *registers, const uint8_t *native)
{
    uint64_t enabled = enabled_features();
    memset(registers->vectors, 0, sizeof registers->vectors);
    memcpy(registers->vectors, native, LEGACY_SIZE);
    memcpy(registers->vectors + FEATURES_AT, &enabled, sizeof enabled);
    memcpy(registers->vectors + IN_USE_AT, &enabled, sizeof enabled);
    for (size_t i = 0; i < COUNT_OF(components); i++)
        if ((enabled & native[IN_USE_AT]) >> components[i].bit & 1)
            memcpy(registers->vectors + components[i].offset, native + native_offset(i),
                   components[i].size);
    registers->x87_tags = 0;
    for (unsigned i = 0; i < 8; i++)
        registers->x87_tags |= native[TAGS_AT] >> i & 1 ? 0 : EMPTY_TAG << 2 * i;
}

void registers_store_vectors(const struct registers *registers, uint8_t *native)
{
    uint64_t enabled = enabled_features();
    memcpy(native, registers->vectors, LEGACY_SIZE);
    native[MXCSR_AT + 2] = native[MXCSR_AT + 3] = 0; /* reserved: loading them would fault */
    native[IN_USE_AT] = (uint8_t)enabled;
    for (size_t i = 0; i < COUNT_OF(components); i++)
        if (enabled >> components[i].bit & 1)
            memcpy(native + native_offset(i), registers->vectors + components[i].offset,
                   components[i].size);
    native[TAGS_AT] = 0;
    for (unsigned i = 0; i < 8; i++)
        native[TAGS_AT] |= ((registers->x87_tags >> 2 * i & EMPTY_TAG) != EMPTY_TAG) << i;
}

static const struct feature *feature_at(size_t index)
{
    bool exists = index < COUNT_OF(features) && (features[index].needs & enabled_features());
    return exists ? &features[index] : NULL;
}

void registers_describe(packet_text *text)
{
    packet_put_format(text, "<target><architecture>i386:x86-64</architecture>"
                            "<osabi>GNU/Linux</osabi>");
    const struct feature *feature;
    for (size_t index = 0; (feature = feature_at(index)); index++) {
        packet_put_format(text, "<feature name='org.gnu.gdb.i386.%s'>%s", feature->name,
                          feature->types);
        for (const struct bank *bank = feature->banks; bank->name; bank++) {
            for (unsigned i = 0; i < bank->count; i++) {
                AUTO_FREE char *name = must_format(bank->name, bank->first + i);
                packet_put_format(text, "<reg name='%s' bitsize='%zu' type='%s'/>", name,
                                  8 * bank->size, bank->type);
            }
        }
        packet_put_format(text, "</feature>");
    }
    packet_put_format(text, "</target>");
}

static const struct bank *find(uint64_t number, size_t *offset)
{
    const struct feature *feature;
    for (size_t index = 0; (feature = feature_at(index)); index++) {
        for (const struct bank *bank = feature->banks; bank->name; number -= bank++->count) {
            *offset = bank->offset + number * bank->stride;
            if (number < bank->count)
                return bank;
        }
    }
    return NULL;
}

bool registers_put(packet_text *text, const struct registers *registers, uint64_t number)
{
    size_t offset;
    const struct bank *bank = find(number, &offset);
    if (!bank)
        return false;
    packet_put_hex(text, (const uint8_t *)registers + offset, bank->stored);
    packet_put_hex(text, &(uint32_t){ 0 }, bank->size - bank->stored);
    return true;
}

bool registers_set(struct registers *registers, uint64_t number, const uint8_t *bytes, size_t len)
{
    size_t offset;
    const struct bank *bank = find(number, &offset);
    if (!bank || len != bank->size)
        return false;
    memcpy((uint8_t *)registers + offset, bytes, bank->stored);
    return true;
}
