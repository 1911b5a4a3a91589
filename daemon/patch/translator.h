/* Relocating all the code that a run reaches, with a probe at every site. It starts from addresses
 * really jumped to, so it needs no symbols and makes no guess about control flow. Code outside any
 * module, such as a JIT's, runs in place. */
#pragma once

#include "daemon/patch/space.h"

struct translator;

struct translator *translator_new(struct space *space);
void translator_free(struct translator *translator);

/* Where a relocated run goes for `address`. Its likely successors are relocated too. */
remote_addr translator_resolve(struct translator *translator, remote_addr address);

/* Appends the branch targets that runs have come up to since the last call, but never taken. */
void translator_take_frontier(struct translator *translator, address_list *frontier);
bool translator_has_run(const struct translator *translator, remote_addr address);
