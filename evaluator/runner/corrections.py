"""A name's corrected verdicts, which apply to each later run of that name."""

from collections.abc import Sequence
from dataclasses import replace

from evaluator.data.review_file import merged_corrections, stored_corrections
from evaluator.runner.plan import Plan
from evaluator.scoring.judging.corrections import Corrections
from evaluator.store.index import RunIndex


def corrections_for(name: str, index: RunIndex, otherwise: Corrections | None = None) -> Corrections:
    """Returns a name's corrections. `otherwise` is for a name that was never given any."""
    if (reviewed := index.last_review(name)) is None:
        return otherwise or Corrections()
    return stored_corrections(reviewed.path, reviewed.read_record().verdicts)


def with_corrections(plans: Sequence[Plan], index: RunIndex, *, are_shared: bool) -> list[Plan]:
    """Gives each plan its name's corrections, or with `are_shared` those of all the names."""
    found = [corrections_for(plan.contract.name, index, plan.corrections) for plan in plans]
    if are_shared:
        names = [plan.contract.name for plan in plans]
        found = [merged_corrections(dict(zip(names, found, strict=True)))] * len(plans)
    return [replace(plan, corrections=each) for plan, each in zip(plans, found, strict=True)]
