"""What the tests of `profile`, `audit` and the live engine's samples share."""
import functools
import os
from pathlib import Path

import support


@functools.cache
def bpf_is_allowed():
    """By the kernel's rules, not by asking racefuzz, whose failure to load must not become a skip."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    capabilities = int(status["CapEff"], 16)
    perfmon, bpf = 1 << 38, 1 << 39
    in_first_user_namespace = Path("/proc/self/uid_map").read_text().split() == ["0", "0", "4294967295"]
    return (capabilities & (perfmon | bpf) == perfmon | bpf and in_first_user_namespace
            and int(status["Seccomp"]) == 0 and os.path.exists("/sys/kernel/btf/vmlinux"))


class ProfilingTest(support.ConfinableTest):
    def setUp(self):
        super().setUp()
        self.environment["XDG_CACHE_HOME"] = str(self.folder / "cache")

    def need_bpf(self):
        if not bpf_is_allowed():
            self.skipTest("BPF needs CAP_BPF, CAP_PERFMON and the kernel's BTF")

    def profiled(self, *flags):
        return self.reachable(support.build("profiled.c", *flags))
