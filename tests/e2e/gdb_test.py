"""replay --gdb, with a real gdb. No test counts on which of the possible schedules the search has found."""
import os
import re
import select
import shlex
import shutil
import signal
import socket
import stat
import subprocess
import unittest
from pathlib import Path

from debugging import DebuggingTest, jobs, line
from support import CASES, ERROR, FINDING, STUCK_SECONDS, add_test, build


def until_the_end(command):
    return f"while $_isvoid($_exitsignal) && $_isvoid($_exitcode)\n{command}\nend\n"


class Looking(DebuggingTest):
    def check_session(self, *flags):
        self.find(jobs(*flags), "races")
        text = self.debug(f"break {line('CALL')} if number == 2", "continue", "print number", "print own_number",
                          "print (int) errno", "info threads", "continue", "backtrace")
        self.assert_fails_after(text, "^worker 2 starts", f'"T2" hit Breakpoint 1, work .*{line("CALL")}',
                                r"^\$1 = 2$", r"^\$2 = 200$", r"^\$3 = 72$", r'"T0" \(waits for T1 to end\)',
                                r'^\* .*"T2" \(running\)')
        self.assert_in_order(text, f'"{self.finding["threads"][0]["thread"]}" received signal SIGSEGV',
                             f"^#0 .*take_job .*{line('USE')}", f"^#1 .*work .*{line('CALL')}", "^reproduced 1/1")

    def test_each_thread_has_its_own_thread_locals_and_vectors(self):
        if "avx" not in Path("/proc/cpuinfo").read_text().split():
            self.skipTest("this processor has no AVX")
        self.find(jobs(), "keeps_a_vector")
        text = self.debug(f"break {line('CALL')}", "continue", "thread apply all print $ymm7.v8_float",
                          "thread apply all print own_number")
        self.assertRegex(text, r'"T1".*\n\$\d = \{1.5(, 1.5){7}\}')
        self.assertRegex(text, r'"T1".*\n\$\d = -1\n')
        self.assertRegex(text, r'"T2".*\n\$\d = 100\n')

    def test_code_is_as_in_the_file(self):
        self.find(jobs(), "races")
        dump = "dump binary memory {0}.bytes {0} {0} + 64".format
        subprocess.run(["gdb", "-nx", "-batch", "-ex", dump("take_job"), jobs()], cwd=self.folder, check=True)
        original = (self.folder / "take_job.bytes").read_bytes()
        text = self.debug("set breakpoint always-inserted on", f"break {line('DONE')}", "continue", dump("take_job"),
                          "set var *(char *) take_job = 0")
        self.assertEqual((self.folder / "take_job.bytes").read_bytes(), original)
        self.assertIn("Cannot access memory", text)

    def test_a_pending_breakpoint_is_hit_in_a_library_that_is_loaded_later(self):
        library = self.folder / "a <library> & 'more'.so"
        shutil.copy(build("debugged/plugin.c", "-O0", "-shared", "-fPIC"), library)
        self.find(jobs(), "loads_a_library", options=["--env", f"LIBRARY={library}"])
        text = self.debug(f"break {line('ADDED', 'debugged/plugin.c')}", "continue", "print plugin_total", "continue")
        self.assert_fails_after(text, "pending", r"Breakpoint 1, plugin_add \(amount=5\)", r"^\$1 = 12$")

    def test_output_and_names_stay_text(self):
        program = self.folder / 'a "b"\nshell touch hacked\n`c`' / "it's $(x)"
        program.parent.mkdir()
        shutil.copy(jobs(), program)
        self.find(program, "shouts")
        text = self.debug("continue", "backtrace", "run", "continue")
        self.assert_fails_after(text, re.escape(r"\x1b[2Jloud\xff"), f"take_job .*{line('USE')}")
        self.assertNotIn("\x1b", text)
        self.assertFalse((self.folder / "hacked").exists())


for name, flags in {"a_second_thread_is_examined_and_the_crash_is_met": [], "static": ["-static"],
                    "fixed_address": ["-no-pie"]}.items():
    add_test(Looking, name, Looking.check_session, *flags)


