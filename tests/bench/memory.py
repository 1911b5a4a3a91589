"""Whether racefuzz's own memory stays flat over a long search."""

from pathlib import Path
from statistics import median

import compiler
import machine
import markdown
import racefuzz
from errors import BenchError


class Sampler:
    """The resident size of one process, in MB."""

    def __init__(self) -> None:
        self.samples: list[float] = []
        self.peak = 0.0

    def take(self, pid: int) -> None:
        status = machine.proc_fields(Path(f"/proc/{pid}/status"))
        if "VmRSS" in status:  # not once it is exiting
            self.samples.append(_megabytes(status["VmRSS"]))
            self.peak = max(self.peak, _megabytes(status["VmHWM"]))


def measure(scratch: Path, runs: int) -> None:
    sampler = Sampler()
    result = racefuzz.run([compiler.build("counter", scratch, 3)], runs=runs, watch=sampler.take)
    result.require_clean()
    quarter = len(sampler.samples) // 4
    if not quarter:
        raise BenchError(f"{runs} runs ended too soon to sample memory; ask for more")
    first, last = median(sampler.samples[:quarter]), median(sampler.samples[-quarter:])
    markdown.section("Memory", "Resident size of the racefuzz process on the three-thread program: "
                               "medians of the first and last quarters of the time.")
    markdown.header("runs", "seconds", "first quarter, MB", "last quarter, MB", "growth, MB", "peak, MB")
    markdown.row(f"{result.runs:,}", markdown.number(result.seconds), f"{first:.1f}", f"{last:.1f}",
                 f"{last - first:+.1f}", f"{sampler.peak:.1f}")


def _megabytes(field: str) -> float:
    return int(field.removesuffix("kB")) * 1024 / 1e6
