"""`calibrate` and `slow`. How exact they are is for tests/bench/slow.py; here they must behave."""
import json
import signal

from support import CLEAN, ERROR, RacefuzzTest, add_test, build, need, scenarios

SOURCE = "rewritten.c"
FILLERS = ("nop", "mov", "pause", "push-pop", "lfence", "movaps")
PLACEMENTS = ("start", "end", "interleaved")
STYLES = {(filler, placement) for filler in FILLERS for placement in PLACEMENTS}
ROUNDS = 8_000_000  # long enough for padding to come and go several times


class WithCache(RacefuzzTest):
    def setUp(self):
        super().setUp()
        self.environment["XDG_CACHE_HOME"] = str(self.folder / "cache")

    def cache_file(self):
        (path,) = (self.folder / "cache" / "racefuzz").iterdir()
        return path

    def slow(self, *words, rounds=ROUNDS, expect=CLEAN):
        return self.racefuzz("slow", "--factor", 2, "--env", f"ROUNDS={rounds}", *words, expect=expect)


class Calibrate(WithCache):
    def test_it_ranks_every_style(self):
        outcome = self.racefuzz("calibrate", expect=CLEAN)
        ranking = outcome.json["ranking"]
        self.assertEqual({(row["filler"], row["placement"]) for row in ranking}, STYLES)
        scores = [row["error"] + row["disturbance"] for row in ranking]
        self.assertEqual(scores, sorted(scores))
        self.assertIn(str(self.cache_file()), outcome.err)

    def test_slow_takes_the_best_style_from_the_cache(self):
        self.racefuzz("calibrate", expect=CLEAN)
        cached = json.loads(self.cache_file().read_text())
        cached["ranking"].reverse()
        self.cache_file().write_text(json.dumps(cached))
        result = self.slow("true").json
        self.assertEqual([result[key] for key in ("filler", "placement")],
                         [cached["ranking"][0][key] for key in ("filler", "placement")])

    def test_a_damaged_cache_is_replaced(self):
        self.slow("true")
        good = json.loads(self.cache_file().read_text())
        for damaged in ('{"format": 1, "cpu', json.dumps({**good, "ranking": good["ranking"][:1] * len(STYLES)})):
            self.cache_file().write_text(damaged)
            self.slow("true")
            ranking = json.loads(self.cache_file().read_text())["ranking"]
            self.assertEqual({(row["filler"], row["placement"]) for row in ranking}, STYLES)

    def test_a_cache_that_cannot_be_written_is_no_error(self):
        (self.folder / "cache").write_text("not a directory")
        self.assertIn("not saved", self.racefuzz("calibrate", expect=CLEAN).err)
        self.slow("true")


class Slow(WithCache):
    calibration = None

    def setUp(self):
        super().setUp()
        if not Slow.calibration:
            self.racefuzz("calibrate", expect=CLEAN)
            Slow.calibration = (self.cache_file().name, self.cache_file().read_text())
        folder = self.folder / "cache" / "racefuzz"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / Slow.calibration[0]).write_text(Slow.calibration[1])

    def assert_was_padded(self, outcome):
        self.assertGreater(outcome.json["padded_share"], 0, outcome)
        self.assertRegex(outcome.out, r"^\d+\n$", outcome)

    def check_scenario(self, name, *options):
        self.assert_was_padded(self.slow(*options, "--", build(SOURCE), name))

    def test_exceptions(self):
        self.assert_was_padded(self.slow(build("rewritten.cpp"), rounds=3_000_000))

    def test_a_static_stripped_program(self):
        self.assert_was_padded(self.slow(build("rewritten.cpp", "-static", "-s"), rounds=3_000_000))

    def test_without_perf_events(self):
        self.launcher.insert(0, build("docker_filter.c", "-lseccomp"))
        outcome = self.slow(build(SOURCE), "timer_signals")
        self.assert_was_padded(outcome)
        self.assertEqual(outcome.json["sampler"], "ptrace")

    def test_it_reports_what_it_reached(self):
        outcome = self.slow(build(SOURCE), "recursion", rounds=40_000_000)
        self.assertIn(f"reached {outcome.json['reached']:.2f}", outcome.err)
        self.assertEqual({row["name"] for row in outcome.json["functions"][:2]}, {"hanoi", "tick"})

    def test_only_chosen_functions_are_reported(self):
        outcome = self.slow("--function", "skewed", "--function", "hanoi", "--function", "libz.so:crc32", "--",
                            build(SOURCE), "branches", rounds=20_000_000)
        skewed, hanoi, missing = outcome.json["functions"]
        self.assertIsNotNone(skewed["reached"], outcome)
        self.assertIn("never seen running", hanoi["problem"])
        self.assertIn("not found", missing["problem"])

    def test_a_function_of_a_child_program(self):
        outcome = self.slow("--function", "rewritten:skewed", "--", "sh", "-c", '"$0" branches; true', build(SOURCE),
                            rounds=20_000_000)
        self.assertIsNotNone(outcome.json["functions"][0]["reached"], outcome)

    def test_input_output_and_effects_happen_once(self):
        need("gzip")
        text = "".join(f"{number * 7919 % 100003}\n" for number in range(300_000))
        (self.folder / "input").write_text(text)
        outcome = self.slow("--stdin", "input", "--", "sh", "-c", "echo ran >>log; gzip | gzip -d; exit 7", expect=7)
        self.assertTrue(outcome.out == text)
        self.assertEqual((self.folder / "log").read_text(), "ran\n")

    def test_death_by_a_signal_is_given_as_a_shell_would(self):
        self.slow("sh", "-c", "kill -TERM $$", expect=128 + signal.SIGTERM)

    def test_a_short_run_claims_nothing(self):
        outcome = self.slow("true")
        self.assertIn("too short to measure", outcome.err)
        self.assertIsNone(outcome.json["reached"])

    def test_an_unknown_function_is_refused_before_the_program_runs(self):
        self.assert_one_line(self.slow("--function", "skewd", "--", build(SOURCE), "branches", expect=ERROR),
                             "no function 'skewd'.*did you mean 'skewed'")

    def test_a_stripped_program_has_no_names(self):
        self.assert_one_line(self.slow("--function", "skewed", "--", build(SOURCE, "-s"), "branches", expect=ERROR),
                             "has no symbols")

    def test_the_factor_is_needed(self):
        self.assert_one_line(self.racefuzz("slow", "true", expect=ERROR), "--factor")


for scenario in scenarios(SOURCE):
    add_test(Slow, scenario, Slow.check_scenario, scenario)
for index, name in enumerate(FILLERS):
    add_test(Slow, f"signals_in_{name.replace('-', '_')}_padding", Slow.check_scenario, "timer_signals",
             "--filler", name, "--placement", PLACEMENTS[index % len(PLACEMENTS)])
