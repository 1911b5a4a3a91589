"""A finding survives a move and a rebuild, and regress says what became of it."""
import re
import shutil
import subprocess

import support
from support import CLEAN, ERROR, FINDING, UNTESTED

UNRELATED = {
    ".rs": '#[no_mangle]\n#[inline(never)]\n'
           'pub extern "C" fn unrelated(n: u64) -> u64 { (1..n).fold(1, |a, b| a * 31 % b) }\n'
           "#[used]\nstatic KEPT: extern \"C\" fn(u64) -> u64 = unrelated;\n",
    ".c": "long unrelated_count;\nlong unrelated(long n) { while (n--) unrelated_count += n * n % 7; return n; }\n",
}


def with_comments(text, suffix):
    """The same program, with every line and address moved."""
    lines = []
    for number, line in enumerate(text.splitlines(keepends=True)):
        lines.append(line)
        if line.rstrip().endswith(";") and number % 3 == 0:
            lines.append("// a remark\n")
    first = next(i for i, line in enumerate(lines) if re.match(r"static |fn |struct |class |enum ", line))
    while lines[first - 1].startswith("#["):
        first -= 1
    return "".join(["// a new heading\n" * 5, *lines[:first], UNRELATED.get(suffix, UNRELATED[".c"]), *lines[first:]])


class RebuildTest(support.RacefuzzTest):
    def compile(self, name, *flags, edit=lambda text, suffix: text, fixed=False):
        original = support.TARGETS / "cases" / support.CASES[name].file
        source = self.folder / original.name
        source.write_text(edit(original.read_text(), original.suffix))
        is_rust = original.suffix == ".rs"
        command = [*support.COMPILERS[source.suffix], source.name, "-o", name, *flags]
        command += ["--cfg=fixed" if is_rust else "-DFIXED"] * fixed + [f"-I{original.parent}"] * (not is_rust)
        support.need(command[0])
        subprocess.run(command, cwd=self.folder, check=True)
        return f"./{name}"

    def find(self, name, *flags):
        return self.search(self.compile(name, *flags), expect=FINDING, runs=support.CASES[name].runs).finding

    def assert_found_again(self, finding):
        outcome = self.racefuzz("replay", "--times", 3, expect=FINDING)
        self.assertEqual((outcome.json["reproduced"], outcome.json["rebuilt"]), (3, True), outcome)
        self.assertEqual(outcome.json["finding"]["id"], finding["id"])
        return outcome.json["finding"]


class Replay(RebuildTest):
    def check_edit(self, name, *flags):
        finding = self.find(name, *flags)
        self.compile(name, *flags, edit=with_comments)
        self.assert_found_again(finding)
        self.compile(name, *flags, fixed=True)
        outcome = self.racefuzz("replay", expect=(CLEAN, UNTESTED))
        self.assertEqual(outcome.json["reproduced"], 0)

    def test_the_report_has_todays_lines(self):
        finding = self.find("record_scan")
        self.compile("record_scan", edit=lambda text, suffix: "\n" * 100 + text)
        lines = [each["slowdowns"][0]["stack"][0]["line"] for each in (finding, self.assert_found_again(finding))]
        self.assertEqual(lines[1], lines[0] + 100)

    def test_other_optimisation(self):
        finding = self.find("cache_evict", "-O2")
        self.compile("cache_evict", "-O0", edit=with_comments)
        self.assert_found_again(finding)

    def test_a_finding_without_landmarks(self):
        self.find("log_segments")
        exported = self.finish(self.start("export"), CLEAN).out
        self.assertIn('"landmark"', exported)
        (self.folder / "old.json").write_text(re.sub(r',\s*"landmark":\s*\{[^}]*\}', "", exported))
        self.compile("log_segments", edit=lambda text, suffix: "\n\n" + UNRELATED[".c"] + text)
        self.assertTrue(self.racefuzz("replay", "old.json", expect=FINDING).json["rebuilt"])

    def test_a_fix_is_named_as_the_step_that_diverges(self):
        self.find("job_queue_stop")
        self.compile("job_queue_stop", fixed=True)
        outcome = self.finish(self.start("replay"), expect=(CLEAN, UNTESTED))
        self.assertRegex(outcome.out, r"step 1 of \d: .*job_queue_stop\.c:\d+ in \w+")

    def test_another_program_does_not_apply(self):
        self.find("record_scan")
        outcome = self.racefuzz("replay", "--", self.compile("log_segments"), expect=UNTESTED)
        self.assertRegex(outcome.json["why_not"], r"^step 1 of \d: record_scan\.c:\d+ in \w+ was not found again")

    def test_a_moved_checkout(self):
        top, self.folder = self.folder, self.folder / "ci"
        self.folder.mkdir()
        self.find("record_scan")
        self.folder = self.folder.rename(top / "laptop")
        self.environment["ADDED"] = "1"
        self.assertIn(str(self.folder), self.racefuzz("replay", expect=FINDING).err)

    def test_the_live_engine_finds_sites_again(self):
        self.search(self.compile("record_scan"), expect=FINDING, runs=2000, options=["--engine", "live"])
        self.compile("record_scan", edit=with_comments)
        self.assertTrue(self.racefuzz("replay", "--times", 20, expect=FINDING).json["rebuilt"])


