"""`causal`: what it charges, pauses, counts and writes. How well it predicts is for tests/bench/causal.py."""
import os
import subprocess
import unittest
from pathlib import Path

import support
from profiling import ProfilingTest
from support import CLEAN, ERROR, UNTESTED, marked_lines


def number(mark):
    return marked_lines("causal.c", mark)[0]


def place(mark):
    return f"causal.c:{number(mark)}"


def with_coz():
    if not Path("/usr/include/coz.h").exists():
        raise unittest.SkipTest("coz.h is not installed")
    return ["-DWITH_COZ"]


def lines_of(point):
    return {line["line"]: line for line in point["lines"]}


class CausalTest(ProfilingTest):
    def causal(self, scenario, *options, flags=(), expect=CLEAN, source="causal.c"):
        program = self.reachable(support.build(source, *flags))
        return self.racefuzz("causal", *options, "--", program, scenario, expect=expect)

    def assert_refused(self, pattern, scenario, *options, **how):
        outcome = self.causal(scenario, *options, expect=ERROR, **how)
        self.assertRegex(outcome.err.splitlines()[-1], pattern)
        self.assertEqual(outcome.out, "", outcome)


class Lines(CausalTest):
    def test_a_line_that_runs_alone_gains_its_share_and_a_library_counts_as_its_caller(self):
        outcome = self.causal("one_thread", "--runs", 2)
        (point,) = outcome.json["progress"]
        self.assertEqual((point["kind"], outcome.json["runs"], outcome.json["threads"]), ("run", 2, 1))
        for mark in ("OWN", "LIBRARY"):
            line = lines_of(point)[number(mark)]
            self.assertTrue(line["alone"], outcome)
            self.assertEqual((Path(line["file"]).name, line["function"]), ("causal.c", "one_thread"))
            self.assertEqual([step["speedup"] for step in line["curve"]], [n / 10 for n in range(1, 11)])
            self.assertAlmostEqual(line["halved"]["gain"], min(line["busy"], 1) / 2)
            self.assertIn(place(mark), outcome.out)

    def test_the_hot_lines_of_threads_are_tried_and_ranked(self):
        outcome = self.causal("two_threads", "--runs", 8)
        (point,) = outcome.json["progress"]
        self.assertLessEqual({number("HELPER"), number("BESIDE")}, set(lines_of(point)), outcome)
        self.assertTrue(any(line["halved"]["experiments"] and line["halved"]["error"] for line in point["lines"]))
        gains = [line["halved"]["gain"] for line in point["lines"]]
        self.assertEqual(gains, sorted(gains, reverse=True))

    def test_a_chosen_line_includes_what_it_calls(self):
        outcome = self.causal("two_threads", "--runs", 3, "--line", place("CALLER"), "--line", place("NEVER"))
        (line,) = outcome.json["progress"][0]["lines"]
        self.assertEqual((line["line"], line["function"]), (number("CALLER"), "call_helper"))
        self.assertIn(f"no sample fell in {place('NEVER')}", outcome.err)

    def test_the_libraries_of_other_languages_count_as_their_callers(self):
        for source, compiler in (("sorting.rs", ["rustc", "-O", "-g", "-o"]), ("sorting.go", ["go", "build", "-o"])):
            with self.subTest(source):
                support.need(compiler[0])
                subprocess.run([*compiler, self.folder / "sorting", support.TARGETS / source], check=True)
                outcome = self.racefuzz("causal", "--runs", 2, "./sorting", expect=CLEAN)
                line = max(outcome.json["progress"][0]["lines"], key=lambda each: each["busy"])
                self.assertEqual((Path(line["file"]).name, [line["line"]]), (source, marked_lines(source, "SORT")))

    def test_a_child_process_is_followed(self):
        program = support.build("causal.c")
        outcome = self.racefuzz("causal", "--runs", 2, "sh", "-c", f"{program} one_thread; true", expect=CLEAN)
        # While the shell waits for a processor a line does not run alone, and two runs try only one such line.
        self.assertTrue({number("OWN"), number("LIBRARY")} & set(lines_of(outcome.json["progress"][0])), outcome)

    def check_pause(self, scenario):
        """The second run halves the hot line."""
        self.causal(scenario, "--runs", 2, "--line", place("HOT"))
        self.assertGreater(float((self.folder / "delays").read_text().split()[1]), 0.25)

    def test_a_running_thread_is_paused(self):
        self.check_pause("computes_beside_a_hot_line")

    def test_a_sleep_that_times_out_is_lengthened(self):
        self.check_pause("sleeps_beside_a_hot_line")


