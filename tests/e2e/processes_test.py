"""Process trees: correct ones stay clean, and a race is found through whatever wraps it."""
import shlex
import signal
import socket
import subprocess
from pathlib import Path

import support
from support import CASES, ERROR, FINDING, STUCK_SECONDS

SOURCES = ["fidelity/processes.c", "fidelity/channels.c"]
RUNS = 25
REFUSED = {"system_v_memory": "shmget", "system_v_semaphore": "semget"}
RACY = CASES["record_scan"]


def has_ipv6_loopback():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


class CorrectTrees(support.RacefuzzTest):
    def check_natively_and_searched(self, source, scenario):
        if "ipv6" in scenario and not has_ipv6_loopback():
            self.skipTest("this machine has no IPv6 loopback")
        program = support.build(source)
        subprocess.run([program, scenario], env=self.environment, check=True, timeout=STUCK_SECONDS)
        self.assert_clean(program, scenario, runs=RUNS)

    def check_refused_by_name(self, source, scenario):
        outcome = self.search(support.build(source), scenario, expect=ERROR, options=["--engine", "serial"])
        self.assertIn(REFUSED[scenario], outcome.err)


for source in SOURCES:
    for scenario in support.scenarios(source):
        if scenario in REFUSED:
            support.add_test(CorrectTrees, f"{scenario}_is_refused", CorrectTrees.check_refused_by_name,
                             source, scenario)
        elif not scenario.startswith("then_"):
            support.add_test(CorrectTrees, scenario, CorrectTrees.check_natively_and_searched, source, scenario)


class Wrappers(support.RacefuzzTest):
    def assert_finds_the_race(self, *command, case=RACY, **how):
        outcome = self.search(*command, expect=FINDING, runs=RUNS, **how)
        self.assertIn(outcome.finding["kind"], support.KINDS[case.failure], outcome)
        self.assert_names_a_marked_line(outcome, case)
        self.assert_replays(outcome.finding, times=2)

    def write_script(self, text):
        script = self.folder / "wrapper.sh"
        script.write_text(f"#!/bin/sh\n{text}\n")
        script.chmod(0o755)
        return script

    def pipeline_around(self, program):
        return self.write_script(f'word=$(echo x | tr x y)\n{shlex.quote(str(program))} | cat\ntest "$word" = y')

    def test_script_whose_pipeline_hides_the_crash(self):
        self.assert_finds_the_race(self.pipeline_around(RACY.build()))

    def test_script_around_the_twin_is_clean(self):
        self.assert_clean(self.pipeline_around(RACY.build(fixed=True)), runs=RUNS)

    def test_env(self):
        self.assert_finds_the_race("env", "NAME=value", RACY.build())

    def test_timeout(self):
        self.assert_finds_the_race("timeout", "60", RACY.build())

    def test_timeout_around_the_twin_is_clean(self):
        self.assert_clean("timeout", "60", RACY.build(fixed=True), runs=RUNS)

    def test_make_check(self):
        support.need("make")
        (self.folder / "Makefile").write_text(f"check:\n\t@echo checking\n\t'{RACY.build()}'\n")
        self.assert_finds_the_race("make", "check")

    def test_ctest(self):
        support.need("ctest")
        (self.folder / "CTestTestfile.cmake").write_text(f'add_test(scan "{RACY.build()}")\n')
        self.assert_finds_the_race("ctest")

    def check_hidden_crash(self, scenario):
        outcome = self.search(support.build("failing/trees.c"), scenario, expect=FINDING)
        self.assertEqual(outcome.finding["kind"], "crash", outcome)
        self.assertEqual(outcome.finding["slowdowns"][0]["stack"][0]["function"], "use", outcome)
        self.assert_replays(outcome.finding)

    def test_crash_that_the_parent_ignores(self):
        self.check_hidden_crash("ignores_a_racing_child")

    def test_crash_after_a_death_test(self):
        self.check_hidden_crash("death_test_then_a_racing_child")

    def test_death_test_is_not_a_finding(self):
        self.assert_clean(support.build("failing/trees.c"), "death_test", runs=RUNS)

    def two_programs(self, first, second):
        return self.write_script(f"{shlex.quote(str(first))}\n{shlex.quote(str(second))}")

    def check_only_reaches(self, case):
        script = self.two_programs(RACY.build(), CASES["log_segments"].build())
        self.assert_finds_the_race(script, case=case, options=["--only", Path(case.file).stem[:5] + "*"])

    def test_only_the_first_program(self):
        self.check_only_reaches(RACY)

    def test_only_the_second_program(self):
        self.check_only_reaches(CASES["log_segments"])

    def test_only_leaves_other_programs_alone(self):
        script = self.two_programs(RACY.build(), CASES["log_segments"].build(fixed=True))
        self.assert_clean(script, runs=2 * RUNS, options=["--only", "log_segments"])

    def test_two_programs_at_one_address(self):
        flags = ["-fno-pie", "-no-pie"]
        script = self.two_programs(RACY.build(*flags), CASES["log_segments"].build(*flags, fixed=True))
        self.assert_finds_the_race(script)

    def test_race_in_the_second_of_two_programs_at_one_address(self):
        flags = ["-fno-pie", "-no-pie"]
        script = self.two_programs(CASES["log_segments"].build(*flags, fixed=True), RACY.build(*flags))
        self.assert_finds_the_race(script, options=["--only", "record_scan"])

    def test_twins_at_one_address_are_clean(self):
        twins = [case.build("-fno-pie", "-no-pie", fixed=True) for case in (RACY, CASES["log_segments"])]
        self.assertIn("--only", self.assert_clean(self.two_programs(*twins), runs=RUNS).err)

    def test_deadlock_between_processes(self):
        outcome = self.search(support.build("failing/trees.c"), "waits_for_a_child_that_waits_for_it", expect=FINDING)
        self.assertEqual(outcome.finding["kind"], "deadlock", outcome)
        self.assertEqual(len(outcome.finding["threads"]), 2, outcome)


class Isolation(support.RacefuzzTest):
    def test_signals_do_not_leave_the_run(self):
        bystander = subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True)
        self.addCleanup(bystander.__exit__, None, None, None)
        number = signal.SIGTERM.value
        self.assert_clean("sh", "-c", f"(kill -{number} {bystander.pid}; kill -{number} -{bystander.pid}); exit 0",
                          runs=5)
        bystander.stdin.close()
        self.assertEqual(bystander.wait(STUCK_SECONDS), 0)
