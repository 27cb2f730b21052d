"""The methods of `strategy.kind`, and how each selects a problem's answer. None sees a reference or a verdict."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from evaluator.scoring.voting import vote_weights, vote_winner

_HUGE = 1e290


class Candidate(NamedTuple):
    """All that a method may know of a call. The fields are named as the columns are."""

    extracted_answer: str | None
    selection_score: float | None
    kept: bool | None


@dataclass(frozen=True)
class Method:
    name: str
    select: Callable[[Sequence[Candidate]], int]  # the index of the call that is marked `selected`
    least: str = "answer"  # the least work that still is this method
    needs_samples: bool = False
    needs_scorer: bool = False
    refines: bool = False

    @property
    def selects(self) -> bool:
        """Whether only the selected call is an answer. Otherwise every sample is one."""
        return self.needs_samples or self.refines


def _first(candidates: Sequence[Candidate]) -> int:
    return 0


def scores_of(candidates: Sequence[Candidate]) -> list[float]:
    """Returns each call's score. One without, such as a call that a filter blocked, ranks with the lowest."""
    scores = [candidate.selection_score for candidate in candidates]
    lowest = min((score for score in scores if score is not None), default=0.0)
    # No sum may overflow. Scaling by a power of two changes no order.
    scale = 2.0**-64 if any(score and score > _HUGE for score in scores) else 1
    return [max(-_HUGE, scale * (lowest if score is None else score)) for score in scores]


def _most_voted(candidates: Sequence[Candidate]) -> int:
    return vote_winner(
        (each.extracted_answer for each in candidates), [1] * len(candidates), scores_of(candidates)
    )


def _most_weight(candidates: Sequence[Candidate]) -> int:
    weights = vote_weights(scores_of(candidates))
    return vote_winner((each.extracted_answer for each in candidates), weights, [1] * len(candidates))


def _highest_scored(candidates: Sequence[Candidate]) -> int:
    return max(range(len(candidates)), key=scores_of(candidates).__getitem__)


def _last_kept(candidates: Sequence[Candidate]) -> int:
    return max((index for index, candidate in enumerate(candidates) if candidate.kept), default=0)


SINGLE = Method("single", _first)
MAJORITY_VOTE = Method("majority_vote", _most_voted, "vote", needs_samples=True)
BEST_OF_N = Method(
    "best_of_n", _highest_scored, "choice of two samples", needs_samples=True, needs_scorer=True
)
WEIGHTED_VOTE = Method("weighted_vote", _most_weight, "vote", needs_samples=True, needs_scorer=True)
SELF_REFINE = Method("self_refine", _last_kept, "round of refinement", refines=True)
METHODS = {method.name: method for method in (SINGLE, MAJORITY_VOTE, WEIGHTED_VOTE, BEST_OF_N, SELF_REFINE)}
