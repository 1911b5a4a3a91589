"""How a search ends when it is told to, and what it leaves behind."""
import os
import select
import signal
from pathlib import Path

import support
from support import CLEAN, STUCK_SECONDS


def descendants(pid):
    try:
        children = [int(child) for task in Path(f"/proc/{pid}/task").iterdir()
                    for child in (task / "children").read_text().split()]
    except (FileNotFoundError, ProcessLookupError):
        return []
    return children + [below for child in children for below in descendants(child)]


class Lifetime(support.RacefuzzTest):
    def start_search(self, scenario, *options, announcements=1):
        """Returns once the FIFO `running` has been written to that many times."""
        os.mkfifo(self.folder / "running")
        fifo = os.open(self.folder / "running", os.O_RDWR)
        self.addCleanup(os.close, fifo)
        process = self.start("run", "-j", 1, "--json", "result.json", *options, "--",
                             support.build("failing/plain.c"), scenario)
        ended = os.pidfd_open(process.pid)
        self.addCleanup(os.close, ended)
        for _ in range(announcements):
            ready = select.select([fifo, ended], [], [], STUCK_SECONDS)[0]
            if ready != [fifo]:
                self.fail(f"the search is not running: {process.communicate() if ready else 'it is stuck'}")
            os.read(fifo, 1)
        return process

    def check_signal_writes_the_report(self, number):
        process = self.start_search("announces_each_run", announcements=3)
        process.send_signal(number)
        outcome = self.finish(process, CLEAN)
        self.assertIn("no failure found", outcome.out)
        self.assertGreater(outcome.json["runs"], 0)
        self.assertEqual(list(self.folder.glob("racefuzz-*/*")), [], "its scratch folder is left")

    def assert_nothing_outlives_a_kill(self, process):
        if not Path(f"/proc/self/task/{os.getpid()}/children").exists():
            self.skipTest("this kernel does not list a process's children")
        # A descriptor names the process itself, even after its number has gone to another.
        handles = {pid: os.pidfd_open(pid) for pid in descendants(process.pid)}
        self.assertTrue(handles)
        process.kill()
        survivors = []
        for pid, handle in handles.items():
            if not select.select([handle], [], [], 10)[0]:
                survivors.append(Path(f"/proc/{pid}/cmdline").read_text())
                signal.pidfd_send_signal(handle, signal.SIGKILL)
            os.close(handle)
        self.assertEqual(survivors, [])

    def test_interrupt_ends_a_run_that_never_would(self):
        process = self.start_search("announces_and_computes")
        process.send_signal(signal.SIGINT)
        self.assertEqual(self.finish(process, support.UNTESTED).json["findings"], [])

    def test_program_does_not_outlive_a_kill(self):
        self.assert_nothing_outlives_a_kill(self.start_search("announces_and_computes"))

    def test_check_and_its_children_do_not_outlive_a_kill(self):
        self.assert_nothing_outlives_a_kill(
            self.start_search("prints_its_world", "--check", "sleep 1000 & echo > running; wait"))


for name in ("SIGINT", "SIGTERM", "SIGHUP"):
    support.add_test(Lifetime, f"{name.lower()}_writes_the_report", Lifetime.check_signal_writes_the_report,
                     signal.Signals[name])
