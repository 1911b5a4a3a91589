/* LLVM's text sample profile, for `clang -fprofile-sample-use`: how often each line ran, by its
 * distance from the start of its function, nested as it was inlined. Samples are first turned into
 * estimates of how often each block ran, in proportion only. */
#pragma once

#include <stdio.h>

#include "daemon/profile/atlas.h"

struct llvm_profile;

/* NULL if no code that ran has DWARF, other than a runtime library's. */
struct llvm_profile *llvm_profile_make(const struct profile *profile, struct atlas *atlas);
void llvm_profile_write(FILE *out, const struct llvm_profile *llvm);
/* For AUTO(llvm_profile_cleanup). */
void llvm_profile_cleanup(struct llvm_profile **llvm);
