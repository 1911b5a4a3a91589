/* Any bytes as a block of machine code: decoded both ways, then relocated. The first byte chooses
 * where the block is and how it is relocated. */
#include <assert.h>
#include <sys/mman.h>

#include "daemon/patch/relocate.h"

#define MAX_BLOCK 64
#define MAX_COPY_BYTES 256 /* of one instruction; cache_has_room() counts on about that */

enum choice { IS_NEAR = 1, IS_LINKED = 2, IS_LIVE = 4, HAS_PROBES = 8, NOTES_CALLS = 16 };

static void check_agreement(const uint8_t *bytes, size_t len, const struct insn *insn)
{
    struct insn quick;
    assert(insn->length >= 1 && insn->length <= MIN(len, INSN_MAX_LENGTH));
    assert(memcmp(insn->bytes, bytes, insn->length) == 0);
    assert(decode_outline(bytes, insn->length, insn->address, &quick));
    assert(quick.length == insn->length && quick.is_padding == insn->is_padding);
    assert(quick.flow == insn->flow || insn->flow == FLOW_UNMOVABLE);
    assert(!insn_is_direct_branch(insn) || quick.target == insn->target);
    assert(!decode_outline(bytes, insn->length - 1, insn->address, &quick));
}

/* What the relocator and the agent rely on. */
static void check_fields(const struct insn *insn)
{
    if (insn->is_rip_relative) {
        assert(insn->modrm_offset > 0 && insn->modrm_offset + 5 <= insn->length);
        assert(insn->spare_register != RF_RAX && insn->spare_register < RF_NO_REGISTER);
        assert(!((insn->written_registers | insn->site.operands) >> insn->spare_register & 1));
    }
    if (insn->is_site && insn->site.kind == RF_SITE_ACCESS)
        assert(insn->site.base <= RF_NO_REGISTER && insn->site.index <= RF_NO_REGISTER);
}

/* The copy must be whole instructions, from its first byte to its last. */
static void check_copy(const struct cache *cache, uint32_t start)
{
    uint32_t end = cache->used[CACHE_HOT];
    assert(end - start <= MAX_COPY_BYTES);
    struct insn insn;
    for (uint32_t at = start; at < end; at += insn.length)
        assert(decode_outline(cache->code + at, end - at, RF_CACHE + at, &insn));
}

static void link_to_start(void *cache, remote_addr target)
{
    (void)target;
    cache_emit_displacement(cache, RF_CACHE, 0);
}

static void *reserve(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    assert(memory != MAP_FAILED);
    return memory;
}

static void relocate_block(const struct insn *block, size_t len, unsigned choices)
{
    static uint8_t *code;
    static struct rf_shared *shared;
    code = code ?: reserve(RF_MODULES - RF_CACHE);
    shared = shared ?: reserve(sizeof *shared);
    AUTO(cache_free) struct cache cache;
    cache_init(&cache, code, shared,
               &(struct rf_entries){ .enter = RF_CACHE, .lookup = RF_CACHE, .jump = RF_CACHE });
    bool is_live = choices & IS_LIVE;
    cache.live_probe = is_live ? RF_CACHE : 0;
    struct relocator relocator = {
        .cache = &cache,
        .link = !is_live && (choices & IS_LINKED) ? link_to_start : NULL,
        .context = &cache,
        .notes_calls = !is_live && (choices & NOTES_CALLS),
    };
    for (size_t i = 0; i < len; i++) {
        if (block[i].flow == FLOW_UNMOVABLE)
            continue;
        uint32_t start = cache.used[CACHE_HOT];
        shared->sites[1] = block[i].site;
        relocate(&relocator, block + i, len - i, block[i].is_site && (choices & HAS_PROBES));
        check_copy(&cache, start);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len)
{
    if (len == 0)
        return 0;
    remote_addr base = bytes[0] & IS_NEAR ? RF_MODULES : 0x400000;
    struct insn block[MAX_BLOCK];
    size_t count = 0;
    for (size_t at = 1; count < MAX_BLOCK && decode(bytes + at, len - at, base + at, &block[count]);
         at += block[count++].length) {
        check_agreement(bytes + at, len - at, &block[count]);
        check_fields(&block[count]);
    }
    relocate_block(block, count, bytes[0]);
    return 0;
}
