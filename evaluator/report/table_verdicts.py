"""What a table says, in sentences: each recipe at its last step, against the baseline."""

from evaluator.analysis.comparing.pairing import pair_of
from evaluator.analysis.comparing.table import Table
from evaluator.analysis.comparing.why import parts_of
from evaluator.report.document import counted
from evaluator.report.verdict import SideNames, headline, reason, seeds_sentence


def table_verdicts(table: Table) -> list[str]:
    """Returns the verdict on each recipe."""
    # The tests are the table's own, so that each sentence agrees with a mark in it.
    said = []
    for rows in table.recipes.values():
        tested = [row for row in rows if table.average_of(row).test]
        if tested:
            said += _verdict(table, tested[-1])
    return said


def _verdict(table: Table, row: str) -> list[str]:
    pair = pair_of(table.contender(table.baseline), table.contender(row), common=True)
    test = table.average_of(row).test if len(table.columns) > 1 else table.cells_of(row)[0].test
    assert test
    names = SideNames(table.baseline, row)
    before = pair.baseline.scores
    after = pair.run.scores
    problems = counted(after.problems.height, "problem")
    if len(table.columns) > 1:
        problems = f"the average of {len(table.columns)} benchmarks ({problems})"
    said = [headline(test, names, before.accuracy, after.accuracy, problems)]
    if test.verdict != "not_enough_evidence":
        said.append(reason(parts_of(pair), names))
    if test.test == "seeds":
        said.append(
            seeds_sentence(names, [[seed.accuracy for seed in side.seeds] for side in (before, after)])
        )
    return [" ".join(filter(None, said))]
