"""What `racefuzz causal` and Coz predict for halving a line, beside what halving it really gains."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import compiler
import machine
import markdown
import process
import racefuzz
from errors import BenchError

ROUNDS = {"barrier": 20, "pipeline": 240, "lock": 20}  # for a run of a quarter of a second
CORES = (0, 1)  # to which the programs tie their threads
MARKS = ("ON", "OFF")
NATIVE_REPEATS = 40
LIMIT_SECONDS = 120
# Coz reads no later DWARF.
COZ_FLAGS = ("-DWITH_COZ", "-gdwarf-4", "-gno-variable-location-views")


@dataclass(frozen=True)
class Subject:
    name: str
    scratch: Path

    @property
    def source(self) -> Path:
        return compiler.SOURCES / f"causal_{self.name}.c"

    def line(self, mark: str) -> int:
        lines = self.source.read_text().splitlines()
        return next(number for number, text in enumerate(lines, 1) if f"/* {mark} */" in text)

    def build(self, *flags: str) -> Path:
        program = self.scratch / f"{self.name}{len(flags)}"
        process.must_run(["gcc", "-O2", "-g", "-pthread", "-D_GNU_SOURCE", *flags, "-o", program, self.source],
                         LIMIT_SECONDS)
        return program


def command(program: Path, rounds: int, halved: str | None = None) -> list[str]:
    return [str(program), str(rounds), *("50" if mark == halved else "100" for mark in MARKS)]


def real_gains(program: Path, rounds: int) -> dict[str, float]:
    """By the best of many short runs, since a disturbance can only make one longer."""
    times: dict[str | None, list[float]] = {halved: [] for halved in (None, *MARKS)}
    for _ in range(NATIVE_REPEATS):
        for halved, seconds in times.items():
            seconds.append(process.must_run(command(program, rounds, halved), LIMIT_SECONDS).wall_seconds)
    return {mark: 1 - min(times[mark]) / min(times[None]) for mark in MARKS}


def predict(subject: Subject, target: list[str], seconds: float) -> dict[str, str]:
    report = subject.scratch / "result.json"
    process.must_run([racefuzz.PROGRAM, "causal", "--time", f"{seconds}s", "--json", report, "--", *target],
                     seconds + LIMIT_SECONDS)
    found = {line["line"]: line["halved"] for line in json.loads(report.read_text())["progress"][0]["lines"]}
    gains = {mark: found.get(subject.line(mark)) for mark in MARKS}
    return {mark: f"{points(gain['gain'])} ± {points(gain['error'])}" if gain else markdown.ABSENT
            for mark, gain in gains.items()}


def coz_period(subject: Subject, target: list[str], mark: str, speedup: int) -> float:
    """Virtual time between visits. Coz is told the line and the speed-up, so all its time goes to them."""
    profile = subject.scratch / "profile.coz"
    profile.unlink(missing_ok=True)
    process.must_run(["coz", "run", "-o", profile, "--fixed-line", f"{subject.source.name}:{subject.line(mark)}",
                      "--fixed-speedup", str(speedup), "---", *target], LIMIT_SECONDS)
    fields = [field.partition("=") for field in profile.read_text().split()]
    duration, visits = (sum(int(value) for key, _, value in fields if key == name) for name in ("duration", "delta"))
    if not visits:
        raise BenchError(f"coz made no experiment on {subject.name}")
    return duration / visits


def coz_gains(subject: Subject, program: Path, rounds: int) -> dict[str, float]:
    target = command(program, rounds)
    baseline = coz_period(subject, target, "ON", 0)
    return {mark: 1 - coz_period(subject, target, mark, 50) / baseline for mark in MARKS}


def points(part: float | None) -> str:
    return markdown.ABSENT if part is None else f"{100 * part:.1f}"


def compare(subject: Subject, seconds: float) -> None:
    rounds, program = ROUNDS[subject.name], subject.build()
    real = real_gains(program, rounds // 3)
    whole = predict(subject, command(program, rounds), seconds)
    marked: dict[str, str] = {}
    coz: dict[str, float] = {}
    if shutil.which("coz"):
        program = subject.build(*COZ_FLAGS)
        marked = predict(subject, command(program, 10**9), seconds)
        coz = coz_gains(subject, program, round(rounds * seconds))
    for mark in MARKS:
        markdown.row(subject.name, mark.lower(), points(real[mark]), whole[mark], marked.get(mark, markdown.ABSENT),
                     points(coz.get(mark)))


def measure(scratch: Path, names: list[str], seconds: float) -> None:
    machine.confine(CORES)
    markdown.section("Causal profiles", "Percent of the time that halving one line saves.")
    markdown.header("program", "critical path", "real", "causal, whole run", "causal, coz.h", "Coz")
    for name in names:
        compare(Subject(name, scratch), seconds)
