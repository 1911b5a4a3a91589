"""The live engine. Real threads do not repeat, so these tests give it ample budgets, ask that a finding replays at
least once, and assert nothing about time."""
import socket
import subprocess
import sys
import time

import support
from support import CASES, CLEAN, ERROR, FINDING, UNTESTED

LIVE = ["--engine", "live"]
AMPLE_RUNS = 3000
PEER = "192.0.2.1"
# Runs in a new network namespace: gives its loopback device a second address, then becomes racefuzz.
ADD_ADDRESS = f"""
import fcntl, os, socket, struct, sys
SIOCSIFFLAGS, SIOCSIFADDR, IFF_UP = 0x8914, 0x8916, 1
with socket.socket() as s:
    fcntl.ioctl(s, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    fcntl.ioctl(s, SIOCSIFADDR, struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton("{PEER}")))
os.execvp(sys.argv[1], sys.argv[1:])
"""


def program():
    return support.build("live.c")


def functions(places):
    return {frame.get("function") for place in places for frame in place["stack"]}


class LiveTest(support.RacefuzzTest):
    def find(self, *command, options=LIVE):
        outcome = self.search(*command, expect=FINDING, runs=AMPLE_RUNS, options=options)
        self.assertEqual((outcome.json["engine"], outcome.finding["engine"]), ("live", "live"), outcome)
        return outcome

    def assert_replays_live(self, finding, *options, times=30):
        outcome = self.racefuzz("replay", "--times", times, *options, finding["id"], expect=FINDING)
        self.assertEqual(outcome.json["engine"], "live", outcome)


class Search(LiveTest):
    def check_case(self, name, *flags):
        case = CASES[name]
        outcome = self.find(case.build(*flags))
        self.assertIn(outcome.finding["kind"], support.KINDS.get(case.failure, {case.failure}), outcome)
        self.assertTrue(outcome.finding["threads"][0]["stack"], outcome)
        # A race that happened by itself may not do so again.
        if outcome.finding["replays"]["reproduced"] >= 5:
            self.assert_replays_live(outcome.finding)

    def check_clean(self, *command, runs=40):
        outcome = self.search(*command, expect=CLEAN, runs=runs, options=LIVE)
        self.assertEqual(outcome.json["engine"], "live", outcome)

    def check_fixed(self, name):
        self.check_clean(CASES[name].build(fixed=True))

    def check_faithful(self, source, scenario):
        self.check_clean(support.build(f"fidelity/{source}"), scenario, runs=20)

    def test_hang_is_found_by_timeout(self):
        outcome = self.find(CASES["phase_barrier"].build(), options=[*LIVE, "--timeout", "0.3s"])
        self.assertEqual(outcome.finding["kind"], "hang", outcome)

    def test_output_is_judged(self):
        for option in (["--fail-on", "count 1"], ["--check", 'grep -q "count 2" "$RACEFUZZ_STDOUT"']):
            outcome = self.find(program(), "lost_update", options=[*LIVE, *option])
            self.assertEqual(outcome.finding["kind"], "check", outcome)

    def test_crash_of_a_child_behind_a_wrapper_is_found(self):
        outcome = self.find("sh", "-c", f"{program()} lost_update_in_a_child; true")
        self.assertEqual(outcome.finding["kind"], "assert", outcome)

    def test_death_test_is_no_finding(self):
        self.check_clean(program(), "death_test")

    def test_sleeping_threads_are_no_deadlock(self):
        self.check_clean(program(), "all_asleep", runs=4)

    def test_failing_on_plain_runs_too_is_a_setup_error(self):
        self.assert_one_line(self.search(program(), "always_exits_5", expect=ERROR, options=LIVE), "--ok-exit")

    def test_program_without_threads_is_untested(self):
        self.search("true", expect=UNTESTED, options=LIVE)


for name in ["cache_evict", "log_segments", "packet_fanout", "record_scan"]:
    support.add_test(Search, name, Search.check_case, name)
    support.add_test(Search, f"{name}_fixed", Search.check_fixed, name)
for flag in ["-static", "-no-pie"]:
    support.add_test(Search, f"log_segments{flag.replace('-', '_')}", Search.check_case, "log_segments", flag)
