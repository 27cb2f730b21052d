"""Having a reward model score a run's stored outputs."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from evaluator.engines.interface import Exchange, RewardModel
from evaluator.errors import InputError
from evaluator.runner.generation import Progress

COLUMNS = ["row_id", "sample", "problem", "output"]


class Rewarded(NamedTuple):
    fill: Callable[[Sequence[dict[str, Any]]], None]  # writes the scores and their tokens into rows
    engine: dict[str, Any]


def score_with_reward_model(
    model: RewardModel,
    rows: Iterable[Mapping[str, Any]],
    calls: int,
    prefill: str,
    log: Path,
    progress: Progress,
) -> Rewarded:
    """Scores each row's output. The rows come in the run's order, which fixes the batches."""
    keys: list[tuple[str, int]] = []

    def exchanges() -> Iterator[Exchange]:
        for row in rows:
            if not row["problem"]:
                raise InputError(
                    f"row {row['row_id']} has no problem text, which a reward model needs. "
                    "Score the file again with --problems FILE."
                )
            keys.append((row["row_id"], row["sample"]))
            yield Exchange(
                f"sample {row['sample']} of row {row['row_id']}", row["problem"], prefill + row["output"]
            )

    progress.begin("reward model", calls, 0, 0)
    try:
        scores, tokens, engine = model.score(exchanges(), log, lambda count: progress.advance(1, None, count))
    finally:
        progress.end()
    found = dict(zip(keys, zip(scores, tokens, strict=True), strict=True))

    def fill(rows: Sequence[dict[str, Any]]) -> None:
        for row in rows:
            row["selection_score"], row["scorer_tokens"] = found[row["row_id"], row["sample"]]

    return Rewarded(fill, engine)
