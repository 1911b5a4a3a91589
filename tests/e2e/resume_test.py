"""Searches that go on from a corpus: resuming, ignoring, and what a kill, a full disk or a crowd does to it."""
import contextlib
import os
import shutil
import sqlite3
import subprocess

import support
from support import CASES, CLEAN, ERROR, FINDING, races


def stack():
    return [support.build("correct/algorithms.c"), "treiber_stack"]


class CorpusTest(support.RacefuzzTest):
    def query(self, sql):
        with contextlib.closing(sqlite3.connect(self.corpus, timeout=support.STUCK_SECONDS)) as database:
            return [row[0] for row in database.execute(sql)]

    def compile_edited(self, name, program, comments):
        """Builds targets/`name` with that many lines of comment and a new function in front."""
        source = self.folder / os.path.basename(name)
        extra = "/* a comment */\n" * comments + "int unrelated(int x) { return x * x; }\n" * bool(comments)
        source.write_text(extra + (support.TARGETS / name).read_text())
        subprocess.run([*support.COMPILERS[".c"], "-I", (support.TARGETS / name).parent, source, "-o", program],
                       check=True)


class Resuming(CorpusTest):
    def outputs(self, *options, runs=40):
        self.assert_clean(support.build("correct/outcomes.c"), "interleavings", runs=runs,
                          options=["--check", 'cat "$RACEFUZZ_STDOUT" >> seen', *options])
        outputs = (self.folder / "seen").read_text().split()
        (self.folder / "seen").unlink()
        return outputs

    def test_resumed_search_makes_new_runs_and_the_same_ones_from_an_equal_corpus(self):
        first = self.outputs()
        shutil.copy(self.corpus, self.folder / "equal.db")
        second = self.outputs()
        self.assertNotEqual(first, second)
        self.assertEqual(self.outputs("--corpus", "equal.db"), second)

    def test_directed_aims_are_not_begun_again(self):
        tried = []
        for _ in range(3):
            self.assert_clean(*stack(), runs=50, options=["--strategy", "directed"])
            with contextlib.closing(sqlite3.connect(self.corpus)) as database, database:
                database.execute("DELETE FROM schedules")  # so that each search starts with the same aims
            tried += self.query("SELECT length(tried) / 4 FROM searches")
        self.assertGreater(tried[0], 40)
        self.assertGreater(tried[2], 2 * tried[0])

    def test_progress_adds_up_in_another_checkout_and_apart_for_each_shard(self):
        def earlier_runs(checkout, *options):
            self.folder = home / checkout
            self.folder.mkdir(exist_ok=True)
            program = shutil.copy(stack()[0], self.folder)
            return self.assert_clean(program, stack()[1], self.folder / "input", runs=30,
                                     options=["--corpus", self.corpus, *options]).json["earlier_runs"]

        home = self.folder
        self.assertEqual([earlier_runs("one"), earlier_runs("one"), earlier_runs("two")], [0, 30, 60])
        self.assertEqual([earlier_runs("two", "--shard", shard) for shard in ("1/2", "2/2", "1/2")], [0, 0, 30])

    def test_kept_schedules_outlast_a_rebuild_and_its_count_of_runs_does_not(self):
        def search(runs):
            return self.assert_clean("./stack", "treiber_stack", runs=runs, options=["--strategy", "random"]).json

        self.compile_edited("correct/algorithms.c", self.folder / "stack", comments=0)
        self.assert_clean("./stack", "treiber_stack", runs=500)
        self.compile_edited("correct/algorithms.c", self.folder / "stack", comments=7)
        seeded = search(6)
        self.corpus.unlink()
        self.assertEqual(seeded["earlier_runs"], 0)
        self.assertGreater(seeded["pairs_reversed"], search(6)["pairs_reversed"])

    def test_stored_bug_is_reported_again_at_once(self):
        case = CASES["buffer_freelist"]
        first = self.search(case.build(), expect=FINDING, runs=5000, options=["--strategy", "pct"]).finding
        again = self.search(case.build(), expect=FINDING, runs=2, options=["--strategy", "pct"]).finding
        self.assertGreater(first["first_run"], 2)
        self.assertEqual(again["id"], first["id"])

    def test_killed_search_has_saved_its_progress(self):
        process = self.start("run", "-j", 1, *stack())
        for _ in process.stderr:  # a status line
            if self.corpus.exists() and self.query("SELECT 1 FROM sqlite_schema"):
                break
        process.kill()
        process.wait()
        self.assertTrue(self.query("SELECT document FROM schedules"))
        self.assertGreater(self.assert_clean(*stack(), runs=3).json["earlier_runs"], 0)


