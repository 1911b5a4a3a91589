"""Real threaded programs, and an input on which each uses several threads."""

import random
import string
from dataclasses import dataclass
from pathlib import Path

# sort starts a thread only for 128 Ki lines or more, and each half must again be that long to be split further.
INPUT_LINES = 280_000


@dataclass(frozen=True)
class Workload:
    command: tuple[str, ...]  # takes the input's path, and writes to standard output
    decoder: str | None  # a filter that gives back the input; without one, the output is that of a plain run

    @property
    def name(self) -> str:
        return self.command[0]


# The block sizes give every worker something to do.
WORKLOADS = (
    Workload(("xz", "-T4", "-1", "--block-size=512KiB", "-c"), "xz -dc"),
    Workload(("zstd", "-T4", "-B512KiB", "-q", "-c"), "zstd -dc"),
    Workload(("pigz", "-p4", "-c"), "pigz -dc"),
    Workload(("pbzip2", "-p4", "-b4", "-c"), "lbzip2 -dc"),
    Workload(("lbzip2", "-n4", "-4", "-c"), "lbzip2 -dc"),
    Workload(("sort", "--parallel=4", "-S64M"), None),
)


def write_input(path: Path) -> None:
    """Short lines of words with Zipf's distribution; the same every time."""
    generator = random.Random(1)
    words = ["".join(generator.choices(string.ascii_lowercase, k=generator.randint(2, 8))) for _ in range(5000)]
    drawn = generator.choices(words, [1 / rank for rank in range(1, len(words) + 1)], k=2 * INPUT_LINES)
    path.write_text("".join(f"{first} {second}\n" for first, second in zip(drawn[::2], drawn[1::2])))
