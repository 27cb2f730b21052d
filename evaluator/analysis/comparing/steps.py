"""A single job's table, which has a line for each step."""

from dataclasses import dataclass

from evaluator.analysis.comparing.table import Table
from evaluator.analysis.json_form import inline, optional
from evaluator.analysis.statistics.paired_test import PairedTest
from evaluator.analysis.summary import Summary, summarise


@dataclass(frozen=True)
class Step:
    summary: Summary = inline(Summary)
    against_step_0: PairedTest | None = optional()
    same_outputs_as_step_0: bool | None = optional()  # though its files are others
    against_first_step: PairedTest | None = optional()  # where there is no step 0


def steps_in(table: Table) -> list[Step] | None:
    """Returns the steps, if a table has only whole runs of one job on one benchmark, tested against the first."""
    runs = [cell.run for cell in table.counted.values() if cell.run and not cell.run.record.is_stopped]
    [rows, *other_recipes] = table.recipes.values()
    is_one_job = not other_recipes and len(table.columns) == 1 and table.baseline == rows[0]
    if not is_one_job or len(runs) < len(rows) or any(run.record.checkpoint_step is None for run in runs):
        return None
    start, *later = sorted(runs, key=lambda run: run.record.checkpoint_step or 0)
    steps = [Step(summarise(start))]
    for row, run in zip(rows[1:], later, strict=True):
        [cell] = table.cells_of(row)
        if start.record.checkpoint_step == 0:
            is_same = run.record.outputs_digest == start.record.outputs_digest
            has_other_files = run.record.generation_hash != start.record.generation_hash
            steps.append(Step(summarise(run), cell.test, is_same and has_other_files))
        else:
            steps.append(Step(summarise(run), against_first_step=cell.test))
    return steps
