"""Correct programs behave under the engine as they do on the kernel, whatever the schedule."""
import subprocess

import support

SOURCES = ["futexes.c", "threads.c", "signals.c", "io.c", "memory.c", "scheduling.c", "runtime.cpp"]
RUNS = 150
OTHER_RUNS = {"thousand_threads": 8, "deep_recursion": 40, "loading_a_library_in_threads": 40, "allocator": 600,
              "finite_loop_that_looks_like_a_spin": 40}


class Fidelity(support.RacefuzzTest):
    def check_natively_and_searched(self, source, scenario, *flags):
        program = support.build(f"fidelity/{source}", *flags)
        text = self.folder / "input"
        text.write_text("first\nsecond\n")
        with text.open() as stdin:
            subprocess.run([program, scenario], stdin=stdin, stdout=subprocess.DEVNULL, env=self.environment,
                           check=True, timeout=support.STUCK_SECONDS)
        self.assert_clean(program, scenario, runs=OTHER_RUNS.get(scenario, RUNS),
                          options=["--stdin", text, "--engine", "serial"])

    def check_searched(self, source, scenario):
        self.assert_clean(support.build(f"fidelity/{source}"), scenario, runs=40, options=["--engine", "serial"])

    def check_handed_over(self, scenario):
        outcome = self.assert_clean(support.build("fidelity/differences.c"), scenario, runs=10,
                                    is_handed_over=scenario == "owner_of_a_descriptor")
        self.assertEqual(outcome.json["engine"], "live", outcome)
        self.assertRegex(outcome.err, "note: .*serial engine.*; going on with the live engine")


for source in SOURCES:
    for scenario in support.scenarios(f"fidelity/{source}"):
        support.add_test(Fidelity, scenario, Fidelity.check_natively_and_searched, source, scenario)
for scenario in support.scenarios("fidelity/virtual_time.c"):
    support.add_test(Fidelity, scenario, Fidelity.check_searched, "virtual_time.c", scenario)
for scenario in support.scenarios("fidelity/differences.c"):
    support.add_test(Fidelity, scenario, Fidelity.check_handed_over, scenario)
for source, scenario in [("threads.c", "cancellation"), ("memory.c", "allocator"),
                         ("signals.c", "fault_handler_sees_original_addresses"),
                         ("runtime.cpp", "exceptions_cross_threads")]:
    support.add_test(Fidelity, f"{scenario}_static", Fidelity.check_natively_and_searched, source, scenario, "-static")