for source, scenario in [("threads.c", "cancellation"), ("signals.c", "fault_handler_sees_original_addresses"),
                         ("runtime.cpp", "exceptions_cross_threads")]:
    support.add_test(Search, scenario, Search.check_faithful, source, scenario)


class BesideTheSerialEngine(LiveTest):
    def test_takes_over_at_an_unknown_system_call(self):
        outcome = self.find(program(), "lost_update_after_unknown_call", options=[])
        self.assertRegex(outcome.err, "note: .*system call.*live engine")

    def test_does_not_take_over_from_an_engine_that_was_asked_for(self):
        outcome = self.search(program(), "lost_update_after_unknown_call", expect=ERROR, options=["--engine", "serial"])
        self.assert_one_line(outcome, "system call")

    def test_serial_finding_gets_a_second_opinion_and_replays_live(self):
        outcome = self.search(CASES["log_segments"].build(), expect=FINDING)
        self.assertEqual(outcome.finding["engine"], "serial", outcome)
        # On a very busy machine no try may fit in its second.
        if opinion := outcome.finding.get("on_real_threads"):
            self.assertIn(f"on real threads {opinion['reproduced']}/{opinion['tried']}", outcome.out)
        self.assert_replays_live(outcome.finding, *LIVE)


class Server(LiveTest):
    def setUp(self):
        super().setUp()
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.address = probe.getsockname()
        self.options = ["--env", f"PORT={self.address[1]}"]

    def visit(self):
        """Races a use with a deletion some times, then has the server quit."""
        with socket.create_connection(self.address, 10) as user, socket.create_connection(self.address, 10) as owner:
            for _ in range(20):
                owner.send(b"s")
                owner.recv(1)
                user.send(b"u")
                owner.send(b"d")
                user.recv(1)
                owner.recv(1)
            owner.send(b"q")
            owner.recv(1)

    def test_is_restarted_and_crashes_under_outside_traffic(self):
        process = self.start("run", "--json", "result.json", "--time", 100, *self.options, program(), "server")
        # Traffic that came sooner could crash it before its address had been told.
        told = next((line for line in process.stderr if "listening on" in line), "")
        self.assertIn(f"listening on 127.0.0.1:{self.address[1]}", told)
        while process.poll() is None:
            try:
                self.visit()
            except OSError:
                time.sleep(0.005)  # it is being restarted
        outcome = self.finish(process, FINDING)
        self.assertEqual((outcome.finding["kind"], outcome.finding["pace"]), ("crash", "served"), outcome)
        self.assertIn("use_entry", functions(outcome.finding["threads"][:1]), outcome)

    def test_without_traffic_nothing_is_tested(self):
        self.racefuzz("run", "--time", 1, *self.options, program(), "server", expect=UNTESTED)

    def test_client_is_started_and_the_server_ended(self):
        client = f"import socket; s = socket.create_connection({self.address}); s.send(b's'); s.recv(1)"
        self.search(program(), "server", expect=CLEAN, runs=3,
                    options=[*LIVE, *self.options, "--client", f'{sys.executable} -IS -c "{client}"'])


class Isolation(LiveTest):
    def test_process_outside_the_run_cannot_be_signalled(self):
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as stranger:
            outcome = self.search(program(), "signals_a_stranger", expect=CLEAN, runs=5,
                                  options=[*LIVE, "--env", f"STRANGER={stranger.pid}"])
        self.assertEqual(stranger.returncode, 0)
        self.assertIn("outside its run", outcome.err)

    def test_other_hosts_are_refused_unless_allowed(self):
        support.need("unshare")
        namespace = ["unshare", "--map-root-user", "--net", sys.executable, "-c", ADD_ADDRESS]
        if subprocess.run([*namespace, "true"], capture_output=True).returncode:
            self.skipTest("network namespaces are refused")
        self.launcher = [*namespace, *self.launcher]
        options = [*LIVE, "--env", f"PEER={PEER}"]
        outcome = self.search(program(), "connects_to_peer", expect=CLEAN, runs=3,
                              options=[*options, "--fail-on", "connected"])
        self.assertIn(f"tried to reach {PEER}", outcome.err)
        self.search(program(), "connects_to_peer", expect=CLEAN, runs=3,
                    options=[*options, "--fail-on", "refused", "--network", "host"])
