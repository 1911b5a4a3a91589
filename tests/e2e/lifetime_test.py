"""How a search ends when it is told to, and what it leaves behind."""
import signal

import support
from support import CLEAN


class Lifetime(support.RacefuzzTest):
    def start_search(self, scenario, *options, announcements=1):
        return self.start_announced("run", "-j", 1, "--json", "result.json", *options, "--",
                                    support.build("failing/plain.c"), scenario, announcements=announcements)

    def check_signal_writes_the_report(self, number):
        process = self.start_search("announces_each_run", announcements=3)
        process.send_signal(number)
        outcome = self.finish(process, CLEAN)
        self.assertIn("no failure found", outcome.out)
        self.assertGreater(outcome.json["runs"], 0)
        self.assertEqual(list(self.folder.glob("racefuzz-*/*")), [], "its scratch folder is left")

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
