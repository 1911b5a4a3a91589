"""What `profile` costs, and what `audit` makes of honest and skewed profilers."""

import json
import shlex
import shutil
import statistics
import sys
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
PYTHON_WORK = "import json\nfor _ in range(60): json.loads(json.dumps([{'k': str(i), 'v': [i] * 5} for i in range(3000)]))"
MODES = {"bpf": ["--sampler", "bpf"], "timer": ["--sampler", "timer"], "counts": ["--mode", "counts"]}


def commands(scratch: Path) -> dict[str, list[str]]:
    text = scratch / "input.txt"
    if not text.exists():
        workloads.write_input(text)
    return {
        "gzip": ["gzip", "-9", "-c", str(text)],
        "xz": ["xz", "-T4", "-2", "--block-size=512KiB", "-c", str(text)],
        "sort": ["sort", "--parallel=4", "-S64M", *[str(text)] * 3],
        "python": [sys.executable, "-c", PYTHON_WORK],
        "ping_pong": [str(compiler.build("ping_pong", scratch))],
    }


def measure_stolen_time(scratch: Path, repeats: int) -> None:
    markdown.section("Time taken by sampling", "The share of its time that a loop which reads the clock, 30 calls deep, "
                                               f"spends in gaps, less that of a plain run: the median of {repeats}.")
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
    markdown.section("Profiling", f"Time from the program's start to its end over that of the plain run just before: "
                                  f"the median of {repeats}, with racefuzz's own estimate in brackets. *More* is what "
                                  "the whole command takes besides, to load the BPF program and to report. perf is "
                                  "`perf record -F 499 --call-graph dwarf`, with no report, less its time for `true`.")
    markdown.header("program", "plain, ms", *MODES, "more, ms", "perf")
    for name, command in chosen.items():
        plain: list[float] = []
        ratios: dict[str, list[float]] = {mode: [] for mode in [*MODES, "perf"]}
        estimates: dict[str, float] = {}
        more: list[float] = []
        for _ in range(repeats):
            for mode, options in MODES.items():
                plain.append(process.must_run(command, LIMIT_SECONDS).wall_seconds)
                result, ended = _racefuzz(scratch, ["profile", *options, "--", *command])
                ratios[mode].append(result["seconds"] / plain[-1] - 1)
                estimates[mode] = result["overhead"]
                if mode == "bpf":
                    more.append(ended.wall_seconds - result["seconds"])
            if shutil.which("perf"):
                ratios["perf"].append((_perf(scratch, command) - _perf(scratch, ["true"])) / plain[-1] - 1)
        markdown.row(name, markdown.milliseconds(statistics.median(plain)),
                     *(f"{statistics.median(ratios[mode]):.1%} ({estimates[mode]:.1%})" for mode in MODES),
                     markdown.milliseconds(statistics.median(more)),
                     f"{statistics.median(ratios['perf']):.1%}" if ratios["perf"] else markdown.ABSENT)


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


def _perf(scratch: Path, command: list[str]) -> float:
    data = scratch / "perf.data"
    data.unlink(missing_ok=True)
    return process.must_run(["perf", "record", "-q", "-F", "499", "--call-graph", "dwarf", "--no-buildid",
                             "--no-buildid-cache", "--no-bpf-event", "-o", data, "--", *command],
                            LIMIT_SECONDS).wall_seconds
