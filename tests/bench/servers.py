"""What a run of a real server and its client costs under racefuzz."""

import shlex
import shutil
import socket
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from resource import RUSAGE_CHILDREN, getrusage

import markdown
import process
import racefuzz
from errors import BenchError

PLAIN_REPEATS = 9
LIMIT_SECONDS = 30
NGINX_TEMPORARY = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


@dataclass(frozen=True)
class Pair:
    server: list[str]
    client: list[str]


def _memcached(_: Path, port: int) -> Pair:
    return Pair(["memcached", "-u", "nobody", "-t", "4", "-l", "127.0.0.1", "-p", str(port)],
                ["memcslap", f"--servers=127.0.0.1:{port}", "--concurrency=4", "--execute-number=100", "--test=set"])


def _redis(_: Path, port: int) -> Pair:
    return Pair(["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", "", "--io-threads", "3",
                 "--io-threads-do-reads", "yes"],
                ["redis-benchmark", "-p", str(port), "-c", "8", "-n", "100", "-t", "set,get", "-q"])


def _nginx(folder: Path, port: int) -> Pair:
    temporary = " ".join(f"{kind}_temp_path {folder}/{kind};" for kind in NGINX_TEMPORARY)
    configuration = folder / "nginx.conf"
    configuration.write_text(f"worker_processes 2; daemon off; pid {folder}/nginx.pid; error_log stderr; events {{}}\n"
                             f"http {{ access_log off; {temporary}\n"
                             f"  server {{ listen 127.0.0.1:{port}; return 200 hello; }} }}\n")
    return Pair(["nginx", "-e", "stderr", "-c", str(configuration)],
                ["curl", "--fail", "--no-progress-meter", "--parallel", "--parallel-immediate",
                 f"http://127.0.0.1:{port}/[1-8]"])


SERVERS: dict[str, Callable[[Path, int], Pair]] = {"memcached": _memcached, "redis": _redis, "nginx": _nginx}


def measure(scratch: Path, names: Sequence[str], runs: int) -> bool:
    """Returns whether every server was searched without an error or a finding."""
    markdown.section("Servers", f"CPU time of one run (start the server, run the client, send SIGTERM), from a search "
                                f"of {runs} runs. *All* includes racefuzz and the analysis runs.")
    markdown.header("server", "threads", "plain, ms", "search, ms", "ratio", "all, ms", "ratio", "findings")
    problems: list[str] = []
    for name in names:
        port = _free_port()
        pair = SERVERS[name](scratch, port)
        try:
            plain = statistics.median(_run_plainly(pair, port) for _ in range(PLAIN_REPEATS))
            result = racefuzz.run(pair.server, runs=runs, options=["--keep-going", "--client", shlex.join(pair.client)])
        except BenchError as error:
            problems.append(f"{name}: {error}")
            continue
        problems += [f"{name}: {each.kind} in run {each.first_run}: {each.summary}" for each in result.findings]
        search, whole = result.search.seconds_per_run, result.exit.cpu_seconds / result.runs
        markdown.row(name, str(result.threads), markdown.milliseconds(plain), markdown.milliseconds(search),
                     markdown.ratio(search, plain), markdown.milliseconds(whole), markdown.ratio(whole, plain),
                     str(len(result.findings)))
    markdown.notes(problems)
    return not problems


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port: int = probe.getsockname()[1]
        return port


def _children_cpu_seconds() -> float:
    usage = getrusage(RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _run_plainly(pair: Pair, port: int) -> float:
    for program in (pair.server[0], pair.client[0]):
        if not shutil.which(program):
            raise BenchError(f"{program} is not installed")
    before = _children_cpu_seconds()
    with subprocess.Popen(pair.server, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            _await_listening(port)
            process.must_run(["sh", "-c", shlex.join(pair.client)], LIMIT_SECONDS)
        finally:
            server.terminate()
    return _children_cpu_seconds() - before


def _await_listening(port: int) -> None:
    deadline = time.monotonic() + LIMIT_SECONDS
    while time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.002)
    raise BenchError("the server did not listen")
