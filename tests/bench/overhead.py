"""What a run of a real program costs under racefuzz, and whether its output stays right."""

import shlex
import statistics
from collections.abc import Sequence
from pathlib import Path

import markdown
import process
import racefuzz
import workloads
from errors import BenchError
from workloads import Workload

NATIVE_REPEATS = 5
NATIVE_LIMIT_SECONDS = 60


def measure(scratch: Path, chosen: Sequence[Workload], runs: int) -> bool:
    """Returns whether every program was searched without an error or a finding."""
    text = _input(scratch)
    markdown.section("Overhead", f"CPU time of one run on {text.stat().st_size / 1e6:.1f} MB of text, from a search "
                                 f"of {runs} runs. *All* is the CPU time of racefuzz and its children over all runs.")
    markdown.header("program", "threads", "native, ms", "search, ms", "ratio", "analysis, ms", "ratio",
                    "analysis runs", "all, ms", "ratio")
    problems: list[str] = []
    for workload in chosen:
        command = [*workload.command, str(text)]
        try:
            native = statistics.median(process.must_run(command, NATIVE_LIMIT_SECONDS).cpu_seconds
                                       for _ in range(NATIVE_REPEATS))
            result = racefuzz.run(command, runs=runs)
        except BenchError as error:
            problems.append(str(error))
            continue
        problems += _findings(workload, result)
        markdown.row(_label(workload), str(result.threads), markdown.milliseconds(native),
                     *_cost(result.search.seconds_per_run, native), *_cost(result.analysis.seconds_per_run, native),
                     f"{result.analysis.runs}/{result.runs}", *_cost(result.exit.cpu_seconds / result.runs, native))
    markdown.notes(problems)
    return not problems


def verify(scratch: Path, chosen: Sequence[Workload], schedules: int) -> bool:
    """Returns whether every output was right, with no finding."""
    text = _input(scratch)
    markdown.section("Output under other schedules", "`--check` verifies the output of every run.")
    markdown.header("program", "threads", "schedules", "seconds", "findings", "unconfirmed")
    problems: list[str] = []
    for workload in chosen:
        try:
            result = racefuzz.run([*workload.command, text], runs=schedules,
                                  options=["--keep-going", "--check", _check_command(workload, text)])
        except BenchError as error:
            problems.append(str(error))
            continue
        problems += _findings(workload, result)
        markdown.row(_label(workload), str(result.threads), str(result.runs), markdown.number(result.seconds),
                     str(len(result.findings)), str(result.unconfirmed))
    markdown.notes(problems)
    return not problems


def _input(scratch: Path) -> Path:
    path = scratch / "input.txt"
    if not path.exists():
        workloads.write_input(path)
    return path


def _check_command(workload: Workload, text: Path) -> str:
    if workload.decoder:
        # Not a pipe, which would hide a decoder that rejects the trailer after writing all the text.
        decoded = shlex.quote(str(text.with_name("decoded")))
        return f'{workload.decoder} <"$RACEFUZZ_STDOUT" >{decoded} && cmp {decoded} {shlex.quote(str(text))}'
    expected = shlex.quote(str(text.with_name(f"{workload.name}.expected")))
    process.must_run(["sh", "-c", f"{shlex.join([*workload.command, str(text)])} >{expected}"], NATIVE_LIMIT_SECONDS)
    return f'cmp "$RACEFUZZ_STDOUT" {expected}'


def _label(workload: Workload) -> str:
    return " ".join(workload.command[:2])


def _cost(seconds: float | None, native_seconds: float) -> tuple[str, str]:
    return markdown.milliseconds(seconds), markdown.ratio(seconds, native_seconds)


def _findings(workload: Workload, result: racefuzz.Result) -> list[str]:
    return [f"{workload.name}: {each.kind} in run {each.first_run}: {each.summary}" for each in result.findings]