class Ignoring(CorpusTest):
    def test_ignored_bug_neither_stops_nor_fails_a_search_until_that_is_undone(self):
        first = self.search(races(), "two_bugs", expect=FINDING).finding
        self.racefuzz("ignore", first["id"][:6], "--reason", "ticket \x1b[2J7", expect=CLEAN)
        outcome = self.search(races(), "two_bugs", expect=FINDING)
        self.assertEqual([finding["id"] != first["id"] for finding in outcome.json["findings"]], [True])
        self.racefuzz("ignore", outcome.finding["id"], expect=CLEAN)

        outcome = self.search(races(), "two_bugs", expect=CLEAN, runs=300, seed=2)
        self.assertEqual((outcome.json["runs"], outcome.json["ignored_count"]), (300, 2))
        self.assertIn("2 ignored findings met", outcome.out)
        self.assertNotIn(first["summary"], outcome.out)
        listing = self.racefuzz("list", expect=CLEAN)
        self.assertIn(r"[ignored: ticket \x1b[2J7]", listing.out)
        self.assertEqual([row["ignored"] for row in listing.json["findings"]], [True, True])

        self.racefuzz("ignore", "--undo", first["id"], expect=CLEAN)
        self.assertEqual(self.search(races(), "two_bugs", expect=FINDING).finding["id"], first["id"])

    def test_it_stays_ignored_after_an_edit_on_either_engine_and_with_two_workers(self):
        self.compile_edited("failing/races.c", self.folder / "races", comments=0)
        self.racefuzz("ignore", self.search("./races", "null_pointer", expect=FINDING).finding["id"], expect=CLEAN)
        self.compile_edited("failing/races.c", self.folder / "races", comments=3)
        for options in (["-j", 2], ["--engine", "live"]):
            outcome = self.search("./races", "null_pointer", expect=CLEAN, runs=60, options=options)
            self.assertEqual((outcome.json["runs"], outcome.json["ignored_count"]), (60, 1), outcome)
        self.search("./races", "lost_update", expect=FINDING)

    def test_it_takes_a_stored_finding(self):
        self.assert_one_line(self.racefuzz("ignore", "abcd", expect=ERROR), "does not exist")
        self.search(races(), "null_pointer", expect=FINDING)
        self.assert_one_line(self.racefuzz("ignore", expect=ERROR), "no finding given")
        self.assert_one_line(self.racefuzz("ignore", "00000000", expect=ERROR), "has no finding 00000000")


class Sharing(CorpusTest):
    def test_eight_searches_of_one_corpus_lose_nothing_and_leave_one_file(self):
        programs = [shutil.copy(races(), self.folder / f"races-{number // 2}") for number in range(8)]
        processes = [self.start("run", "-j", 1, "--keep-going", "--runs", 20, program, "null_pointer")
                     for program in programs]
        for process in processes:
            self.finish(process, FINDING)
        self.assertEqual(self.query("SELECT times_found FROM findings"), [2] * 4)
        self.assertEqual(self.query("SELECT runs FROM searches"), [40] * 4)
        self.assertEqual([path.name for path in self.folder.glob("racefuzz.db*")], ["racefuzz.db"])

    def test_merged_findings_replay(self):
        found = [self.search(races(), name, expect=FINDING, options=["--corpus", name]).finding
                 for name in ("null_pointer", "lock_order")]
        for new in (2, 0):
            merged = self.racefuzz("merge", self.corpus, "lock_order", "null_pointer", expect=CLEAN).json
            self.assertEqual((merged["findings"], merged["new_findings"]), (2, new))
        self.assert_replays(found[0])
        self.assertEqual(self.racefuzz("show", expect=CLEAN).json["id"], found[1]["id"])
        self.assert_one_line(self.racefuzz("merge", self.corpus, "missing", expect=ERROR), "missing does not exist")

    def test_full_disk_is_named_and_leaves_the_corpus_whole(self):
        self.search(races(), "null_pointer", expect=FINDING)
        before = self.corpus.read_bytes()
        (self.folder / "disk").mkdir()
        alone = ["unshare", "--map-root-user", "--mount"]
        if subprocess.run([*alone, "mount", "-t", "tmpfs", "none", self.folder / "disk"],
                          capture_output=True).returncode:
            self.skipTest("a small file system cannot be mounted here")
        for spare_kib in (0, 16):
            self.launcher = [*alone, "sh", "-c",
                             f"mount -t tmpfs -o size={len(before) // 1024 + spare_kib}k none disk &&"
                             ' cp racefuzz.db disk && "$@"; status=$?; cp disk/* .; exit $status', "-",
                             support.RACEFUZZ]
            outcome = self.search(races(), "lock_order", expect=ERROR, options=["--corpus", "disk/racefuzz.db"])
            self.assertIn("was not stored: cannot write corpus disk/racefuzz.db: the disk is full", outcome.err)
            self.assertEqual(outcome.finding["kind"], "deadlock")
            self.assertEqual(self.corpus.read_bytes(), before)
            self.assertEqual([path.name for path in self.folder.glob("racefuzz.db*")], ["racefuzz.db"])