class Moving(DebuggingTest):
    def instructions_of_take_job(self, program):
        listing = subprocess.run(["gdb", "-nx", "-batch", "-ex", "disassemble take_job", program], check=True,
                                 capture_output=True, text=True).stdout
        return [int(offset) for offset in re.findall(r"<\+(\d+)>:", listing)]

    def check_every_instruction(self, move, *flags):
        """Both threads come to each instruction once, up to the one that crashes."""
        self.find(jobs(*flags), "races")
        offsets = self.instructions_of_take_job(jobs(*flags))
        show = r'eval "echo at %d %ld\\n", $_thread, (long) $pc - (long) take_job'
        text = self.debug_script("".join(f"break *take_job + {offset}\n" for offset in offsets) + "continue\n" +
                                 f"while $_siginfo.si_signo != 11\n{show}\n{move}\nend\n" + f"echo crash\\n\n{show}\n")
        self.assertIn(self.failure_line(), text)
        before, after = text.split("\ncrash\n")
        crashed, last = map(int, re.search(r"^at (\d+) (\d+)", after, re.MULTILINE).groups())
        paths = {}
        for thread, offset in re.findall(r"^at (\d+) (\d+)$", before, re.MULTILINE):
            if int(offset) in offsets:
                paths.setdefault(int(thread), []).append(int(offset))
        self.assertEqual(len(paths), 2, text)
        self.assertEqual(paths[crashed], offsets[:offsets.index(last) + 1], text)
        for path in paths.values():
            self.assertEqual(path, offsets[:len(path)], text)

    def test_conditions_that_are_false_change_nothing(self):
        self.find(jobs(), "races")
        words = ["LOOK", "TAKE", "COUNT", "USE"]
        text = self.debug(*(f"break {line(word)} if jobs_left > 5" for word in words), "continue")
        self.assertIn(self.failure_line(), text)
        self.assertNotIn("hit Breakpoint", text)

    def test_next_and_finish_cross_calls_that_block(self):
        self.find(jobs(), "races")
        text = self.debug("tbreak work", "continue", "next 4", "step", "backtrace 2", "finish", "continue")
        self.assert_fails_after(text, "^worker 1 starts", "^#0  take_job", "^#1 .*work")
        text = self.debug("break start", "continue", "finish", "delete", "next 100")
        self.assert_fails_after(text, "^Value returned")

    def test_stepi_goes_through_a_system_call(self):
        self.find(jobs(), "races")
        text = self.debug_script("break write\ncontinue\ndelete\n"
                                 "while *(unsigned short *) $pc != 0x50f\nstepi\nend\n"
                                 "set $before = $pc\nbreak *$pc\nstepi\nprint $pc - $before\nprint $rax\n"
                                 "delete\ncontinue\n")
        self.assert_fails_after(text, "^worker 1 starts", r"^\$1 = 2$", r"^\$2 = 16$")

    def test_a_locked_scheduler_does_not_change_the_schedule(self):
        self.find(jobs(), "races")
        text = self.debug_script(f"break {line('RUN')}\ncontinue\nset scheduler-locking on\nbreak take_job\n" +
                                 until_the_end("continue"))
        self.assert_fails_after(text, "T1 has stopped", "T2 has stopped")

    def test_other_threads_are_seen_to_move_during_a_step_off_a_breakpoint(self):
        self.find(jobs(), "races")
        text = self.debug_script("monitor holds\ncontinue\nmonitor holds off\nbreak *$pc\ninfo threads\nstepi\n"
                                 "echo cached\\n\ninfo threads\nmaintenance flush register-cache\n"
                                 "echo cached\\n\ninfo threads\necho cached\\n\n")
        _, cached, fresh, _ = text.split("cached\n")
        self.assertEqual(cached, fresh, text)

    def test_a_watchpoint_names_the_writer(self):
        self.find(jobs(), "races")
        text = self.debug("watch jobs_left", "continue", "backtrace 1", "delete", "continue")
        if "Could not insert" in text:
            self.skipTest("this machine has no debug registers")
        self.assert_fails_after(text, '"T[12]" hit Hardware watchpoint 1', "Old value = 1", "New value = 0",
                                f"^#0 .*take_job .*{line('USE')}")

    def test_holds_can_be_stopped_at(self):
        hold = self.find(jobs(), "races")["slowdowns"][0]
        text = self.debug("monitor holds", "continue", "info threads", "monitor holds off", "continue", "monitor what")
        self.assert_fails_after(text, f"hold 1 of 1: {hold['thread']} waits here until",
                                rf'^\* .*"{hold["thread"]}" \(held\) .*jobs.c:{hold["stack"][0]["line"]}$')
        self.assertIn("`monitor holds on` stops", text)

    def test_run_starts_again_with_the_same_schedule(self):
        self.find(jobs(), "races")
        text = self.debug("continue", f"tbreak {line('RUN')}", "run", "kill", "run", "continue", "run 1 2", "set args",
                          "starti", "detach", "run")
        self.assert_fails_after(text, self.failure_line(), "Temporary breakpoint 1, races", "killed",
                                self.failure_line(), "terminated with signal SIGSEGV", "stored arguments", "detached")

    def test_calls_leave_the_run_alone(self):
        self.find(jobs(), "races")
        text = self.debug("tbreak take_job", "continue", "print scale(1.5, 4)", 'print (int) atoi("123")',
                          "print steal_jobs()", "print lock_twice()", "continue", "print scale(2, 2)")
        self.assert_fails_after(text, r"^\$1 = 6$", r"^\$2 = 123$", "^stealing 1$", r"^\$3 = 0$",
                                "cannot finish: it would wait for another thread")
        self.assertIn("$4 = 4\n", text)

    def test_a_call_can_be_made_in_a_thread_that_waits(self):
        self.find(jobs(), "races")
        text = self.debug("break work", "continue", "thread 1", "print scale(2, 4)", "continue", "continue")
        self.assert_fails_after(text, '"T1" hit Breakpoint 1', r"^\$1 = 8$", '"T2" hit Breakpoint 1')
        self.assertEqual(text.count("hit Breakpoint"), 2, text)

    def test_a_variable_can_be_changed_but_a_jump_is_refused(self):
        self.find(jobs(), "races")
        text = self.debug("tbreak take_job", "continue", f"jump {line('DONE')}", "set var queue[0] = &job", "continue")
        self.assert_in_order(text, "cannot follow `jump`", "the run passed", "exited normally")


