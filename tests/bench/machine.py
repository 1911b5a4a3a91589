"""The machine that the figures come from."""

import os
import platform
from pathlib import Path

from errors import BenchError


def pin(core: int | None) -> int:
    """Confines this process and all that it starts to one core: by default the last, as interrupts favour the first."""
    allowed = os.sched_getaffinity(0)
    if core is None:
        core = max(allowed)
    elif core not in allowed:
        raise BenchError(f"core {core} is not among those allowed: {', '.join(map(str, sorted(allowed)))}")
    os.sched_setaffinity(0, {core})
    return core


def describe(core: int) -> str:
    model = proc_fields(Path("/proc/cpuinfo")).get("model name", "unknown CPU")
    return f"{model}, Linux {platform.release()}, on core {core} alone; load average {os.getloadavg()[0]:.1f}"


def proc_fields(path: Path) -> dict[str, str]:
    """Reads a file of `name: value` lines."""
    pairs = (line.partition(":") for line in path.read_text(errors="replace").splitlines())
    return {name.strip(): value.strip() for name, _, value in pairs}
