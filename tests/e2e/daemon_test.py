"""The daemon and its queue. A test waits for a line of the log, never for a time."""
import contextlib
import os
import re
import shutil
import signal
import sqlite3
import threading

import support
from support import CLEAN, ERROR, FINDING, UNTESTED, races


def unruly():
    return support.build("unruly.c")


class Daemon(support.RacefuzzTest):
    def submit(self, *words):
        return self.racefuzz("submit", *words, expect=CLEAN).json["job"]

    def drain(self, *options, expect):
        return self.racefuzz("daemon", "-j", 1, "--until-idle", *options, expect=expect)

    def start_daemon(self, *options):
        daemon = self.start("daemon", "-j", 1, *options)
        watchdog = threading.Timer(support.STUCK_SECONDS, daemon.kill)
        watchdog.start()
        self.addCleanup(watchdog.cancel)
        return daemon

    def await_line(self, daemon, pattern):
        seen = []
        for line in daemon.stderr:
            if match := re.search(pattern, line):
                return match
            seen.append(line)
        self.fail(f"the log ended without {pattern!r}:\n{''.join(seen)}")

    def jobs(self, *options):
        return self.racefuzz("status", *options, expect=CLEAN).json["jobs"]

    def test_jobs_run_to_their_ends_whatever_their_neighbours_do(self):
        self.environment["RACEFUZZ_NO_OVERLAY"] = "1"
        doomed = shutil.copy(unruly(), self.folder / "doomed")
        self.submit(doomed, "deletes_itself")
        self.submit(unruly(), "never_passes")
        self.submit("--runs", 5, unruly(), "floods_its_output")
        self.submit("true")
        self.submit(races(), "null_pointer")
        self.submit("--keep-going", "--runs", 100, races(), "two_bugs")
        self.submit("--time", "0.3s", unruly(), "behaves")
        outcome = self.drain(expect=FINDING)
        jobs = outcome.json["jobs"]
        self.assertEqual([(job["state"], len(job["findings"])) for job in jobs],
                         [("waiting", 0), ("waiting", 0), ("done", 0), ("done", 0), ("done", 1), ("done", 2),
                          ("done", 0)], outcome)
        for job, reason in zip(jobs, ["No such file", "plain runs", "its runs", "second thread", "a finding",
                                      "its runs", "its time"]):
            self.assertIn(reason, job["reason"])
        self.assertEqual([job["tested"] for job in jobs[2:]], [True, False, True, True, True])
        self.assertEqual(jobs[5]["runs"], 100)
        self.assertEqual(self.jobs(6), [jobs[5]])
        self.assert_one_line(self.racefuzz("status", 8, expect=ERROR), "has no job 8")
        self.assertEqual(outcome.err.count("fails on plain runs"), 1, outcome)
        self.assertRegex(outcome.err, r"\A(\d{4}-\d\d-\d\dT[\d:]{8}Z [ -~]+\n)+\Z")
        self.assert_replays(jobs[4]["findings"][0])

    def test_rebuilt_program_is_searched_again_once_it_is_whole(self):
        case, program = support.CASES["log_segments"], self.folder / "program"
        shutil.copy(case.build(fixed=True), program)
        self.submit("--runs", case.runs, program)
        daemon = self.start_daemon()
        self.await_line(daemon, "done after 200 runs")
        whole = case.build().read_bytes()
        program.write_bytes(whole[:5000])
        self.await_line(daemon, "waiting: .*truncated")
        program.write_bytes(whole)
        self.await_line(daemon, "rebuilt")
        found = self.await_line(daemon, r"found assert (\w{8}): ")[1]
        self.racefuzz("show", found, expect=CLEAN)
        self.await_line(daemon, "done after")
        daemon.terminate()
        self.finish(daemon, CLEAN)

        os.utime(program)
        self.assertNotIn("rebuilt", self.drain(expect=FINDING).err)

    def test_killed_daemon_leaves_nothing_behind_and_the_job_resumes(self):
        self.submit("--keep-going", races(), "null_pointer")
        daemon = self.start_daemon()
        found = self.await_line(daemon, r"found crash (\w{8})")[1]
        status = self.racefuzz("status", expect=CLEAN).json
        self.assertEqual((status["daemon"], status["jobs"][0]["state"]), (True, "running"))
        self.assert_nothing_outlives_a_kill(daemon)
        daemon.wait()
        status = self.racefuzz("status", expect=CLEAN).json
        self.assertEqual((status["daemon"], status["jobs"][0]["state"]), (False, "queued"))
        self.racefuzz("show", found, expect=CLEAN)
        self.submit("--runs", 1, "true")
        daemon = self.start_daemon("--slice", "0.5s")
        self.await_line(daemon, "job 1: runs")
        self.submit("--runs", 2, "true")
        self.await_line(daemon, "job 3: done")
        job = self.jobs()[0]
        self.assertGreater(job["seconds"], status["jobs"][0]["seconds"])
        self.assertEqual([finding["id"] for finding in job["findings"]], [found])

    def test_daemon_outlives_a_turn_that_is_killed(self):
        self.submit(unruly(), "behaves")
        daemon = self.start_daemon()
        self.await_line(daemon, "job 1: runs")
        os.kill(self.list_descendants(daemon)[0], signal.SIGKILL)
        self.await_line(daemon, "job 1: waiting: its turn was ended by a signal")
        self.submit(races(), "null_pointer")
        self.racefuzz("cancel", 1, expect=CLEAN)
        self.await_line(daemon, "job 2: found crash")

    def test_second_daemon_takes_another_job_and_cancel_stops_a_turn(self):
        self.submit(unruly(), "behaves")
        first = self.start_daemon("--slice", "1h", "--until-idle")
        self.await_line(first, "job 1: runs")
        self.submit("--seed", 2, unruly(), "behaves")
        second = self.start_daemon("--slice", "1h", "--until-idle")
        self.await_line(second, "another daemon serves it too")
        self.assertEqual(self.await_line(second, r"job (\d): runs")[1], "2")
        self.assert_one_line(self.racefuzz("cancel", 1, 3, expect=ERROR), "has no job 3")
        self.assertEqual([job["state"] for job in self.jobs()], ["running", "running"])
        self.racefuzz("cancel", 1, 2, expect=CLEAN)
        for daemon in (first, second):
            self.assertIn("cancelled", daemon.stderr.read())
            self.assertEqual(daemon.wait(), CLEAN)

    def test_job_in_a_copied_corpus_is_shown_and_never_run(self):
        job = ["--setup", "echo 'it ran' >&2; exit 1", "true"]
        self.assertEqual([self.submit(*job), self.submit(*job)], [1, 1])
        shutil.copy(self.corpus, self.folder / "received.db")
        outcome = self.drain("--corpus", "received.db", expect=CLEAN)
        self.assertIn("job 1: held: it was submitted to another copy", outcome.err)
        self.assertNotIn("it ran", outcome.err)
        self.assertIn("with --setup 'echo", outcome.json["jobs"][0]["command"])

        self.assertEqual(self.submit("--corpus", "received.db", *job), 2)
        self.assertEqual([job["state"] for job in self.jobs("--corpus", "received.db")], ["queued"])
        self.corpus.rename(self.folder / "renamed.db")
        self.assertRegex(self.drain("--corpus", "renamed.db", expect=UNTESTED).err, "waiting: .*it ran")

    def test_damaged_job_holds_up_no_other(self):
        self.submit("true")
        self.submit(races(), "null_pointer")
        with contextlib.closing(sqlite3.connect(self.corpus)) as database, database:
            database.execute("UPDATE jobs SET request = json_set(request, '$.strategy', 'x') WHERE number = 1")
        self.assertEqual([job["state"] for job in self.drain(expect=FINDING).json["jobs"]], ["held", "done"])

    def test_values_come_from_the_daemon_and_no_secret_is_stored(self):
        self.environment["API_TOKEN"] = "the-submitters-secret"
        self.submit("--env", "MODE=given", "sh", "-c", 'echo "$MODE $API_TOKEN ${#API_TOKEN}" >&2; exit 4')
        self.environment["API_TOKEN"] = "the-daemons-secret"
        outcome = self.drain(expect=UNTESTED)
        self.assertIn("given ${API_TOKEN} 18", outcome.json["jobs"][0]["reason"])
        self.assertNotIn("s-secret", self.corpus.read_text("latin-1") + outcome.err)