for name, move in {"continue": "continue", "stepi": "stepi"}.items():
    add_test(Moving, f"{name}_meets_every_instruction_once", Moving.check_every_instruction, move)
add_test(Moving, "every_instruction_at_a_fixed_address", Moving.check_every_instruction, "continue", "-no-pie")


class Failures(DebuggingTest):
    def check_stop(self, source, scenario, frame, *options):
        thread = self.find(build(source), scenario, options=options)["threads"]
        text = self.debug("continue", "info threads", "backtrace", "continue")
        selected = thread[0]["thread"] if thread else "T0"
        self.assert_in_order(text, self.failure_line(), rf'^\* .*"{selected}"', f"^#.* {frame} ")

    def check_case(self, name, *flags):
        case = CASES[name]
        self.find(case.build(*flags), runs=case.runs)
        places = [f"break {case.file}:{number}\n" for number in case.marked_lines()]
        text = self.debug_script("".join(places) + until_the_end("continue\nif $_inferior_thread_count\nstepi 3\nend"))
        self.assertIn(self.failure_line(), text)
        self.assertEqual(bool(re.search(r"Breakpoint [\d.]+, ", text)), "-s" not in flags, text)

    def test_behind_a_shell(self):
        self.find("sh", "-c", f"echo before; {shlex.quote(str(jobs()))} races; true")
        text = self.debug("tbreak main", "continue", "print argv[1]", "continue", "backtrace")
        self.assert_in_order(text, "^before$", r'\$1 = .*"races"', self.failure_line(), f"take_job .*{line('USE')}")

    def test_a_server_and_its_client_are_seen_together(self):
        client = shlex.join([str(build("cases/kv_client.c")), "7391"])
        self.find(build("cases/kv_server.c"), 7391, options=["--client", client])
        text = self.debug("tbreak await_reply", "continue", "continue", "info threads")
        self.assert_in_order(text, "breakpoint 1.*kv_client.c", self.failure_line())
        self.assertRegex(text, r'"T0" \(kv_server\[\d+\]: ')
        self.assertRegex(text, r'\(kv_client\[\d+\]: ')

    def test_a_watchpoint_sees_every_forked_process(self):
        case = CASES["prefork_scoreboard"]
        self.find(case.build(), runs=case.runs)
        text = self.debug("tbreak claim_slot", "continue", "watch -location board[0].owner", "continue", "continue",
                          "delete", "continue")
        if "Could not insert" in text:
            self.skipTest("this machine has no debug registers")
        self.assertIn(self.failure_line(), text)
        self.assertEqual(len(set(re.findall(r'"(T\d)" hit Hardware watchpoint', text))), 2, text)

    def test_the_live_engine_stops_at_the_failure(self):
        self.find(jobs(), "races")
        text = self.debug("info threads", "print own_number", "print scale(2, 3)", "continue", "backtrace", "run",
                          options=["--engine", "live"])
        self.assert_in_order(text, '"T0"', r"^\$1 = [12]00$", r"^\$2 = 6$", "^worker 1 starts", self.failure_line(),
                             f"take_job .*{line('USE')}", self.failure_line())


