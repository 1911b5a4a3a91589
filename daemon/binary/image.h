/* An ELF file as the engine needs it: identity, segments, function bounds and symbols. Opening one
 * reads only headers, so it takes microseconds; the rest is read when first asked for. Addresses
 * are the file's own, before any load bias. Safe to share between threads. */
#pragma once

#include <stdint.h>

#include "schedules/base/error.h"

struct image;

struct image_segment {
    uint64_t address, memory_size, file_offset, file_size;
    bool executable, writable;
    const uint8_t *bytes; /* file_size of them */
};

enum code_owner {
    OWNER_PROGRAM,
    OWNER_LIBRARY,   /* a runtime library, which works on the program's objects when called */
    OWNER_MACHINERY, /* a language's scheduler, allocator or collector, which keeps to its own */
};

/* Refuses, naming the cause, all but a whole x86-64 ELF program or library. */
MUST_USE struct image *image_open(const char *path, struct error *err);
void image_close(struct image *image);

/* Whether exec of `path` can work, with one clear line if not: missing, a directory, not
 * executable, empty, truncated, 32-bit, for another architecture, an object file, its loader
 * missing. A "#!" script is judged by its interpreter. */
MUST_USE bool image_check_program(const char *path, struct error *err);

const char *image_path(const struct image *image);
const char *image_name(const struct image *image); /* the base name */
/* Hex: the build id, or else a hash of the executable segments. */
const char *image_identity(const struct image *image);
bool image_is_position_independent(const struct image *image);
/* A program that needs no loader, position-independent or not. */
bool image_is_static_program(const struct image *image);
/* libc, libm, libpthread, the loader, libgcc_s, libstdc++, libc++, a sanitizer runtime, Rust's
 * libstd. */
bool image_is_runtime(const struct image *image);
bool image_is_loader(const struct image *image);
/* Also knows Go's runtime, and by their symbols a linked-in libc or sanitizer. */
enum code_owner image_code_owner(struct image *image, uint64_t address);
/* The name of the Go function there, or NULL. */
const char *image_go_function(const struct image *image, uint64_t address, bool *is_assembly);

/* The PT_LOAD segments in address order; NULL past the last. */
const struct image_segment *image_segment(const struct image *image, unsigned index);
/* Where an executable mapping of the file puts the byte at `offset`. */
bool image_address_of_offset(const struct image *image, uint64_t offset, uint64_t *address);

/* The bounds of the function around `address` according to the unwind tables, which stripping
 * keeps. */
bool image_function_bounds(struct image *image, uint64_t address, uint64_t *start, uint64_t *end);
/* The address of a defined function or object in this file's own symbol tables, or 0. */
uint64_t image_symbol(struct image *image, const char *name);
