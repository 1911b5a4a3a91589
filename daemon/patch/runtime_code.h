/* What a site's place in a language's runtime, or in Go code, means for probing it. */
#pragma once

#include "daemon/binary/image.h"
#include "daemon/patch/decode.h"

/* `offset` is the instruction's address in the file. */
void runtime_code_mark(struct image *image, uint64_t offset, struct insn *insn);
