"""Servers with --client, and what keeps their runs away from the machine's ports and other hosts."""
import os
import select
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import support
from support import CLEAN, ERROR, FINDING

RUNS = 25
KV_SERVER = support.Case("kv_server.c", "crash", 200)


def service():
    return support.build("echo_service.c")


def client(scenario="asks_twice"):
    return ["--client", shlex.join([str(service()), scenario])]


class ServerTest(support.RacefuzzTest):
    """The test holds the server's port throughout, so a run that really bound it would fail."""

    def setUp(self):
        super().setUp()
        self.holder = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        self.port = self.holder.getsockname()[1]
        self.endpoint = ["--env", f"PORT={self.port}"]

    def tearDown(self):
        self.assertEqual(select.select([self.holder], [], [], 0)[0], [], "a run connected to the real port")


class Servers(ServerTest):
    def kv_client(self):
        return ["--client", shlex.join([str(support.build("cases/kv_client.c")), str(self.port)])]

    def test_kv_server_is_found(self):
        outcome = self.search(KV_SERVER.build(), self.port, expect=FINDING, options=self.kv_client())
        self.assertEqual(outcome.finding["kind"], "crash", outcome)
        self.assert_names_a_marked_line(outcome, KV_SERVER)
        self.assert_replays(outcome.finding)

    def test_kv_server_fixed_is_clean(self):
        self.assert_clean(KV_SERVER.build(fixed=True), self.port, runs=2 * RUNS, options=self.kv_client())

    def check_clean(self, scenario, asks="asks_twice"):
        self.assert_clean(service(), scenario, runs=RUNS, options=[*self.endpoint, *client(asks)])

    def check_found(self, scenario, kind, summary):
        outcome = self.search(service(), scenario, expect=FINDING, options=[*self.endpoint, *client()])
        self.assertEqual(outcome.finding["kind"], kind, outcome)
        self.assertRegex(outcome.finding["summary"], summary)
        self.assert_replays(outcome.finding)

    def check_never_listens(self, scenario):
        outcome = self.search(service(), scenario, expect=ERROR, options=[*self.endpoint, *client()])
        self.assertRegex(outcome.err, "without listening.*--client")

    def check_client_always_fails(self, command, status):
        outcome = self.search(service(), "serves", expect=ERROR, options=[*self.endpoint, "--client", command])
        self.assertRegex(outcome.err, f"no slowdown.*client.*{status}")

    def test_server_behind_a_shell(self):
        self.assert_clean("sh", "-c", '"$0" serves; exit', service(), runs=RUNS, options=[*self.endpoint, *client()])

    def test_workers_share_a_fixed_port(self):
        outcome = self.racefuzz("run", "-j", 2, "--runs", 4 * RUNS, *self.endpoint, *client(), "--",
                                service(), "serves", expect=CLEAN)
        self.assertEqual(outcome.json["unconfirmed"], 0, outcome)
        self.assertNotIn("one worker", outcome.err)


for scenario in ("serves", "daemonises_and_serves", "preforks", "polls_without_waiting"):
    support.add_test(Servers, f"{scenario}_is_clean", Servers.check_clean, scenario)
support.add_test(Servers, "serves_datagrams_is_clean", Servers.check_clean, "serves_datagrams", "asks_by_datagram")
for scenario, kind, summary in [("mixes_up_replies", "exit", "client.*9"),
                                ("daemonises_and_mixes_up_replies", "exit", "client.*9"),
                                ("races_in_shutdown", "crash", "accept_then_count")]:
    support.add_test(Servers, f"{scenario}_is_found", Servers.check_found, scenario, kind, summary)
for scenario in ("exits_without_listening", "waits_without_listening", "sleeps_without_listening"):
    support.add_test(Servers, f"{scenario}_is_an_error", Servers.check_never_listens, scenario)
for name, command, status in [("failing", "exit 3", 3), ("missing", "./no-such-client", 127)]:
    support.add_test(Servers, f"{name}_client_is_an_error", Servers.check_client_always_fails, command, status)


def socket_inodes(pids):
    links = [os.readlink(fd) for pid in pids for fd in Path(f"/proc/{pid}/fd").iterdir()]
    return {link[len("socket:["):-1] for link in links if link.startswith("socket:[")}


def tcp_inodes():
    return {line.split()[9] for line in Path("/proc/net/tcp").read_text().splitlines()[1:]}


class Leftovers(ServerTest):
    def test_no_process_or_port_outlives_a_kill(self):
        process = self.start_announced("run", "-j", 1, *self.endpoint, *client("announces_and_computes"), "--",
                                       service(), "daemonises_and_serves")
        sockets = socket_inodes(self.list_descendants(process)) & tcp_inodes()
        self.assertTrue(sockets)
        self.assert_nothing_outlives_a_kill(process)
        self.assertEqual(sockets & tcp_inodes(), set())


# Runs in a new network namespace, where the other host is an address that only its loopback has.
OTHER_HOST = """
import select, socket, subprocess, sys
host = "192.0.2.1"
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
subprocess.run(["ip", "address", "add", host, "dev", "lo"], check=True)
stream, datagram = socket.create_server((host, 7000), backlog=100), socket.socket(type=socket.SOCK_DGRAM)
datagram.bind((host, 7000))
status = subprocess.run([*sys.argv[1:3], "--env", f"HOST={host}", *sys.argv[3:]]).returncode
print("sockets reached:", len(select.select([stream, datagram], [], [], 0)[0]))
sys.exit(status)
"""


class OtherHosts(support.RacefuzzTest):
    def setUp(self):
        super().setUp()
        support.need("unshare")
        support.need("ip")
        in_namespace = ["unshare", "--map-root-user", "--net"]
        probe = subprocess.run([*in_namespace, "ip", "link", "set", "lo", "up"], capture_output=True, text=True)
        if probe.returncode:
            self.skipTest(f"network namespaces are refused: {probe.stderr.strip()}")
        self.launcher = [*in_namespace, sys.executable, "-c", OTHER_HOST, support.RACEFUZZ]

    def test_refused_with_a_note(self):
        outcome = self.assert_clean(service(), "tries_to_reach_the_host", runs=5)
        self.assertIn("sockets reached: 0", outcome.out)
        self.assertIn("--network host", outcome.err)

    def test_reached_on_request(self):
        outcome = self.assert_clean(service(), "tries_to_reach_the_host", runs=5, options=["--network", "host"])
        self.assertIn("sockets reached: 2", outcome.out)
        self.assertNotIn("--network host", outcome.err)
