"""export and import."""
import codecs
import json
import subprocess

from report_files import ReportTest
from support import CLEAN, ERROR, FINDING, RACEFUZZ


class Exchange(ReportTest):
    def setUp(self):
        super().setUp()
        self.run_json = self.find(options=("--check", "touch checked")).json
        self.finding = self.run_json["findings"][0]
        self.exported = self.bare("export", expect=CLEAN).out
        self.corpus.unlink()

    def import_bytes(self, content, expect=CLEAN):
        (self.folder / "saved").write_bytes(content)
        return self.racefuzz("import", "saved", expect=expect)

    def test_an_export_comes_back_whole_and_replays(self):
        outcome = self.import_bytes(self.exported.encode())
        self.assertEqual(outcome.json, {"imported": [{"id": self.finding["id"], "outcome": "added"}]})
        self.bare("export", self.finding["id"][:4], "-o", "again.json", expect=CLEAN)
        self.assertEqual(self.read("again.json"), self.exported)
        self.assertLess(len(self.exported.splitlines()), 200)
        self.assert_replays(self.finding)

    def test_import_shows_the_command_and_runs_nothing(self):
        self.finding["target"].update(path="/usr/bin/touch", argv=["touch", "ran"], setup="touch ran")
        outcome = self.racefuzz("import", self.save("theirs.json", self.finding), expect=CLEAN)
        for line in ("command: /usr/bin/touch ran", "setup: 'touch ran'", "check: 'touch checked'"):
            self.assertIn(line, outcome.out)
        self.racefuzz("show", "--html", "report.html", expect=CLEAN)
        self.assertFalse((self.folder / "ran").exists())

    def test_importing_again_changes_nothing(self):
        self.import_bytes(self.exported.encode())
        listing = self.racefuzz("list", expect=CLEAN).json
        documents = [self.run_json, self.racefuzz("show", expect=CLEAN).json,
                     self.racefuzz("replay", expect=FINDING).json, [self.finding]]
        outcome = self.racefuzz("import", *(self.save(f"{n}.json", each) for n, each in enumerate(documents)),
                                expect=CLEAN)
        self.assertEqual([entry["outcome"] for entry in outcome.json["imported"]], ["same"] * 4)
        self.assertEqual(self.racefuzz("list", expect=CLEAN).json, listing)

    def test_a_stored_command_is_never_replaced(self):
        self.import_bytes(self.exported.encode())
        self.finding["target"]["setup"] = "something else"
        self.assertIn("not imported", self.import_bytes(json.dumps(self.finding).encode()).out)
        self.assertEqual(self.bare("export", expect=CLEAN).out, self.exported)

    def test_files_work_as_people_save_them(self):
        text = "\n" + self.exported.replace("\n", " \r\n")
        for content in (text.encode("utf-8-sig"), text.encode("utf-16"), f"```json{text}```\n".encode(),
                        codecs.BOM_UTF16_BE + text.encode("utf-16-be")):
            self.import_bytes(content)
            self.assertEqual(self.bare("export", expect=CLEAN).out, self.exported)
            self.corpus.unlink()
        subprocess.run([RACEFUZZ, "import", "-"], input=self.exported, text=True, cwd=self.folder, check=True,
                       stdout=subprocess.DEVNULL)
        self.assertEqual(self.bare("export", expect=CLEAN).out, self.exported)

    def test_one_bad_file_stores_nothing(self):
        good = self.save("good.json", self.finding)
        newer = {**self.finding, "schedule": {"format": 99}}
        for content, complaint in [
            (b"", "bad: it is empty"),
            (self.exported[:300].encode(), r"bad: not valid JSON: line \d+"),
            (b"\xff\xfe{", "UTF-16"),
            (b'{"name": "package"}', "not a finding"),
            (b"SQLite format 3\0", "racefuzz merge"),
            (b'{"findings": [{"id": "9c41e2a0", "times_found": 1}]}', "only lists findings"),
            (json.dumps({"findings": [self.finding, newer]}).encode(), r"findings\[1\]: .*99"),
        ]:
            with self.subTest(complaint):
                (self.folder / "bad").write_bytes(content)
                self.assert_one_line(self.racefuzz("import", good, "bad", expect=ERROR), complaint)
                self.assertFalse(self.corpus.exists())
        for words, complaint in (((), "no file given"), ((".",), "Is a directory"), (("/dev/zero",), "over 64 MiB")):
            self.assert_one_line(self.racefuzz("import", *words, expect=ERROR), complaint)
