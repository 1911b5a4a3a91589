"""`racefuzz profile`: both samplers, and each form of output."""
import re
import shutil
import signal
import subprocess

import support
from profiling import ProfilingTest
from support import CASES, CLEAN, ERROR, FINDING, UNTESTED, marked_lines

HOSTILE = "<script>alert(1);\x1b[31m"


def by_name(outcome):
    return {row["function"]: row for row in outcome.json["functions"]}


class Profile(ProfilingTest):
    def profile(self, *words, expect=CLEAN):
        return self.racefuzz("profile", *words, expect=expect)

    def folded(self, *words):
        self.profile("--folded", "stacks", *words)
        lines = (line.rsplit(" ", 1) for line in (self.folder / "stacks").read_text().splitlines())
        return [(stack.split(";"), int(weight)) for stack, weight in lines]

    def assert_shares(self, outcome):
        functions = by_name(outcome)
        heavy, light = functions["heavy"]["total_seconds"], functions["light"]["total_seconds"]
        self.assertAlmostEqual(heavy / (heavy + light), 0.75, delta=0.1, msg=outcome)
        self.assertEqual(functions["heavy"]["heat"], "hot")
        self.assertIn(outcome.json["lines"][0]["line"], marked_lines("profiled.c", "STIR"))

    def check_awkward_stacks(self, sampler):
        stacks = self.folded("--sampler", sampler, self.profiled(), "awkward_stacks")
        for leaf, caller in {"compare_slowly": "awkward_stacks", "on_signal": "raise", "light": "with_large_frame",
                             "[vdso]": "main"}.items():
            weights = [(weight, caller in stack and stack[0] == "_start") for stack, weight in stacks if leaf in stack]
            self.assertTrue(weights, leaf)
            self.assertGreater(sum(weight for weight, is_whole in weights if is_whole),
                               0.95 * sum(weight for weight, _ in weights), leaf)


class Bpf(Profile):
    def setUp(self):
        super().setUp()
        self.need_bpf()

    def test_it_is_the_default_and_follows_threads_and_children(self):
        outcome = self.profile(self.profiled(), "family")
        self.assertEqual((outcome.json["sampler"], outcome.json["threads"], outcome.json["lost"]), ("bpf", 3, 0))
        self.assert_shares(outcome)
        self.assertRegex(outcome.out, r"^done\n(.|\n)*overhead \d+\.\d% \(estimated\)")

    def test_threads_that_end_within_a_period_get_their_share(self):
        outcome = self.profile(self.profiled(), "brief_threads")
        self.assertAlmostEqual(by_name(outcome)["brief"]["total_seconds"], 0.15, delta=0.07, msg=outcome)

    def test_blocked_time_is_given_to_the_line_that_waits(self):
        waits = {row["line"]: row for row in self.profile(self.profiled(), "waits").json["waits"] if "line" in row}
        doze, join = (waits[marked_lines("profiled.c", mark)[0]] for mark in ("DOZE", "JOIN"))
        self.assertEqual(doze["waits_in"], "usleep")
        self.assertGreater(doze["blocked_seconds"], 0.18)
        self.assertRegex(join["waits_in"], "join")

    def test_stacks_pass_through_libraries_signals_and_large_frames(self):
        self.check_awkward_stacks("bpf")

    def test_a_deep_stack_is_whole_or_marked(self):
        depths = {(stack[0], stack.count("descend") == 201)
                  for stack, _ in self.folded(self.profiled(), "deep") if "light" in stack}
        self.assertEqual(depths, {("_start", True), ("[truncated]", False)})

    def test_another_process_with_the_same_program_is_not_seen(self):
        program = self.profiled("-no-pie")
        bystander = subprocess.Popen([program, "steady", "1000000000"])
        self.addCleanup(bystander.wait)
        self.addCleanup(bystander.kill)
        outcome = self.profile(program, "waits")
        self.assertFalse({"first", "second", "third"} & set(by_name(outcome)), outcome)
        self.assertLess(by_name(outcome).get("[unknown]", {"samples": 0})["samples"], 5, outcome)

    def test_pid_namespaces_around_racefuzz_and_within_the_program(self):
        isolate = ["unshare", "--pid", "--fork", "--mount-proc"]
        support.need("unshare")
        if subprocess.run([*isolate, "true"]).returncode:
            self.skipTest("pid namespaces are not allowed")
        self.launcher[:0] = isolate
        outcome = self.profile("--sampler", "bpf", *isolate, self.profiled(), "waits")
        self.assertEqual(outcome.json["functions"][0]["function"], "light", outcome)
        self.assertGreater(by_name(outcome)["doze"]["blocked_seconds"], 0.18)

    def test_a_library_is_not_taken_for_the_one_that_it_replaced(self):
        library = support.build("profiled.c", "-shared", "-fPIC", "-Wl,--build-id=0x01")
        other = support.build("profiled.c", "-shared", "-fPIC", "-Wl,--build-id=0x02")
        paths = [shutil.copy(library, self.folder / "one.so"), shutil.copy(other, self.folder / "two.so")]
        outcome = self.profile(self.profiled(), "plugins", *paths)
        shares = {row["module"]: row["share"] for row in outcome.json["functions"] if row["function"] == "light"}
        self.assertEqual(set(shares), {"one.so", "two.so"}, outcome)
        self.assertGreater(min(shares.values()), 0.3)

    def test_doctor_loads_it(self):
        checks = {check["name"]: check for check in self.racefuzz("doctor", expect=CLEAN).json["checks"]}
        self.assertTrue(checks["BPF"]["ok"], checks["BPF"])

    def test_a_live_finding_has_a_timeline(self):
        outcome = self.racefuzz("run", "--engine", "live", "--runs", 3000, CASES["cache_evict"].build(), expect=FINDING)
        lanes = {}
        for span in sorted(outcome.finding["spans"], key=lambda span: span["start_ns"]):
            lanes.setdefault(span["thread"], []).append(span)
        self.assertEqual(set(lanes), {"T0", "T1"})
        for spans in lanes.values():
            self.assertEqual([span["end_ns"] for span in spans[:-1]], [span["start_ns"] for span in spans[1:]])
            self.assertLessEqual({"running", "blocked"}, {span["state"] for span in spans})
        self.assertIn("held", {span["state"] for span in outcome.finding["spans"]})


