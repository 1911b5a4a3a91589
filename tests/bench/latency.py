"""The wait from starting the command to the first failure, and to the end of its report."""

from pathlib import Path
from statistics import median

import compiler
import markdown
import process
import racefuzz
from errors import BenchError

SEARCH_SECONDS = 10


def measure(scratch: Path, repeats: int) -> None:
    # racefuzz's own clock starts in main(), so what comes before is timed with a command that does nothing else.
    start = median(process.must_run([racefuzz.PROGRAM, "--version"], 10).wall_seconds for _ in range(repeats))
    markdown.section("Latency", f"Wall time from starting the command, of which {markdown.milliseconds(start)} ms "
                                f"is process start. Medians of {repeats} seeds.")
    markdown.header("program", "runs", "first failure, ms", "slowest, ms", "end of report, ms")
    for program in (racefuzz.BUILD / "example", compiler.build("lost_update", scratch)):
        results = [_find(program, seed) for seed in range(1, repeats + 1)]
        waits = [start + result.findings[0].first_seconds for result in results]
        markdown.row(program.name, markdown.number(median(result.findings[0].first_run for result in results)),
                     markdown.milliseconds(median(waits)), markdown.milliseconds(max(waits)),
                     markdown.milliseconds(median(result.exit.wall_seconds for result in results)))


def _find(program: Path, seed: int) -> racefuzz.Result:
    result = racefuzz.run([program], seconds=SEARCH_SECONDS, seed=seed)
    if not result.findings:
        raise BenchError(f"racefuzz found nothing in {program.name} in {SEARCH_SECONDS} s with seed {seed}")
    return result