class Progress(CausalTest):
    def test_named_lines_are_counted_in_a_program_that_never_ends(self):
        outcome = self.causal("endless", "--time", 2, "--progress", place("EVERY"), "--progress", place("FOURTH"))
        every, fourth = outcome.json["progress"]
        self.assertEqual((every["name"], every["kind"], outcome.json["runs"]), (place("EVERY"), "throughput", 1))
        # Each of two threads may be part of the way to its fourth at either end of an experiment.
        self.assertAlmostEqual(every["visits"], 4 * fourth["visits"], delta=8 * outcome.json["experiments"])
        self.assertGreater(fourth["visits"], 0)
        self.assertIn(number("SERVE"), lines_of(every))

    def test_the_points_of_coz_h_are_found_and_written_for_its_viewer(self):
        outcome = self.causal("endless", "--time", 2, "--coz", "out.coz", "--html", "out.html", flags=with_coz())
        points = {point["name"].rpartition("/")[2]: point for point in outcome.json["progress"]}
        self.assertEqual({name: point["kind"] for name, point in points.items()},
                         {"request": "latency", f"causal.c:{number('EVERY') + 1}": "throughput",
                          "<fourth>\t&": "throughput"})
        page = (self.folder / "out.html").read_text()
        self.assertIn("&lt;fourth&gt;", page)
        self.assertNotIn("<fourth>", page)
        self.assertIn("<circle", page)
        for name, shown in (("request", "request"), ("<fourth>\t&", "<fourth>\\t&")):
            costs = self.read_coz(shown, place("SERVE"))
            gain = lines_of(points[name])[number("SERVE")]["halved"]["gain"]
            self.assertAlmostEqual(1 - costs["0.50"] / costs["0.00"], gain, places=3)

    def read_coz(self, point, line):
        """The cost of a visit at each speed-up, as the viewer works it out."""
        costs, experiment = {}, {}
        for record in (self.folder / "out.coz").read_text().splitlines():
            kind, *rest = record.split("\t")
            fields = dict(field.split("=", 1) for field in rest)
            self.assertIn(kind, {"experiment", "throughput-point", "latency-point", "runtime", "samples"})
            if kind == "experiment":
                experiment = fields
            elif fields.get("name") == point and experiment["selected"].endswith(line):
                visits = int(fields["delta"]) if "delta" in fields else int(fields["arrivals"]) / int(
                    fields["difference"])
                costs[experiment["speedup"]] = int(experiment["duration"]) / visits
        return costs

    def test_a_coz_point_that_is_passed_once_leaves_the_whole_run(self):
        outcome = self.causal("marks_once", "--runs", 2, flags=with_coz())
        self.assertEqual([point["kind"] for point in outcome.json["progress"]], ["run"])
        self.assertIn("the whole run was timed", outcome.err)

    def test_an_interrupt_reports_what_is_known_and_leaves_no_process(self):
        process = self.start("causal", "--json", "result.json", "--time", "1h", "sh", "-c",
                             f"echo $$ >>pids; {support.build('causal.c')} one_thread; "
                             'test "$(wc -l <pids)" -lt 3 || { kill -INT $PPID; exec sleep 1000; }')
        self.assertEqual(self.finish(process, CLEAN).json["experiments"], 2)
        with self.assertRaises(ProcessLookupError):
            os.kill(int((self.folder / "pids").read_text().split()[-1]), 0)


class Refusals(CausalTest):
    def test_no_line_table(self):
        self.assert_refused("has no line table; build it with -g", "one_thread", flags=["-g0"])

    def test_a_failure_comes_with_its_last_words(self):
        self.assert_refused("exited with status 7: out of luck$", "fails")

    def test_too_short(self):
        """On a loaded machine even this can take long enough to be tried."""
        outcome = self.causal("brief", "--line", place("OWN"), expect=(ERROR, UNTESTED))
        self.assertIn("too short to measure", outcome.err)

    def test_a_program_that_only_waits(self):
        self.assertIn("mostly waits", self.causal("sleeps", "--runs", 2, "--line", place("OWN"), expect=UNTESTED).err)

    def test_a_whole_run_that_never_ends(self):
        self.assert_refused("had not ended once.*--progress", "endless", "--time", "0.2s")

    def test_a_point_that_is_never_reached(self):
        self.assert_refused("never reached its progress point", "marks_once", "--progress", place("NEVER"))
        self.assert_refused("never reached", "endless", "--time", "0.2s", "--progress", place("NEVER"))

    def test_a_point_that_is_reached_once(self):
        self.assert_refused("only once", "marks_once", "--progress", place("ONCE"))

    def test_bad_places(self):
        for option in ("--line", "--progress"):
            self.assert_refused("is not FILE:LINE", "marks_once", option, "causal.c")
            self.assert_refused("no code for that line; the nearest", "endless", option, "causal.c:1")
            self.assert_refused("has the file other.c", "marks_once", option, "other.c:3")


class Unnoticed(CausalTest):
    """As an ordinary user, under default Docker's filter. The programs check for themselves."""

    def setUp(self):
        super().setUp()
        self.become_ordinary()

    def check_pauses(self, scenario):
        outcome = self.causal(scenario, "--runs", 2, source="watched.c")
        self.assertTrue(outcome.json["progress"][0]["lines"], outcome)

    def check_timer(self, scenario):
        program = self.reachable(support.build("watched.c"))
        self.racefuzz("profile", "--sampler", "timer", "--folded", "stacks", "--", program, scenario, expect=CLEAN)
        self.assertRegex((self.folder / "stacks").read_text(), r"\bburn\b")


for name in support.scenarios("watched.c"):
    support.add_test(Unnoticed, f"pauses_when_it_{name}", Unnoticed.check_pauses, name)
    support.add_test(Unnoticed, f"timer_when_it_{name}", Unnoticed.check_timer, name)
