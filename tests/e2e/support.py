"""What the end-to-end tests share: building targets, running racefuzz, and judging findings.

Every search has one worker, a fixed seed and a budget in runs, so a failure repeats. The only
clock here is the limit that keeps a stuck test from blocking the rest.
"""
import contextlib
import csv
import dataclasses
import hashlib
import json
import os
import pwd
import re
import select
import shlex
import shutil
import signal
import subprocess
import tempfile
import unittest
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent
TARGETS = TESTS / "targets"
BUILD = Path(os.environ.get("RACEFUZZ_BUILD", TESTS.parent / "build")).resolve()
RACEFUZZ = Path(os.environ.get("RACEFUZZ", BUILD / "racefuzz")).resolve()

CLEAN, FINDING, ERROR, UNTESTED = range(4)
STUCK_SECONDS = 120
MAX_SLOWDOWNS = 4
REPLAYS = 5

COMPILERS = {
    ".c": ["gcc", "-O2", "-g", "-pthread", "-D_GNU_SOURCE"],
    ".cpp": ["g++", "-std=c++17", "-O2", "-g", "-pthread"],
    ".rs": ["rustc", "--edition", "2021", "-O", "-g"],
}
# A bug may show in more than one way, by the schedule that finds it.
KINDS = {
    "assert": {"assert", "heap"},
    "crash": {"crash", "heap"},
    "exit": {"exit", "assert", "crash"},
    "hang": {"hang", "deadlock"},
}


def need(program):
    if not shutil.which(program):
        raise unittest.SkipTest(f"{program} is not installed")


def build(name, *flags):
    """The program made from targets/`name`, compiled only if it or a header has changed."""
    source = TARGETS / name
    command = [*COMPILERS[source.suffix], str(source), *flags]
    need(command[0])
    key = hashlib.sha256(shlex.join(command).encode())
    for path in [source, *sorted(TARGETS.glob("*.h"))]:
        key.update(path.read_bytes())
    program = BUILD / "test-targets" / key.hexdigest()[:16] / source.stem
    if not program.exists():
        program.parent.mkdir(parents=True, exist_ok=True)
        # Test files run side by side, and none may see half a program.
        with tempfile.TemporaryDirectory(dir=program.parent) as folder:
            fresh = Path(folder, program.name)
            subprocess.run([*command, "-o", fresh], check=True)
            fresh.replace(program)
    return program


def races():
    return build("failing/races.c")


def marked_lines(name, mark):
    """The numbers of the lines of targets/`name` with a comment that starts with the word `mark`."""
    lines = (TARGETS / name).read_text().splitlines()
    return [number for number, line in enumerate(lines, 1) if re.search(rf"/[*/] {mark}\b", line)]


def scenarios(name):
    """The names that a program built on scenario.h takes as its argument."""
    return re.findall(r"^SCENARIO\((\w+)\)", (TARGETS / name).read_text(), re.MULTILINE)


def descendants(pid):
    try:
        children = [int(child) for task in Path(f"/proc/{pid}/task").iterdir()
                    for child in (task / "children").read_text().split()]
    except (FileNotFoundError, ProcessLookupError):
        return []
    return children + [below for child in children for below in descendants(child)]


def add_test(cls, name, method, *arguments, **options):
    """Makes one row of a table a test that can be run and reported by itself."""
    setattr(cls, f"test_{name}", lambda self: method(self, *arguments, **options))


@dataclasses.dataclass(frozen=True)
class Case:
    """A program with one bug, whose lines are marked RACE, and a fixed twin."""
    file: str
    failure: str
    runs: int

    def build(self, *flags, fixed=False):
        switch = "--cfg=fixed" if self.file.endswith(".rs") else "-DFIXED"
        return build(f"cases/{self.file}", *flags, *[switch] * fixed)

    def marked_lines(self):
        return marked_lines(f"cases/{self.file}", "RACE")


def read_cases():
    with open(TARGETS / "cases" / "cases.tsv", newline="") as table:
        return {Path(row["file"]).stem: Case(row["file"], row["failure"], int(row["runs"]))
                for row in csv.DictReader(table, delimiter="\t")}


CASES = read_cases()


@dataclasses.dataclass
class Outcome:
    command: list
    status: int
    out: str
    err: str
    json: dict

    @property
    def finding(self):
        return self.json["findings"][0]

    def __str__(self):
        return f"\n$ {shlex.join(self.command)}\n{self.out[-3000:]}{self.err[-3000:]}[exit status {self.status}]"


