"""The scores that need no engine: log-probabilities, or a user's own."""

import math
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType

from evaluator.contract.schema import Strategy
from evaluator.errors import InputError, first_line
from evaluator.util.hashing import text_sha256

Scorer = Callable[[str, list[str]], list[float]]


def selection_scores(
    strategy: Strategy,
    scorer: Scorer | None,
    problem: str,
    outputs: list[str],
    logprobs: Sequence[float | None],
) -> Sequence[float | None]:
    if scorer:
        return scorer(problem, outputs)
    return logprobs if strategy.scores_by_logprob else [None for _ in outputs]


def load_scorer(strategy: Strategy, *, is_trusted: bool) -> Scorer | None:
    if not strategy.has_python_scorer:
        return None
    file, _, name = str(strategy.scorer).rpartition(":")
    if not is_trusted:
        raise InputError(
            f"strategy.scorer would run the code in {file}. If you trust it, pass --trust-scorer."
        )
    module = ModuleType(f"evaluator_scorer_{text_sha256(file)[:8]}")
    module.__file__ = file
    sys.modules[module.__name__] = module
    try:
        with redirect_stdout(sys.stderr):  # Standard output may be a JSON document.
            # From the source that was pinned: an import could take an older cached copy.
            exec(compile(Path(file).read_bytes(), file, "exec"), vars(module))  # noqa: S102
    except Exception as error:
        raise InputError(f"strategy.scorer: {file} failed to load ({_named(error)}). Fix it.") from error
    if not callable(function := getattr(module, name, None)):
        raise InputError(f"strategy.scorer: {file} has no function {name}. Correct the key.")

    def checked(problem: str, outputs: list[str]) -> list[float]:
        remedy = "It takes a problem and a list of outputs, and returns a finite number for each."
        try:
            with redirect_stdout(sys.stderr):
                scores = list(map(float, function(problem, list(outputs))))
        except Exception as error:
            raise InputError(f"strategy.scorer: {name} failed ({_named(error)}). {remedy}") from error
        if len(scores) != len(outputs) or not all(map(math.isfinite, scores)):
            raise InputError(
                f"strategy.scorer: {name} gave {scores[:8]} for {len(outputs)} outputs. {remedy}"
            )
        return scores

    return checked


def _named(error: Exception) -> str:
    return f"{type(error).__name__}: {first_line(error)}"
