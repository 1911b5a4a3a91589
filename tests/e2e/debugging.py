"""What the tests of --gdb and --core share."""
import re
import subprocess

import support
from support import FINDING, STUCK_SECONDS, TARGETS

SOURCE = "debugged/jobs.c"


def jobs(*flags):
    return support.build(SOURCE, "-O0", *flags)


def line(word, source=SOURCE):
    """The line marked with `word`, as gdb names it."""
    number, = support.marked_lines(source, word)
    return f"{(TARGETS / source).name}:{number}"


class DebuggingTest(support.RacefuzzTest):
    def setUp(self):
        super().setUp()
        support.need("gdb")

    def find(self, *command, **how):
        self.finding = self.search(*command, expect=FINDING, **how).finding
        return self.finding

    def failure_line(self):
        return f"racefuzz: {self.finding['kind']} {self.finding['id']}: "

    def debug(self, *commands, options=(), expect=FINDING):
        """All that a gdb session printed, in order."""
        words = [word for command in commands for word in ("-ex", command)]
        return self.debug_with(*words, options=options, expect=expect)

    def debug_script(self, text):
        (self.folder / "script").write_text(text)
        return self.debug_with("-x", "script")

    def debug_with(self, *words, options=(), expect=FINDING):
        done = subprocess.run([support.RACEFUZZ, "replay", "--gdb", "--json", "debugged.json", *options,
                               *(f"--gdb-arg={word}" for word in ("-nx", "-batch", *words))],
                              cwd=self.folder, env=self.environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                              stderr=subprocess.STDOUT, text=True, timeout=STUCK_SECONDS)
        self.assertEqual(done.returncode, expect, done.stdout)
        self.assertNotRegex(done.stdout, "internal-error|Remote (failure|connection)|while parsing")
        return done.stdout

    def assert_in_order(self, text, *patterns):
        at = 0
        for pattern in patterns:
            found = re.compile(pattern, re.MULTILINE).search(text, at)
            self.assertTrue(found, f"no {pattern!r} after {text[max(at - 80, 0):at]!r} in\n{text}")
            at = found.end()

    def assert_fails_after(self, text, *patterns):
        self.assert_in_order(text, *patterns, self.failure_line())
