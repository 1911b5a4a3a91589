"""What a target writes in its working directory and /tmp is thrown away after each run."""
import json
import os
import re
import shutil
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent
RACEFUZZ = Path(os.environ.get("RACEFUZZ", TESTS.parent / "build" / "racefuzz"))
CLEAN, FINDING, ERROR = range(3)
RUNS = 150
STUCK_SECONDS = 120
ORDINARY_ID = 54321  # not nobody's, which is also what an unmapped id looks like


def setUpModule():
    global TOOLS
    folder = tempfile.TemporaryDirectory(prefix="racefuzz-test-", dir="/var/tmp")
    unittest.addModuleCleanup(folder.cleanup)
    TOOLS = Path(folder.name)
    TOOLS.chmod(0o755)
    shutil.copy(RACEFUZZ, TOOLS / "racefuzz")
    subprocess.run(["gcc", "-O2", "-g", "-pthread", TESTS / "targets" / "file_changes.c", "-o", TOOLS / "changes"],
                   check=True)


def contents(folder):
    return {str(path.relative_to(folder)): (path.lstat().st_mode, path.is_file() and path.read_bytes())
            for path in folder.rglob("*")}


def processes_in(folder):
    """Those whose environment names `folder`, as that of every process started by a test does."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            found += [process.name] * (bytes(folder) in (process / "environ").read_bytes())
        except OSError:
            pass
    return found


class IsolationTest(unittest.TestCase):
    parent = "/var/tmp"
    user = None

    def setUp(self):
        if self.user and os.geteuid() != 0:
            self.skipTest("only root can become another user")
        self.ids = (self.user or os.geteuid(), self.user or os.getegid())
        self.elsewhere = self.make_folder("/var/tmp")
        self.work = self.make_work()
        (self.work / "folder").mkdir()
        (self.work / "input").write_text("original")
        (self.work / "folder" / "inner").write_text("original")
        shutil.copy(TOOLS / "changes", self.work)
        for path in self.work.rglob("*"):
            os.chown(path, *self.ids)
        self.launcher = []
        self.environment = {"PATH": os.environ["PATH"], "TMPDIR": str(self.make_folder("/tmp"))}
        checks = self.racefuzz("doctor")[0]["checks"]
        problem = next(check["problem"] for check in checks if check["name"] == "overlay")
        if problem:
            self.skipTest(problem)

    def make_folder(self, parent):
        folder = tempfile.TemporaryDirectory(prefix="racefuzz-test-", dir=parent)
        self.addCleanup(folder.cleanup)
        os.chown(folder.name, *self.ids)
        return Path(folder.name).resolve()

    def make_work(self):
        return self.make_folder(self.parent)

    def start(self, verb, *words):
        command = [*self.launcher, TOOLS / "racefuzz", verb, "--corpus", self.elsewhere / "corpus", "--json", "-"]
        become = {"user": self.user, "group": self.user, "extra_groups": []} if self.user else {}
        process = subprocess.Popen([str(word) for word in (*command, *words)], cwd=self.work, env=self.environment,
                                   stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **become)
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def racefuzz(self, *words, expect=CLEAN):
        process = self.start(*words)
        out, err = process.communicate(timeout=STUCK_SECONDS)
        self.assertEqual(process.returncode, expect, err + out[:2000])
        return json.loads(out or "null"), err

    def search(self, *command, options=(), runs=RUNS, expect=CLEAN):
        return self.racefuzz("run", "-j", 2, "--seed", 1, "--runs", runs, *options, "--", *command, expect=expect)

    def assert_contained(self, *command, **how):
        before = contents(self.work)
        report, err = self.search(*command, **how)
        self.assertEqual(contents(self.work), before)
        self.assertGreater(report["runs"], 1)
        self.assertEqual(report["unconfirmed"], 0, err)
        self.assertNotRegex(err, "one worker|did not repeat")
        self.assert_nothing_left()
        return report

    def assert_nothing_left(self):
        self.assertEqual(list(Path(self.environment["TMPDIR"]).glob("racefuzz-*/*")), [])
        self.assertEqual(processes_in(Path(self.environment["TMPDIR"])), [])

    def test_a_new_file_is_gone_by_the_next_run(self):
        self.assertEqual(self.assert_contained("./changes", "create", "new")["restart"], "rewind")

    def test_a_new_file_in_tmp_is_gone_by_the_next_run(self):
        folder = self.make_folder("/tmp")
        self.assert_contained("./changes", "create", folder / "new")
        self.assertEqual(contents(folder), {})

    def test_changed_and_removed_files_come_back(self):
        self.assertEqual(self.assert_contained("./changes", "wreck")["restart"], "rewind")

    def test_a_change_through_a_read_only_descriptor_is_contained(self):
        self.assert_contained("./changes", "protect")

    def test_a_change_through_a_link_from_elsewhere_is_contained(self):
        (self.elsewhere / "link").symlink_to(self.work / "input")
        self.assert_contained("./changes", "append", self.elsewhere / "link")

    def test_a_process_tree_is_contained(self):
        self.assert_contained("sh", "-ec", "rm input; mkdir made; cd made; ../changes create new; rm new", runs=20)

    def test_a_run_may_change_directory(self):
        self.assert_contained("./changes", "wander")

    def test_the_program_keeps_its_ids_and_its_names(self):
        self.assert_contained("./changes", "know_itself", "%d %d %s %s/changes" % (*self.ids, self.work, self.work))

    def test_discarding_follows_no_links(self):
        kept = self.make_folder("/var/tmp")
        (kept / "file").write_text("kept")
        self.assert_contained("./changes", "link_out", kept)
        self.assertEqual((kept / "file").read_text(), "kept")

    def test_xz_finds_its_input_in_every_run(self):
        if not shutil.which("xz"):
            self.skipTest("xz is not installed")
        (self.work / "input").write_bytes(bytes(range(256)) * 64)
        self.assert_contained("xz", "-0", "-T4", "--block-size=4096", "input", runs=20,
                              options=["--check", "test ! -e input && xz -t input.xz"])

    def test_setup_and_check_share_the_view_of_their_run(self):
        log = self.elsewhere / "log"
        options = ["--setup", "mkdir made && cp changes made/copy && cp changes copy",
                   "--check", f'test -e made/new && mkdir checked && test -f "$RACEFUZZ_STDOUT" && echo >> {log}']
        self.assert_contained("./changes", "create", "made/new", options=options, runs=10)
        self.assertGreaterEqual(len(log.read_text()), 10)

    def test_the_program_that_runs_is_the_one_that_setup_made(self):
        shutil.copy("/bin/true", self.work / "copy")
        os.chown(self.work / "copy", *self.ids)
        self.assert_contained("./copy", "nothing", options=["--setup", "cp changes copy"], runs=10)

    def test_a_finding_is_confirmed_and_replayed_on_the_same_files(self):
        before = contents(self.work)
        finding = self.search("./changes", "lose_update", runs=2000, expect=FINDING)[0]["findings"][0]
        self.assertIn("counter == 9", json.dumps(finding))
        self.assertEqual(self.racefuzz("replay", "--times", 3, expect=FINDING)[0]["reproduced"], 3)
        self.assertEqual(contents(self.work), before)

    def test_plain_runs_are_contained(self):
        before = contents(self.work)
        err = self.search("./changes", "wreck", options=["--check", "false"], expect=ERROR)[1]
        self.assertIn("plain runs", err)
        self.assertEqual(contents(self.work), before)

    def test_a_program_that_writes_nothing_gets_no_overlay(self):
        self.search("./changes", "nothing", options=["--check", ": > checked"], runs=3)
        self.assertTrue((self.work / "checked").exists())

    def test_a_write_elsewhere_gets_one_worker(self):
        (self.work / "link").symlink_to(self.elsewhere)
        err = self.search("./changes", "append", "link/log")[1]
        self.assertRegex(err, "outside its working directory.*one worker")
        self.assertTrue((self.elsewhere / "log").exists())

    def test_root_of_a_user_namespace_is_contained(self):
        self.launcher = ["unshare", "--map-root-user"]
        self.assert_contained("./changes", "wreck")

    def test_a_mount_below_the_directory_is_named(self):
        self.launcher = ["unshare", "--map-root-user", "--mount",
                         "sh", "-c", 'mount -t tmpfs none folder && exec "$@"', "sh"]
        err = self.search("./changes", "append", "log")[1]
        self.assertRegex(err, re.escape(f"{self.work}/folder is mounted below it") + ".*one worker")

    def test_refused_namespaces_are_named(self):
        # A process whose ids are not mapped may make no namespace.
        self.launcher = ["unshare", "--user"]
        err = self.search("./changes", "append", "log")[1]
        self.assertRegex(err, "user namespaces are refused.*one worker")

    def test_the_overlay_can_be_turned_off(self):
        self.environment["RACEFUZZ_NO_OVERLAY"] = "1"
        self.assertRegex(self.search("./changes", "append", "log")[1], "RACEFUZZ_NO_OVERLAY.*one worker")
        self.assertTrue((self.work / "log").exists())

    def test_a_file_that_cannot_be_copied_is_no_finding(self):
        if not self.user:
            self.skipTest("only an ordinary user's overlay lacks other ids")
        os.chown(self.work / "input", self.user, 0)
        self.assertIn("another user or group", self.search("./changes", "append", "input", expect=ERROR)[1])

    def test_a_file_that_cannot_be_copied_is_no_finding_after_a_takeover(self):
        if not self.user:
            self.skipTest("only an ordinary user's overlay lacks other ids")
        os.chown(self.work / "input", self.user, 0)
        report, err = self.search("./changes", "append_after_unknown_call", "input", expect=ERROR)
        self.assertIn("another user or group (by the call openat)", err)
        self.assertFalse(report and report["findings"])
        self.assertEqual((self.work / "input").read_text(), "original")

    def test_a_rename_between_mounts_is_pointed_out(self):
        self.assertIn("EXDEV", self.search("sh", "-c", 'touch new && mv new "$TMPDIR"', runs=3)[1])

    def test_nothing_outlives_sigkill(self):
        before = contents(self.work)
        os.mkfifo(self.elsewhere / "running")
        os.chown(self.elsewhere / "running", *self.ids)
        process = self.start("run", "--check", f"echo > {self.elsewhere}/running; sleep 1000", "./changes", "wreck")
        subprocess.run(["cat", self.elsewhere / "running"], stdout=subprocess.DEVNULL, timeout=STUCK_SECONDS)
        process.kill()
        deadline = time.monotonic() + STUCK_SECONDS
        while processes_in(Path(self.environment["TMPDIR"])) and time.monotonic() < deadline:
            time.sleep(0.01)
        self.assertNotIn(str(self.work), Path("/proc/self/mounts").read_text())
        self.assertEqual(contents(self.work), before)
        self.assert_contained("./changes", "nothing")


class OrdinaryUserTest(IsolationTest):
    user = ORDINARY_ID


class UnderTmpTest(IsolationTest):
    parent = "/tmp"


class OrdinaryUserBelowAnothersFolderTest(IsolationTest):
    user = ORDINARY_ID

    def make_work(self):
        outer = self.make_folder("/tmp")
        os.chown(outer, 0, 0)
        outer.chmod(0o755)
        return self.make_folder(outer)
