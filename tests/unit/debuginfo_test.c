#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "daemon/binary/debug_file.h"
#include "daemon/binary/debuginfo.h"
#include "daemon/binary/demangle.h"
#include "schedules/base/mix.h"
#include "tests/unit/binary_fixture.h"

/* A fixture, built as ./program and stopped at its fatal signal. */
struct crash {
    pid_t pid;
    int memory_fd;
    VEC(struct image *) images;
    struct image *program;
    uint64_t program_bias;
    struct dwarf_registers registers;
    struct debuginfo *info;
    call_stack stack;
};

static bool read_memory(void *context, remote_addr from, void *to, size_t len)
{
    const struct crash *crash = context;
    return pread(crash->memory_fd, to, len, (off_t)from) == (ssize_t)len;
}

static void unwind(struct crash *crash)
{
    call_stack_free(&crash->stack);
    const struct memory_reader memory = { crash, read_memory };
    debuginfo_unwind(crash->info, &crash->registers, &memory, &crash->stack);
}

static void add_modules(struct crash *crash)
{
    AUTO_FREE char *maps_path = must_format("/proc/%d/maps", crash->pid);
    FILE *maps = fopen(maps_path, "r");
    assert_non_null(maps);
    const char *last_path = "";
    for (char line[4096]; fgets(line, sizeof line, maps);) {
        line[strcspn(line, "\n")] = '\0';
        const char *path = strchr(line, '/');
        /* A file's first mapping gives its bias. */
        if (!path || !strstr(line, "p 00000000 ") || strcmp(path, last_path) == 0)
            continue;
        struct image *image = *VEC_PUSH(&crash->images, must_open_image(path));
        last_path = image_path(image);
        uint64_t bias = strtoull(line, NULL, 16) - image_segment(image, 0)->address;
        debuginfo_add_module(crash->info, image, bias);
        if (strcmp(image_name(image), "program") == 0) {
            crash->program = image;
            crash->program_bias = bias;
        }
    }
    (void)fclose(maps);
}

static void run_until_fatal_signal(struct crash *crash, const char *how)
{
    crash->pid = fork();
    assert_true(crash->pid >= 0);
    if (crash->pid == 0) {
        ptrace(PTRACE_TRACEME, 0, NULL, NULL);
        execl("./program", "program", how, NULL);
        _exit(127);
    }
    int fatal = strstr(how, "handled") ? SIGABRT : SIGSEGV;
    for (int status;;) {
        assert_int_equal(waitpid(crash->pid, &status, 0), crash->pid);
        if (!WIFSTOPPED(status))
            crash->pid = 0;
        assert_true(WIFSTOPPED(status));
        long signal = WSTOPSIG(status);
        if (signal == fatal)
            return;
        ptrace(PTRACE_SETOPTIONS, crash->pid, NULL, PTRACE_O_EXITKILL);
        ptrace(PTRACE_CONT, crash->pid, NULL, signal == SIGTRAP ? 0 : signal);
    }
}

static int end_crash(void **state)
{
    struct crash *crash = TAKE_PTR(*state);
    if (!crash)
        return 0;
    if (crash->pid > 0) {
        kill(crash->pid, SIGKILL);
        waitpid(crash->pid, NULL, 0);
    }
    cleanup_close(&crash->memory_fd);
    call_stack_free(&crash->stack);
    debuginfo_free(crash->info);
    VEC_EACH(image, &crash->images)
        image_close(*image);
    VEC_FREE(&crash->images);
    free(crash);
    return 0;
}

/* `build` may be NULL, to run the last program again. */
static struct crash *crash_of(void **state, const char *build, const char *how)
{
    end_crash(state);
    if (build)
        must_run(build);
    struct crash *crash = *state = must_alloc(1, sizeof *crash);
    crash->memory_fd = -1;
    run_until_fatal_signal(crash, how);
    struct user_regs_struct r;
    assert_int_equal(ptrace(PTRACE_GETREGS, crash->pid, NULL, &r), 0);
    crash->registers =
        (struct dwarf_registers){ { r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8,
                                    r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rip } };
    AUTO_FREE char *memory_path = must_format("/proc/%d/mem", crash->pid);
    crash->memory_fd = open(memory_path, O_RDONLY | O_CLOEXEC);
    crash->info = debuginfo_new();
    add_modules(crash);
    unwind(crash);
    return crash;
}

