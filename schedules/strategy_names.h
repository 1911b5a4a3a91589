/* The names that --strategy accepts. */
#pragma once

#include <stddef.h>

/* NULL past the last. */
const char *strategy_name(size_t index);