class RacefuzzTest(unittest.TestCase):
    """Each test has a folder of its own, which is its working directory and holds its corpus and $TMPDIR."""

    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="racefuzz-test-")
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.corpus = self.folder / "racefuzz.db"
        self.launcher = [RACEFUZZ]
        self.process_options = {}
        self.environment = {"PATH": os.environ["PATH"], "TMPDIR": folder.name}

    def reachable(self, program):
        """A path by which racefuzz can run `program`."""
        return program

    def start(self, *words):
        command = [str(word) for word in (*self.launcher, *words)]
        process = subprocess.Popen(command, cwd=self.folder, env=self.environment, stdin=subprocess.DEVNULL,
                                   stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, errors="replace",
                                   **self.process_options)
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def start_announced(self, *words, announcements=1):
        """Returns once the FIFO `running` has been written to that many times."""
        os.mkfifo(self.folder / "running")
        fifo = os.open(self.folder / "running", os.O_RDWR)
        self.addCleanup(os.close, fifo)
        process = self.start(*words)
        ended = os.pidfd_open(process.pid)
        self.addCleanup(os.close, ended)
        for _ in range(announcements):
            ready = select.select([fifo, ended], [], [], STUCK_SECONDS)[0]
            if ready != [fifo]:
                self.fail(f"the search is not running: {process.communicate() if ready else 'it is stuck'}")
            os.read(fifo, 1)
        return process

    def finish(self, process, expect):
        out, err = process.communicate(timeout=STUCK_SECONDS)
        result = self.folder / "result.json"
        report = json.loads(result.read_text()) if result.exists() else None
        result.unlink(missing_ok=True)
        outcome = Outcome(process.args, process.returncode, out, err, report)
        self.assertIn(outcome.status, expect if isinstance(expect, tuple) else [expect], outcome)
        return outcome

    def racefuzz(self, verb, *words, expect):
        return self.finish(self.start(verb, "--json", "result.json", *words), expect)

    def search(self, *command, expect, runs=200, seed=1, options=()):
        outcome = self.racefuzz("run", "-j", 1, "--seed", seed, "--runs", runs, *options, "--", *command,
                                expect=expect)
        if outcome.json:
            self.assertLessEqual(outcome.json["runs"], runs, outcome)
        return outcome

    def assert_clean(self, *command, is_handed_over=False, **how):
        """No run fails, not even one that a fresh process would not confirm."""
        outcome = self.search(*command, expect=CLEAN, **how)
        self.assertEqual(outcome.json["findings"], [], outcome)
        self.assertEqual(outcome.json["unconfirmed"], 0, outcome)
        self.assertNotIn("did not repeat", outcome.err, outcome)
        self.assertEqual("whatever the schedule" in outcome.err, is_handed_over, outcome)
        return outcome

    def assert_replays(self, finding, times=REPLAYS):
        outcome = self.racefuzz("replay", "--times", times, finding["id"], expect=FINDING)
        self.assertEqual((outcome.json["tried"], outcome.json["reproduced"]), (times, times), outcome)

    def list_descendants(self, process):
        if not Path(f"/proc/self/task/{os.getpid()}/children").exists():
            self.skipTest("this kernel does not list a process's children")
        return descendants(process.pid)

    def assert_nothing_outlives_a_kill(self, process):
        # A descriptor names the process itself, even after its number has gone to another.
        handles = {}
        for pid in self.list_descendants(process):
            with contextlib.suppress(ProcessLookupError):  # its run has just ended
                handles[pid] = os.pidfd_open(pid)
        self.assertTrue(handles)
        process.kill()
        survivors = []
        for pid, handle in handles.items():
            if not select.select([handle], [], [], 10)[0]:
                survivors.append(Path(f"/proc/{pid}/cmdline").read_text())
                signal.pidfd_send_signal(handle, signal.SIGKILL)
            os.close(handle)
        self.assertEqual(survivors, [])

    def assert_one_line(self, outcome, pattern):
        self.assertEqual(len(outcome.err.splitlines()), 1, outcome)
        self.assertRegex(outcome.err, pattern)
        self.assertEqual(outcome.out, "", outcome)

    def assert_names_a_marked_line(self, outcome, case):
        finding = outcome.finding
        places = [place for hold in finding["slowdowns"] for place in (hold, hold.get("overtaken_by")) if place]
        named = {frame.get("line", 0) for place in places or finding["threads"] for frame in place["stack"]
                 if Path(frame.get("file", "")).name == case.file}
        # The compiler may give an instruction to the line before or after.
        near = {line + offset for line in case.marked_lines() for offset in (-1, 0, 1)}
        self.assertTrue(named & near, f"lines {sorted(named)} are not near {case.marked_lines()}{outcome}")

    def check_bug(self, case, *flags):
        outcome = self.search(self.reachable(case.build(*flags)), expect=FINDING, runs=case.runs)
        self.assertIn(outcome.finding["kind"], KINDS.get(case.failure, {case.failure}), outcome)
        self.assertLessEqual(len(outcome.finding["slowdowns"]), MAX_SLOWDOWNS, outcome)
        if "-s" not in flags:
            self.assert_names_a_marked_line(outcome, case)
        self.assert_replays(outcome.finding)

    def check_twin(self, case, *flags):
        self.assert_clean(self.reachable(case.build(*flags, fixed=True)), runs=case.runs)


class ConfinableTest(RacefuzzTest):
    def become_ordinary(self):
        """From now on racefuzz runs with no privilege, and is refused what default Docker refuses."""
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self.process_options = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        self.filter = self.reachable(build("docker_filter.c", "-lseccomp"))
        self.launcher = [self.filter, self.reachable(RACEFUZZ)]

    def reachable(self, program):
        """The build folder may be closed to other users."""
        copy = shutil.copy(program, self.folder)
        os.chmod(copy, 0o755)
        return copy
