"""The machine that the figures come from."""

import os
import platform
from collections.abc import Sequence
from pathlib import Path

from errors import BenchError

ALLOWED = sorted(os.sched_getaffinity(0))  # before any confinement


def confine(cores: Sequence[int]) -> None:
    """Holds for this process and all that it starts from now on."""
    for core in cores:
        if core not in ALLOWED:
            raise BenchError(f"core {core} is not among those allowed: {', '.join(map(str, ALLOWED))}")
    os.sched_setaffinity(0, cores)


def describe() -> str:
    model = proc_fields(Path("/proc/cpuinfo")).get("model name", "unknown CPU")
    cores = os.sched_getaffinity(0)
    where = f"core {min(cores)} alone" if len(cores) == 1 else f"{len(cores)} cores"
    return f"{model}, Linux {platform.release()}, on {where}; load average {os.getloadavg()[0]:.1f}"


def proc_fields(path: Path) -> dict[str, str]:
    """Reads a file of `name: value` lines."""
    pairs = (line.partition(":") for line in path.read_text(errors="replace").splitlines())
    return {name.strip(): value.strip() for name, _, value in pairs}
