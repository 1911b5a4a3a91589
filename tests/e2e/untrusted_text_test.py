"""What must stay out of the corpus and the reports, and what must stay plain text in them."""
import json
import os
import re
import shutil

from report_files import RACING_CODE, RACING_LINE, REPORTS, ReportTest
from support import CASES, CLEAN, ERROR, FINDING, add_test

SECRET = "zq7Xk2Vw9Lm4Tb8Rn3Hc6Jd5"
HOSTILE = os.fsdecode(b"<img src=x onerror=a()>\"'&amp;]]><!--{0}[a](b)$(c)\x1b]0;t\x07\x1b[2J\r\x01\x7f"
                      b"\xc2\x9b\xff\xc0\xef\xbf\xbf\xe2\x80\xae\nend")
UNSAFE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e\uffff]")


class EveryCommand(ReportTest):
    def all_that_is_written(self, found):
        """Each thing that racefuzz prints or saves about a finding, by name."""
        written = {}

        def keep(verb, outcome):
            written[f"{verb} on the terminal"] = outcome.out + outcome.err
            written[f"{verb} --json"] = json.dumps(outcome.json)
            for path in self.folder.glob("report.*"):
                written[f"{verb} {path.name}"] = self.read(path.name)
            self.check_files(verb)
            for path in self.folder.glob("report.*"):
                path.unlink()

        keep("run", found)
        for words, status in [(("show", *REPORTS), CLEAN), (("replay", "--html", "report.html"), FINDING),
                              (("regress", *REPORTS), FINDING), (("list",), CLEAN),
                              (("export", "-o", "sent.json"), CLEAN),
                              (("import", "sent.json", "--corpus", "other.db"), CLEAN)]:
            keep(words[0], self.racefuzz(*words, expect=status))
        written["the export"] = self.read("sent.json")
        return written

    def check_files(self, verb):
        """While the reports of `verb` are there."""


class Secrets(EveryCommand):
    def assert_kept(self, written):
        written.update({path.name: path.read_bytes().decode("latin-1") for path in self.folder.glob("*.db*")})
        for name, text in written.items():
            for start in range(len(SECRET) - 11):
                self.assertNotIn(SECRET[start:start + 12], text, name)

    def check_printed(self, engine):
        self.environment.update(LAST_WORDS=SECRET, API_TOKEN=SECRET[::-1])
        found = self.find(options=("--engine", engine, *REPORTS))
        self.assertIn("lost: ${LAST_WORDS}", found.finding["summary"])
        self.assertIn("API_TOKEN=${API_TOKEN}\n", found.finding["output"])
        self.assert_kept(self.all_that_is_written(found))

    def test_a_value_that_is_cut_short_stays_out(self):
        self.environment["LAST_WORDS"] = SECRET * 400
        found = self.find()
        self.assertIn("${LAST_WORDS}", found.finding["output"])
        self.assert_kept(self.all_that_is_written(found))

    def test_the_daemon_keeps_them_out_too(self):
        self.environment["LAST_WORDS"] = SECRET
        outcomes = [self.racefuzz("submit", "--runs", 50, "--setup", ":", self.program, expect=CLEAN),
                    self.racefuzz("daemon", "-j", 1, "--until-idle", expect=(CLEAN, FINDING)),
                    self.racefuzz("status", expect=CLEAN), self.racefuzz("show", expect=CLEAN)]
        self.assertIn("${LAST_WORDS}", outcomes[-1].json["summary"])
        self.assert_kept({each.command[1]: each.out + each.err + json.dumps(each.json) for each in outcomes})

    def test_what_a_check_or_a_setup_says_is_masked(self):
        self.environment["API_TOKEN"] = SECRET
        for option in ("--setup", "--check"):
            failed = self.search(CASES["cache_evict"].build(fixed=True), expect=ERROR,
                                 options=(option, 'echo "bad $API_TOKEN"; exit 1'))
            self.assertIn("bad ${API_TOKEN}", failed.err)

    def test_what_a_replay_needs_is_left_out_of_reports_for_readers(self):
        self.environment["API_TOKEN"] = SECRET
        self.find(f"--token={SECRET}", "last", options=("--env", f"GIVEN={SECRET}", *REPORTS))
        for name in REPORTS[1::2]:
            self.assertNotIn(SECRET, self.read(name), name)


