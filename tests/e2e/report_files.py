"""What the tests of report files share: a project with one finding in it, and readers for each format."""
import html.parser
import json
import shutil
import subprocess
from xml.etree import ElementTree

from support import FINDING, TARGETS, RacefuzzTest, build

REPORTS = ("--junit", "report.xml", "--sarif", "report.sarif", "--html", "report.html")
SOURCE = TARGETS / "talkative.c"
RACING_CODE = "counter = seen + 1;"
RACING_LINE = next(number for number, line in enumerate(SOURCE.read_text().splitlines(), 1) if RACING_CODE in line)


class Page(html.parser.HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def with_class(self, name):
        return [attributes for _, attributes in self.elements if name in attributes.get("class", "").split()]

    def values(self, name):
        return [attributes[name] for _, attributes in self.elements if name in attributes]


class ReportTest(RacefuzzTest):
    def setUp(self):
        super().setUp()
        self.program = build(SOURCE.name)

    def find(self, *arguments, options=REPORTS):
        """With --setup there is no second opinion on real threads, which would take a second."""
        return self.search(self.program, *arguments, expect=FINDING, options=("--setup", ":", *options))

    def check_out(self, path="src/talkative.c"):
        """Makes the test's folder a project with the program's source in it."""
        (self.folder / ".git").mkdir()
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(SOURCE, self.folder / path)

    def build_in_project(self, path):
        self.check_out(path)
        self.program = self.folder / "talkative"
        self.rebuild(path)

    def rebuild(self, path):
        subprocess.run(["gcc", "-O1", "-g", "-pthread", "-D_GNU_SOURCE", path, "-o", self.program],
                       cwd=self.folder, check=True)

    def bare(self, *words, expect):
        """Without the --json that racefuzz() adds."""
        return self.finish(self.start(*words), expect)

    def read(self, name):
        return (self.folder / name).read_text(encoding="utf-8")

    def save(self, name, document):
        (self.folder / name).write_text(json.dumps(document))
        return name

    def page(self):
        return Page(self.read("report.html"))

    def sarif(self):
        log = json.loads(self.read("report.sarif"))
        self.assertEqual(log["version"], "2.1.0")
        [run] = log["runs"]
        return run

    def junit(self):
        """The suite, whose counts are checked against its cases."""
        [suite] = ElementTree.parse(self.folder / "report.xml").getroot()
        cases = suite.findall("testcase")
        self.assertEqual([child.tag for child in suite],
                         ["properties", *["testcase"] * len(cases), "system-out", "system-err"])
        for count, path in {"tests": ".", "failures": "failure", "errors": "error", "skipped": "skipped"}.items():
            self.assertEqual(int(suite.get(count)), sum(len(case.findall(path)) for case in cases), count)
        return suite
