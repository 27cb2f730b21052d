"""The runs of one contract over a training job's checkpoints."""

from collections.abc import Sequence
from dataclasses import dataclass

from evaluator.analysis.json_form import inline, optional
from evaluator.analysis.outputs.failures import MOST_EXPLAINED_UNASKED, counts_of, failures_of
from evaluator.analysis.statistics.paired_test import PairedTest, paired_test, with_holm
from evaluator.analysis.stored_run import StoredRun
from evaluator.analysis.summary import Summary, summarise


@dataclass(frozen=True)
class Step:
    summary: Summary = inline(Summary)
    failures: dict[str, int] | None = None
    against_step_0: PairedTest | None = optional()
    same_outputs_as_step_0: bool | None = optional()  # though its files are others


def against_start(runs: Sequence[StoredRun]) -> list[Step]:
    """Tests each later step against step 0, if that is the first, with Holm's correction over all of them."""
    first, *later = runs
    if first.record.checkpoint_step != 0:
        return list(map(_step, runs))
    tests = with_holm([paired_test(first.scores, run.scores) for run in later])
    start = first.record
    same = [
        run.record.outputs_digest == start.outputs_digest
        and run.record.generation_hash != start.generation_hash
        for run in later
    ]
    return list(map(_step, runs, [None, *tests], [None, *same]))


def _step(run: StoredRun, test: PairedTest | None = None, is_same: bool | None = None) -> Step:
    failures = counts_of(failures_of(run)) if run.scores.estimate.scored <= MOST_EXPLAINED_UNASKED else None
    return Step(summarise(run), failures, test, is_same)
