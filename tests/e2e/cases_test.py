"""Each bug in targets/cases is found, explained and replayed, and its fixed twin stays clean."""
import support

BUILDS = {
    "stripped": ["-s"],
    "unoptimised": ["-O0"],
    "non_pie": ["-fno-pie", "-no-pie"],
    "static": ["-static"],
    "static_pie": ["-static-pie"],
    "static_stripped": ["-static", "-s"],
    "dwarf4": ["-gdwarf-4"],
}
BUILT_EVERY_WAY = ["record_scan", "cache_evict", "log_segments"]
# Without symbols a static program's allocator cannot be found, so these have no such build.
HEAP_BUILDS = {"packet_fanout": ["stripped", "unoptimised", "non_pie", "static", "static_pie"],
               "rule_engine": ["stripped", "static"]}


class Cases(support.RacefuzzTest):
    pass


class OtherBuilds(support.RacefuzzTest):
    pass


def add_case(cls, title, case, *flags):
    support.add_test(cls, f"{title}_is_found", cls.check_bug, case, *flags)
    support.add_test(cls, f"{title}_fixed_is_clean", cls.check_twin, case, *flags)


for name, case in support.CASES.items():
    add_case(Cases, name, case)
for name, ways in {**dict.fromkeys(BUILT_EVERY_WAY, BUILDS), **HEAP_BUILDS}.items():
    for way in ways:
        add_case(OtherBuilds, f"{name}_{way}", support.CASES[name], *BUILDS[way])
