"""racefuzz's benchmarks; see `./dev bench --help`."""

import argparse
import resource
import signal
import sys
import tempfile
from collections.abc import Collection
from fnmatch import fnmatchcase
from pathlib import Path, PurePath

import arguments
import causal
import debugger
import kills
import large
import latency
import machine
import memory
import overhead
import profiling
import racefuzz
import rate
import scale
import search
import servers
import slow
import soak
import suite
from errors import BenchError
from finders import Finder, Racefuzz
from workloads import WORKLOADS

DEFAULT_PARTS = (["rate"], ["latency"], ["overhead"], ["memory", "--runs", "500000"])


def is_chosen(name: str, globs: list[str]) -> bool:
    return not globs or any(fnmatchcase(name, glob) or fnmatchcase(PurePath(name).name, glob) for glob in globs)


def choose(names: Collection[str], globs: list[str]) -> list[str]:
    chosen = [name for name in names if is_chosen(name, globs)]
    if not chosen:
        raise BenchError(f"--only matches none of {', '.join(names)}")
    return chosen


def run_overhead(options: argparse.Namespace, scratch: Path) -> bool:
    by_name = {workload.name: workload for workload in WORKLOADS}
    chosen = [by_name[name] for name in choose(by_name, options.only)]
    if options.check:
        return overhead.verify(scratch, chosen, options.check)
    return overhead.measure(scratch, chosen, options.runs)


def racefuzz_finders(strategy: str | None) -> list[Finder]:
    if strategy is None:
        return [Racefuzz()]
    known = racefuzz.strategies()
    if strategy == "each":
        return [Racefuzz(name) for name in (None, *known)]
    if strategy not in known:
        raise BenchError(f"no strategy is named '{strategy}'; there are {', '.join(known)}, or each")
    return [Racefuzz(strategy)]


def run_search(options: argparse.Namespace) -> bool:
    if not options.folder.is_dir():
        raise BenchError(f"{options.folder} is not a folder")
    table = options.table or options.folder / "programs.tsv"
    if not table.exists() and (options.folder / table).exists():
        table = options.folder / table
    subjects = [subject for subject in suite.load(options.folder, table) if is_chosen(subject.name, options.only)]
    if not subjects:
        raise BenchError(f"--only matches no program in {table}")
    budget = search.Budget(options.seeds, options.time, options.rerun_time)
    return search.measure(subjects, racefuzz_finders(options.strategy) + options.peer, budget,
                          brief=options.strategy == "each")


def run_part(options: argparse.Namespace, scratch: Path) -> int:
    """Returns the exit status."""
    try:
        match options.part:
            case "rate":
                rate.measure(scratch, options.time, options.repeats)
            case "latency":
                latency.measure(scratch, options.repeats)
            case "debugger":
                debugger.measure(scratch, options.repeats)
            case "memory":
                memory.measure(scratch, options.runs)
            case "overhead":
                return 0 if run_overhead(options, scratch) else 1
            case "servers":
                return 0 if servers.measure(scratch, choose(servers.SERVERS, options.only), options.runs) else 1
            case "large":
                large.measure(scratch, choose(large.DIMENSIONS, options.only))
            case "corpus":
                scale.measure_corpus(scratch, options.repeats)
            case "workers":
                scale.measure_workers(scratch, options.programs, options.time, options.repeats)
            case "kills":
                return 0 if kills.measure(scratch, options.kills, options.seed) else 1
            case "soak":
                soak.measure(scratch, options.time, options.slice)
            case "profile":
                profiling.measure(scratch, options.table or profiling.TABLES, choose(profiling.PROGRAMS, options.only),
                                  options.repeats)
            case "slow":
                for table in options.table or slow.PARTS:
                    slow.measure(table, choose(slow.PROGRAMS, options.only), options.repeats, scratch)
            case "causal":
                causal.measure(scratch, choose(causal.ROUNDS, options.only), options.time)
            case "search":
                return 0 if run_search(options) else 1
    except BenchError as error:
        return complain(error)
    return 0


def complain(error: BenchError) -> int:
    print(f"bench: {error}", file=sys.stderr)
    return 2


def main() -> int:
    parser = arguments.parser()
    options = parser.parse_args()
    parts = [options] if options.part else [parser.parse_args(words) for words in DEFAULT_PARTS]
    # The commands have process groups of their own, so every way of ending must unwind to kill them.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    # Plain reruns of buggy programs crash, and writing their cores would be timed too.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        if options.one_core:
            # By default the last, as interrupts favour the first.
            machine.confine([machine.ALLOWED[-1] if options.core is None else options.core])
        elif options.core is not None:
            raise BenchError(f"{options.part} needs more than one core, so --core does not apply")
        print(machine.describe(), flush=True)
        with tempfile.TemporaryDirectory(prefix="racefuzz-bench-") as scratch:
            return max(run_part(part, Path(scratch)) for part in parts)
    except BenchError as error:
        return complain(error)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


if __name__ == "__main__":
    sys.exit(main())
