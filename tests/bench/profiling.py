"""What `profile` costs, and what `audit` makes of honest and skewed profilers."""

import json
import shlex
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import compiler
import markdown
import process
import racefuzz
import workloads
from errors import BenchError

LIMIT_SECONDS = 300
TARGETS = Path(__file__).resolve().parent.parent / "targets"
PYTHON_WORK = """import json
for _ in range(40):
    json.loads(json.dumps([{"k": str(i), "v": [i] * 5} for i in range(3000)]))"""
TABLES = ("stolen", "cost", "audit")
PROGRAMS = ("steady", "gzip", "sort", "python", "ping_pong")
MODES = {"bpf": ["--sampler", "bpf"], "timer": ["--sampler", "timer"], "counts": ["--mode", "counts"]}


def commands(scratch: Path) -> dict[str, list[str]]:
    text = scratch / "input.txt"
    if not text.exists():
        workloads.write_input(text)
    steady = scratch / "profiled"
    process.must_run(["cc", "-O2", "-g", "-pthread", "-o", steady, TARGETS / "profiled.c"], LIMIT_SECONDS)
    return {
        "steady": [str(steady), "steady", "15000"],
        "gzip": ["gzip", "-c", str(text)],
        "sort": ["sort", "--parallel=4", "-S64M", str(text), str(text)],
        "python": [sys.executable, "-c", PYTHON_WORK],
        "ping_pong": [str(compiler.build("ping_pong", scratch))],
    }


def measure_stolen_time(scratch: Path, repeats: int) -> None:
    markdown.section("Time taken by sampling", "The share of its time that a loop which reads the clock, 30 calls "
                                               f"deep, spends in gaps, less a plain run's: the median of {repeats}.")
    markdown.header("sampler", "taken", "racefuzz's estimate")
    program = str(compiler.build("stolen_time", scratch))
    for sampler in "bpf", "timer":
        taken, estimates = [], []
        for _ in range(repeats):
            plain = float(process.must_run([program], LIMIT_SECONDS).stdout)
            result, ended = _racefuzz(scratch, ["profile", "--sampler", sampler, program])
            taken.append(float(ended.stdout.split()[0]) - plain)
            estimates.append(result["overhead"])
        markdown.row(sampler, f"{statistics.median(taken):.1%}", f"{statistics.median(estimates):.1%}")


def measure_cost(scratch: Path, chosen: dict[str, list[str]], repeats: int) -> None:
    markdown.section("Profiling", f"Time added between the program's start and its end: the best of {repeats} runs "
                                  "over the best plain one, with racefuzz's own estimate in brackets. *More* is what "
                                  "the whole command takes besides, to load the BPF program and to report.")
    markdown.header("program", "plain, ms", *MODES, "more, ms")
    for name, command in chosen.items():
        times: dict[str, list[float]] = {mode: [] for mode in ["plain", "more", *MODES]}
        estimates: dict[str, float] = {}
        for _ in range(repeats):
            times["plain"].append(process.must_run(command, LIMIT_SECONDS).wall_seconds)
            for mode, options in MODES.items():
                result, ended = _racefuzz(scratch, ["profile", *options, "--", *command])
                times[mode].append(result["seconds"])
                estimates[mode] = result["overhead"]
                if mode == "bpf":
                    times["more"].append(ended.wall_seconds - result["seconds"])
        plain = min(times["plain"])
        markdown.row(name, markdown.milliseconds(plain),
                     *(f"{min(times[mode]) / plain - 1:.1%} ({estimates[mode]:.1%})" for mode in MODES),
                     markdown.milliseconds(min(times["more"])))


def measure_audits(scratch: Path, chosen: dict[str, list[str]]) -> None:
    library = scratch / "signal_sampler.so"
    process.must_run(["cc", "-O2", "-shared", "-fPIC", "-o", library, TARGETS / "signal_sampler.c"], LIMIT_SECONDS)
    preloaded = f'LD_PRELOAD={shlex.quote(str(library))} "$@"'
    profilers = {"bpf": ["--sampler", "bpf"], "timer": ["--sampler", "timer"], "perf": ["--profiler", "perf"],
                 "SIGPROF": ["--profiler-command", preloaded], "skewed": ["--profiler-command", f"SKEW=1 {preloaded}"]}
    markdown.section("Audits", "Scores with the default options. SIGPROF is tests/targets/signal_sampler.c, and "
                               "*skewed* is the same when it blames the caller for two samples in three.")
    markdown.header("program", *profilers)
    for name, command in chosen.items():
        markdown.row(name, *(f"{_racefuzz(scratch, ['audit', *options, '--', *command])[0]['score']:.0f}"
                             for options in profilers.values()))


def _racefuzz(scratch: Path, words: list[str]) -> tuple[dict[str, Any], process.Exit]:
    report = scratch / "result.json"
    ended = process.must_run([racefuzz.PROGRAM, words[0], "--json", report, *words[1:]], LIMIT_SECONDS)
    try:
        return json.loads(report.read_text()), ended
    except (OSError, ValueError) as error:
        raise BenchError(f"cannot read racefuzz's result: {error!r}") from error


def measure(scratch: Path, tables: Sequence[str], names: list[str], repeats: int) -> None:
    chosen = {name: command for name, command in commands(scratch).items() if name in names}
    if "stolen" in tables:
        measure_stolen_time(scratch, repeats)
    if "cost" in tables:
        measure_cost(scratch, chosen, repeats)
    if "audit" in tables:
        measure_audits(scratch, {name: command for name, command in chosen.items() if name != "ping_pong"})
