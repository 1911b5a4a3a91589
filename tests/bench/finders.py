"""The ways to look for a program's first failure: racefuzz, another tool, and plain reruns."""

import os
import re
import time
from dataclasses import dataclass
from typing import Protocol

import process
import racefuzz
from errors import BenchError
from suite import Subject

# A plain run that lasts this long is taken to be deadlocked.
RERUN_HANG_SECONDS = 2


@dataclass(frozen=True)
class Failure:
    """What it took to reach the first one."""
    runs: int
    seconds: float


class Finder(Protocol):
    @property
    def name(self) -> str: ...

    def find(self, subject: Subject, seed: int, seconds: float) -> Failure | None: ...


@dataclass(frozen=True)
class Racefuzz:
    strategy: str | None = None

    @property
    def name(self) -> str:
        return self.strategy or "racefuzz"

    def find(self, subject: Subject, seed: int, seconds: float) -> Failure | None:
        options = list(subject.options)
        if subject.stdin:
            options += ["--stdin", str(subject.stdin)]
        if self.strategy:
            options += ["--strategy", self.strategy]
        result = racefuzz.run(subject.command, seconds=seconds, seed=seed, options=options, cwd=subject.folder)
        return Failure(result.findings[0].first_run, result.findings[0].first_seconds) if result.findings else None


@dataclass(frozen=True)
class Peer:
    name: str
    command: list[str]

    def find(self, subject: Subject, seed: int, seconds: float) -> Failure | None:
        ended = process.run([*self.command, str(seed), *subject.command], seconds, stdin=subject.stdin,
                            cwd=subject.folder, env={"BENCH_STDIN": str(subject.stdin or os.devnull)})
        if ended.timed_out or ended.status == 0:
            return None
        if ended.status != 1:
            raise BenchError(ended.describe())
        said = re.fullmatch(r"runs\s+([1-9]\d*)(?:\s+seconds\s+(\d*\.?\d+(?:[eE][-+]?\d+)?))?",
                            process.last_line(ended.stdout))
        if not said:
            raise BenchError(f"its last line is not `runs N` with N from 1; {ended.describe()}")
        return Failure(int(said[1]), float(said[2]) if said[2] else ended.wall_seconds)


def rerun(subject: Subject, seconds: float) -> tuple[int, int]:
    """Runs the program plainly for about that long, and returns the failures and the runs."""
    failures = runs = 0
    deadline = time.perf_counter() + seconds
    while not runs or time.perf_counter() < deadline:
        ended = process.run(subject.command, max(seconds, RERUN_HANG_SECONDS), stdin=subject.stdin, cwd=subject.folder)
        runs += 1
        failures += ended.status not in subject.ok_exits
    return failures, runs
