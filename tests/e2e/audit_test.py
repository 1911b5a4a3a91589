"""`racefuzz audit`. Scores rest on processor time, so the bounds leave room for a loaded machine."""
import shlex
import subprocess

import support
from profiling import ProfilingTest
from support import CLEAN, ERROR

ROUNDS = 12000
HONEST, SKEWED = 75, 55


class Audit(ProfilingTest):
    def setUp(self):
        super().setUp()
        self.environment["XDG_CACHE_HOME"] = str(support.BUILD / "test-cache")  # so that it calibrates once

    def audit(self, *options, expect=CLEAN, rounds=ROUNDS):
        return self.racefuzz("audit", *options, self.profiled(), "steady", rounds, expect=expect)

    def audit_first(self, *options, expect=CLEAN):
        return self.audit("--function", "first", "--factor", 4, "--runs", 1, *options, expect=expect)

    def test_a_skewed_sampler_scores_far_below_an_honest_one(self):
        library = self.reachable(support.build("signal_sampler.c", "-shared", "-fPIC"))
        command = f'LD_PRELOAD={shlex.quote(library)} "$@"'
        honest = self.audit_first("--profiler-command", command)
        skewed = self.audit_first("--profiler-command", f"SKEW=1 {command}")
        self.assertGreater(honest.json["score"], HONEST, honest)
        self.assertLess(skewed.json["score"], SKEWED, skewed)
        self.assertEqual(skewed.json["functions"][0]["elsewhere"]["function"], "main")

    def test_an_ordinary_user_audits_the_timer_on_the_hottest_functions(self):
        self.become_ordinary()
        self.environment["XDG_CACHE_HOME"] = str(self.folder)
        outcome = self.audit("--runs", 1)
        self.assertEqual(outcome.json["sampler"], "timer")
        self.assertEqual({row["function"] for row in outcome.json["functions"]}, {"first", "second", "third"})
        self.assertGreater(outcome.json["score"], SKEWED, outcome)

    def test_perf_s_samples_in_relocated_code_map_back(self):
        support.need("perf")
        if subprocess.run(["perf", "stat", "-e", "cpu-clock", "true"], capture_output=True).returncode:
            self.skipTest("perf is not allowed")
        outcome = self.audit_first("--profiler", "perf")
        self.assertGreater(outcome.json["score"], HONEST, outcome)
        self.assertEqual(list(self.folder.glob("racefuzz-audit-*")), [])

    def test_names_and_folded_stacks_are_read_as_windows_would_save_them(self):
        samples = r"\357\273\277main;first 1 \r\n\r\nmain;operator new\t3\r\n"
        outcome = self.audit_first("--profiler-command", f'"$@"; printf "{samples}" >"$RACEFUZZ_SAMPLES"')
        self.assertAlmostEqual(outcome.json["score"], 25, delta=0.1)

    def test_a_command_s_mistakes_are_named(self):
        for command, message in {
            "true": "did not start the program",
            '"$@"': "did not write",
            '"$@"; echo broken >&2; exit 7': "status 7: broken",
            '"$@"; echo first >"$RACEFUZZ_SAMPLES"': "line 1 .*'first' is not of the form PLACE WEIGHT",
        }.items():
            self.assertRegex(self.audit_first("--profiler-command", command, expect=ERROR).err, message)

    def test_what_cannot_be_audited_is_explained(self):
        self.assertRegex(self.audit(rounds=1, expect=ERROR).err, "too short.*more work")
        self.assertRegex(self.audit("--function", "never_called", expect=ERROR).err, "no time.*'never_called'")
        self.assert_one_line(self.audit("--factor", 1, expect=ERROR), "adds no time")
