"""Whether SIGKILL at a random moment can lose an announced finding, damage the corpus, or end a job."""

import contextlib
import json
import random
import re
import shutil
import sqlite3
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import compiler
import markdown
import process
import racefuzz

# A search stores its finding within the first of these, and its first checkpoints within the second.
LIFETIMES_SECONDS = (0.6, 2.5)
LONGEST_WAIT_SECONDS = 3
LAST_TRIES = 20
ANNOUNCEMENT = re.compile(r"(?:^|found )assert ([0-9a-f]{8}):", re.MULTILINE)


@dataclass
class Tally:
    kills: int = 0
    mid_write: int = 0
    announced: int = 0
    lost: int = 0
    damaged: int = 0
    set_back: int = 0


def _query(corpus: Path, sql: str) -> list[object]:
    with contextlib.closing(sqlite3.connect(corpus, timeout=60)) as database:
        return [row[0] for row in database.execute(sql)]


def _kill(words: process.Command, corpus: Path, chance: random.Random) -> str:
    """Returns all that it printed. The moments that matter most are brief, so some kills go on to wait for one."""
    journal, output = Path(f"{corpus}-journal"), corpus.with_suffix(".out")
    moments: list[Callable[[], object]] = [lambda: True, journal.exists,
                                           lambda: ANNOUNCEMENT.search(output.read_text())]
    is_time = chance.choice(moments)
    with open(output, "w") as file, subprocess.Popen([racefuzz.PROGRAM, *words], stdout=file, stderr=file,
                                                     cwd=corpus.parent) as victim:
        time.sleep(chance.uniform(0, chance.choice(LIFETIMES_SECONDS)))
        deadline = time.monotonic() + LONGEST_WAIT_SECONDS
        while time.monotonic() < deadline and not is_time():
            time.sleep(0.0005)
        victim.kill()
    return output.read_text()


def _runs_so_far(corpus: Path, program: str = "%") -> int:
    return int(str(_query(corpus, f"SELECT coalesce(sum(runs), 0) FROM searches WHERE family LIKE '% {program}'")[0]))


def _resumes(words: process.Command, corpus: Path) -> bool:
    """Whether the endless search adds to what it had. A daemon may have other jobs to finish first."""
    earlier = _runs_so_far(corpus, "counter_3")
    for _ in range(LAST_TRIES):
        process.run([racefuzz.PROGRAM, *words], 120, cwd=corpus.parent)
        if _runs_so_far(corpus, "counter_3") > earlier > 0:
            return True
    return False


def _torment(verb: str, scratch: Path, kills: int, chance: random.Random) -> tuple[Tally, bool]:
    corpus, tally, runs = scratch / f"{verb}.db", Tally(), 0
    racy, lasting = compiler.build("lost_update", scratch), compiler.build("counter", scratch, 3)
    store: list[str | Path] = ["-j", "1", "--corpus", corpus]
    search: list[str | Path] = [*store, "--keep-going"]
    process.must_run([racefuzz.PROGRAM, "submit", *search, lasting], 60)
    for number in range(kills):
        # Another name is another finding, so each one that is announced has to be stored anew.
        program = Path(shutil.copy(racy, scratch / f"{verb}-{number // 2}")) if number % 2 == 0 else lasting
        if verb == "daemon" and program != lasting:
            process.must_run([racefuzz.PROGRAM, "submit", *store, program], 60)
        words = ["run", *search, program] if verb == "run" else ["daemon", *store, "--slice", "0.2s"]
        announced = set(ANNOUNCEMENT.findall(_kill(words, corpus, chance)))
        tally.kills += 1
        tally.mid_write += Path(f"{corpus}-journal").exists()
        listing = json.loads(subprocess.run([racefuzz.PROGRAM, "list", "--corpus", corpus, "--json", "-"],
                                            capture_output=True, check=True).stdout)
        tally.announced += len(announced)
        tally.lost += len(announced - {finding["id"] for finding in listing["findings"]})
        tally.damaged += _query(corpus, "PRAGMA integrity_check") != ["ok"]
        runs, before = _runs_so_far(corpus), runs
        tally.set_back += runs < before
    return tally, _resumes(["run", *search, "--time", "2s", lasting] if verb == "run" else
                           ["daemon", *store, "--time", "2s"], corpus)


def measure(scratch: Path, kills: int, seed: int) -> bool:
    markdown.section("Kills", f"SIGKILL after a random time, seed {seed}; a third of the kills then wait for a write "
                              "to begin, and a third for a finding to be announced. After each, the corpus is listed "
                              "and checked, and its count of runs compared with the one before.")
    markdown.header("command", "kills", "in mid-write", "findings announced", "lost", "damaged", "progress set back",
                    "resumed")
    is_sound, chance = True, random.Random(seed)
    for verb in ("run", "daemon"):
        tally, has_resumed = _torment(verb, scratch, kills // 2, chance)
        markdown.row(verb, *map(str, vars(tally).values()), "yes" if has_resumed else "no")
        is_sound &= has_resumed and not (tally.lost or tally.damaged or tally.set_back)
    return is_sound