for case in ("record_scan", "phase_barrier", "packet_fanout", "settings_reload", "quote_board", "rule_engine",
             "conn_pool", "prefork_scoreboard"):
    support.add_test(Replay, f"{case}_edited", Replay.check_edit, case)
support.add_test(Replay, "stripped_and_edited", Replay.check_edit, "log_segments", "-s")


class Regress(RebuildTest):
    def regress(self, *words, expect):
        return self.racefuzz("regress", "-j", 1, "--runs", 300, *words, expect=expect)

    def test_the_three_verdicts(self):
        findings = [self.find(name) for name in ("record_scan", "cache_evict", "log_segments")]
        self.compile("record_scan", edit=with_comments)
        self.compile("cache_evict", fixed=True)
        (self.folder / "log_segments").unlink()
        out = self.regress(expect=FINDING).out
        self.assertRegex(out, rf"{findings[0]['id']}: .*\n  still fails\n")
        self.assertRegex(out, rf"{findings[1]['id']}: .*\n  not seen in 30\d runs "
                              rf"\(was 1 in {findings[1]['first_run']}\)\n")
        self.assertRegex(out, rf"{findings[2]['id']}: .*\n  no longer applies: .*log_segments is gone")
        self.assertFalse(self.racefuzz("replay", findings[0]["id"], expect=FINDING).json["rebuilt"])
        self.regress(findings[1]["id"], expect=CLEAN)
        self.regress(findings[2]["id"], expect=UNTESTED)
        self.racefuzz("ignore", findings[0]["id"], expect=CLEAN)
        self.regress(expect=CLEAN)

    def test_a_race_that_has_only_moved_is_found_by_the_search(self):
        finding = self.find("record_scan")
        exported = self.finish(self.start("export"), CLEAN).out
        (self.folder / "late.json").write_text(re.sub(r'"arrival":\s*\d+', '"arrival": 99999', exported))
        self.corpus.unlink()
        self.racefuzz("import", "late.json", expect=CLEAN)
        self.racefuzz("replay", expect=UNTESTED)
        self.assertIn("still fails", self.regress(expect=FINDING).out)
        self.assert_replays(finding)

    def test_a_fix_that_removes_the_site_passes(self):
        self.find("packet_fanout")
        self.compile("packet_fanout", fixed=True)
        self.assertRegex(self.regress(expect=CLEAN).out, "no longer applies: step 1 .*; nor did 300 other runs")

    def test_a_moved_program(self):
        self.find("record_scan")
        self.find("cache_evict")
        (self.folder / "new").mkdir()
        shutil.move(self.folder / "record_scan", self.folder / "new")
        self.assertIn("1 finding; still fails: 1", self.regress("--", "new/record_scan", expect=FINDING).out)
        self.assertIn("several programs", self.regress("--", "true", expect=ERROR).err)
