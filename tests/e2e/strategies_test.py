"""No strategy invents a failure, each can find one, and the bounded search leaves nothing out."""
import itertools
import re
import subprocess

import support
from support import FINDING

STRATEGIES = ["directed", "readsfrom", "uniform", "pos", "pct", "random", "frontier", "bounded"]


def arrangements(letters):
    return {"".join(order) for order in itertools.permutations(letters)}


class Strategies(support.RacefuzzTest):
    def test_every_strategy_is_listed_here(self):
        text = subprocess.run([support.RACEFUZZ, "help", "run"], check=True, capture_output=True, text=True).stdout
        listed = re.search(r"--strategy NAME[^:]*:(.*?)\n  -", text, re.DOTALL)[1]
        self.assertCountEqual(re.findall(r"\w+", listed), STRATEGIES)

    def check_correct(self, scenario, strategy):
        program = support.build("correct/algorithms.c")
        subprocess.run([program, scenario], check=True, timeout=support.STUCK_SECONDS)
        self.assert_clean(program, scenario, runs=1000, options=["--strategy", strategy] if strategy else [])

    def check_finds(self, strategy):
        outcome = self.search(support.build("failing/races.c"), "lost_update", expect=FINDING, runs=2000,
                              options=["--strategy", strategy])
        self.assert_replays(outcome.finding)


for strategy in [*STRATEGIES, None]:
    for scenario in support.scenarios("correct/algorithms.c"):
        support.add_test(Strategies, f"{scenario}_is_clean_under_{strategy or 'the_mix'}", Strategies.check_correct,
                         scenario, strategy)
for strategy in STRATEGIES:
    support.add_test(Strategies, f"{strategy}_finds_a_lost_update", Strategies.check_finds, strategy)


class Bounded(support.RacefuzzTest):
    RUNS = 5000

    def outcomes(self, scenario, preemptions):
        outcome = self.assert_clean(
            support.build("correct/outcomes.c"), scenario, runs=self.RUNS,
            options=["--strategy", "bounded", "--preemptions", preemptions,
                     "--check", 'read -r line < "$RACEFUZZ_STDOUT"; echo "$line" >> seen'])
        self.assertLess(outcome.json["runs"], self.RUNS, outcome)
        self.assertRegex(outcome.out, r"ended early: no failure within \d+ preemption.*assuming")
        self.assertIn(outcome.json["proof"], outcome.out)
        return set((self.folder / "seen").read_text().split())

    def test_two_threads_of_two_steps_interleave_in_six_ways(self):
        self.assertEqual(self.outcomes("interleavings", 2), arrangements("aabb"))

    def test_one_preemption_cannot_alternate(self):
        self.assertEqual(self.outcomes("interleavings", 1), {"aabb", "bbaa", "abba", "baab"})

    def test_no_preemption_runs_each_thread_whole(self):
        self.assertEqual(self.outcomes("interleavings", 0), {"aabb", "bbaa"})

    def test_four_racing_additions_come_to_two_three_or_four(self):
        self.assertEqual(self.outcomes("lost_updates", 2), {"2", "3", "4"})

    def test_three_threads_take_a_lock_in_six_orders(self):
        self.assertEqual(self.outcomes("lock_orders", 1), arrangements("abc"))

    def test_fenced_flags_are_never_both_missed(self):
        self.assertEqual(self.outcomes("fenced_flags", 2), {"01", "10", "11"})
