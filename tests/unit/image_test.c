#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <link.h>

#include "daemon/os.h"
#include "schedules/base/mix.h"
#include "tests/unit/binary_fixture.h"

static int build_programs(void **state)
{
    return enter_scratch_folder(state) ||
           !shell_succeeds("gcc -O1 -c \"$FIXTURES/stacks.c\" -fPIE -o object.o && "
                           "gcc object.o -pie -o pie && gcc object.o -static -o static");
}

static void patch(const char *path, off_t offset, const void *bytes, size_t len)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY);
    assert_int_equal(pwrite(fd, bytes, len, offset), len);
}

static void drop_section_headers(const char *path)
{
    patch(path, offsetof(Elf64_Ehdr, e_shoff), &(uint64_t){ 0 }, sizeof(uint64_t));
}

static void assert_refused(const char *path, const char *cause)
{
    struct error err;
    assert_false(image_check_program(path, &err));
    if (!strstr(err.text, cause) || !strstr(err.text, path) || strchr(err.text, '\n'))
        fail_msg("expected \"%s\" in: %s", cause, err.text);
}

static const struct link_map *loaded(const char *soname)
{
    struct link_map *map = NULL;
    assert_int_equal(dlinfo(dlopen(soname, RTLD_NOW | RTLD_NOLOAD), RTLD_DI_LINKMAP, &map), 0);
    return map;
}

static void kinds_of_program_are_told_apart(void **state)
{
    (void)state;
    must_run("gcc object.o -no-pie -o libc-test && gcc object.o -static-pie -o static-pie");
    const struct {
        const char *path;
        bool is_pie, is_static, is_runtime, is_loader;
    } cases[] = {
        { "./pie", true, false, false, false },
        { "./libc-test", false, false, false, false },
        { "./static", false, true, false, false },
        { "./static-pie", true, true, false, false },
        { loaded(LIBC_SO)->l_name, true, false, true, false },
        { loaded(LD_SO)->l_name, true, false, true, true },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        struct image *image = must_open_image(cases[i].path);
        assert_true(image_check_program(cases[i].path, &err));
        assert_string_equal(image_name(image), strrchr(cases[i].path, '/') + 1);
        assert_int_equal(image_is_position_independent(image), cases[i].is_pie);
        assert_int_equal(image_is_static_program(image), cases[i].is_static);
        assert_int_equal(image_is_runtime(image), cases[i].is_runtime);
        assert_int_equal(image_is_loader(image), cases[i].is_loader);
        image_close(image);
    }
}

static void code_segments_hold_the_loaded_bytes(void **state)
{
    (void)state;
    const struct link_map *libc = loaded(LIBC_SO);
    struct image *image = must_open_image(libc->l_name);
    const struct image_segment *code = image_segment(image, 0);
    for (unsigned i = 1; !code->executable; i++)
        code = image_segment(image, i);
    assert_false(code->writable);
    assert_memory_equal(code->bytes, (void *)(libc->l_addr + code->address), code->file_size);
    assert_null(image_segment(image, 100));
    image_close(image);
}

static char *identity_of(const char *path)
{
    struct image *image = must_open_image(path);
    char *identity = must_strdup(image_identity(image));
    image_close(image);
    return identity;
}

static void identity_is_the_build_id_or_follows_the_code(void **state)
{
    (void)state;
    must_run("gcc object.o -Wl,--build-id=0x0123456789abcdef -o named && "
             "gcc object.o -Wl,--build-id=none,-z,noseparate-code -o a && strip a -o a-stripped && "
             "gcc -O0 \"$FIXTURES/stacks.c\" -Wl,--build-id=none,-z,noseparate-code -o b");
    AUTO_FREE char *named = identity_of("named");
    AUTO_FREE char *a = identity_of("a");
    AUTO_FREE char *stripped = identity_of("a-stripped");
    AUTO_FREE char *b = identity_of("b");
    assert_string_equal(named, "0123456789abcdef");
    assert_string_equal(a, stripped);
    assert_string_not_equal(a, b);
}

static void symbols_are_the_ones_the_loader_binds(void **state)
{
    (void)state;
    const struct link_map *libc = loaded(LIBC_SO);
    void *handle = dlopen(LIBC_SO, RTLD_NOW | RTLD_NOLOAD);
    AUTO_FREE char *copy = must_format("cp '%s' bare-libc", libc->l_name);
    must_run(copy);
    drop_section_headers("bare-libc");
    const char *paths[] = { libc->l_name, "bare-libc" };
    /* The last two have an old version at another address. */
    const char *names[] = { "malloc", "free", "pthread_cond_wait", "realpath" };
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        struct image *image = must_open_image(paths[i]);
        for (size_t j = 0; j < COUNT_OF(names); j++)
            assert_ptr_equal(libc->l_addr + image_symbol(image, names[j]), dlsym(handle, names[j]));
        assert_int_equal(image_symbol(image, "memcpy"), 0); /* indirect */
        assert_int_equal(image_symbol(image, "errno"), 0);  /* thread-local */
        assert_int_equal(image_symbol(image, "mallo"), 0);
        image_close(image);
    }
}

static void local_symbols_are_found_and_undefined_ones_are_not(void **state)
{
    (void)state;
    must_run("gcc object.o -shared -Wl,-Bsymbolic,--hash-style=gnu -o gnu-hash.so");
    drop_section_headers("gnu-hash.so");
    struct image *program = must_open_image("pie");
    struct image *library = must_open_image("gnu-hash.so");
    assert_int_not_equal(image_symbol(program, "on_signal"), 0);
    assert_int_equal(image_symbol(program, "abort"), 0);
    const char *exported[] = { "outer", "main", "table", "grid", "pool", "sink", "recurse" };
    for (size_t i = 0; i < COUNT_OF(exported); i++)
        assert_int_not_equal(image_symbol(library, exported[i]), 0);
    image_close(library);
    image_close(program);
}

