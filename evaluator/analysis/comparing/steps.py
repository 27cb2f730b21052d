"""The runs of one contract over a training job's checkpoints."""

from collections.abc import Sequence
from dataclasses import dataclass

from evaluator.analysis.json_form import inline, optional
from evaluator.analysis.statistics.paired_test import PairedTest, paired_test, with_holm
from evaluator.analysis.stored_run import StoredRun
from evaluator.analysis.summary import Summary, summarise


@dataclass(frozen=True)
class Step:
    summary: Summary = inline(Summary)
    against_step_0: PairedTest | None = optional()
    same_outputs_as_step_0: bool | None = optional()  # though its files are others


def against_start(runs: Sequence[StoredRun]) -> list[Step]:
    """Tests each later step against step 0, if that is the first, with Holm's correction over all of them."""
    first, *later = runs
    if first.record.checkpoint_step != 0:
        return [Step(summarise(run)) for run in runs]
    tests = with_holm([paired_test(first.scores, run.scores) for run in later])
    start = first.record
    same = [
        run.record.outputs_digest == start.outputs_digest
        and run.record.generation_hash != start.generation_hash
        for run in later
    ]
    return list(map(Step, map(summarise, runs), [None, *tests], [None, *same]))
