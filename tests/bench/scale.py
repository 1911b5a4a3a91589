"""How the commands cope with a large corpus, and the search with a second worker."""

import contextlib
import json
import shutil
import sqlite3
import statistics
from pathlib import Path

import compiler
import machine
import markdown
import process
import racefuzz
from errors import BenchError

SIZES = (25_000, 50_000, 100_000, 200_000)
SCHEDULES_A_FINDING = 100
SCHEDULES_A_SEARCH = 32


def _seconds(*words: str | Path) -> float:
    return process.must_run([racefuzz.PROGRAM, *words], 600).wall_seconds


def _multiply(sample: Path, corpus: Path, schedules: int) -> None:
    """Fills `corpus` with variations of the finding and the kept schedules in `sample`."""
    shutil.copy(sample, corpus)
    with contextlib.closing(sqlite3.connect(corpus)) as database, database:
        kept = [document for document, in database.execute("SELECT document FROM schedules")]
        columns = ("kind, summary, program, file, line, slowdowns, tried, reproduced, times_found, first_found_s, "
                   "last_found_s")
        database.executemany(f"INSERT OR IGNORE INTO findings (id, document, {columns}) "
                             f"SELECT ?1, json_set(document, '$.id', ?1), {columns} FROM findings LIMIT 1",
                             [(f"{number * 2654435761 % 2**32:08x}",)
                              for number in range(1, schedules // SCHEDULES_A_FINDING)])
        database.execute("DELETE FROM schedules")
        database.executemany("INSERT INTO schedules (target_key, position, document) "
                             "VALUES (?, ?, json_set(?, '$.seed', ?))",
                             [(f"{number // SCHEDULES_A_SEARCH:016x} /made/up", number % SCHEDULES_A_SEARCH,
                               kept[number % len(kept)], number) for number in range(schedules)])


def measure_corpus(scratch: Path, repeats: int) -> None:
    markdown.section("Corpus", f"Wall time of each command; medians of {repeats}, and one run of each merge. "
                               "The first merge is into a new file, and the second repeats it.")
    sample, corpus, merged = scratch / "sample.db", scratch / "large.db", scratch / "merged.db"
    process.run([racefuzz.PROGRAM, "run", "-j", "1", "--corpus", sample, "--keep-going", "--runs", "500",
                 compiler.build("lost_update", scratch)], 60)
    markdown.header("schedules", "findings", "MiB", "list ms", "show ms", "merge s", "µs a schedule", "again s")
    for size in SIZES:
        _multiply(sample, corpus, size)
        merged.unlink(missing_ok=True)
        reads = [statistics.median(_seconds(verb, "--corpus", corpus) for _ in range(repeats))
                 for verb in ("list", "show")]
        first, again = (_seconds("merge", merged, corpus) for _ in range(2))
        markdown.row(f"{size:,}", f"{size // SCHEDULES_A_FINDING:,}", markdown.number(corpus.stat().st_size / 2**20),
                     *map(markdown.milliseconds, reads), markdown.number(first), markdown.number(first / size * 1e6),
                     markdown.number(again))


def _runs(scratch: Path, program: Path, workers: int, seconds: float, seed: int) -> int:
    corpus = scratch / "workers.db"
    corpus.unlink(missing_ok=True)
    ended = process.must_run([racefuzz.PROGRAM, "run", "-j", str(workers), "--time", str(seconds), "--seed", str(seed),
                              "--corpus", corpus, "--json", "-", program], seconds + racefuzz.GRACE_SECONDS)
    return int(json.loads(ended.stdout)["runs"])


def measure_workers(scratch: Path, programs: list[Path], seconds: float, repeats: int) -> None:
    if len(machine.ALLOWED) < 2:
        raise BenchError("two workers need two cores")
    first, second = machine.ALLOWED[-2:]
    markdown.section("Workers", f"Runs in {seconds:g} s: one worker on core {second}, and two on cores {first} and "
                                f"{second}. Medians of {repeats} alternating trials.")
    markdown.header("program", "one", "two", "ratio")
    for program in programs or [compiler.build("counter", scratch, threads) for threads in (3, 100)]:
        runs: dict[int, list[int]] = {1: [], 2: []}
        for seed in range(1, repeats + 1):
            for allowed in ([second], [first, second]):
                machine.confine(allowed)
                runs[len(allowed)].append(_runs(scratch, program.absolute(), len(allowed), seconds, seed))
        one, two = statistics.median(runs[1]), statistics.median(runs[2])
        markdown.row(program.name, markdown.number(one), markdown.number(two), markdown.ratio(two, one))
