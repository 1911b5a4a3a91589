#include "daemon/report/report.h"

#include <sys/stat.h>
#include <unistd.h>

#include "daemon/report/progress.h"
#include "tests/unit/checks.h"

#define AUTO_FINDING AUTO(finding_free) struct finding

/* A terminal that writes to memory. */
struct screen {
    struct terminal terminal;
    char *text;
    size_t len;
};

static int screen_open(void **state)
{
    struct screen *screen = must_alloc(1, sizeof *screen);
    screen->terminal.file = open_memstream(&screen->text, &screen->len);
    screen->terminal.columns = 100;
    *state = screen;
    return 0;
}

static int screen_close(void **state)
{
    struct screen *screen = *state;
    fclose(screen->terminal.file);
    free(screen->text);
    free(screen);
    return 0;
}

static const char *screen_text(struct screen *screen)
{
    terminal_flush(&screen->terminal);
    return screen->text;
}

static const char *report_of(struct screen *screen, const struct finding *finding)
{
    report_finding(&screen->terminal, finding);
    return screen_text(screen);
}

/* Line 0 stands for a frame in libc. */
static void add_frame(struct place *place, const char *function, uint32_t line)
{
    VEC_PUSH(&place->stack, (struct frame){ .function = must_strdup(function),
                                            .file = must_strdup(line ? "src/kv.c" : NULL),
                                            .line = line,
                                            .module = must_strdup(line ? "kv" : "libc.so.6"),
                                            .offset = 0x10,
                                            .runtime = line == 0 });
}

static struct place place_of(uint32_t thread, const char *state, const char *detail)
{
    return (struct place){ .thread = thread_id_child(THREAD_MAIN, thread),
                           .state = must_strdup(state),
                           .detail = must_strdup(detail) };
}

static void add_step(struct finding *finding, uint32_t thread, uint32_t line, const char *detail)
{
    struct place *step = VEC_PUSH(&finding->steps, place_of(thread, NULL, detail));
    add_frame(step, "serve", line);
    add_frame(step, "start_thread", 0);
}

static struct finding crash(void)
{
    struct finding finding = {
        .id = "9c41e2a0",
        .kind = FAILURE_CRASH,
        .summary = must_strdup("SIGSEGV reading 0x0 in kv_get"),
        .first_run = 4,
        .first_seconds = 0.06,
        .tried = 10,
        .reproduced = 10,
    };
    VEC_PUSH(&finding.slowdowns, (struct explained_slowdown){ .held = place_of(1, NULL, NULL) });
    add_step(&finding, 1, 24, "held before locking `lock`");
    add_step(&finding, 2, 36, "writes store[5]");
    add_step(&finding, 1, 27, "reads store[5], crashes");
    struct place *thread = VEC_PUSH(&finding.threads, place_of(1, "crashed", NULL));
    add_frame(thread, "strlen", 0);
    add_frame(thread, "kv_get", 27);
    add_frame(thread, "serve", 50);
    add_frame(thread, "start_thread", 0);
    return finding;
}

static void a_crash_reads_as_a_story(void **state)
{
    AUTO_FINDING finding = crash();
    finding.output = must_strdup("ready\n");
    assert_string_equal(report_of(*state, &finding),
                        "crash 9c41e2a0: SIGSEGV reading 0x0 in kv_get (kv.c:27)\n"
                        "found in run 4 after 0.06 s; 1 slowdown; replays 10/10\n"
                        "\n"
                        "  T1 serve                             T2 serve\n"
                        "  kv.c:24  held before locking `lock`\n"
                        "                                       kv.c:36  writes store[5]\n"
                        "  kv.c:27  reads store[5], crashes\n"
                        "\n"
                        "  T1 crashed\n"
                        "      strlen (libc.so.6+0x10)\n"
                        "      kv_get (kv.c:27)\n"
                        "      serve (kv.c:50)\n"
                        "\n"
                        "  the end of the program's output\n"
                        "  | ready\n");
}

