"""Builds the small programs in programs/."""

import os
import shlex
from pathlib import Path

import process

SOURCES = Path(__file__).resolve().parent / "programs"


def build(name: str, folder: Path, threads: int | None = None) -> Path:
    program = folder / (name if threads is None else f"{name}_{threads}")
    defines = [] if threads is None else [f"-DTHREADS={threads}"]
    compiler = shlex.split(os.environ.get("CC") or "cc")
    process.must_run([*compiler, "-O2", "-g", "-pthread", *defines, "-o", program, SOURCES / f"{name}.c"], 120)
    return program
