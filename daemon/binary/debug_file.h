/* Finds the separate debug file of an image, in the places that gdb looks. */
#pragma once

#include "daemon/binary/image_file.h"

#define DEBUG_FILE_ROOT "/usr/lib/debug"

/* By build id under `root`, then by .gnu_debuglink. A file from another build is passed over. */
bool debug_file_open(struct elf_file *debug, const struct image *image, const char *root);
