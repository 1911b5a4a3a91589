"""What is stored, what is not, and the commands that read it back."""
import contextlib
import json
import shutil
import sqlite3

import support
from support import CASES, CLEAN, ERROR, FINDING, UNTESTED, races


def without_clocks(value):
    return json.loads(json.dumps(value), object_hook=lambda fields: {
        key: field for key, field in fields.items() if not key.endswith("seconds")})


class Commands(support.RacefuzzTest):
    def test_list_show_and_replay_agree_with_the_search(self):
        first, latest = (self.search(races(), name, expect=FINDING).finding for name in ("null_pointer", "lock_order"))
        listing = self.racefuzz("list", expect=CLEAN)
        self.assertEqual([(row["id"], row["kind"]) for row in listing.json["findings"]],
                         [(first["id"], "crash"), (latest["id"], "deadlock")])
        self.assertIn(first["id"], listing.out)
        self.assertEqual(self.racefuzz("show", expect=CLEAN).json, {**latest, "standing": "known"})
        shown = self.racefuzz("show", first["id"][:6], expect=CLEAN)
        self.assertEqual(shown.json, {**first, "standing": "known"})
        self.assertIn(first["summary"], shown.out)
        self.assertEqual(self.racefuzz("replay", expect=FINDING).json["finding"]["id"], latest["id"])

    def test_bug_found_again_is_stored_once(self):
        for seed in (1, 2):
            self.search(races(), "null_pointer", expect=FINDING, seed=seed)
        [row] = self.racefuzz("list", expect=CLEAN).json["findings"]
        self.assertEqual(row["times_found"], 2)

    def test_replay_follows_a_moved_program(self):
        program = self.folder / "program"
        shutil.copy(races(), program)
        self.search(program, "null_pointer", expect=FINDING)
        moved = program.rename(self.folder / "moved-to-a-much-longer-name")
        self.assert_one_line(self.racefuzz("replay", expect=ERROR), "is gone")
        self.racefuzz("replay", "--", moved, expect=FINDING)

    def test_schedule_does_not_apply_to_another_program(self):
        self.search(CASES["log_segments"].build(), expect=FINDING)
        outcome = self.racefuzz("replay", "--", CASES["cache_evict"].build(fixed=True), expect=UNTESTED)
        self.assertFalse(outcome.json["applies"])
        self.assertIn("no longer applies", outcome.out)

    def test_json_can_have_standard_output_to_itself(self):
        outcome = self.finish(self.start("run", "-j", 1, "--runs", 50, "--json", "-", races(), "null_pointer"), FINDING)
        self.assertIn(json.loads(outcome.out)["findings"][0]["summary"], outcome.err)

    def test_doctor_passes_where_searches_work(self):
        outcome = self.racefuzz("doctor", expect=CLEAN)
        self.assertTrue(outcome.json["ok"])
        for check in outcome.json["checks"]:
            self.assertIn(check["name"], outcome.out)
            self.assertTrue(check["ok"] or (check["remedy"] and not check["required"]), check)


class Environment(support.RacefuzzTest):
    MANY = {f"VARIABLE_{number}": "x" * 300 for number in range(400)}

    def test_secret_is_not_stored(self):
        self.environment["API_TOKEN"] = "made-up-secret-value"
        outcome = self.search(races(), "reads_environment", expect=FINDING, options=["--env", "MODE=given-on-purpose"])
        for text in (self.corpus.read_text("latin-1"), json.dumps(outcome.json)):
            self.assertNotIn("made-up-secret-value", text)
            self.assertIn("MODE=given-on-purpose", text)

    def test_replay_in_a_much_larger_environment(self):
        self.environment["GROWS"] = ""
        finding = self.search(races(), "reads_environment", expect=FINDING).finding
        self.environment.update(self.MANY, GROWS="x" * 100000)
        self.assert_replays(finding)

    def test_replay_in_a_much_smaller_environment(self):
        self.environment.update(self.MANY)
        finding = self.search(races(), "reads_environment", expect=FINDING).finding
        self.environment = {"TMPDIR": str(self.folder)}
        self.assert_replays(finding)


class Repetition(support.RacefuzzTest):
    def outputs_in_order(self, seed, runs=60):
        self.assert_clean(support.build("correct/outcomes.c"), "interleavings", seed=seed, runs=runs,
                          options=["--check", 'cat "$RACEFUZZ_STDOUT" >> seen'])
        seen = self.folder / "seen"
        outputs = seen.read_text().split()
        seen.unlink()
        return outputs

    def test_same_seed_makes_the_same_runs(self):
        histories = []
        for seed in (5, 5, 6):
            histories.append(self.outputs_in_order(seed))
            self.corpus.unlink(missing_ok=True)
        self.assertEqual(histories[0], histories[1])
        self.assertNotEqual(histories[0], histories[2])

    def test_same_seed_gives_the_same_finding(self):
        case, reports = CASES["buffer_freelist"], []
        for _ in range(2):
            outcome = self.search(case.build(), expect=FINDING, runs=case.runs, seed=3)
            del outcome.finding["schedule"]["epoch_s"]  # midnight may come between the two
            reports.append(without_clocks(outcome.json))
            self.corpus.unlink()
        self.assertEqual(*reports)

    def test_kept_schedules_seed_the_next_search(self):
        program = [support.build("correct/algorithms.c"), "treiber_stack"]

        def coverage(runs):
            return self.assert_clean(*program, runs=runs, options=["--strategy", "random"]).json["pairs_reversed"]

        unseeded = coverage(6)
        self.corpus.unlink(missing_ok=True)
        self.assert_clean(*program, runs=500)
        with contextlib.closing(sqlite3.connect(self.corpus)) as database:
            self.assertGreater(database.execute("SELECT count(*) FROM schedules").fetchone()[0], 0)
        self.assertGreater(coverage(6), unseeded)
