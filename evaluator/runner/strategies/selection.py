"""Choosing the call that is a problem's answer."""

from collections.abc import Sequence
from typing import NamedTuple

from evaluator.runner.strategies.scorers import Scorer
from evaluator.scoring.voting import running_winners


class Candidate(NamedTuple):
    """All that a method may know of a call. The fields are named as the columns are."""

    output: str
    extracted_answer: str | None
    mean_logprob: float | None
    kept: bool | None


class Choice(NamedTuple):
    selected: int
    scores: Sequence[float] | None = None


def choose(kind: str, problem: str, candidates: Sequence[Candidate], scorer: Scorer | None = None) -> Choice:
    if kind == "majority_vote":
        return Choice(running_winners(candidate.extracted_answer for candidate in candidates)[-1])
    if kind == "best_of_n":
        if scorer is None:
            scores = [each.mean_logprob for each in candidates if each.mean_logprob is not None]
        else:
            scores = scorer(problem, [candidate.output for candidate in candidates])
        return Choice(max(range(len(candidates)), key=scores.__getitem__), scores)  # the earliest, of equals
    if kind == "self_refine":
        return Choice(max(index for index, candidate in enumerate(candidates) if candidate.kept))
    return Choice(0)
