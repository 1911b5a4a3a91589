"""Runs the racefuzz under test: one worker, and an empty corpus every time."""

import json
import os
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import process
from errors import BenchError

BUILD = Path(os.environ.get("RACEFUZZ_BUILD") or Path(__file__).resolve().parents[2] / "build").absolute()
PROGRAM = Path(os.environ.get("RACEFUZZ") or BUILD / "racefuzz").absolute()

# How long racefuzz may go on after --time, to confirm, minimise and report.
GRACE_SECONDS = 60


@dataclass(frozen=True)
class Finding:
    kind: str
    summary: str
    first_run: int
    first_seconds: float


@dataclass(frozen=True)
class Share:
    """The runs of one kind, and the time spent in them."""
    runs: int
    seconds: float | None

    @property
    def seconds_per_run(self) -> float | None:
        return self.seconds / self.runs if self.runs and self.seconds is not None else None


@dataclass(frozen=True)
class Result:
    runs: int
    seconds: float
    threads: int
    restart: str
    unconfirmed: int
    search: Share
    analysis: Share
    findings: list[Finding]
    exit: process.Exit

    def require_clean(self) -> None:
        if self.findings:
            raise BenchError(f"racefuzz reported a failure in a correct program: {self.findings[0].summary}")


def run(target: process.Command, *, seconds: float | None = None, runs: int | None = None, seed: int = 1,
        options: Sequence[str] = (), cwd: Path | None = None, watch: process.Watcher | None = None) -> Result:
    with tempfile.TemporaryDirectory(prefix="racefuzz-bench-") as folder:
        report = Path(folder, "result.json")
        command: list[str | Path] = [PROGRAM, "run", "-j", "1", "--seed", str(seed), "--json", report,
                                     "--corpus", Path(folder, "corpus.db"), *options]
        if seconds is not None:
            command += ["--time", f"{seconds:.3f}"]
        if runs is not None:
            command += ["--runs", str(runs)]
        limit = None if seconds is None else seconds + GRACE_SECONDS
        ended = process.run([*command, "--", *target], limit, cwd=cwd, watch=watch)
        if ended.status not in (0, 1):
            raise BenchError(f"racefuzz on {Path(target[0]).name}: {ended.describe()}")
        try:
            return _parse(report.read_text(), ended)
        except (OSError, ValueError, KeyError) as error:
            raise BenchError(f"cannot read racefuzz's result: {error!r}") from error


def strategies() -> list[str]:
    usage = process.must_run([PROGRAM, "run", "--help"], 10).stdout
    listed = re.search(r"--strategy NAME[^:]*:\s+([\w-]+(?:,\s+[\w-]+)*)", usage)
    if not listed:
        raise BenchError("`racefuzz run --help` lists no strategies")
    return re.split(r",\s+", listed[1])


def _parse(text: str, ended: process.Exit) -> Result:
    fields = json.loads(text)
    analysis = Share(fields["analysis_runs"], fields.get("analysis_seconds"))
    search = Share(fields.get("search_runs", fields["runs"] - analysis.runs), fields.get("search_seconds"))
    findings = [Finding(each["kind"], each["summary"], each["first_run"], each["first_seconds"])
                for each in fields["findings"]]
    return Result(fields["runs"], fields["seconds"], fields["threads"], fields["restart"], fields["unconfirmed"],
                  search, analysis, findings, ended)