static struct crash *crash_of_c(void **state, const char *compiler, const char *how)
{
    print_message("%s\n", compiler);
    /* A relative source path, which the compile directory must complete. */
    AUTO_FREE char *build =
        must_format("cp \"$FIXTURES/stacks.c\" . && %s ./stacks.c -o program", compiler);
    return crash_of(state, build, how);
}

static void print_stack(const struct crash *crash)
{
    for (size_t i = 0; i < crash->stack.len; i++) {
        const struct frame *frame = &crash->stack.items[i];
        print_message("%s %s:%u %s+%#" PRIx64 "%s%s\n", frame->function ?: "?", frame->file ?: "?",
                      frame->line, frame->module ?: "?", frame->offset,
                      frame->inlined ? " inlined" : "", frame->runtime ? " runtime" : "");
    }
}

static const struct frame *frame_of(struct crash *crash, const char *function)
{
    VEC_EACH(frame, &crash->stack)
        if (frame->function && strcmp(frame->function, function) == 0)
            return frame;
    print_stack(crash);
    fail_msg("no frame is called %s", function);
    return NULL;
}

/* The frames that are not the runtime's, with brackets around inlined ones. */
static void assert_own_frames(struct crash *crash, const char *expected)
{
    char found[4096] = "";
    size_t len = 0;
    VEC_EACH(frame, &crash->stack)
        if (!frame->runtime && len < sizeof found)
            len += (size_t)snprintf(found + len, sizeof found - len,
                                    frame->inlined ? " [%s]" : " %s", frame->function ?: "?");
    if (strcmp(found + 1, expected) != 0)
        print_stack(crash);
    assert_string_equal(found + 1, expected);
}

static void assert_line(struct crash *crash, const char *function, const char *comment)
{
    const struct frame *frame = frame_of(crash, function);
    assert_true(frame->file && frame->file[0] == '/' && !strstr(frame->file, "/./"));
    FILE *source = fopen(frame->file, "r");
    assert_non_null(source);
    char line[256] = "";
    for (uint32_t i = 0; i < frame->line; i++)
        assert_non_null(fgets(line, sizeof line, source));
    (void)fclose(source);
    if (!strstr(line, comment))
        fail_msg("%s is not at \"%s\" but at: %s", function, comment, line);
}

static remote_addr address_of(const struct crash *crash, const char *symbol)
{
    uint64_t address = image_symbol(crash->program, symbol);
    assert_int_not_equal(address, 0);
    return crash->program_bias + address;
}

static void assert_variable(struct crash *crash, remote_addr address, size_t size, const char *name)
{
    AUTO_FREE char *found = debuginfo_variable(crash->info, address, size);
    assert_string_equal(found ?: "(none)", name);
}

static void assert_c_variables(struct crash *crash)
{
    enum { BUCKET = 64 };
    remote_addr table = address_of(crash, "table"), calls;
    assert_variable(crash, table, 8, "table[0].count");
    assert_variable(crash, table + 3 * BUCKET + 8, 4, "table[3].lock");
    assert_variable(crash, table + 3 * BUCKET + 16, 4, "table[3].lock");
    assert_variable(crash, table + BUCKET + 52, 4, "table[1].high");
    assert_variable(crash, table + BUCKET + 48, 8, "table[1]+48");
    assert_variable(crash, table + BUCKET + 56, 8, "table[1].value.word");
    assert_variable(crash, table + BUCKET + 56, 1, "table[1].value");
    assert_variable(crash, table + BUCKET, BUCKET, "table[1]");
    assert_variable(crash, address_of(crash, "grid") + 36, 4, "grid[2][1]");
    assert_variable(crash, address_of(crash, "grid") + 16, 16, "grid[1]");
    assert_variable(crash, address_of(crash, "pool") + 24, 8, "pool+24");
    assert_variable(crash, address_of(crash, "head"), 8, "head");
    assert_true(read_memory(crash, address_of(crash, "calls_address"), &calls, sizeof calls));
    assert_variable(crash, calls + 4, 4, "calls[1]");
    assert_variable(crash, address_of(crash, "main"), 1, "(none)");
    assert_variable(crash, crash->registers.value[7], 8, "(none)");
}

