"""Each kind of failure, what is said about it, and the options that decide what counts as one."""
import support
from support import ERROR, FINDING, UNTESTED, races


def plain():
    return support.build("failing/plain.c")


class Failures(support.RacefuzzTest):
    def assert_found(self, *command, kind, summary, replays=support.REPLAYS, **how):
        outcome = self.search(*command, expect=FINDING, **how)
        self.assertEqual(outcome.finding["kind"], kind, outcome)
        self.assertRegex(outcome.finding["summary"], summary)
        self.assertIn(f"{kind} {outcome.finding['id']}: ", outcome.out)
        self.assert_replays(outcome.finding, replays)
        return outcome

    def test_a_function_that_gcc_split_and_joined_again_is_one_frame(self):
        stack = self.search(support.build("example.c"), expect=FINDING).finding["threads"][0]["stack"]
        self.assertEqual([frame.get("function") for frame in stack].count("serve"), 1, stack)

    def assert_lock_cycle(self, outcome, first, second):
        waits = {thread["thread"]: thread.get("detail") for thread in outcome.finding["threads"]}
        self.assertEqual(waits[first], f"waits for `journal`, held by {second}", outcome)
        self.assertEqual(waits[second], f"waits for `accounts`, held by {first}", outcome)
        self.assertEqual(waits["T0"], f"waits for {first} to end", outcome)

    def test_assertion_is_quoted(self):
        outcome = self.assert_found(races(), "lost_update", kind="assert", summary="counter == 2.* in lost_update")
        self.assertRegex(outcome.out, "writes `?counter")

    def test_lost_update_is_cut_to_one_slowdown(self):
        outcome = self.search(races(), "lost_update", expect=FINDING)
        self.assertEqual(len(outcome.finding["slowdowns"]), 1, outcome)

    def test_panic_is_quoted(self):
        self.assert_found(support.build("failing/panic.rs"), kind="assert", summary="panicked at .*an update was lost")

    def test_uncaught_exception_is_quoted_and_names_are_demangled(self):
        self.assert_found(support.build("failing/uncaught.cpp"), kind="assert",
                          summary="std::logic_error.*the books do not balance.* in ledger::audit")

    def test_crash_names_the_access_and_who_got_ahead(self):
        outcome = self.assert_found(races(), "null_pointer", kind="crash",
                                    summary="^SIGSEGV reading 0x0 in use_pointer$")
        [hold] = outcome.finding["slowdowns"]
        self.assertEqual((hold["thread"], hold["stack"][0]["function"]), ("T1", "use_pointer"), outcome)
        rival = hold["overtaken_by"]
        self.assertEqual((rival["thread"], rival["stack"][0]["function"]), ("T2", "clear_pointer"), outcome)
        self.assertEqual(outcome.finding["threads"][0]["state"], "crashed")

    def test_deadlock_says_who_holds_what(self):
        outcome = self.assert_found(races(), "lock_order", kind="deadlock", summary="held by")
        self.assert_lock_cycle(outcome, "T1", "T2")

    def test_periodic_timer_does_not_hide_a_deadlock(self):
        outcome = self.search(races(), "lock_order_behind_a_timer", expect=FINDING)
        self.assertIn(outcome.finding["kind"], ("deadlock", "hang"))
        self.assert_lock_cycle(outcome, "T2", "T3")
        self.assert_replays(outcome.finding)

    def test_hang_names_the_spinning_thread(self):
        self.assert_found(races(), "endless_spin", kind="hang", summary="T0 spins for ever in endless_spin")

    def test_use_after_free(self):
        self.assert_found(races(), "use_after_free", kind="heap",
                          summary="use after free: reading byte 8 of a 40-byte object in use_object")

    def test_double_free(self):
        self.assert_found(races(), "double_free", kind="heap", summary="double free of a 40-byte object in free_object")

    def test_exit_code_comes_with_the_last_words(self):
        self.assert_found(races(), "exit_code", kind="exit", summary="exit status 7: the count is wrong")

    def test_ok_exit_lets_a_code_pass(self):
        self.assert_clean(races(), "exit_code", options=["--ok-exit", "0,6-8"])
        self.assert_clean(plain(), "always_exits_5", options=["--ok-exit", "5"])

    def test_failing_on_plain_runs_too_is_a_setup_error(self):
        self.assert_one_line(self.search(plain(), "always_exits_5", expect=ERROR), "--ok-exit")

    def test_crash_without_a_slowdown_says_so(self):
        outcome = self.assert_found(plain(), "always_crashes", kind="crash", summary="SIGSEGV writing 0x0")
        self.assertEqual(outcome.finding["slowdowns"], [])
        self.assertIn("no slowdown", outcome.out)

    def test_check_judges_the_output(self):
        self.assert_clean(races(), "wrong_output")
        self.assert_found(races(), "wrong_output", kind="check", summary="--check exited with status 1: total 1",
                          options=["--check", '! grep -vx "total 2" "$RACEFUZZ_STDOUT"'])

    def test_check_that_cannot_run_is_a_setup_error(self):
        self.assert_one_line(self.search(races(), "wrong_output", expect=ERROR, options=["--check", "./absent"]),
                             "--check")

    def test_fail_on_matches_standard_output(self):
        self.assert_found(races(), "wrong_output", kind="check", summary="--fail-on: total 1",
                          options=["--fail-on", "^total [01]$"])

    def test_fail_on_matches_standard_error(self):
        self.assert_found(races(), "wrong_complaint", kind="check", summary="WARNING: lost an update",
                          options=["--fail-on", "WARNING|ERROR"])

    def test_setup_comes_before_every_run(self):
        self.environment["RACEFUZZ_NO_OVERLAY"] = "1"  # keeps the count
        outcome = self.assert_clean(plain(), "consumes_a_file", runs=10,
                                    options=["--setup", ": > ticket; echo >> setups"])
        self.assertEqual(len((self.folder / "setups").read_text()), outcome.json["runs"])

    def test_failing_setup_is_a_setup_error(self):
        outcome = self.search(races(), "wrong_output", expect=ERROR, options=["--setup", "echo no room; exit 4"])
        self.assert_one_line(outcome, "--setup exited with status 4: no room")

    def test_env_and_cpus_reach_the_program(self):
        self.assert_clean(plain(), "prints_its_world", runs=3,
                          options=["--env", "GREETING=hello", "--cpus", 7,
                                   "--check", 'grep -x "hello 7" "$RACEFUZZ_STDOUT"'])

    def test_watchdog_counts_only_within_max_stall(self):
        self.assert_clean(races(), "watchdog")
        self.assert_found(races(), "watchdog", kind="assert", summary="counter == 1", options=["--max-stall", "1m"])

    def test_watchdog_that_traps_counts_only_within_max_stall(self):
        self.assert_clean(races(), "trapping_watchdog")
        self.assert_found(races(), "trapping_watchdog", kind="crash", summary="the worker is late",
                          options=["--max-stall", "1m"])

    def test_timeout_ends_a_run_that_computes_for_ever(self):
        self.assert_found(plain(), "computes_for_ever", kind="hang", summary="--timeout", replays=1,
                          options=["--timeout", "50ms"])

    def test_endless_output_is_capped(self):
        outcome = self.search(plain(), "prints_for_ever", expect=FINDING, options=["--timeout", "50ms"])
        self.assertEqual(outcome.finding["kind"], "hang")
        for size in (len(outcome.out), len(outcome.finding["output"]), self.corpus.stat().st_size):
            self.assertLess(size, 1 << 17)

    def test_keep_going_gives_one_finding_for_one_bug(self):
        for scenario in ("lost_update", "null_pointer", "lock_order"):
            with self.subTest(scenario):
                outcome = self.search(races(), scenario, expect=FINDING, options=["--keep-going"])
                self.assertEqual(len(outcome.json["findings"]), 1, outcome)
                self.assertGreater(outcome.json["runs"], outcome.finding["first_run"], outcome)

    def test_keep_going_gives_two_findings_for_two_bugs(self):
        outcome = self.search(races(), "two_bugs", expect=FINDING, options=["--keep-going"])
        self.assertCountEqual([finding["summary"] for finding in outcome.json["findings"]],
                              ["SIGSEGV reading 0x0 in use_pointer", "SIGFPE in divide"])
        for finding in outcome.json["findings"]:
            self.assert_replays(finding)

    def test_single_thread_is_not_tested(self):
        outcome = self.search(plain(), "single_thread", expect=UNTESTED)
        self.assertIn("never had a second thread", outcome.out)
        self.assertFalse(outcome.json["concurrent"])