static void assert_bounds_survive_stripping(const char *path)
{
    AUTO_FREE char *strip = must_format("strip %s -o stripped && cp stripped bare", path);
    must_run(strip);
    drop_section_headers("bare");
    struct image *original = must_open_image(path);
    uint64_t outer = image_symbol(original, "outer"), next = image_symbol(original, "call_null");
    const char *copies[] = { path, "stripped", "bare" };
    for (size_t i = 0; i < COUNT_OF(copies); i++) {
        struct image *image = must_open_image(copies[i]);
        uint64_t start, end;
        for (uint64_t address = outer; address < next; address++) {
            assert_true(image_function_bounds(image, address, &start, &end));
            assert_int_equal(start, outer);
            assert_int_equal(end, next); /* -O1 does not pad functions */
        }
        assert_false(image_function_bounds(image, 1, &start, &end));
        assert_false(image_function_bounds(image, image_symbol(original, "pool"), &start, &end));
        image_close(image);
    }
    image_close(original);
}

static void function_bounds_survive_stripping(void **state)
{
    (void)state;
    must_run("gcc object.o -static -Wl,--no-eh-frame-hdr -o no-search-table");
    assert_bounds_survive_stripping("pie");
    assert_bounds_survive_stripping("no-search-table");
}

static void unusable_programs_are_refused_by_cause(void **state)
{
    (void)state;
    must_run("mkdir folder && mkfifo pipe && : >empty && echo words >text && "
             "head -c 3000 pie >short && cp pie 32-bit && cp pie arm && "
             "gcc object.o -Wl,-dynamic-linker,/no/such/loader -o no-loader && "
             "gcc object.o -shared -Wl,-Bsymbolic -o library && "
             "chmod +x empty text short object.o && cp pie plain && chmod -x plain");
    patch("32-bit", EI_CLASS, &(uint8_t){ ELFCLASS32 }, 1);
    patch("arm", offsetof(Elf64_Ehdr, e_machine), &(uint16_t){ EM_AARCH64 }, 2);
    assert_refused("missing", "No such file");
    assert_refused("folder", "a directory");
    assert_refused("pipe", "not a regular file");
    assert_refused("plain", "not executable");
    assert_refused("empty", "is empty");
    assert_refused("text", "not an ELF program");
    assert_refused("short", "truncated");
    assert_refused("32-bit", "a 32-bit program");
    assert_refused("arm", "AArch64");
    assert_refused("object.o", "object file");
    assert_refused("library", "shared library");
    assert_refused("no-loader", "/no/such/loader");
}

static void scripts_are_judged_by_their_interpreter(void **state)
{
    (void)state;
    must_run("echo '#! /bin/sh -e' >good && echo '#!/no/such/shell' >bad && echo '#!' >blank && "
             "echo '#!./loop' >loop && printf '#!/bin/sh\\r\\n' >dos && "
             "chmod +x good bad blank loop dos");
    struct error err;
    assert_true(image_check_program("good", &err));
    assert_refused("bad", "/no/such/shell");
    assert_refused("blank", "no interpreter");
    assert_refused("loop", "too many");
    assert_refused("dos", "line endings");
}

static void every_truncation_is_refused(void **state)
{
    (void)state;
    must_run("cp pie cut");
    AUTO_CLOSE int fd = open("cut", O_WRONLY);
    for (off_t len = lseek(fd, 0, SEEK_END) - 1; len > 0; len -= len > 128 ? 61 : 1) {
        struct error err;
        assert_int_equal(ftruncate(fd, len), 0);
        assert_null(image_open("cut", &err));
        assert_non_null(strstr(err.text, "truncated"));
    }
}

static void use_everything(const char *path)
{
    struct error err;
    struct image *image = image_open(path, &err);
    if (image_check_program(path, &err))
        assert_non_null(image);
    if (!image)
        return;
    assert_non_null(image_identity(image));
    uint64_t start, end;
    for (uint64_t address = 0x1000; address < 0x1400; address += 32)
        if (image_function_bounds(image, address, &start, &end))
            assert_in_range(address, start, end - 1);
    image_symbol(image, "outer");
    image_close(image);
}

static void corrupt_files_never_crash(void **state)
{
    (void)state;
    must_run("cp pie corrupt");
    AUTO_CLOSE int fd = open("corrupt", O_RDWR);
    static uint8_t original[1 << 16], damaged[sizeof original];
    size_t len = (size_t)read(fd, original, sizeof original);
    uint64_t seed = 1;
    for (int round = 0; round < 2000; round++) {
        memcpy(damaged, original, len);
        for (int i = 0; i < 40; i++)
            damaged[mix_below(&seed, i ? len : 1024)] = (uint8_t)mix_next(&seed);
        assert_int_equal(pwrite(fd, damaged, len, 0), len);
        use_everything("corrupt");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kinds_of_program_are_told_apart),
        cmocka_unit_test(code_segments_hold_the_loaded_bytes),
        cmocka_unit_test(identity_is_the_build_id_or_follows_the_code),
        cmocka_unit_test(symbols_are_the_ones_the_loader_binds),
        cmocka_unit_test(local_symbols_are_found_and_undefined_ones_are_not),
        cmocka_unit_test(function_bounds_survive_stripping),
        cmocka_unit_test(unusable_programs_are_refused_by_cause),
        cmocka_unit_test(scripts_are_judged_by_their_interpreter),
        cmocka_unit_test(every_truncation_is_refused),
        cmocka_unit_test(corrupt_files_never_crash),
    };
    return cmocka_run_group_tests(tests, build_programs, remove_scratch_folder);
}
