"""Runs a second on a tiny program, beside the least that a fork server would pay."""

import statistics
from pathlib import Path

import compiler
import markdown
import process
import racefuzz

THREAD_COUNTS = (3, 100)


def measure(scratch: Path, seconds: float, repeats: int) -> None:
    markdown.section("Rate", "Runs a second of threads that each lock, add and unlock, racefuzz's start included. "
                             f"Medians of {repeats} alternating trials of {seconds:g} s.")
    markdown.header("threads", "racefuzz", "fork loop", "ratio", "restart")
    for threads in THREAD_COUNTS:
        counter = compiler.build("counter", scratch, threads)
        fork_loop = compiler.build("fork_loop", scratch, threads)
        results, baselines = [], []
        for seed in range(1, repeats + 1):
            baselines.append(float(process.must_run([fork_loop, str(seconds)], seconds + 60).stdout))
            results.append(racefuzz.run([counter], seconds=seconds, seed=seed))
            results[-1].require_clean()
        rate = statistics.median(result.runs / result.seconds for result in results)
        baseline = statistics.median(baselines)
        markdown.row(str(threads), markdown.number(rate), markdown.number(baseline), markdown.ratio(rate, baseline),
                     ", ".join(sorted({result.restart for result in results})))