static void a_failure_without_slowdowns_says_so(void **state)
{
    AUTO_FINDING finding = { .id = "00000000", .kind = FAILURE_EXIT, .first_run = 1 };
    assert_contains(report_of(*state, &finding), "fails with no slowdown at all");
}

static void a_narrow_terminal_gets_a_list(void **state)
{
    struct screen *screen = *state;
    screen->terminal.columns = 36;
    AUTO_FINDING finding = crash();
    assert_contains(report_of(screen, &finding), "  T1  kv.c:24  held before locking\n"
                                                 "               `lock`\n"
                                                 "  T2  kv.c:36  writes store[5]\n");
}

static void many_threads_get_a_list(void **state)
{
    AUTO_FINDING finding = crash();
    for (uint32_t thread = 3; thread <= 10; thread++)
        add_step(&finding, thread, 40, "waits");
    assert_contains(report_of(*state, &finding), "  T9   kv.c:40  waits\n  T10  kv.c:40  waits\n");
}

static void identical_stacks_are_shown_once(void **state)
{
    AUTO_FINDING finding = crash();
    for (uint32_t i = 2; i <= 100; i++) {
        const char *detail = i == 50 ? "waits for `b`" : "waits for `a`";
        add_frame(VEC_PUSH(&finding.threads, place_of(i, "blocked", detail)), "work", 70);
    }
    assert_contains(report_of(*state, &finding),
                    "\n\n  T2, T3, T4, T5, T6, T7 and 92 more blocked: waits for `a`\n"
                    "  T50 blocked: waits for `b`\n"
                    "      work (kv.c:70)\n");
}

static void runtime_frames_and_recursion_are_folded(void **state)
{
    AUTO_FINDING finding = crash();
    struct place *thread = VEC_PUSH(&finding.threads, place_of(2, "running", NULL));
    const char *const runtime[] = { "raise", "abort", "message", "complain", "free" };
    for (size_t i = 0; i < COUNT_OF(runtime); i++)
        add_frame(thread, runtime[i], 0);
    for (int i = 0; i < 500; i++)
        add_frame(thread, "walk", 80);
    add_frame(thread, "main", 90);
    assert_contains(report_of(*state, &finding), "      raise (libc.so.6+0x10)\n"
                                                 "      ... 3 runtime frames\n"
                                                 "      free (libc.so.6+0x10)\n"
                                                 "      walk (kv.c:80)\n"
                                                 "      ... 499 identical frames\n"
                                                 "      main (kv.c:90)\n");
}

static struct finding crash_in(const char *file, uint32_t line)
{
    struct finding finding = { .id = "00000000", .kind = FAILURE_CRASH };
    struct place *thread = VEC_PUSH(&finding.threads, place_of(1, "crashed", NULL));
    VEC_PUSH(&thread->stack, (struct frame){ .file = must_strdup(file), .line = line });
    return finding;
}

static void source_lines_come_from_disk(void **state)
{
    AUTO_FINDING finding = crash_in("unit/report_test.c", __LINE__);
    finding.target.directory = must_strdup(TEST_SOURCE_DIR);
    finding.is_firsthand = true;
    const char *marked = strstr(report_of(*state, &finding), "\n  >");
    assert_non_null(marked);
    assert_contains(marked, "report_test.c\", __LINE__);\n");
}

static void a_pipe_is_not_read_as_source(void **state)
{
    char folder[] = "/tmp/racefuzz-report-XXXXXX";
    assert_non_null(mkdtemp(folder));
    AUTO_FREE char *pipe = must_format("%s/pipe.c", folder);
    assert_int_equal(mkfifo(pipe, 0600), 0);
    AUTO_FINDING finding = crash_in(pipe, 1);
    finding.is_firsthand = true;
    const char *report = report_of(*state, &finding);
    unlink(pipe);
    rmdir(folder);
    assert_lacks(report, "|");
}

static void only_the_end_of_the_output_is_shown(void **state)
{
    AUTO_FINDING finding = crash();
    finding.output = must_strdup("1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n11\n12\n13\n14\n\n");
    const char *report = report_of(*state, &finding);
    assert_contains(report, "output\n  | 3\n");
    assert_contains(report, "  | 14\n");
}