for engine in ("serial", "live"):
    add_test(Secrets, f"a_printed_environment_stays_out_on_the_{engine}_engine", Secrets.check_printed, engine)


class Hostile(EveryCommand):
    def check_files(self, verb):
        if (self.folder / "report.html").exists():
            page = self.page()
            self.assertIn("<img src=x onerror=a()>\"'&amp;]]>", page.text, verb)
            for tag, attributes in page.elements:
                self.assertNotIn(tag, ("img", "script"), verb)
                self.assertFalse({"src", "onerror"} & set(attributes), verb)
        if (self.folder / "report.xml").exists():
            self.assertIn("<img src=x", self.junit().find("testcase").get("classname"), verb)
            [result] = self.sarif()["results"]
            self.assertNotRegex(result["message"]["text"], UNSAFE)
            self.assertNotIn("[a](b)", result["message"]["text"], verb)
            self.assertRegex(result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"],
                             r"\A%3Cimg[\w%.-]+\.c\Z")

    def test_a_name_arguments_and_output_stay_text(self):
        self.build_in_project(f"{HOSTILE}.c")
        self.program = self.program.rename(self.folder / HOSTILE)
        self.process_options["encoding"] = "latin-1"  # so that no bad byte is repaired on the way here
        found = self.find(HOSTILE, HOSTILE.replace("\n", ""))
        self.assertEqual(found.finding["target"]["argv"][1], {"hex": os.fsencode(HOSTILE).hex()})
        for name, text in self.all_that_is_written(found).items():
            self.assertNotRegex(text.encode("latin-1").decode() if "terminal" in name else text, UNSAFE, name)


class Sources(ReportTest):
    def show_with(self, finding, file, line, **target):
        """The reports of a finding from someone who has pointed every frame at `file`."""
        places = [*finding["threads"], *finding["steps"], *finding["slowdowns"]]
        places.append(finding["slowdowns"][0]["overtaken_by"])
        for frame in (frame for place in places for frame in place["stack"] if "file" in frame):
            frame.update(file=str(file), line=line)
        finding["target"].update(target)
        self.corpus.unlink()
        self.racefuzz("import", self.save("theirs.json", finding), expect=CLEAN)
        return [self.racefuzz("show", *REPORTS, expect=CLEAN).out, self.read("report.xml"), self.read("report.html")]

    def test_a_finding_cannot_pull_in_unrelated_files(self):
        finding = self.find().finding
        outside = self.folder
        self.folder = outside / "project"
        self.folder.mkdir()
        self.check_out()
        self.corpus = shutil.move(self.corpus, self.folder / "racefuzz.db")
        for path in (outside / "other.c", self.folder / ".env", self.folder / "keys.txt"):
            path.write_text(f"{SECRET}\n")
        (self.folder / "link.c").symlink_to(".env")
        (self.folder / "out.c").symlink_to("../other.c")
        for file in (outside / "other.c", "../other.c", "/gone/../other.c", ".env", "/elsewhere/keys.txt", "link.c",
                     "out.c", "/proc/self/environ"):
            self.environment["API_TOKEN"] = SECRET
            for text in self.show_with(finding, file, 1, directory=str(self.folder)):
                self.assertNotIn(SECRET, text, file)

    def test_a_home_directory_is_no_project(self):
        finding = self.find().finding
        (self.folder / "other.c").write_text(f"{SECRET}\n")
        self.assertIn(SECRET, self.show_with(finding, "other.c", 1)[0])
        self.environment["HOME"] = str(self.folder)
        self.assertNotIn(SECRET, self.show_with(finding, "other.c", 1)[0])

    def test_the_source_of_another_machine_is_found_in_the_project(self):
        finding = self.find().finding
        self.check_out()
        for text in self.show_with(finding, "/ci/work/repo/src/talkative.c", RACING_LINE, path="/ci/talkative"):
            self.assertIn(RACING_CODE, text)
        [location] = self.sarif()["results"][0]["locations"]
        self.assertEqual(location["physicalLocation"]["artifactLocation"]["uri"], "src/talkative.c")
