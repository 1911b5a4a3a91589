"""Runs one command to its end or a time limit, and says what it cost."""

import contextlib
import os
import select
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from errors import BenchError

WATCH_INTERVAL_SECONDS = 0.05
TAIL_BYTES = 16384

Command = Sequence[str | Path]
Watcher = Callable[[int], None]


@dataclass(frozen=True)
class Exit:
    status: int  # the exit code, or minus the signal
    timed_out: bool
    wall_seconds: float
    cpu_seconds: float  # with the descendants that it waited for
    stdout: str  # only the end
    stderr: str  # only the end

    def describe(self) -> str:
        if self.timed_out:
            return f"still running after {self.wall_seconds:.0f} s"
        how = f"exit {self.status}" if self.status >= 0 else f"signal {-self.status}"
        said = last_line(self.stderr) or last_line(self.stdout)
        return f"{how}: {said}" if said else how


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2].strip()


def run(command: Command, limit_seconds: float | None, *, stdin: Path | None = None, cwd: Path | None = None,
        env: Mapping[str, str] | None = None, watch: Watcher | None = None) -> Exit:
    """Nothing in the command's process group outlives the call. `watch` is given its pid at short intervals."""
    with open(stdin or os.devnull, "rb") as source, _memory_file() as stdout, _memory_file() as stderr:
        started = time.perf_counter()
        try:
            child = subprocess.Popen(command, stdin=source, stdout=stdout, stderr=stderr, cwd=cwd,
                                     env={**os.environ, **env} if env else None, process_group=0)
        except OSError as error:
            raise BenchError(f"cannot run {command[0]}: {error.strerror}") from error
        try:
            ended = _await_end(child.pid, None if limit_seconds is None else started + limit_seconds, watch)
            wall_seconds = time.perf_counter() - started
        finally:
            # Before reaping, while the group's id cannot belong to anyone else.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            _, wait_status, usage = os.wait4(child.pid, 0)
            child.returncode = os.waitstatus_to_exitcode(wait_status)
        return Exit(child.returncode, not ended, wall_seconds, usage.ru_utime + usage.ru_stime,
                    _tail(stdout), _tail(stderr))


def must_run(command: Command, limit_seconds: float) -> Exit:
    result = run(command, limit_seconds)
    if result.status != 0:
        raise BenchError(f"{Path(command[0]).name}: {result.describe()}")
    return result


def _await_end(pid: int, deadline: float | None, watch: Watcher | None) -> bool:
    """Waits on a pidfd, because the polling in Popen.wait() would add milliseconds to the time measured."""
    descriptor = os.pidfd_open(pid)
    try:
        while True:
            waits = [WATCH_INTERVAL_SECONDS] if watch else []
            if deadline is not None:
                waits.append(max(0, deadline - time.perf_counter()))
            if select.select([descriptor], [], [], min(waits, default=None))[0]:
                return True
            if deadline is not None and time.perf_counter() >= deadline:
                return False
            if watch:
                watch(pid)
    finally:
        os.close(descriptor)


def _memory_file() -> IO[bytes]:
    return open(os.memfd_create("output"), "rb", buffering=0)


def _tail(file: IO[bytes]) -> str:
    size = os.fstat(file.fileno()).st_size
    return os.pread(file.fileno(), TAIL_BYTES, max(0, size - TAIL_BYTES)).decode(errors="replace")
