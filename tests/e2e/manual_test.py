"""The commands that the manual shows work, on stand-ins for the reader's programs, and its links lead somewhere."""
import os
import re
import shutil
import socket

import support
from support import CLEAN, FINDING, UNTESTED

ROOT = support.TESTS.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL = ROOT / "docs" / "tutorial.md"
SHORT_BUDGET = "--time 1s"


def blocks(page):
    """The language and the text of each fenced block."""
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    return re.findall(r"^(?:\$ )?(racefuzz [a-z]+(?: .*)?)$", "".join(text for _, text in blocks(page)), re.MULTILINE)


def shorten(command):
    budget = "--runs 4" if command.startswith("racefuzz causal") else SHORT_BUDGET
    command = re.sub(r"--time \w+", budget, command).removesuffix(" &")
    if "--time " not in command:
        command = re.sub(r"^racefuzz (run|daemon)\b", rf"\g<0> {SHORT_BUDGET}", command)
    return command.replace("racefuzz audit", "racefuzz audit --runs 1")


class Manual(support.RacefuzzTest):
    def setUp(self):
        super().setUp()
        self.environment.update(PATH=f"{support.RACEFUZZ.parent}:{os.environ['PATH']}", HOME=str(self.folder))

    def shell(self, command, expect):
        for tool in {"gdb", "perf", "ctest", "xz"} & set(re.findall(r"\w+", command)):
            support.need(tool)
        self.launcher = ["bash", "-c"]
        return self.finish(self.start(command), expect)

    def provide(self, text):
        """Makes the files that these commands take for granted."""
        stand_ins = {
            "example.c": ["my_test", "test", "server_test", "queue-test", "run-tests.sh", "smoke.sh", "app"],
            "cases/kv_server.c": ["server", "kv_server"],
            "cases/kv_client.c": ["load"],
            "profiled.c": ["profiled"],
            "../bench/programs/causal_barrier.c": ["barrier"],
        }
        for source, names in stand_ins.items():
            for name in names:
                if f"./{name}" in text:
                    shutil.copy(support.build(source), self.folder / name)
        shutil.copy(support.build("example.c"), self.folder / "test_example")
        (self.folder / "CTestTestfile.cmake").write_text("add_test(example ./test_example)\n")
        for name in ("file", "input"):
            (self.folder / name).write_text("".join(f"{number * number}\n" for number in range(20_000)))
        finding = self.search("./test_example", expect=FINDING).finding
        shutil.copy(self.corpus, self.folder / "shard-1.db")
        return finding["id"]

    def check_page(self, page):
        shown = commands(page)
        finding_id = self.provide("\n".join(shown))
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = str(probe.getsockname()[1])
        for command in shown:
            with self.subTest(command):
                command = re.sub(r"\b9c41(e2a0)?\b", finding_id, shorten(command)).replace("7000", port)
                self.shell(command, (CLEAN, FINDING, UNTESTED))

    def test_the_tutorial(self):
        (self.folder / "tests").symlink_to(support.TESTS)
        is_fixed, said = False, ""
        for language, text in blocks(TUTORIAL):
            if language == "diff":
                sides = ["".join(line[1:] for line in text.splitlines(True) if line[0] != other) for other in "+-"]
                source = self.folder / "example.c"
                self.assertIn(sides[0], source.read_text())
                source.write_text(source.read_text().replace(*sides))
                is_fixed = True
            elif text.startswith(("cp ", "gcc ", "racefuzz ")):
                for command in text.splitlines():
                    fails = not is_fixed and command.startswith(("racefuzz run", "racefuzz replay"))
                    said += self.shell(command.replace("--time 10s", SHORT_BUDGET), FINDING if fails else CLEAN).out
            else:
                self.assertRegex(said, re.sub(r"\b[0-9a-f]{8}\b|\d,\d{3}|(?<=1\\ in\\ )\d+", r"\\S+", re.escape(text)))
        self.assertTrue(is_fixed)

    def test_links(self):
        for page in PAGES:
            for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
                linked = page.parent / path if path else page
                self.assertTrue(linked.exists(), f"{page.name} links to {path}")
                headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
                anchors = ["", *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)]
                self.assertIn(anchor, anchors, f"{page.name} links to {path}")


for each in PAGES:
    if each != TUTORIAL and commands(each):
        support.add_test(Manual, f"commands_of_{each.stem.lower()}", Manual.check_page, each)
