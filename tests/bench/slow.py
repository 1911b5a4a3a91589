"""How near `racefuzz slow` comes to its factor, and what exact counts cost, measured from outside."""

import collections
import json
import re
import statistics
import subprocess
from pathlib import Path
from typing import Any

import compiler
import markdown
import process
import racefuzz
import workloads

FACTORS = (1.5, 2, 4)
PARTS = ("factors", "shares", "counts")
PROGRAMS = ("hanoi", "mixture", "gzip", "sha256sum", "sqlite3", "bzip2", "sort", "perl")
SHARES_SCALE = 4  # with fewer samples, chance alone moves a share by 3 points
LIMIT_SECONDS = 120
QUERY = ("with recursive n(i) as (select 1 union all select i + 1 from n where i < {}) "
         "select count(distinct i * 7919 % 10007), max(printf('%x', i)) from n")
SCRIPT = 'my %h; $h{$_ % 9973} += length substr("abcdef", $_ % 5) for 1..$ARGV[0]; print scalar keys %h'


def command(name: str, scratch: Path, scale: int) -> list[str]:
    """Each takes about `scale` times half a second. That is a power of two."""
    if name in ("hanoi", "mixture"):
        return [str(compiler.build(name, scratch)), str(26 + scale.bit_length() if name == "hanoi" else 10000 * scale)]
    text = scratch / "input.txt"
    if not text.exists():
        workloads.write_input(text)
    inputs = [str(text)] * scale
    words = {"gzip": ["-c", *inputs * 3], "sha256sum": inputs * 50, "bzip2": ["-c", *inputs * 3],
             "sort": ["--parallel=1", "-S64M", *inputs * 4], "sqlite3": [":memory:", QUERY.format(1_000_000 * scale)],
             "perl": ["-e", SCRIPT, str(5_000_000 * scale)]}
    return [name, *words[name]]


def slowed(program: list[str], factor: float, *options: str) -> list[str]:
    return [str(racefuzz.PROGRAM), "slow", "--factor", str(factor), *options, "--", *program]


def ratios(program: list[str], variants: list[list[str]], repeats: int) -> tuple[float, list[float]]:
    """The least processor time of each variant over that of the program, since noise only ever adds."""
    native: list[float] = []
    times: list[list[float]] = [[] for _ in variants]
    for _ in range(repeats):
        for variant, seconds in zip(variants, times):
            native.append(process.must_run(program, LIMIT_SECONDS).cpu_seconds)
            seconds.append(process.must_run(variant, LIMIT_SECONDS).cpu_seconds)
    # There are more plain runs, so their very best would be luckier than any variant's.
    baseline = sorted(native)[len(variants) // 2]
    return baseline, [min(seconds) / baseline for seconds in times]


def measure_factors(name: str, program: list[str], repeats: int) -> None:
    native, reached = ratios(program, [slowed(program, factor) for factor in FACTORS], repeats)
    markdown.row(name, markdown.number(native),
                 *(f"{got:.2f} ({got / factor - 1:+.1%})" for got, factor in zip(reached, FACTORS)))


def measure_counts(name: str, program: list[str], repeats: int) -> None:
    counted = [str(racefuzz.PROGRAM), "profile", "--mode", "counts", "--", *program]
    native, (cost,) = ratios(program, [counted], repeats)
    markdown.row(name, markdown.number(native), markdown.ratio(cost, 1))


def sample(program: list[str], scratch: Path) -> list[tuple[int, str, int]]:
    """Linux perf's samples outside racefuzz: the address, and the file and offset that are mapped there."""
    data = scratch / "perf.data"
    process.must_run(["perf", "record", "-qN", "-e", "cpu-clock:u", "-F", "2999", "-o", data, "--", *program],
                     LIMIT_SECONDS)
    lines = subprocess.run(["perf", "script", "-i", data, "--show-mmap-events", "-F", "comm,ip"],
                           capture_output=True, text=True, check=True).stdout.splitlines()
    mappings: list[tuple[range, int, str]] = []
    samples: list[tuple[int, str, int]] = []
    for line in (line for line in lines if line.split()[0] != racefuzz.PROGRAM.name):
        if mapped := re.search(r"\[(0x\w+)\((0x\w+)\) @ (\w+) .*: \S+ (.*)", line):
            start, size, offset = (int(mapped[index], 16) for index in (1, 2, 3))
            mappings.append((range(start, start + size), offset - start, Path(mapped[4]).name))
        else:
            address = int(line.split()[-1], 16)
            samples.append(next(((address, file, address + shift) for span, shift, file in reversed(mappings)
                                 if address in span), (address, "", 0)))
    return samples


def shares(samples: list[tuple[int, str, int]], parts: list[dict[str, Any]]) -> list[float]:
    """In percent. `parts` say where each function and its copies lie."""
    counted = collections.Counter(samples)
    found = []
    for part in parts:
        start = int(part["offset"], 16)
        copies = [range(int(first, 16), int(first, 16) + size) for first, size in part["copies"]]
        found.append(100 / len(samples) * sum(
            count for (address, file, offset), count in counted.items()
            if file == part["module"] and 0 <= offset - start < part["bytes"]
            or any(address in copy for copy in copies)))
    return found


def measure_shares(name: str, program: list[str], repeats: int, scratch: Path) -> None:
    report = scratch / "slow.json"
    native = [each for _ in range(repeats) for each in sample(program, scratch)]
    cells = []
    for factor in FACTORS:
        worst = []
        for _ in range(repeats):
            samples = sample(slowed(program, factor, "--json", str(report)), scratch)
            parts = [function["code"][0] for function in json.loads(report.read_text())["functions"]]
            worst.append(max(abs(now - was) for now, was in zip(shares(samples, parts), shares(native, parts))))
        cells.append(f"{statistics.median(worst):.1f}")
    markdown.row(name, *cells)


def measure(part: str, names: list[str], repeats: int, scratch: Path) -> None:
    by_factor = [f"×{factor}" for factor in FACTORS]
    if part == "factors":
        markdown.section("Slowing", "Processor time of `racefuzz slow` and the program, over that of a plain run.")
        markdown.header("program", "native, s", *by_factor)
    elif part == "shares":
        markdown.section("Shares", "By Linux perf: the largest change, in points, of the share of any of the six "
                                   "hottest functions. The median of the runs.")
        markdown.header("program", *by_factor)
    else:
        markdown.section("Counts", "Processor time of `racefuzz profile --mode counts` and the program.")
        markdown.header("program", "native, s", "ratio")
    for name in names:
        program = command(name, scratch, SHARES_SCALE if part == "shares" else 1)
        if part == "shares":
            measure_shares(name, program, repeats, scratch)
        else:
            (measure_factors if part == "factors" else measure_counts)(name, program, repeats)
