"""How long debugging a replay takes, beside the same gdb commands on the program by itself."""

import statistics
from dataclasses import dataclass
from pathlib import Path

import compiler
import markdown
import process
import racefuzz
from errors import BenchError

LIMIT_SECONDS = 300


@dataclass(frozen=True)
class Task:
    name: str
    before: tuple[str, ...] = ()  # the program is set going
    after: tuple[str, ...] = ()
    threads: int = 2
    mebibytes: int = 0
    is_core: bool = False


TASKS = (
    Task("to the failure, and all stacks", after=("thread apply all backtrace",)),
    Task("the same with 1,000 threads", after=("thread apply all backtrace",), threads=1000),
    Task("5,000 false conditions", before=("break add if amount < 0",)),
    Task("`stepi 5000`", before=("tbreak count",), after=("stepi 5000", "continue")),
    Task("`next` over 10,000 rounds", before=("tbreak count",), after=("next", "continue")),
    Task("a core of 100 threads and 256 MiB", threads=100, mebibytes=256, is_core=True),
)


def _gdb_words(*commands: str) -> list[str]:
    return ["-nx", "-batch", *(word for command in commands for word in ("-ex", command))]


def _seconds(command: process.Command, status: int, sign: str) -> float:
    ended = process.run(command, LIMIT_SECONDS)
    if ended.status != status or sign not in ended.stdout + ended.stderr:
        raise BenchError(f"{Path(command[0]).name} did not come to the failure: {ended.describe()}")
    return ended.wall_seconds


def _compare(task: Task, program: Path, scratch: Path, repeats: int) -> None:
    target = [str(program), str(task.threads), str(task.mebibytes)]
    corpus, core = scratch / "debugged.db", scratch / "core"
    corpus.unlink(missing_ok=True)
    _seconds([racefuzz.PROGRAM, "run", "-j", "1", "--runs", "1", "--corpus", corpus, "--", *target], 1, "SIGABRT")
    ours = (["--core", str(core)] if task.is_core else
            [f"--gdb-arg={word}" for word in _gdb_words(*task.before, "continue", *task.after)])
    native = _gdb_words(*task.before, "run", *task.after, f"gcore {core}" if task.is_core else "backtrace")
    replayed, plain = [], []
    for _ in range(repeats):
        replayed.append(_seconds([racefuzz.PROGRAM, "replay", "--corpus", corpus, *ours], 1, "reproduced 1/1"))
        plain.append(_seconds(["gdb", *native, "--args", *target], 0, "corefile" if task.is_core else "abort"))
    markdown.row(task.name, markdown.milliseconds(statistics.median(replayed)),
                 markdown.milliseconds(statistics.median(plain)))


def measure(scratch: Path, repeats: int) -> None:
    markdown.section("Debugging", "Milliseconds for a whole `replay --gdb` or `--core`, and for gdb alone on the "
                                  f"same program. Medians of {repeats} alternating trials.")
    markdown.header("task", "racefuzz", "gdb alone")
    program = compiler.build("doomed", scratch)
    for task in TASKS:
        _compare(task, program, scratch, repeats)
