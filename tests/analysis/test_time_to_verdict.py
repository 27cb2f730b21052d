"""The sequential test, and the plan for a larger comparison, against simulation."""

import shlex
from itertools import product

import numpy as np
import pytest

from evaluator.analysis.comparing.power import Variance
from evaluator.analysis.statistics.paired_test import paired_test
from evaluator.analysis.statistics.sequential import SequentialTest, look_points
from evaluator.contract.schema import Generation
from evaluator.engines.local.sizing.cache_size import problems_to_fill
from tests.support.project import assert_refused, cli, cli_json
from tests.support.simulated_runs import RATES, one_race, races, scores


@pytest.mark.parametrize(("contestants", "most"), [(1, 0.05), (3, 0.05 / 3)])
def test_over_every_order_of_wins_and_losses_false_verdicts_stay_within_the_error(contestants, most):
    test = SequentialTest((3, 6, 8, 9), contestants)
    signs = map(np.array, product((0, 1), repeat=9))
    verdicts = [one_race(test, 1 - each, each)[1].verdict != "not_enough_evidence" for each in signs]
    assert most / 5 < np.mean(verdicts) <= most


@pytest.mark.slow
@pytest.mark.parametrize(("gap", "most"), [(0, 780), (0.05, 620), (0.1, 300)])
def test_a_race_is_short_and_keeps_its_power(gap, most):
    used, verdicts, of_one_test, covered = races(gap, 300)
    assert used <= most
    assert abs(verdicts - of_one_test) <= 0.03
    assert covered >= 0.93


@pytest.mark.slow
@pytest.mark.parametrize(
    ("samples", "related", "detect"), [(1, 1, 0.1), (1, 0, 0.04), (4, 1, 0.04), (16, 0, 0.08)]
)
def test_the_planned_size_has_the_power_that_it_promises(samples, related, detect):
    random = np.random.default_rng(0)

    def draw(problems, k):
        first = RATES["skewed"](random, 0.3, problems)
        second = first if related else RATES["skewed"](random, 0.3, problems)
        return (scores(random.binomial(k, each), k) for each in (first, second + detect / 0.7 * (1 - second)))

    needed = Variance.of(*draw(3000, min(samples, 2))).problems_needed(samples, detect, 0.05)
    power = np.mean([paired_test(*draw(needed, samples)).verdict == "better" for _ in range(600)])
    assert 0.75 <= power <= 0.85


def planned(*flags):
    return cli_json("compare", "a", "b", *flags)["comparisons"][0]["plan"]


def test_for_related_runs_more_samples_are_cheaper_and_the_commands_get_there(contracts):
    cli(
        "run",
        *contracts({"generation": {"do_sample": True, "samples": 2}, "data": {"subset": 100}}, a=50, b="050"),
    )
    plan = planned("--detect=5")
    assert plan["samples"] > 2
    assert plan["problems"] <= plan["available_problems"] == 200 < plan["by_problems"]["problems"]
    assert plan["tokens"] < plan["by_problems"]["tokens"]
    assert all(command in cli("compare", "a", "b", "--detect=5").stdout for command in plan["commands"])
    for command in plan["commands"]:
        assert cli_json(*shlex.split(command)[1:])["scored"] == plan["problems"] * plan["samples"]
    assert len(plan["commands"]) == 2


def test_greedy_runs_can_only_take_more_problems(contracts):
    cli("run", *contracts({"data": {"subset": 100}}, a=50, b="050", c=99))
    plan = planned()
    assert (plan["detect"], plan["samples"], plan["by_samples"]) == (0.02, 1, None)
    assert plan["problems"] > 5000
    assert plan["commands"][0].endswith("--set data.subset=200")
    assert "No size within it is enough" in cli("compare", "a", "b", "--detect=2").stdout
    assert (planned("--detect=40")["tokens"], planned("--detect=40")["commands"]) == (0, [])
    assert cli_json("compare", "a", "c")["comparisons"][0]["plan"] is None
    assert_refused(cli("compare", "a", "b", "--detect=0"), "--detect is 0")


@pytest.mark.parametrize(
    ("device", "samples", "problems", "looks"),
    [
        ("cuda:0", 1, 1000, (512, 1000)),
        ("cuda:0", 1, 1100, (512, 1100)),
        ("cuda:0", 4, 500, (128, 256, 384, 500)),
        ("cpu", 1, 100, (32, 64, 96, 100)),
    ],
)
def test_a_race_looks_only_after_enough_problems_to_fill_a_card(device, samples, problems, looks):
    generation = Generation(
        max_new_tokens=9, batch_size=32, batching="continuous", do_sample=True, samples=samples
    )
    assert look_points(problems, 32, problems_to_fill(generation, device)) == looks