static void assert_c_stack(struct crash *crash)
{
    assert_own_frames(crash, "[innermost] [middle] outer main");
    assert_line(crash, "innermost", "/* fault");
    assert_line(crash, "middle", "calls innermost");
    assert_line(crash, "outer", "calls middle");
    assert_line(crash, "main", "calls outer");
    assert_true(frame_of(crash, "_start")->runtime);
}

static void gcc_output_gives_inlined_frames_and_variables(void **state)
{
    static const char *const compilers[] = {
        "gcc -O2 -gdwarf-5",        "gcc -O0 -gdwarf-4 -no-pie -fdebug-types-section",
        "gcc -O2 -g -static -gz",   "gcc -O2 -g -flto -rdynamic",
        "gcc -O2 -g -gsplit-dwarf", "gcc -O2 -g -fno-asynchronous-unwind-tables",
    };
    for (size_t i = 0; i < COUNT_OF(compilers); i++) {
        struct crash *crash = crash_of_c(state, compilers[i], "fault");
        assert_c_stack(crash);
        assert_c_variables(crash);
    }
}

static void clang_output_gives_inlined_frames_and_variables(void **state)
{
    skip_without("clang");
    static const char *const compilers[] = {
        "clang -O2 -gdwarf-5 -ffunction-sections",
        "clang -O2 -gdwarf-4",
    };
    for (size_t i = 0; i < COUNT_OF(compilers); i++) {
        struct crash *crash = crash_of_c(state, compilers[i], "fault");
        assert_c_stack(crash);
        assert_c_variables(crash);
    }
}

static void offsets_are_the_real_program_counters(void **state)
{
    struct crash *crash = crash_of_c(state, "gcc -O2 -g", "fault");
    assert_int_equal(crash->stack.items[0].offset + crash->program_bias,
                     crash->registers.value[16]);
    /* `outer` is a leaf, so its return address is on top of the stack from its first byte on. */
    remote_addr return_address;
    assert_true(read_memory(crash, crash->registers.value[7], &return_address, 8));
    crash->registers.value[16] = address_of(crash, "outer");
    unwind(crash);
    assert_string_equal(frame_of(crash, "outer")->module, "program");
    assert_int_equal(frame_of(crash, "main")->offset + crash->program_bias, return_address);
}

static void odd_stacks_are_followed(void **state)
{
    struct crash *crash = crash_of_c(state, "gcc -O2 -g", "null");
    assert_own_frames(crash, "? call_null main");
    assert_null(crash->stack.items[0].module);
    assert_line(crash, "call_null", "calls null");

    crash = crash_of(state, NULL, "handled");
    assert_own_frames(crash, "on_signal [innermost] [middle] outer main");
    assert_line(crash, "on_signal", "/* aborts");
    assert_line(crash, "innermost", "/* fault");
    assert_true(frame_of(crash, "abort")->runtime);

    assert_own_frames(crash_of(state, NULL, "handled null"), "on_signal ? call_null main");

    crash = crash_of(state, NULL, "lock");
    assert_own_frames(crash, "lock_null main");
    assert_string_equal(frame_of(crash, "pthread_mutex_lock")->module, "libc.so.6");

    assert_int_equal(crash_of(state, NULL, "deep")->stack.len, 64 + 2 /* inlined */);
}

static void lost_threads_still_have_a_frame(void **state)
{
    struct crash *crash = crash_of_c(state, "gcc -O2", "fault");
    crash->registers = (struct dwarf_registers){ .value[16] = 0x1234 };
    unwind(crash);
    assert_int_equal(crash->stack.len, 1);
    assert_int_equal(crash->stack.items[0].offset, 0x1234);
}

