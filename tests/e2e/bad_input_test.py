"""Bad input gets one line that names the cause, and exit status 2."""
import contextlib
import sqlite3
import subprocess

import support
from support import ERROR, FINDING

ELF_CLASS, ELF_MACHINE = 4, 18  # offsets in the header
BAD_OPTIONS = {
    "unknown_option": (["--frobnicate"], "--frobnicate"),
    "misspelt_option": (["--keep-goin"], "--keep-going"),
    "duration_without_a_number": (["--time", "soon"], "--time.*soon"),
    "duration_with_an_unknown_unit": (["--timeout", "5parsecs"], "--timeout.*5parsecs"),
    "negative_duration": (["--max-stall", "-1"], "--max-stall"),
    "no_runs": (["--runs", "0"], "--runs"),
    "no_workers": (["-j", "0"], "-j|--jobs"),
    "huge_seed": (["--seed", "9" * 30], "--seed"),
    "unknown_strategy": (["--strategy", "bonded"], "bounded"),
    "exit_code_out_of_range": (["--ok-exit", "256"], "--ok-exit"),
    "broken_regex": (["--fail-on", "("], "--fail-on"),
    "variable_without_a_value": (["--env", "NAME"], "NAME=VALUE"),
    "missing_input": (["--stdin", "absent"], "absent"),
    "json_in_a_missing_folder": (["--json", "absent/result.json"], "absent"),
    "corpus_in_a_missing_folder": (["--corpus", "absent/corpus.db"], "absent"),
}


def racy():
    return [support.races(), "lost_update"]


class BadInput(support.RacefuzzTest):
    def assert_refused(self, *words, saying):
        self.assert_one_line(self.finish(self.start(*words), ERROR), saying)

    def assert_program_refused(self, content, saying, mode=0o755):
        program = self.folder / "program"
        program.write_bytes(content)
        program.chmod(mode)
        self.assert_refused("run", "--runs", 5, program, saying=f"program.*{saying}")

    def assert_corpus_refused(self, saying):
        before = self.corpus.read_bytes()
        for words in (["run", "--runs", 50, *racy()], ["list"], ["show"], ["replay"]):
            with self.subTest(words[0]):
                self.assert_refused(*words, saying=saying)
                self.assertEqual(self.corpus.read_bytes(), before)

    def change_corpus(self, statement):
        with contextlib.closing(sqlite3.connect(self.corpus, isolation_level=None)) as database:
            database.execute(statement)

    def check_option(self, words, saying):
        self.assert_refused("run", *words, "--", *racy(), saying=saying)

    def test_unknown_command(self):
        self.assert_refused("rnu", saying="rnu")

    def test_no_program(self):
        self.assert_refused("run", saying="(?i)program")

    def test_missing_program(self):
        self.assert_refused("run", "./absent", saying="absent.*No such file")
        self.assert_refused("run", "absent-from-the-path", saying="absent-from-the-path.*PATH")

    def test_directory_as_program(self):
        self.assert_refused("run", self.folder, saying="is a directory")

    def test_program_that_is_not_executable(self):
        self.assert_program_refused(racy()[0].read_bytes(), "not executable", mode=0o644)

    def test_empty_program(self):
        self.assert_program_refused(b"", "empty")

    def test_text_as_program(self):
        self.assert_program_refused(b"These are only words.\n" * 10, "not an ELF")

    def test_truncated_program(self):
        whole = racy()[0].read_bytes()
        for size in (30, 100, 5000, len(whole) // 2):
            with self.subTest(size):
                self.assert_program_refused(whole[:size], "truncated")

    def test_32_bit_program(self):
        image = bytearray(racy()[0].read_bytes())
        image[ELF_CLASS], image[ELF_MACHINE] = 1, 3
        self.assert_program_refused(image, "32-bit")

    def test_program_for_another_architecture(self):
        image = bytearray(racy()[0].read_bytes())
        image[ELF_MACHINE] = 183
        self.assert_program_refused(image, "another architecture")

    def test_missing_interpreter(self):
        self.assert_program_refused(b"#!/absent/shell\n", "/absent/shell")

    def test_missing_library(self):
        def gcc(*words, source):
            subprocess.run(["gcc", "-xc", "-", *words], input=source, text=True, cwd=self.folder, check=True)
        gcc("-shared", "-o", "libgone.so", source="int gone(void) { return 0; }")
        gcc("-L.", "-lgone", "-o", "program", source="int gone(void); int main(void) { return gone(); }")
        (self.folder / "libgone.so").unlink()
        self.assert_refused("run", "--runs", 5, "./program", saying="libgone.so")

    def test_corpus_that_is_not_a_database(self):
        self.corpus.write_text("notes that must not be lost\n" * 100)
        self.assert_corpus_refused("not a corpus")

    def test_corpus_of_another_program(self):
        self.change_corpus("CREATE TABLE recipes (name TEXT)")
        self.assert_corpus_refused("not a corpus")

    def test_corpus_from_a_newer_version(self):
        self.search(*racy(), expect=FINDING)
        self.change_corpus("PRAGMA user_version = 1000")
        self.assert_corpus_refused("newer")

    def test_truncated_corpus(self):
        self.search(*racy(), expect=FINDING)
        self.corpus.write_bytes(self.corpus.read_bytes()[:5000])
        self.assert_corpus_refused("truncated")

    def test_missing_corpus(self):
        self.assert_refused("replay", saying="racefuzz.db")
        self.assertFalse(self.corpus.exists())

    def test_unknown_finding(self):
        self.search(*racy(), expect=FINDING)
        self.assert_refused("show", "00000000", saying="00000000")


for name, row in BAD_OPTIONS.items():
    support.add_test(BadInput, name, BadInput.check_option, *row)
