/* The file behind an image, for the rest of this folder only. */
#pragma once

#include "daemon/binary/elf_file.h"
#include "daemon/binary/go_table.h"
#include "daemon/binary/image.h"

const struct elf_file *image_file(const struct image *image);
const struct go_table *image_go_table(const struct image *image);