static void modules_may_come_and_go_between_lookups(void **state)
{
    struct crash *crash = crash_of_c(state, "gcc -O2 -g", "lock");
    debuginfo_free(crash->info);
    crash->info = debuginfo_new();
    unwind(crash);
    assert_int_equal(crash->stack.len, 1);
    add_modules(crash);
    debuginfo_add_module(crash->info, crash->program, crash->program_bias);
    unwind(crash);
    assert_own_frames(crash, "lock_null main");

    must_run("strip program -o replacement");
    struct image *replacement = *VEC_PUSH(&crash->images, must_open_image("replacement"));
    debuginfo_add_module(crash->info, replacement, crash->program_bias);
    unwind(crash);
    assert_own_frames(crash, "? ? ?");
}

static void symbols_alone_give_names(void **state)
{
    struct crash *crash = crash_of_c(state, "gcc -O2 -static", "handled");
    assert_own_frames(crash, "on_signal outer main");
    assert_null(frame_of(crash, "outer")->file);
    assert_variable(crash, address_of(crash, "table") + 200, 4, "table+200");
    crash = crash_of(state, NULL, "lock");
    assert_own_frames(crash, "lock_null main");
    assert_true(frame_of(crash, "pthread_mutex_lock")->runtime);
}

static void debug_links_are_followed_unless_stale(void **state)
{
    static const char *const compilers[] = {
        "gcc -O2 -g -Wl,--build-id -fno-asynchronous-unwind-tables",
        "gcc -O2 -g -Wl,--build-id=none",
    };
    for (size_t i = 0; i < COUNT_OF(compilers); i++) {
        crash_of_c(state, compilers[i], "fault");
        end_crash(state);
        assert_c_stack(crash_of(state,
                                "objcopy --only-keep-debug program program.debug && "
                                "objcopy -S --add-gnu-debuglink=program.debug program",
                                "fault"));
        struct crash *crash = crash_of(state, "gcc -O1 -g stacks.c -o program.debug", "fault");
        assert_null(crash->stack.items[0].function);
        assert_string_equal(crash->stack.items[0].module, "program");
    }
}

static void debug_files_are_found_by_build_id(void **state)
{
    (void)state;
    must_run("gcc -g \"$FIXTURES/stacks.c\" -Wl,--build-id=0xabcdef01 -o named && "
             "mkdir -p root/.build-id/ab && "
             "objcopy --only-keep-debug named root/.build-id/ab/cdef01.debug && strip named");
    struct image *image = must_open_image("named");
    struct elf_file debug;
    assert_false(debug_file_open(&debug, image, "elsewhere"));
    assert_true(debug_file_open(&debug, image, "root"));
    elf_file_close(&debug);
    image_close(image);
}

