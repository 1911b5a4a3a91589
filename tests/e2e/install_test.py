"""What is installed works by itself, and so does the recipe for many machines."""
import os
import subprocess

import support
from support import CLEAN, FINDING


def output_of(*command, **how):
    support.need(command[0])
    done = subprocess.run(command, capture_output=True, text=True, timeout=support.STUCK_SECONDS, **how)
    if done.returncode or "warning" in done.stderr:
        raise AssertionError(f"{command} exited with {done.returncode}: {done.stdout}{done.stderr}")
    return done.stdout


class Installed(support.RacefuzzTest):
    def setUp(self):
        super().setUp()
        self.prefix = self.folder / "usr"
        self.share = self.prefix / "share"
        output_of("cmake", "--install", support.BUILD, "--prefix", self.prefix)

    def test_the_package_finds_a_bug(self):
        support.need("dpkg-shlibdeps")
        output_of("cpack", "--config", support.BUILD / "CPackConfig.cmake", "-B", self.folder,
                  "-D", "CPACK_DEBIAN_COMPRESSION_TYPE=gzip")
        package, = self.folder.glob("racefuzz_*_amd64.deb")
        self.assertRegex(output_of("dpkg-deb", "--field", package, "Depends"), "libseccomp2.*libzydis")
        output_of("dpkg-deb", "--extract", package, self.folder / "root")
        self.launcher = [self.folder / "root/usr/bin/racefuzz"]
        self.check_bug(support.CASES["record_scan"])

    def test_the_man_page_has_every_command_and_option(self):
        page = output_of("groff", "-ww", "-man", "-Tascii", "-P-cbou", "-rLL=999n", self.share / "man/man1/racefuzz.1")
        overview = self.finish(self.start("help"), CLEAN).out.split("commands:\n")[1].split("\n  help")[0]
        commands = [line.split()[0] for line in overview.splitlines() if line[2] != " "]
        self.assertIn("regress", commands)
        for command in commands:
            self.assertIn(f"\n   {command} ", page)
            for line in self.finish(self.start("help", command), CLEAN).out.splitlines():
                if line.startswith("  -"):
                    self.assertIn(line.split()[0], page)

    def complete(self, *words):
        script = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _racefuzz; echo "${COMPREPLY[@]}"'
        return output_of("bash", "-c", script, self.share / "bash-completion/completions/racefuzz", "racefuzz", *words,
                         cwd=self.prefix).split()

    def test_bash_completes(self):
        self.assertEqual(self.complete("re"), ["replay", "regress"])
        self.assertEqual(self.complete("run", "--time", "5", "--kee"), ["--keep-going"])
        self.assertEqual(self.complete("run", "--env", "A", "=", "1", "--engine", ""), ["serial", "live"])
        self.assertEqual(self.complete("run", "--engine", "=", "l"), ["live"])
        self.assertEqual(self.complete("list", "--kee"), [])
        self.assertEqual(self.complete("list", "--corpus", "sha"), ["share"])
        self.assertIn("bash", self.complete("run", "bas"))
        self.assertEqual(self.complete("run", "bash", "--kee"), [])

    def test_zsh_is_given_the_options(self):
        script = '_arguments() { print -l -- "$@" }; words=(racefuzz run --); CURRENT=3; f() { source $1 }; f $1'
        specs = output_of("zsh", "-fc", script, "zsh", self.share / "zsh/site-functions/_racefuzz")
        self.assertRegex(specs, r"\*--engine=\[.*finding's own\)\]:NAME:\(serial live\)\n")

    def test_shards_run_under_gnu_parallel(self):
        support.need("parallel")
        self.environment.update(PATH=f"{self.prefix / 'bin'}:{os.environ['PATH']}", HOME=str(self.folder))
        recipe = ["bash", self.share / "doc/racefuzz/docs/recipes/parallel.sh"]
        case = support.CASES["cache_evict"]
        for fixed, status in ((True, CLEAN), (False, FINDING)):
            self.launcher = recipe
            outcome = self.finish(self.start(3, "--runs", 200, case.build(fixed=fixed), "a b", "{}"), status)
        self.assertIn("deadlock", outcome.out)
        self.launcher = [self.prefix / "bin/racefuzz"]
        finding = self.racefuzz("replay", expect=FINDING).json["finding"]
        self.assertEqual(finding["target"]["argv"][1:], ["a b", "{}"])
