"""Reads the table that lists a folder's buggy programs."""

import codecs
import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from errors import BenchError

COLUMNS = ("program", "args", "stdin", "options")


@dataclass(frozen=True)
class Subject:
    name: str
    folder: Path  # where it runs
    command: list[str]
    stdin: Path | None
    options: list[str]  # for `racefuzz run`
    ok_exits: frozenset[int]


def load(folder: Path, table: Path) -> list[Subject]:
    lines = [(number, line) for number, line in enumerate(_read(table).splitlines(), 1)
             if line.strip() and not line.startswith("#")]
    names = [name.lower() for name in _cells(lines[0][1])] if lines else []
    if "program" not in names:
        raise BenchError(f"{table}: the first line must name the columns, with tabs between: {', '.join(COLUMNS)}")
    for name in COLUMNS:
        if names.count(name) > 1:
            raise BenchError(f"{table}: two columns are named {name}")
    subjects = []
    for number, line in lines[1:]:
        try:
            subjects.append(_subject(folder.absolute(), names, _cells(line)))
        except (ValueError, OSError) as error:
            raise BenchError(f"{table}:{number}: {error}") from error
    if not subjects:
        raise BenchError(f"{table} lists no programs")
    return subjects


def _read(table: Path) -> str:
    try:
        data = table.read_bytes()
        return data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except OSError as error:
        raise BenchError(f"cannot read {table}: {error.strerror}") from error
    except UnicodeError as error:
        raise BenchError(f"{table} is not UTF-8 or UTF-16 text") from error


def _cells(line: str) -> list[str]:
    return [_unquote(cell.strip()) for cell in line.split("\t")]


def _unquote(cell: str) -> str:
    """A spreadsheet quotes a cell that has quotes in it, and doubles those. Any other quoting is the shell's."""
    if '""' in cell[1:-1] and re.fullmatch(r'"([^"]|"")*"', cell):
        return cell[1:-1].replace('""', '"')
    return cell


def _subject(folder: Path, names: list[str], cells: list[str]) -> Subject:
    if any(cells[len(names):]):
        raise ValueError(f"more cells than the {len(names)} columns of the header")
    row = {name: cell for name, cell in zip(names, cells) if cell not in ("", "-")}
    if "program" not in row:
        raise ValueError("no program is named")
    program = folder / row["program"]
    if not program.is_file() or not os.access(program, os.X_OK):
        hint = " (cells are separated by tabs)" if " " in row["program"] else ""
        raise ValueError(f"{program} is not an executable file{hint}")
    stdin = folder / row["stdin"] if "stdin" in row else None
    if stdin and not (stdin.is_file() and os.access(stdin, os.R_OK)):
        raise ValueError(f"the input {stdin} is not a readable file")
    options = shlex.split(row.get("options", ""))
    return Subject(row["program"], folder, [str(program), *shlex.split(row.get("args", ""))], stdin, options,
                   _ok_exits(options))


def _ok_exits(options: list[str]) -> frozenset[int]:
    words = [word for option in options for word in option.split("=", 1)]
    if "--ok-exit" not in words:
        return frozenset({0})
    listed = dict(zip(words, words[1:])).get("--ok-exit", "")
    codes: set[int] = set()
    for item in listed.split(","):
        span = re.fullmatch(r"(\d{1,3})(?:-(\d{1,3}))?", item)
        if not span:
            raise ValueError(f"--ok-exit takes a list such as 0,1,3-5, not '{listed}'")
        codes.update(range(int(span[1]), int(span[2] or span[1]) + 1))
    return frozenset(codes)
