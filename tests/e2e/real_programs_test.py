"""The system's own threaded tools give the right output under every schedule tried."""
import random

import support

RUNS = 6
# Blocks are as small as each tool allows, so that a small input still keeps several threads busy.
COMPRESSORS = {
    "xz": (["-T4", "-0", "--block-size=65536"], 300_000),
    "zstd": (["-T4", "-1", "-B524288"], 1_600_000),
    "pigz": (["-p4", "-1", "-b32"], 200_000),
    "pbzip2": (["-p4", "-1", "-b1"], 250_000),
    "lbzip2": (["-n4", "-1"], 250_000),
}
SORT_LINES = 140_000  # sort starts no thread for fewer than 128 Ki


class RealPrograms(support.RacefuzzTest):
    def assert_right_output(self, *command, check):
        support.need(command[0])
        outcome = self.assert_clean(*command, runs=RUNS, options=["--check", f"{check} && echo >> checked"])
        self.assertGreater(outcome.json["threads"], 1, outcome)
        self.assertGreater(len((self.folder / "checked").read_text()), 1, outcome)

    def check_compressor(self, tool, options, size):
        numbers = random.Random(1)
        words = [numbers.randbytes(4).hex() for _ in range(500)]
        (self.folder / "input").write_text(" ".join(numbers.choices(words, k=size // 9)))
        self.assert_right_output(tool, *options, "-c", "input", check=f'{tool} -dc < "$RACEFUZZ_STDOUT" | cmp - input')

    def test_sort(self):
        lines = [f"{number:06}\n" for number in range(SORT_LINES)]
        (self.folder / "sorted").write_text("".join(lines))
        random.Random(1).shuffle(lines)
        (self.folder / "input").write_text("".join(lines))
        self.assert_right_output("sort", "--parallel=4", "-S", "64M", "input", check='cmp "$RACEFUZZ_STDOUT" sorted')


for tool, row in COMPRESSORS.items():
    support.add_test(RealPrograms, tool, RealPrograms.check_compressor, tool, *row)