for name, row in {
    "assert": ("failing/races.c", "lost_update", "lost_update"),
    "exit": ("failing/races.c", "exit_code", "exit_code"),
    "check": ("failing/races.c", "wrong_output", "exit", "--fail-on", "total 1"),
    "heap": ("failing/races.c", "double_free", "free"),
    "deadlock": ("failing/races.c", "lock_order", "pthread_mutex_lock"),
    "timeout": ("failing/plain.c", "computes_for_ever", "computes_for_ever", "--timeout", "0.1s"),
    "child": ("failing/trees.c", "ignores_a_racing_child", "use"),
}.items():
    add_test(Failures, f"stops_at_{name}", Failures.check_stop, *row)
for name in ["phase_barrier", "status_signal", "prefork_scoreboard", "job_cancel", "rule_engine", "conn_pool"]:
    add_test(Failures, f"case_{name}", Failures.check_case, name)
add_test(Failures, "stripped", Failures.check_case, "cache_evict", "-s")


class Connecting(DebuggingTest):
    def read_until(self, stream, text):
        seen = b""
        while text not in seen:
            self.assertTrue(select.select([stream], [], [], STUCK_SECONDS)[0], seen)
            seen += (more := os.read(stream.fileno(), 4096))
            self.assertTrue(more, seen)

    def test_ctrl_c_stops_the_program_and_not_racefuzz(self):
        self.find(jobs(), "computes_on_request")
        commands = [f"break {line('ASK')}", "continue", "set var rounds = 1", "continue", "backtrace 1"]
        self.process_options = {"start_new_session": True}
        process = self.start("replay", "--gdb-arg=-nx", "--gdb-arg=-batch",
                             *(f"--gdb-arg={word}" for command in commands for word in ("-ex", command)))
        self.read_until(process.stderr, b"computing\n")
        os.killpg(process.pid, signal.SIGINT)
        outcome = self.finish(process, FINDING)
        self.assert_in_order(outcome.out, "received signal SIGINT", "^#0 .*computes_on_request", "reproduced 1/1")

    def start_with_socket(self):
        self.find(jobs(), "races")
        process = self.start("replay", "--gdb-socket", "debugger")
        self.read_until(process.stderr, b"waiting for a debugger")
        return process

    def test_the_users_own_gdb_connects_to_a_private_socket(self):
        process = self.start_with_socket()
        self.assertEqual(stat.S_IMODE((self.folder / "debugger").stat().st_mode), 0o600)
        text = subprocess.run(["gdb", "-nx", "-batch", "-ex", "target remote debugger", "-ex", "continue", "-ex", "bt"],
                              cwd=self.folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                              timeout=STUCK_SECONDS).stdout
        self.assert_in_order(text, self.failure_line(), f"take_job .*{line('USE')}")
        self.finish(process, FINDING)
        self.assertFalse((self.folder / "debugger").exists())

    def test_bad_packets_get_errors(self):
        process = self.start_with_socket()
        with socket.socket(socket.AF_UNIX) as link:
            link.connect(str(self.folder / "debugger"))
            for body, reply in [(b"?", b"$T05"), (b"m0,ffffffffffffffff", b"$E01"), (b"Pffff=00", b"$E01"),
                                (b"Z2,1000,ffffffffffff", b"$E01"), (b"qGetTLSAddr:1,2,3", b"$E01"), (b"mzz", b"$E01"),
                                (b"qXfer:threads:read::ffffffffffffffff,ffffffffffffffff", b"$l#"), (b"what", b"$#")]:
                link.sendall(b"$%s#%02x" % (body, sum(body) % 256))
                self.read_until(link, reply)
        self.finish(process, FINDING)

    def test_waiting_can_be_stopped(self):
        process = self.start_with_socket()
        process.send_signal(signal.SIGINT)
        self.finish(process, FINDING)
        self.assertFalse((self.folder / "debugger").exists())

    def test_mistakes_are_named(self):
        self.find(jobs(), "races")
        (self.folder / "taken").write_text("mine")
        self.assertIn("taken exists already", self.racefuzz("replay", "--gdb-socket", "taken", expect=ERROR).err)
        self.assertEqual((self.folder / "taken").read_text(), "mine")
        self.assertIn("gdb ended before it connected", self.racefuzz("replay", "--gdb-arg=--what", expect=ERROR).err)
        self.environment["PATH"] = str(self.folder)
        self.assertIn("needs gdb, which is not on PATH", self.racefuzz("replay", "--gdb", expect=ERROR).err)


if __name__ == "__main__":
    unittest.main()
