"""False verdicts, coverage and power, over a grid of simulated runs. It prints the worst case of each."""

from collections.abc import Callable, Iterable
from itertools import product
from typing import Any

import click

from tests.support.simulated_runs import (
    RATES,
    false_parts,
    false_pass_at_k,
    false_verdicts,
    jobs_marked_as_changed,
    power_beside_t_test,
    races,
    rate_of_coverage,
    seed_verdicts,
)

PROBLEMS = (30, 100, 1000)
ACCURACIES = (0.02, 0.06, 0.3, 0.8)
EQUAL = (2, 8, 64)
PAIRS = ((1, 1), (2, 2), (32, 32), (1, 4), (64, 1), (4, 32))
SEEDS = ((2, 2), (3, 3), (5, 5), (5, 2), (1, 2), (1, 3))
SPREADS = (0, 0.01, 0.04, 0.08, (0.005, 0.06), (0.06, 0.005))


def worst(
    rate: Callable[..., float], cases: Iterable[tuple[Any, ...]], tries: int
) -> tuple[float, tuple[Any, ...]]:
    """The worst of many short simulations is mostly noise, so the worst few are measured again."""
    suspects = sorted(cases, key=lambda case: -rate(*case, tries))[:4]
    return max((rate(*case, 20 * tries), case) for case in suspects)


@click.command()
@click.option("--tries", default=1000, show_default=True, help="The worst cases get 20 times as many.")
@click.option("--race", "of_races", is_flag=True, help="Simulate races instead.")
@click.option("--seeds", "of_seeds", is_flag=True, help="Simulate groups of seeds instead.")
@click.option("--why", is_flag=True, help="Simulate the parts of a difference and pass@k instead.")
def main(tries: int, of_races: bool, of_seeds: bool, why: bool) -> None:
    if of_seeds:
        groups = product((30, 500), SEEDS, SPREADS, (1, 8), [0])
        click.echo(f"false verdicts over seeds: {worst(seed_verdicts, groups, tries)}")
        for seeds, gap in product([(1, 2), (1, 3), (2, 2), (3, 3), (5, 5)], (0.03, 0.05, 0.1)):
            click.echo(
                f"power, {seeds} seeds, gap {gap}: {seed_verdicts(500, seeds, 0.01, 1, gap, 5 * tries)}"
            )
        return
    if why:
        parts = product(PROBLEMS, PAIRS, ACCURACIES, (0.03, 0.5))
        click.echo(f"false intervals of parts: {worst(false_parts, parts, tries)}")
        curves = product(PROBLEMS, ((2, 2), (16, 16), (4, 32)), ACCURACIES, ("skewed", "few"))
        click.echo(f"false verdicts over k: {worst(false_pass_at_k, curves, tries)}")
        return
    if of_races:
        for samples, gap in [*product([1], (0, 0.02, 0.035, 0.05, 0.1)), *product([4], (0, 0.02, 0.05))]:
            click.echo(
                f"{samples} samples, gap {gap}: problems, verdicts, in one test, covered: {races(gap, tries, samples)}"
            )
        return
    nulls = product(PROBLEMS, PAIRS, ACCURACIES, RATES, ("same", "independent", "evened"))
    cases = [case for case in nulls if case[3] != "even" or case[4] == "same"]
    click.echo(f"false verdicts: {worst(false_verdicts, cases, tries)}")
    grid = list(product(PROBLEMS, EQUAL, ACCURACIES, RATES))
    lowest = sorted(grid, key=lambda case: rate_of_coverage(*case, tries))[:4]
    click.echo(f"coverage: {min((rate_of_coverage(*case, 20 * tries), case) for case in lowest)}")
    powers = {case: power_beside_t_test(*case, tries // 2) for case in grid}
    click.echo(f"power lost: {max((float(theirs - ours), case) for case, (ours, theirs) in powers.items())}")
    jobs = product((30, 200), (1, 8), (0.06, 0.3))
    click.echo(f"jobs marked: {max((jobs_marked_as_changed(*case, 20, tries), case) for case in jobs)}")


if __name__ == "__main__":
    main()
