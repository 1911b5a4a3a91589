"""replay --core, judged by what gdb reads from the file."""
import shlex
import shutil
import stat
import subprocess
import unittest

from debugging import DebuggingTest, jobs, line
from support import CASES, CLEAN, ERROR, FINDING, RACEFUZZ, STUCK_SECONDS, add_test, build

SECRET = "hunter2-is-the-password"


class Core(DebuggingTest):
    def dump(self, *options):
        outcome = self.racefuzz("replay", "--core", "core", *options, expect=FINDING)
        self.assertIn("open it with: gdb ", outcome.err)
        return self.folder / "core"

    def read(self, program, *commands):
        text = subprocess.run(["gdb", "-nx", "-batch", program, "-c", "core",
                               *(word for command in commands for word in ("-ex", command))],
                              cwd=self.folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                              timeout=STUCK_SECONDS).stdout
        self.assertNotRegex(text, "(?i)warning: .*(core|size|section|mapping)|Cannot access")
        return text

    def check_stacks(self, *flags, options=()):
        self.find(jobs(*flags), "races")
        core = self.dump(*options)
        self.assertEqual(stat.S_IMODE(core.stat().st_mode), 0o600)
        text = self.read(jobs(*flags), "print job", "thread apply all -ascending backtrace")
        self.assert_in_order(text, r"^\$1 = 42$", "^Thread 1 ",
                             f"take_job .*{line('USE')}", "^Thread 2 ", f"races .*{line('RUN')}", r" main \(")
        self.assertLess(core.stat().st_size, 64 << 20)

    def test_all_threads_of_a_deadlock_are_there(self):
        case = CASES["cache_evict"]
        threads = self.find(case.build(), runs=case.runs)["threads"]
        self.dump()
        text = self.read(case.build(), "thread apply all backtrace")
        self.assertEqual(text.count("\nThread "), len(threads), text)
        for thread in threads:
            self.assertIn(f"{case.file}:{next(frame['line'] for frame in thread['stack'] if 'line' in frame)}", text)

    def test_registers_and_code_are_the_programs(self):
        self.find(jobs(), "keeps_a_vector")
        self.dump()
        dump = "dump binary memory bytes take_job take_job + 64"
        subprocess.run(["gdb", "-nx", "-batch", "-ex", dump, jobs()], cwd=self.folder, check=True)
        original = (self.folder / "bytes").read_bytes()
        text = self.read(jobs(), dump, "thread apply all print $xmm7.v4_float", "print $_siginfo.si_signo")
        self.assertEqual((self.folder / "bytes").read_bytes(), original)
        self.assert_in_order(text, "terminated with signal SIGSEGV", r"= \{1.5, 1.5, 1.5, 1.5\}", r"= 11$")

    def test_reserved_memory_takes_no_room(self):
        self.find(jobs(), "reserves_much")
        self.assertLess(self.dump().stat().st_size, 4 << 20)
        text = self.read(jobs(), "thread 2", "frame function reserves_much", "print area[size / 2]",
                         "print area[size / 4]")
        self.assert_in_order(text, "= 120 'x'", r"= 0 '\\000'")

    def check_secret(self, *options):
        self.environment.update(TOKEN=SECRET, PLAIN="ab")
        self.find("sh", "-c", f'COPY="$TOKEN" {shlex.quote(str(jobs()))} races "$TOKEN"',
                  options=["--env", "MODE=stored"])
        contents = self.dump(*options).read_bytes()
        self.assertNotIn(SECRET.encode(), contents)
        self.assertIn(b"TOKEN=" + b"*" * len(SECRET) + b"\0", contents)
        self.assertIn(b"PLAIN=**\0", contents)
        self.assertIn(b"MODE=stored\0", contents)

    def test_it_can_go_down_a_pipe(self):
        self.find(jobs(), "races")
        done = subprocess.run([RACEFUZZ, "replay", "--core", "-"], cwd=self.folder, env=self.environment,
                              capture_output=True, timeout=STUCK_SECONDS)
        (self.folder / "core").write_bytes(done.stdout)
        self.assertIn(line("USE"), self.read(jobs(), "backtrace"))

    def test_a_full_disk_is_an_error(self):
        self.find(jobs(), "races")
        self.assertIn("No space left", self.racefuzz("replay", "--core", "/dev/full", expect=ERROR).err)

    def test_a_run_that_passes_leaves_an_older_core_alone(self):
        program = self.folder / "program"
        shutil.copy(build("failing/races.c"), program)
        (self.folder / "check").write_text("! grep -q 'total 1' \"$RACEFUZZ_STDOUT\"")
        self.find(program, "wrong_output", options=["--check", "sh check"])
        (self.folder / "check").write_text("true")
        (self.folder / "core").write_text("older")
        self.assertIn("no core file was written", self.racefuzz("replay", "--core", "core", expect=CLEAN).err)
        self.assertEqual((self.folder / "core").read_text(), "older")


add_test(Core, "gdb_shows_all_stacks", Core.check_stacks)
add_test(Core, "static", Core.check_stacks, "-static")
add_test(Core, "address_sanitizer", Core.check_stacks, "-fsanitize=address")
add_test(Core, "live_engine", Core.check_stacks, options=["--engine", "live"])
add_test(Core, "secrets_are_blanked", Core.check_secret)
add_test(Core, "secrets_are_blanked_on_the_live_engine", Core.check_secret, "--engine", "live")


if __name__ == "__main__":
    unittest.main()
