"""Runs and seconds to the first failure, over a suite of buggy programs and several seeds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean, geometric_mean, median

import finders
import markdown
from errors import BenchError
from finders import Failure, Finder
from suite import Subject


@dataclass(frozen=True)
class Budget:
    seeds: int
    seconds: float  # for each tool, program and seed
    rerun_seconds: float


@dataclass
class Score:
    """One tool on one program. A seed that missed ranks after every seed that found the failure."""
    budget: Budget
    found: list[Failure] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    @property
    def missed(self) -> int:
        return self.budget.seeds - len(self.found)

    @property
    def mean_runs(self) -> float | None:
        return fmean(failure.runs for failure in self.found) if self.found else None

    @property
    def median_runs(self) -> float | None:
        runs = median([failure.runs for failure in self.found] + [math.inf] * self.missed)
        return runs if math.isfinite(runs) else None

    @property
    def median_seconds(self) -> float:
        return median([failure.seconds for failure in self.found] + [self.budget.seconds] * self.missed)

    def cells(self) -> list[str]:
        at_least = "≥" if self.median_runs is None else ""
        return [f"{len(self.found)}/{self.budget.seeds}", markdown.number(self.mean_runs),
                markdown.number(self.median_runs), at_least + markdown.number(self.median_seconds)]

    def brief(self) -> str:
        seeds = f" ({len(self.found)}/{self.budget.seeds})" if self.found and self.missed else ""
        return markdown.number(self.mean_runs) + seeds


def measure(subjects: Sequence[Subject], tools: Sequence[Finder], budget: Budget, *, brief: bool) -> bool:
    """`brief` gives each tool one column. Returns whether every trial ended without an error."""
    markdown.section("Search", f"Runs and seconds to the first failure: {budget.seeds} seeds, at most "
                               f"{budget.seconds:g} s each. Means are over the seeds that found it; in median "
                               "seconds a miss counts as the limit."
                               + (" Each cell is the mean runs, with the seeds if some missed." if brief else ""))
    titles = [[tool.name] if brief else [f"{tool.name} found", "mean runs", "median runs", "median s"]
              for tool in tools]
    markdown.header("program", *(title for group in titles for title in group), "reruns failed")
    table: list[list[Score]] = []
    problems: list[str] = []
    for subject in subjects:
        scores = _score(subject, tools, budget)
        table.append(scores)
        cells = [cell for score in scores for cell in ([score.brief()] if brief else score.cells())]
        markdown.row(subject.name, *cells, _reruns(subject, budget))
        problems += [f"{tool.name} on {subject.name}: {len(score.errors)} of {budget.seeds} seeds ended in an error "
                     f"and count as misses; {score.errors[0]}" for tool, score in zip(tools, scores) if score.errors]
    _summarise(tools, table)
    markdown.notes(problems)
    return not problems


def _score(subject: Subject, tools: Sequence[Finder], budget: Budget) -> list[Score]:
    """The tools take turns, so that a change in the machine's load falls on all of them."""
    scores = [Score(budget) for _ in tools]
    for seed in range(1, budget.seeds + 1):
        for tool, score in zip(tools, scores):
            try:
                if failure := tool.find(subject, seed, budget.seconds):
                    score.found.append(failure)
            except BenchError as error:
                score.errors.append(f"seed {seed}: {error}")
    return scores


def _reruns(subject: Subject, budget: Budget) -> str:
    try:
        return "{}/{}".format(*finders.rerun(subject, budget.rerun_seconds))
    except BenchError as error:
        return str(error)


def _summarise(tools: Sequence[Finder], table: list[list[Score]]) -> None:
    # A tool's own mean leaves out the programs that it missed, so only the mean over the shared ones compares.
    shared = [scores for scores in table if all(score.found for score in scores)]
    markdown.header("tool", "found with every seed", "with some seed", "geometric mean of mean runs",
                    f"the same on the {len(shared)} that all found", "sum of median s")
    for index, tool in enumerate(tools):
        own = [scores[index] for scores in table]
        at_least = "≥" if any(score.median_runs is None for score in own) else ""
        markdown.row(tool.name, f"{sum(not score.missed for score in own)}/{len(own)}",
                     f"{sum(bool(score.found) for score in own)}/{len(own)}",
                     _typical_runs(own), _typical_runs([scores[index] for scores in shared]),
                     at_least + markdown.number(sum(score.median_seconds for score in own)))


def _typical_runs(scores: list[Score]) -> str:
    means = [score.mean_runs for score in scores if score.mean_runs is not None]
    return markdown.number(geometric_mean(means) if means else None)
