"""racefuzz as an ordinary user, under a seccomp filter that refuses what default Docker refuses."""
import subprocess

import support
from support import CASES, CLEAN, ERROR

CHOSEN = ["record_scan", "phase_barrier", "packet_fanout", "cache_evict", "log_reopen", "status_signal",
          "rule_engine", "conn_pool", "job_cancel"]


class Confined(support.ConfinableTest):
    def setUp(self):
        super().setUp()
        self.become_ordinary()

    def test_the_filter_refuses_what_it_should(self):
        probe = self.reachable(support.build("confinement_probe.c"))
        subprocess.run([self.filter, probe], check=True, timeout=support.STUCK_SECONDS, **self.process_options)

    def test_doctor_finds_nothing_required_missing(self):
        self.assertTrue(self.racefuzz("doctor", expect=CLEAN).json["ok"])

    def test_refused_ptrace_is_one_line(self):
        self.launcher.insert(1, "--no-ptrace")
        outcome = self.search(self.reachable(CASES["record_scan"].build()), expect=ERROR)
        self.assert_one_line(outcome, "ptrace")

    def test_doctor_names_a_remedy_for_refused_ptrace(self):
        self.launcher.insert(1, "--no-ptrace")
        outcome = self.racefuzz("doctor", expect=ERROR)
        check = next(check for check in outcome.json["checks"] if check["name"] == "ptrace")
        self.assertTrue(check["required"] and not check["ok"] and check["remedy"], outcome)


for name in CHOSEN:
    support.add_test(Confined, f"{name}_is_found", Confined.check_bug, CASES[name])
    support.add_test(Confined, f"{name}_fixed_is_clean", Confined.check_twin, CASES[name])
for way, flags in {"static": ["-static"], "static_pie": ["-static-pie"], "non_pie": ["-fno-pie", "-no-pie"]}.items():
    support.add_test(Confined, f"record_scan_{way}_is_found", Confined.check_bug, CASES["record_scan"], *flags)
