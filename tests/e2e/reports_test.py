"""JUnit, SARIF, HTML and JSON reports, and the files that they go to."""
import json
import os
import shutil
import subprocess

from report_files import RACING_CODE, RACING_LINE, REPORTS, ReportTest
from support import CASES, CLEAN, ERROR, FINDING, TESTS, UNTESTED, need


def file_and_line(location):
    physical = location["physicalLocation"]
    return physical["artifactLocation"]["uri"], physical.get("region", {}).get("startLine")


class Formats(ReportTest):
    def test_a_finding_is_a_failed_case(self):
        finding = self.find().finding
        [case] = self.junit().findall("testcase")
        self.assertEqual((case.get("classname"), case.get("name")), ("racefuzz.talkative", f"assert {finding['id']}"))
        self.assertIn(finding["summary"], case.find("failure").get("message"))
        for part in (RACING_CODE, "status: new", f"racefuzz replay {finding['id']}"):
            self.assertIn(part, case.find("failure").text)
        self.assertEqual(finding["standing"], "new")
        self.assertEqual(self.find().finding["standing"], "known")

    def test_sarif_tells_the_race_by_paths_from_the_project(self):
        self.build_in_project("my src/talkative.c")
        finding = self.find().finding
        run = self.sarif()
        [result] = run["results"]
        self.assertEqual(run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"], result["ruleId"])
        self.assertEqual((result["ruleId"], result["level"], result["suppressions"]), ("assert", "error", []))
        self.assertEqual(file_and_line(result["locations"][0])[0], "my%20src/talkative.c")
        self.assertEqual([file_and_line(place) for place in result["relatedLocations"]],
                         [("my%20src/talkative.c", RACING_LINE)] * 2)
        self.assertRegex(result["message"]["text"], r"\[is held\]\(1\).*\[gets ahead\]\(2\)")
        order = sorted((step["executionOrder"], flow["id"]) for flow in result["codeFlows"][0]["threadFlows"]
                       for step in flow["locations"])
        self.assertEqual(order, list(enumerate((step["thread"] for step in finding["steps"]), 1)))
        self.assertEqual(result["stacks"][0]["frames"][-1]["location"]["logicalLocations"][0]["fullyQualifiedName"],
                         "main")

    def test_a_fingerprint_outlasts_an_edit(self):
        self.build_in_project("a.c")
        self.find()
        [before] = self.sarif()["results"]
        source = self.folder / "a.c"
        source.write_text("\n\n" + source.read_text())
        self.rebuild(source)
        self.corpus.unlink()
        self.find()
        [after] = self.sarif()["results"]
        self.assertNotEqual(before["locations"], after["locations"])
        self.assertEqual(before["partialFingerprints"], after["partialFingerprints"])

    def test_a_stripped_program_stands_for_its_source(self):
        need("strip")
        subprocess.run(["strip", "-o", self.folder / "bare", self.program], check=True)
        self.program = self.folder / "bare"
        self.find()
        self.assertEqual(file_and_line(self.sarif()["results"][0]["locations"][0]), ("bare", None))
        self.assertIn("bare+0x", self.page().text)

    def test_the_page_has_every_part_and_show_makes_it_again(self):
        finding = self.find().finding
        first = self.page()
        self.racefuzz("show", *REPORTS, expect=CLEAN)
        for page in (first, self.page()):
            self.assertEqual(len(page.with_class("rail")), 2)
            self.assertEqual(len(page.with_class("hold")), 1)
            self.assertEqual(len(page.with_class("step")), len(finding["steps"]))
            for part in (RACING_CODE, "Threads at the failure", "lost: ", f"racefuzz replay {finding['id']}"):
                self.assertIn(part, page.text)
            self.assertLessEqual(set(page.values("href")), {f"#{anchor}" for anchor in page.values("id")})
            self.assertEqual(page.values("src"), [])

    def test_a_finding_keeps_the_coverage_that_led_to_it(self):
        self.program = CASES["rpc_deadline"].build()
        finding = self.find().finding
        self.assertGreater(finding["coverage"][-1]["pairs"], 0)
        self.assertLessEqual(finding["coverage"][-1]["runs"], finding["first_run"])
        self.racefuzz("show", *REPORTS, expect=CLEAN)
        self.assertEqual(len(self.page().with_class("chart")), 1)

    def test_many_threads_share_lanes_and_spans_are_drawn(self):
        finding = self.find().finding
        finding.pop("coverage", None)
        finding["threads"] += [{"thread": f"T{n}", "state": "blocked", "stack": []} for n in range(2, 102)]
        finding["spans"] = [{"thread": "T1", "state": "held", "start_ns": 5, "end_ns": 900},
                            {"thread": "T0", "state": "running", "start_ns": 0, "end_ns": 1000}]
        self.corpus.unlink()
        self.racefuzz("import", self.save("many.json", finding), expect=CLEAN)
        self.racefuzz("show", *REPORTS, expect=CLEAN)
        page = self.page()
        self.assertEqual(len(page.with_class("rail")), 3)
        self.assertIn("T2 +99", page.text)
        self.assertEqual([span["width"] for span in page.with_class("span")], ["89.50%", "100.00%"])
        self.assertEqual(page.with_class("chart"), [])

    def test_a_clean_search_passes(self):
        self.assert_clean(CASES["cache_evict"].build(fixed=True), options=REPORTS)
        [case] = self.junit().findall("testcase")
        self.assertEqual(list(case), [])
        self.assertEqual(self.sarif()["results"], [])
        self.assertIn("no failure found in 200 runs", self.page().text)
        self.assertEqual(len(self.page().with_class("chart")), 1)

    def test_an_untested_program_is_skipped(self):
        self.search("true", expect=UNTESTED, options=REPORTS)
        self.assertIn("never had a second thread", self.junit().find("testcase/skipped").text)
        self.assertEqual(self.sarif()["invocations"][0]["toolExecutionNotifications"][0]["level"], "warning")
        self.assertIn("nothing was tested", self.page().text)

    def test_an_ignored_finding_is_skipped_and_suppressed(self):
        finding = self.find().finding
        self.racefuzz("ignore", finding["id"], "--reason", "see <ticket>", expect=CLEAN)
        for command in (("run", "-j", 1, "--runs", 30, "--setup", ":", *REPORTS, self.program), ("show", *REPORTS)):
            document = self.racefuzz(*command, expect=CLEAN).json
            self.assertEqual(document.get("findings", []), [])
            self.assertEqual(document.get("ignored", [document])[0]["remark"], "see <ticket>")
            self.assertEqual(self.junit().find("testcase/skipped").get("message"), "ignored: see <ticket>")
            self.assertEqual(self.sarif()["results"][0]["suppressions"][0]["justification"], "see <ticket>")

    def test_regress_reports_what_still_fails_and_closes_the_rest(self):
        case = CASES["cache_evict"]
        self.find()
        for name in ("mended", "gone"):
            self.search(shutil.copy(case.build(), self.folder / name), expect=FINDING, options=("--setup", ":"))
        shutil.copy(case.build(fixed=True), self.folder / "mended")
        (self.folder / "gone").unlink()
        findings = self.racefuzz("regress", "--runs", 20, *REPORTS, expect=FINDING).json["findings"]
        standings = {os.path.basename(finding["target"]["path"]): finding["standing"] for finding in findings}
        self.assertEqual(standings, {"talkative": "still_fails", "mended": "not_seen", "gone": "no_longer_applies"})
        cases = {each.get("classname"): [child.tag for child in each] for each in self.junit().iter("testcase")}
        self.assertEqual(cases, {"racefuzz.talkative": ["failure"], "racefuzz.mended": [],
                                 "racefuzz.gone": ["skipped"]})
        self.assertEqual([result["properties"]["standing"] for result in self.sarif()["results"]], ["still_fails"])
        for finding in findings:
            self.assertIn(finding["remark"], self.page().text)


class Schema(ReportTest):
    def setUp(self):
        super().setUp()
        # Debian's module is for Debian's Python, which need not be the one that runs the tests.
        self.validator = ["/usr/bin/python3", "-W", "ignore", "-m", "jsonschema"]
        need(self.validator[0])
        if subprocess.run([*self.validator, "--version"], capture_output=True).returncode:
            self.skipTest("python3-jsonschema is not installed")
        # Closed, so that a key which the schema does not describe fails too.
        schema = json.loads((TESTS.parent / "docs/racefuzz.schema.json").read_text(),
                            object_hook=lambda part: {**part, "additionalProperties": False}
                            if "properties" in part and "type" in part else part)
        self.save("schema.json", schema)

    def validate(self, *documents):
        options = [f"-i{self.save(f'{index}.json', document)}" for index, document in enumerate(documents)]
        return subprocess.run([*self.validator, *options, "schema.json"], cwd=self.folder, capture_output=True,
                              text=True)

    def test_every_document_fits_and_a_spoilt_one_does_not(self):
        run = self.find(os.fsdecode(b"\xff")).json
        documents = [run, self.search("true", expect=UNTESTED).json]
        for verb, status in (("show", CLEAN), ("export", CLEAN), ("replay", FINDING), ("regress", FINDING)):
            documents.append(self.racefuzz(verb, expect=status).json)
        self.racefuzz("import", TESTS / "fuzz/finding/whole.json", expect=CLEAN)
        documents.append(self.racefuzz("show", expect=CLEAN).json)
        verdict = self.validate(*documents)
        self.assertEqual(verdict.returncode, 0, verdict.stderr[-600:])
        run["findings"][0]["steps"][0]["thread"] = 1
        self.assertEqual(self.validate(run).returncode, 1)


class Files(ReportTest):
    def contents(self):
        return {path.name: path.read_bytes() for path in self.folder.iterdir() if path.is_file()}

    def test_a_bad_path_is_refused_before_any_work(self):
        self.find()
        shutil.copy(self.program, self.folder / "copy")
        os.symlink("racefuzz.db", self.folder / "link")
        before = self.contents()
        for words, complaint in [
            (("run", "--html", "link", "./copy"), "--html link would overwrite the corpus"),
            (("run", "--junit", "copy", "./copy"), "--junit copy would overwrite the program"),
            (("run", "--corpus", "new", "--sarif", "./new", "./copy"), "would overwrite the corpus"),
            (("run", "--junit", "new", "--html", "./new", "./copy"), "--junit and --html would both write to"),
            (("show", "--json", "-", "--sarif", "-"), "both write to standard output"),
            (("show", "--html", "report.html", "--sarif", "no/such"), "--sarif: cannot write no/such"),
            (("run", *REPORTS, "./missing"), "missing"),
            (("export", "-o", "report.xml", "ffffffff"), "ffffffff"),
            (("import", "report.sarif", "--json", "report.sarif"), "would overwrite an input"),
        ]:
            with self.subTest(words):
                self.assert_one_line(self.bare(*words, expect=ERROR), complaint)
                self.assertEqual(self.contents(), before)

    def test_the_stored_program_is_spared_too(self):
        self.program = shutil.copy(self.program, self.folder / "copy")
        self.find()
        for words in (("show", "--html", "copy"), ("export", "-o", "copy")):
            self.assert_one_line(self.bare(*words, expect=ERROR), "would overwrite the program")

    def test_a_report_can_have_standard_output_to_itself(self):
        self.find()
        self.assertEqual(json.loads(self.bare("show", "--sarif", "-", expect=CLEAN).out)["version"], "2.1.0")

    def test_one_report_that_cannot_be_written_does_not_cost_the_others(self):
        outcome = self.search(self.program, expect=ERROR,
                              options=("--setup", ":", "--junit", "/dev/full", "--html", "report.html"))
        self.assertIn("--junit: cannot write /dev/full: No space left on device", outcome.err)
        self.assertIn(outcome.finding["id"], self.page().text)