static void text_from_a_target_stays_inert(void **state)
{
    struct screen *screen = *state;
    const char *odd = "\033]0;title\a\r\nreplay: other";
    AUTO_FINDING finding = crash_in(odd, 1);
    finding.summary = must_strdup(odd);
    finding.output = must_strdup(odd);
    finding.target.path = must_strdup(odd);
    finding.target.check = must_strdup(odd);
    add_frame(VEC_PUSH(&finding.steps, place_of(1, NULL, odd)), odd, 1);
    add_frame(VEC_PUSH(&finding.threads, place_of(2, odd, odd)), odd, 1);
    report_target(&screen->terminal, &finding.target);
    const char *report = report_of(screen, &finding);
    assert_null(strpbrk(report, "\033\a\r"));
    assert_lacks(report, "\nreplay:");
}

static void the_replay_command_can_be_pasted(void **state)
{
    struct screen *screen = *state;
    report_replay_command(&screen->terminal, "racefuzz", NULL, "9c41e2a0");
    report_replay_command(&screen->terminal, "build/racefuzz", "my runs.db", "9c41e2a0");
    assert_string_equal(screen_text(screen),
                        "\nreplay: racefuzz replay 9c41e2a0\n"
                        "\nreplay: build/racefuzz replay 9c41e2a0 --corpus 'my runs.db'\n");
}

static void a_clean_search_says_what_it_covered(void **state)
{
    struct screen *screen = *state;
    struct campaign_progress progress = {
        .runs = 66000,
        .seconds = 2,
        .workers = 1,
        .threads = 3,
        .concurrent = true,
        .restart = "rewind",
        .pairs = 14,
        .pairs_reversed = 12,
        .last_new_seconds = 0.5,
        .unconfirmed = 1,
    };
    progress_print_summary(&screen->terminal, &progress);
    assert_string_equal(
        screen_text(screen),
        "no failure found in 66,000 runs and 2.00 s (33,000 runs a second, restarted by rewind)\n"
        "3 threads; 12 of 14 conflicting pairs seen in both orders; "
        "the last new one came 1.50 s ago\n"
        "1 failure set aside: not seen again in a fresh process\n");
}

static void a_pipe_gets_few_and_plain_status_lines(void **state)
{
    struct screen *screen = *state;
    struct progress_line line = { .terminal = &screen->terminal };
    for (int tenth = 1; tenth <= 100; tenth++)
        progress_line_update(&line, &(struct campaign_progress){ .seconds = tenth / 10.0 });
    progress_line_clear(&line);
    assert_string_equal(screen_text(screen),
                        "2.00 s: 0 runs (0.00/s), 0 findings, 0/0 pairs in both orders\n"
                        "4.00 s: 0 runs (0.00/s), 0 findings, 0/0 pairs in both orders\n"
                        "8.00 s: 0 runs (0.00/s), 0 findings, 0/0 pairs in both orders\n");
}

#define SCREEN_TEST(name) cmocka_unit_test_setup_teardown(name, screen_open, screen_close)

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCREEN_TEST(a_crash_reads_as_a_story),
        SCREEN_TEST(a_failure_without_slowdowns_says_so),
        SCREEN_TEST(a_narrow_terminal_gets_a_list),
        SCREEN_TEST(many_threads_get_a_list),
        SCREEN_TEST(identical_stacks_are_shown_once),
        SCREEN_TEST(runtime_frames_and_recursion_are_folded),
        SCREEN_TEST(source_lines_come_from_disk),
        SCREEN_TEST(a_pipe_is_not_read_as_source),
        SCREEN_TEST(only_the_end_of_the_output_is_shown),
        SCREEN_TEST(text_from_a_target_stays_inert),
        SCREEN_TEST(the_replay_command_can_be_pasted),
        SCREEN_TEST(a_clean_search_says_what_it_covered),
        SCREEN_TEST(a_pipe_gets_few_and_plain_status_lines),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