static void corrupt_debug_information_never_crashes(void **state)
{
    struct crash *crash = crash_of_c(state, "gcc -O2 -g", "fault");
    struct span original = image_file(crash->program)->all;
    AUTO_FREE uint8_t *damaged = must_alloc(original.len, 1);
    AUTO_CLOSE int fd = open("damaged", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    uint64_t seed = 1;
    for (int round = 0; round < 300; round++) {
        memcpy(damaged, original.bytes, original.len);
        for (int i = 0; i < 30; i++)
            damaged[mix_below(&seed, original.len)] = (uint8_t)mix_next(&seed);
        assert_int_equal(pwrite(fd, damaged, original.len, 0), original.len);
        struct error err;
        struct image *image = image_open("damaged", &err);
        if (!image)
            continue;
        debuginfo_add_module(crash->info, image, crash->program_bias);
        unwind(crash);
        assert_int_not_equal(crash->stack.len, 0);
        free(debuginfo_variable(crash->info, address_of(crash, "table") + 200, 4));
        debuginfo_free(crash->info);
        crash->info = debuginfo_new();
        image_close(image);
    }
}

static void check_cxx(void **state, const char *compiler)
{
    skip_without(compiler);
    AUTO_FREE char *build = must_format("%s -O2 -g \"$FIXTURES/stacks.cpp\" -o program", compiler);
    struct crash *crash = crash_of(state, build, "fault");
    assert_line(crash, "core::Account::withdraw", "/* fault");
    assert_line(crash, "core::charge", "calls withdraw");
    const struct frame *settle = frame_of(crash, "core::settle");
    assert_false(settle->runtime || settle->inlined);
    assert_true(settle[-1].runtime && strncmp(settle[-1].function, "std::for_each<", 14) == 0);
    assert_true(!settle[-2].runtime && strstr(settle[-2].function, "::operator()"));

    remote_addr second = address_of(crash, "_ZN4core8accountsE") + 72;
    assert_variable(crash, second, 4, "core::accounts[1].inherited");
    assert_variable(crash, second + 12, 4, "core::accounts[1].lock");
    assert_variable(crash, second + 48, 8, "core::accounts[1].balance");
    assert_variable(crash, second + 64, 4, "core::accounts[1].history[2]");
}

static void gcc_cxx_names_are_qualified(void **state)
{
    check_cxx(state, "g++");
}

static void clang_cxx_names_are_qualified(void **state)
{
    check_cxx(state, "clang++");
}

static void rust_names_have_no_hashes(void **state)
{
    skip_without("rustc");
    struct crash *crash =
        crash_of(state, "rustc -O -g \"$FIXTURES/stacks.rs\" -o program", "fault");
    assert_true(crash->stack.items[0].runtime);
    const struct frame *outer = frame_of(crash, "stacks::outer");
    assert_line(crash, "stacks::outer", "calls record");
    assert_line(crash, outer[-1].function, "/* fault");
    assert_false(outer->runtime || outer[-1].runtime);
    assert_true(frame_of(crash, "stacks::main")[1].runtime);
    assert_variable(crash, address_of(crash, "STATS") + 16, 8, "STATS.1[1]");

    crash = crash_of(state, "rustc -O \"$FIXTURES/stacks.rs\" -o program", "fault");
    assert_own_frames(crash, "stacks::outer stacks::main main");
}

static void names_are_demangled(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        { "_ZN2kv5Store3getEi.cold", "kv::Store::get" },
        { "_ZN2kv4nameB5cxx11Ev", "kv::name" },
        { "_Z3maxIiET_S0_S0_", "max<int>" },
        { "_ZN2kv3get17h0123456789abcdefE.llvm.123", "kv::get" },
        { "_RNvCs1234_2kv3get", "kv::get" },
        { "worker.constprop.0.isra.0", "worker" },
        { "free@@GLIBC_2.2.5", "free" },
        { "main.partition", "main.partition" },
        { "_Zbroken", "_Zbroken" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *name = demangle(cases[i][0]);
        assert_string_equal(name, cases[i][1]);
    }
}

#define CRASH_TEST(name) cmocka_unit_test_teardown(name, end_crash)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CRASH_TEST(gcc_output_gives_inlined_frames_and_variables),
        CRASH_TEST(clang_output_gives_inlined_frames_and_variables),
        CRASH_TEST(offsets_are_the_real_program_counters),
        CRASH_TEST(odd_stacks_are_followed),
        CRASH_TEST(lost_threads_still_have_a_frame),
        CRASH_TEST(modules_may_come_and_go_between_lookups),
        CRASH_TEST(symbols_alone_give_names),
        CRASH_TEST(debug_links_are_followed_unless_stale),
        cmocka_unit_test(debug_files_are_found_by_build_id),
        CRASH_TEST(corrupt_debug_information_never_crashes),
        CRASH_TEST(gcc_cxx_names_are_qualified),
        CRASH_TEST(clang_cxx_names_are_qualified),
        CRASH_TEST(rust_names_have_no_hashes),
        cmocka_unit_test(names_are_demangled),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, remove_scratch_folder);
}
