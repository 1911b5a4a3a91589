"""`profile --mode counts` is exact, and the program behaves as it does alone."""
import collections

from support import CLEAN, RacefuzzTest, add_test, build, marked_lines, scenarios

SOURCE = "rewritten.c"
ROUNDS = 1000


class Counts(RacefuzzTest):
    def count(self, *command, rounds=ROUNDS):
        """Returns the result, and the number that the program printed."""
        outcome = self.racefuzz("profile", "--mode", "counts", "--env", f"ROUNDS={rounds}", "--", *command,
                                expect=CLEAN)
        return outcome.json, int(outcome.out.splitlines()[0])

    def assert_ticks_are_counted(self, *command, **how):
        result, ticks = self.count(*command, **how)
        blocks = [block for block in result["blocks"] if block["function"] == "tick"]
        self.assertEqual({block["count"] for block in blocks}, {ticks})
        self.assertEqual(sum(call["count"] for call in result["calls"] if call["to"]["function"] == "tick"), ticks)
        return result, ticks

    def line_count(self, result, mark):
        return next(row["count"] for row in result["lines"]
                    if row["line"] == marked_lines(SOURCE, mark)[0] and row["file"].endswith(SOURCE))

    def assert_edges_add_up(self, result, function):
        """What leaves a block by its edges is what it ran, unless it returns."""
        leaving = collections.Counter()
        for edge in result["edges"]:
            if edge["from"]["function"] == function:
                leaving[edge["from"]["offset"]] += edge["count"]
        ran = {block["offset"]: block["count"] for block in result["blocks"] if block["function"] == function}
        self.assertGreater(len(leaving), 2)
        self.assertEqual(dict(leaving), {offset: ran[offset] for offset in leaving})

    def check_scenario(self, name, *flags):
        self.assert_ticks_are_counted(build(SOURCE, *flags), name)

    def test_both_sides_of_a_branch(self):
        result, _ = self.count(build(SOURCE), "branches")
        self.assertEqual((self.line_count(result, "SELDOM"), self.line_count(result, "OFTEN")), (ROUNDS, 9 * ROUNDS))
        self.assert_edges_add_up(result, "skewed")

    def test_cases_that_fall_through(self):
        for flags in ([], ["-no-pie", "-fno-pie"], ["-O0"]):
            result, _ = self.count(build(SOURCE, *flags), "jump_table")
            self.assertEqual([self.line_count(result, f"{which}_CASE") for which in ("FIRST", "SECOND", "THIRD")],
                             [ROUNDS, 2 * ROUNDS, 3 * ROUNDS], flags)
            self.assert_edges_add_up(result, "fall_through")

    def test_the_targets_of_an_indirect_call(self):
        result, _ = self.count(build(SOURCE), "pointers")
        self.assertEqual({call["to"]["function"]: call["count"] for call in result["calls"]
                          if call["from"]["function"] == "dispatch"}, {"tick": ROUNDS, "other_callee": 2 * ROUNDS})

    def test_a_call_into_a_library_names_its_target(self):
        result, ticks = self.count(build(SOURCE), "long_jumps")
        self.assertEqual([(call["to"]["module"], call["count"]) for call in result["calls"]
                          if call["from"]["function"] == "leap" and "longjmp" in call["to"]["function"]],
                         [("libc.so.6", ticks)])

    def test_threads_lose_no_count(self):
        self.assert_ticks_are_counted(build(SOURCE), "threads", rounds=3_000_000)

    def test_signals_change_no_count(self):
        result, ticks = self.assert_ticks_are_counted(build(SOURCE), "timer_signals")
        laps = ticks // 21
        self.assertEqual([self.line_count(result, mark) for mark in ("OFTEN", "SECOND_CASE")], [90 * laps, 2 * laps])
        for function in ("skewed", "fall_through", "dispatch"):
            self.assert_edges_add_up(result, function)

    def test_an_instruction_that_faults_and_is_run_again_counts_once(self):
        result, _ = self.count(build(SOURCE), "mended_faults")
        self.assertEqual(self.line_count(result, "FAULTS"), ROUNDS)

    def test_exceptions(self):
        for flags in ([], ["-static"], ["-O0"]):
            self.assert_ticks_are_counted(build("rewritten.cpp", *flags), rounds=30_000)

    def test_a_stripped_program(self):
        result, ticks = self.count(build(SOURCE, "-s"), "recursion")
        self.assertIn(2 * ticks + 1, [row["calls"] for row in result["functions"] if row["module"] == "rewritten"])

    def test_a_program_without_unwind_tables(self):
        self.assert_ticks_are_counted(build(SOURCE, "-fno-asynchronous-unwind-tables"), "recursion")


for scenario in scenarios(SOURCE):
    add_test(Counts, scenario, Counts.check_scenario, scenario)
for scenario in ("recursion", "timer_signals", "long_jumps"):
    add_test(Counts, f"{scenario}_small_and_fixed", Counts.check_scenario, scenario, "-Os", "-no-pie", "-fno-pie")
