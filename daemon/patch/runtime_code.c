#include "daemon/patch/runtime_code.h"

#include <string.h>

/* Go moves to the heap whatever another goroutine may reach, so a frame is private. So is the
 * goroutine's own record, which every function's stack check reads. */
static bool is_private_in_go(const struct rf_site *site)
{
    return site->kind == RF_SITE_ACCESS && !(site->access & RF_LOCKED) &&
           (site->base == RF_RSP || (site->base == RF_R14 && site->access == RF_READ));
}

static uint8_t go_flags(const char *function, enum code_owner owner, const struct rf_site *site)
{
    if (strcmp(function, "runtime.newproc1") == 0 && site->kind == RF_SITE_ACCESS &&
        site->access == RF_WRITE && site->base != RF_NO_REGISTER)
        return RF_GO_CODE | RF_GO_MACHINERY | RF_GO_SPAWNS;
    /* The word of this lock may be a channel's. All else that it touches is the thread's. */
    if ((site->access & RF_LOCKED) &&
        (strcmp(function, "runtime.lock2") == 0 || strcmp(function, "runtime.unlock2") == 0))
        return RF_GO_CODE | RF_GO_LOCKS;
    return RF_GO_CODE | (owner == OWNER_MACHINERY ? RF_GO_MACHINERY : 0);
}

void runtime_code_mark(struct image *image, uint64_t offset, struct insn *insn)
{
    struct rf_site *site = &insn->site;
    enum code_owner owner = image_code_owner(image, offset);
    if (owner != OWNER_PROGRAM)
        site->flags |= RF_SITE_IN_RUNTIME;
    bool is_assembly;
    const char *function = image_go_function(image, offset, &is_assembly);
    /* Assembly outside the runtime, as in the crypto packages, uses %r14 as it likes. */
    if (!function || (is_assembly && owner == OWNER_PROGRAM))
        return;
    if (is_private_in_go(site)) {
        insn->is_site = false;
        site->kind = RF_SITE_PLAIN;
    }
    site->go = go_flags(function, owner, site);
}
