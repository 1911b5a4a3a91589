"""Whether a daemon that runs for long over unruly programs levels off."""

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
import time
from dataclasses import astuple, dataclass
from pathlib import Path

import compiler
import machine
import markdown
import process
import racefuzz
from errors import BenchError

PARTS = 6
SAMPLE_SECONDS = 0.5
REBUILD_SECONDS = 120
UNRULY = Path(__file__).resolve().parent.parent / "targets" / "unruly.c"


@dataclass(frozen=True)
class Sample:
    daemon_kib: int
    daemon_descriptors: int
    all_kib: int
    all_descriptors: int
    corpus_kib: int
    scratch_files: int


def _family(pid: int) -> list[int]:
    with contextlib.suppress(OSError):
        children = [int(child) for task in Path(f"/proc/{pid}/task").iterdir()
                    for child in (task / "children").read_text().split()]
        return [pid, *(below for child in children for below in _family(child))]
    return []


def _usage(pids: list[int]) -> tuple[int, int]:
    kib = descriptors = 0
    for pid in pids:
        with contextlib.suppress(OSError, KeyError):
            kib += int(machine.proc_fields(Path(f"/proc/{pid}/status"))["VmRSS"].split()[0])
            descriptors += len(os.listdir(f"/proc/{pid}/fd"))
    return kib, descriptors


def _sample(pid: int, corpus: Path, temporary: Path) -> Sample:
    files = sum(len(folders) + len(names) for _, folders, names in os.walk(temporary))
    return Sample(*_usage([pid]), *_usage(_family(pid)), corpus.stat().st_size // 1024, files)


def _submit_ten(scratch: Path, corpus: Path, unruly: Path, doomed: Path, rebuilt: Path) -> None:
    racy = compiler.build("lost_update", scratch)
    jobs: list[process.Command] = [
        [compiler.build("counter", scratch, 3)],
        [compiler.build("counter", scratch, 100)],
        [rebuilt],
        [racy],
        ["--engine", "live", racy],
        [doomed, "deletes_itself"],
        [unruly, "floods_its_output"],
        [unruly, "litters"],
        [unruly, "never_passes"],
        ["--engine", "live", unruly, "floods_its_output"],
    ]
    for job in jobs:
        ended = process.run([racefuzz.PROGRAM, "submit", "--corpus", corpus, "--keep-going", *job], 60, cwd=scratch)
        if ended.status != 0:
            raise BenchError(f"submit: {ended.describe()}")


def _print_jobs(corpus: Path) -> None:
    markdown.header("job", "state", "turns", "seconds", "runs", "weight", "findings")
    status = process.must_run([racefuzz.PROGRAM, "status", "--corpus", corpus, "--json", "-"], 60)
    for job in json.loads(status.stdout)["jobs"]:
        markdown.row(f"{job['job']} {Path(job['command'].partition(' in ')[0]).name}", job["state"], str(job["turns"]),
                     markdown.number(job["seconds"]), f"{job['runs']:,}", f"{job['weight']:.2f}",
                     str(len(job["findings"])))


def measure(scratch: Path, seconds: float, slice_seconds: float) -> None:
    markdown.section("Daemon", f"`daemon -j 1 --slice {slice_seconds:g}` for {seconds:g} s over ten jobs. Every "
                               f"{REBUILD_SECONDS} s one program is rebuilt, and the one that deletes itself is put "
                               "back. Each row has the highest of its samples; `all` includes the turns and their "
                               "targets.")
    corpus, temporary, unruly, log = (scratch / name for name in ("soak.db", "tmp", "unruly", "log"))
    temporary.mkdir()
    process.must_run(["cc", "-O2", "-g", "-pthread", "-D_GNU_SOURCE", "-o", unruly, UNRULY], 120)
    # Outside /tmp and the working directory no overlay covers it, so it is really deleted.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as uncovered, open(log, "w") as output:
        doomed, rebuilt = Path(uncovered, "doomed"), scratch / "rebuilt"

        def rebuild(number: int) -> None:
            shutil.copy(unruly, doomed)
            process.must_run(["cc", "-O2", "-g", "-pthread", f"-Wl,--build-id=0x{number:016x}", "-o", rebuilt,
                              compiler.SOURCES / "lost_update.c"], 120)

        rebuild(0)
        _submit_ten(scratch, corpus, unruly, doomed, rebuilt)
        markdown.header("until s", "daemon KiB", "daemon descriptors", "all KiB", "all descriptors", "corpus KiB",
                        "scratch files", "log lines")
        command: process.Command = [racefuzz.PROGRAM, "daemon", "-j", "1", "--slice", str(slice_seconds),
                                    "--corpus", corpus]
        with subprocess.Popen(command, stderr=output, env={**os.environ, "TMPDIR": str(temporary)}) as daemon:
            try:
                began, builds = time.monotonic(), 0
                for part in range(1, PARTS + 1):
                    samples: list[Sample] = []
                    while not samples or time.monotonic() - began < seconds * part / PARTS:
                        time.sleep(SAMPLE_SECONDS)
                        if daemon.poll() is not None:
                            raise BenchError(f"the daemon ended: {process.last_line(log.read_text())}")
                        samples.append(_sample(daemon.pid, corpus, temporary))
                        if time.monotonic() - began > (builds + 1) * REBUILD_SECONDS:
                            rebuild(builds := builds + 1)
                    highest = (f"{max(column):,}" for column in zip(*map(astuple, samples)))
                    markdown.row(f"{seconds * part / PARTS:g}", *highest, str(log.read_text().count("\n")))
            finally:
                daemon.terminate()
    _print_jobs(corpus)
