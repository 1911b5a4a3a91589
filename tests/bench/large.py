"""Every command on programs that are large in one way, beside the same at a tenth of the size."""

import resource
from collections.abc import Callable
from pathlib import Path

import compiler
import markdown
import memory
import process
import racefuzz
from errors import BenchError

# The larger size, and its unit.
DIMENSIONS = {
    "threads": (1000, ""),
    "accesses": (10**9, ""),
    "heap": (4000, " MB"),
    "binary": (200, " MB"),
    "libraries": (100, ""),
    "processes": (50, ""),
    "connections": (10_000, ""),
}
RUNS = 20
LIMIT_SECONDS = 120


def _build_ballast(scratch: Path, megabytes: int) -> Path:
    """One unit whose names are all local, linked in as often as it takes."""
    unit = scratch / "ballast.o"
    if not unit.exists():
        source = unit.with_suffix(".c")
        source.write_text("".join(
            f"struct s{i} {{ long first_{i}, second_{i}; }};\n"
            f"__attribute__((used)) static long f{i}(struct s{i} *s) {{ return s->first_{i} * s->second_{i}; }}\n"
            for i in range(5000)))
        process.must_run(["cc", "-g", "-c", "-o", unit, source], LIMIT_SECONDS)
    program = scratch / f"large{megabytes}"
    copies = 1
    for _ in range(2):
        process.must_run(["cc", "-O2", "-g", "-pthread", "-o", program, *[unit] * copies, compiler.SOURCES / "large.c"],
                         LIMIT_SECONDS)
        copies = round(megabytes * 1e6 / program.stat().st_size * 1.3)
    return program


def _build_libraries(scratch: Path, count: int) -> None:
    source = scratch / "library.c"
    source.write_text("static _Atomic int calls;\nvoid count(void) { calls++; }\n")
    for i in range(count):
        process.must_run(["cc", "-O2", "-g", "-shared", "-fPIC", "-Wl,--build-id=uuid", "-o",
                          scratch / f"library{i}.so", source], LIMIT_SECONDS)


def _cell(measure: Callable[[], float]) -> str:
    try:
        return markdown.milliseconds(measure())
    except BenchError as error:
        return str(error)


def _measure_one(scratch: Path, dimension: str, size: int) -> list[str]:
    program = _build_ballast(scratch, size) if dimension == "binary" else compiler.build("large", scratch)
    if dimension == "libraries":
        _build_libraries(scratch, size)
    target: list[str | Path] = [program, dimension, str(size)]
    corpus = scratch / f"{dimension}{size}.db"
    sampler = memory.Sampler()

    def timed(command: process.Command, status: tuple[int, ...]) -> float:
        ended = process.run(command, LIMIT_SECONDS, cwd=scratch)
        if ended.status not in status:
            raise BenchError(ended.describe())
        return ended.wall_seconds

    def command(verb: str, *words: str | Path, status: tuple[int, ...] = (1,)) -> str:
        return _cell(lambda: timed([racefuzz.PROGRAM, verb, "--corpus", corpus, *words], status))

    def per_run(ending: str, *options: str) -> float:
        result = racefuzz.run([*target, ending], runs=RUNS, seconds=LIMIT_SECONDS / 4, options=options, cwd=scratch,
                              watch=sampler.take)
        result.require_clean()
        return result.seconds / max(result.runs, 1)

    return [_cell(lambda: timed([*target, "clean"], (0,))),
            _cell(lambda: per_run("clean")),
            _cell(lambda: per_run("forked")),
            _cell(lambda: per_run("clean", "--setup", "true")),
            markdown.number(sampler.peak),
            command("run", "-j", "1", "--time", "60", *target, "racy"),
            command("replay"),
            command("replay", "--core", "/dev/null"),
            command("show", "--html", "/dev/null", status=(0,)),
            command("profile", *target, "clean", status=(0, 3)),
            command("profile", "--mode", "counts", *target, "clean", status=(0,)),
            command("slow", "--factor", "2", *target, "clean", status=(0, 3))]


def measure(scratch: Path, dimensions: list[str]) -> None:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    markdown.section("Large programs", f"Milliseconds. Rewind, fork and exec are a search of {RUNS} runs, analysis "
                                       "included, divided by its runs. Finding is `run` up to its report.")
    markdown.header("program", "native", "rewind", "fork", "exec", "racefuzz, MB", "finding", "replay", "core", "show",
                    "profile", "counts", "slow 2×")
    for dimension in dimensions:
        size, unit = DIMENSIONS[dimension]
        for each in (size // 10, size):
            markdown.row(f"{dimension} {each:,}{unit}", *_measure_one(scratch, dimension, each))
