"""The command line."""

import argparse
import os
import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

import profiling
import slow
from finders import Peer

SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}

SEARCH_HELP = """\
The table has tabs between cells, and a header that names its columns. Others are ignored.
  program   a path in FOLDER, which is also the working directory
  args      its arguments, quoted as in a shell
  stdin     a file in FOLDER
  options   for `racefuzz run`; plain reruns honour --ok-exit too
Only program is needed. `-` is an empty cell, and a line that starts with # is a comment.

A peer is run as COMMAND SEED PROGRAM [ARG...], with the input on standard input and its path
in $BENCH_STDIN. Its process group is killed at the time limit. On finding a failure it prints
`runs N` as its last line, or `runs N seconds S` to give its own time, and exits 1. Exit 0 is a
miss, and anything else an error.
"""


def count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def duration(text: str) -> float:
    match = re.fullmatch(r"(\d*\.?\d+)(ms|s|m|h)?", text)
    seconds = float(match[1]) * SECONDS_IN[match[2] or "s"] if match else 0
    if seconds < 0.001:
        raise argparse.ArgumentTypeError(f"'{text}' is not a duration of 1ms or more, such as 90, 1.5s or 30m")
    return seconds


def peer(text: str) -> Peer:
    name, _, command = text.partition("=")
    words = shlex.split(command)
    if not name or not words:
        raise argparse.ArgumentTypeError(f"'{text}' is not NAME=COMMAND")
    program = shutil.which(os.path.expanduser(words[0]))
    if not program:
        raise argparse.ArgumentTypeError(f"{words[0]} is not an executable file")
    # The peer runs in the programs' folder, but its command was typed in this one.
    rest = [os.path.abspath(word) if os.path.isfile(word) else word for word in words[1:]]
    return Peer(name, [os.path.abspath(program), *rest])


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="./dev bench",
        description="Measures racefuzz, each figure beside its baseline, and prints Markdown. All parts but workers, "
                    "slow and causal run on one core. "
                    "With no PART: rate, latency, overhead and a short memory.",
        epilog="Exit status: 0 measured, 1 some rows had errors or false findings, 2 could not measure.")
    top.add_argument("--core", type=int, metavar="N", help="the core to use (default: the last allowed)")
    top.set_defaults(one_core=True)
    parts = top.add_subparsers(dest="part", metavar="PART")

    def part(name: str, summary: str, epilog: str | None = None, *, one_core: bool = True) -> argparse.ArgumentParser:
        added = parts.add_parser(name, help=summary, description=summary, epilog=epilog,
                                 formatter_class=argparse.RawDescriptionHelpFormatter)
        added.set_defaults(one_core=one_core)
        if one_core:
            added.add_argument("--core", type=int, metavar="N", default=argparse.SUPPRESS, help="the core to use")
        return added

    rate = part("rate", "runs a second, beside a loop that forks")
    _add_duration(rate, "--time", "2s", "of each trial")
    _add_count(rate, "--repeats", 3, "trials")

    _add_count(part("latency", "time to the first failure in small programs"), "--repeats", 9, "trials")
    _add_count(part("debugger", "replay --gdb and --core, beside gdb alone"), "--repeats", 5, "trials")

    overhead = part("overhead", "CPU time of compressors and sort, beside native runs")
    _add_count(overhead, "--runs", 30, "runs of each program")
    overhead.add_argument("--check", type=count, nargs="?", const=200, metavar="N",
                          help="instead, verify the output of N schedules of each (default: 200)")
    _add_only(overhead)

    servers = part("servers", "CPU time of a run of memcached, redis and nginx with a client, which must be installed")
    _add_count(servers, "--runs", 500, "runs of each")
    _add_only(servers)

    _add_count(part("memory", "racefuzz's resident size over a long search"), "--runs", 10_000_000, "runs")

    _add_only(part("large", "every command on programs that are large in one way"))

    _add_count(part("corpus", "list, show and merge on large corpora"), "--repeats", 5, "trials")

    workers = part("workers", "runs of two workers on two cores, beside one on one", one_core=False)
    workers.add_argument("programs", type=Path, nargs="*", metavar="PROGRAM",
                         help="correct programs (default: two counters)")
    _add_duration(workers, "--time", "2s", "of each trial")
    _add_count(workers, "--repeats", 5, "trials")

    kills = part("kills", "what SIGKILL at random moments does to the corpus")
    _add_count(kills, "--kills", 200, "kills, half of run and half of daemon")
    _add_count(kills, "--seed", 1, "the seed of the moments")

    soak = part("soak", "the daemon's memory, descriptors and corpus over a long time")
    _add_duration(soak, "--time", "30m", "in all")
    _add_duration(soak, "--slice", "1s", "of the shortest turn")

    profile = part("profile", "what profile costs, and how audit scores honest and skewed profilers")
    _add_tables(profile, profiling.TABLES)
    _add_count(profile, "--repeats", 5, "runs for each timing")
    _add_only(profile)

    slowing = part("slow", "how near slow comes to its factor, and what exact counts cost", one_core=False)
    _add_tables(slowing, slow.PARTS)
    _add_count(slowing, "--repeats", 5, "runs for each figure")
    _add_only(slowing)

    causal = part("causal", "predicted gains beside real ones and Coz's, on cores 0 and 1", one_core=False)
    _add_duration(causal, "--time", "15s", "for each profile")
    _add_only(causal)

    search = part("search", "runs and seconds to the first failure, beside reruns and other tools", SEARCH_HELP)
    search.add_argument("folder", type=Path, metavar="FOLDER")
    search.add_argument("--table", type=Path, metavar="FILE",
                        help="looked for here, then in FOLDER (default: FOLDER/programs.tsv)")
    _add_count(search, "--seeds", 10, "seeds")
    _add_duration(search, "--time", "10s", "for each tool, program and seed")
    _add_duration(search, "--rerun-time", "0.5s", "of plain reruns of each program")
    search.add_argument("--strategy", metavar="NAME|each", help="one strategy alone, or each beside the default mix")
    search.add_argument("--peer", type=peer, action="append", default=[], metavar="NAME=COMMAND",
                        help="another tool; may be repeated")
    _add_only(search)
    return top


def _add_count(part: argparse.ArgumentParser, option: str, default: int, meaning: str) -> None:
    part.add_argument(option, type=count, default=default, metavar="N", help=f"{meaning} (default: {default})")


def _add_duration(part: argparse.ArgumentParser, option: str, default: str, meaning: str) -> None:
    part.add_argument(option, type=duration, default=default, metavar="D", help=f"time {meaning} (default: {default})")


def _add_tables(part: argparse.ArgumentParser, tables: Sequence[str]) -> None:
    part.add_argument("--table", action="append", choices=tables, help="only this table; may be repeated")


def _add_only(part: argparse.ArgumentParser) -> None:
    part.add_argument("--only", action="append", default=[], metavar="GLOB",
                      help="only the programs that match; may be repeated")