class Ordinary(Profile):
    def setUp(self):
        super().setUp()
        self.become_ordinary()

    def test_the_timer_takes_over_and_follows_threads_and_children(self):
        outcome = self.profile(self.profiled(), "family")
        self.assertEqual(outcome.json["sampler"], "timer")
        self.assert_shares(outcome)

    def test_stacks_pass_through_libraries_signals_and_large_frames(self):
        self.check_awkward_stacks("timer")

    def test_asking_for_bpf_names_the_privilege(self):
        self.assert_one_line(self.profile("--sampler", "bpf", self.profiled(), "waits", expect=ERROR), "CAP_BPF")

    def test_doctor_names_the_remedy(self):
        checks = {check["name"]: check for check in self.racefuzz("doctor", expect=CLEAN).json["checks"]}
        self.assertRegex(checks["BPF"]["remedy"], "CAP_BPF")
        self.assertTrue(checks["CPU timers"]["ok"])


class Output(Profile):
    def counted(self, *options, program=None):
        return self.profile("--mode", "counts", *options, program or self.profiled(), "steady", 50)

    def test_counts_by_function_and_line(self):
        outcome = self.counted()
        functions = by_name(outcome)
        self.assertEqual([functions[name]["calls"] for name in ("first", "third", "never_called")], [50, 50, 0])
        self.assertEqual([functions[name]["heat"] for name in ("first", "never_called")], ["hot", "cold"])
        lines = {row["line"]: row["count"] for row in outcome.json["lines"] if row["file"].endswith("profiled.c")}
        self.assertEqual(lines[marked_lines("profiled.c", "THIRD")[0]], 50)
        self.assertEqual(lines[marked_lines("profiled.c", "STIR")[1]], 50 * 12000)
        self.assertEqual(sum(row["instructions"] for row in functions.values()), outcome.json["instructions"])

    def test_the_overhead_is_measured_on_request(self):
        outcome = self.counted("--runs", 2)
        self.assertTrue(outcome.json["overhead_measured"])
        self.assertEqual(outcome.out.count("done\n"), 1)
        self.assertIn("against 2 plain runs", outcome.out)

    def test_a_document_has_standard_output_to_itself(self):
        outcome = self.counted("--folded", "-")
        self.assertTrue(all(re.fullmatch(r".+ \d+", line) for line in outcome.out.splitlines()), outcome)
        self.assertIn("profiled;first;stir ", outcome.out)
        self.assertIn("done\n", outcome.err)

    def test_names_stay_text(self):
        support.need("objcopy")
        program = self.profiled("-g0")
        subprocess.run(["objcopy", "--redefine-sym", f"first={HOSTILE}", program], check=True)
        outcome = self.counted("--html", "page", "--folded", "stacks", program=program)
        page, stacks = ((self.folder / name).read_text() for name in ("page", "stacks"))
        self.assertIn(HOSTILE, by_name(outcome))
        self.assertIn("&lt;script&gt;alert(1)", page)
        self.assertEqual(page.count("<script"), 1)
        self.assertIn("profiled;<script>alert(1):", stacks)
        self.assertNotIn("\x1b", page + stacks + outcome.out)

    def test_missing_symbols_and_lines_are_explained(self):
        self.assertRegex(self.counted(program=self.profiled("-s")).err, "profiled has no symbols.*-g")
        self.assertRegex(self.counted(program=self.profiled("-g0")).err, "profiled has no line table.*-g")

    def test_llvm_needs_lines_and_leaves_the_old_file(self):
        (self.folder / "old").write_text("kept")
        outcome = self.profile("--mode", "counts", "--llvm", "old", self.profiled("-g0"), "steady", 1, expect=ERROR)
        self.assertRegex(outcome.err, "old was not written.*-fdebug-info-for-profiling")
        self.assertEqual((self.folder / "old").read_text(), "kept")

    def test_a_short_run_says_what_is_needed(self):
        outcome = self.profile("--sampler", "timer", self.profiled(), "steady", 0, expect=UNTESTED)
        self.assertRegex(outcome.err, "too short to measure.*--mode counts")

    def test_the_exit_status_is_the_program_s(self):
        self.assertRegex(self.profile(self.profiled(), "nonsense", expect=64).err, "exited with status 64")

    def test_a_stopped_program_is_reported(self):
        script = f"{self.profiled()} waits; echo >running; exec sleep 1000"
        process = self.start_announced("profile", "--json", "result.json", "sh", "-c", script)
        process.send_signal(signal.SIGTERM)
        self.assertIn("light", by_name(self.finish(process, 128 + signal.SIGTERM)))


