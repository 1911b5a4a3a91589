"""Programs on other runtimes than C's and C++'s: each must run clean when it is right, and show its race when not."""
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import unittest

from support import BUILD, ERROR, FINDING, TARGETS, RacefuzzTest, add_test, build, need

SOURCES = TARGETS / "runtimes"


def compile_with(command, name):
    """For a toolchain that support.build() does not know, and that wants its source last."""
    need(command[0])
    source = SOURCES / name
    key = hashlib.sha256(shlex.join(command).encode() + source.read_bytes()).hexdigest()[:16]
    program = BUILD / "test-targets" / key / source.stem
    if not program.exists():
        program.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run([*command, "-o", program, source], check=True,
                       env={**os.environ, "GOCACHE": str(BUILD / "test-targets" / "go-cache")})
    return program


def go(*flags):
    return compile_with(["go", "build", *flags], "goroutines.go")


def own_function(place):
    return next(frame["function"] for frame in place["stack"] if not frame.get("runtime"))


class RuntimeTest(RacefuzzTest):
    def assert_finds(self, *command, kind, summary, runs=500):
        outcome = self.search(*command, expect=FINDING, runs=runs)
        self.assertEqual(outcome.finding["kind"], kind, outcome)
        self.assertRegex(outcome.finding["summary"], summary)
        self.assertIn(len(outcome.finding["slowdowns"]), (1, 2), outcome)
        self.assert_replays(outcome.finding, times=2)
        return outcome.finding


class Go(RuntimeTest):
    def check_race(self, scenario, kind, summary, *flags):
        finding = self.assert_finds(go(*flags), scenario, kind=kind, summary=summary)
        held = finding["slowdowns"][0]["stack"]
        self.assertIn("goroutines.go", [os.path.basename(frame.get("file", "")) for frame in held])

    def test_channels_locks_and_sleeps_run_clean(self):
        self.assert_clean(go(), "sound", runs=500)

    def test_own_traceback_still_prints(self):
        outcome = self.search(go(), "lost-update", expect=FINDING)
        self.assertRegex(outcome.finding["output"], r"goroutine 1 \[running\]:\nmain\.lostUpdate\(\)\n.*\.go:\d+")

    def test_one_panic_is_one_finding(self):
        outcome = self.search(go(), "lost-update", expect=FINDING, runs=300, options=["--keep-going"])
        self.assertEqual(len(outcome.json["findings"]), 1, outcome)


CYCLE = r"^a goroutine waits for a lock in main\.\(\*account\)\.set$"
LOST = "assert", r"^panic: a deposit was lost in main\.lostUpdate$"
add_test(Go, "lost_update", Go.check_race, "lost-update", *LOST)
add_test(Go, "stripped", Go.check_race, "lost-update", *LOST, "-ldflags=-s -w")
add_test(Go, "position_independent", Go.check_race, "lost-update", *LOST, "-buildmode=pie")
add_test(Go, "shared_map", Go.check_race, "shared-map", "assert", "^fatal error: concurrent map writes in main")
add_test(Go, "close_twice", Go.check_race, "close-twice", "assert", "^panic: close of closed channel in main")
add_test(Go, "lock_cycle", Go.check_race, "lock-cycle", "deadlock", CYCLE)
add_test(Go, "lock_cycle_stripped", Go.check_race, "lock-cycle", "deadlock", CYCLE, "-ldflags=-s -w")
add_test(Go, "lock_cycle_beside_a_ticker", Go.check_race, "ticking-cycle", "deadlock", CYCLE)


class Sanitizers(RuntimeTest):
    def test_asan_report_is_a_finding(self):
        self.assert_finds(build("runtimes/late_reader.c", "-fsanitize=address", "-DUSES_HEAP"),
                          kind="sanitizer", summary="^AddressSanitizer: heap-use-after-free")

    def test_asan_runs_clean(self):
        self.assert_clean(build("runtimes/late_reader.c", "-fsanitize=address", "-DUSES_HEAP", "-DFIXED"), runs=50)

    def test_ubsan_report_is_a_finding_though_the_program_would_go_on(self):
        self.assert_finds(build("runtimes/late_reader.c", "-fsanitize=undefined", "-DSHIFTS"),
                          kind="sanitizer", summary="runtime error: shift exponent -1 is negative")

    def test_own_ubsan_options_win(self):
        self.assert_clean(build("runtimes/late_reader.c", "-fsanitize=undefined", "-DSHIFTS"),
                          options=["--env", "UBSAN_OPTIONS=halt_on_error=0"])

    def test_tsan_is_refused_by_name(self):
        outcome = self.search(build("runtimes/late_reader.c", "-fsanitize=thread", "-DFIXED"), expect=ERROR)
        self.assert_one_line(outcome, "built with ThreadSanitizer")


class Musl(RuntimeTest):
    COMMAND = ["musl-gcc", "-O2", "-g", "-static"]

    def test_assertion_is_traced_through_libc(self):
        finding = self.assert_finds(compile_with(self.COMMAND, "late_reader.c"),
                                    kind="assert", summary="shift >= 0.* in read_table$")
        self.assertEqual([own_function(thread) for thread in finding["threads"][:2]], ["read_table", "main"])

    def test_runs_clean_and_rewinds(self):
        outcome = self.assert_clean(compile_with([*self.COMMAND, "-DFIXED"], "late_reader.c"))
        self.assertEqual(outcome.json["restart"], "rewind", outcome)


class OpenMP(RuntimeTest):
    def test_lost_update(self):
        self.assert_finds(build("runtimes/openmp.c", "-fopenmp"), kind="assert", summary="sum == ")

    def test_spinning_barriers_run_clean(self):
        self.assert_clean(build("runtimes/openmp.c", "-fopenmp", "-DFIXED"), runs=300)


class RustHarness(RuntimeTest):
    def test_failed_test_is_named_by_its_panic(self):
        self.assert_finds(build("runtimes/harness.rs", "--test"), "racy",
                          kind="assert", summary=r"^panicked at .*harness\.rs:\d+")

    def test_expected_panic_is_no_finding(self):
        self.assert_clean(build("runtimes/harness.rs", "--test"), "sound", runs=50)


class Python(RuntimeTest):
    COMMAND = [sys.executable, "-BIS", SOURCES / "python_threads.py"]

    def test_lost_update(self):
        self.assert_finds(*self.COMMAND, "racy", kind="exit", summary="^AssertionError: an update was lost$")

    def test_locked_update_runs_clean(self):
        self.assert_clean(*self.COMMAND, "locked", runs=30)


@unittest.skipUnless(shutil.which("node"), "node is not installed")
class Node(RuntimeTest):
    def test_thread_pool_runs_clean(self):
        self.assert_clean("node", SOURCES / "pool.js", runs=6)