class Llvm(Profile):
    def compile(self, *flags):
        support.need("clang")
        subprocess.run(["clang", "-O2", "-g", "-fdebug-info-for-profiling", "-Werror", *flags,
                        support.TARGETS / "skewed_branch.c"], cwd=self.folder, check=True)

    def check_layout(self, *options, rounds):
        support.need("llvm-profdata")
        self.compile("-o", "skewed")
        for percent_left, hot in (99, "went_left"), (1, "went_right"):
            self.profile(*options, "--llvm", "text.prof", "./skewed", percent_left, rounds)
            subprocess.run(["llvm-profdata", "merge", "--sample", "text.prof", "-o", "binary.prof"], cwd=self.folder,
                           check=True)
            self.compile("-fprofile-sample-use=binary.prof", "-S", "-o", "tuned.s")
            code = (self.folder / "tuned.s").read_text().split("\nchoose:")[1]
            self.assertEqual(re.search(r"call\w*\s+(went_\w+)", code)[1], hot, (self.folder / "text.prof").read_text())

    def test_counts_lay_a_branch_out_the_hot_way(self):
        self.check_layout("--mode", "counts", rounds=10000)
        text = (self.folder / "text.prof").read_text()
        self.assertRegex(text, r"(?m)^choose:\d+:10000$")
        self.assertRegex(text, r"(?m)^ 8: 9900 went_right:9900$")
        self.assertRegex(text, r"(?m)^ 7: scramble:\d+\n  2: 9900$")
        self.assertRegex(text, r"(?m)^ 6\.\d+: 10000$")

    def test_samples_lay_a_branch_out_the_hot_way(self):
        self.check_layout(rounds=80000000)

    def test_names_are_mangled(self):
        support.need("clang++")
        self.compile("-xc++", "-o", "skewed")
        self.profile("--mode", "counts", "--llvm", "text.prof", "./skewed", 50, 100)
        self.assertRegex((self.folder / "text.prof").read_text(), r"(?ms)^_Z6chooseim:\d+:100$.* _ZL8scramblemm:")
