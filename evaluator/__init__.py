"""A batch evaluator for maths reasoning. The names here are the whole Python interface."""

from typing import TYPE_CHECKING

from evaluator.errors import EngineError, EvaluatorError, InputError
from evaluator.util.imports import import_quietly
from evaluator.version import __version__

if TYPE_CHECKING:
    from evaluator.api.reports import compare_runs, report_run, runs, table_runs
    from evaluator.api.scoring import rescore, score
    from evaluator.api.session import Run, Session, run
    from evaluator.callback import EvaluatorCallback
    from evaluator.scoring.judging.judge import verify
    from evaluator.scoring.rewards import compute_score, make_reward, reward
    from evaluator.scoring.score import Score, score_output
    from evaluator.store.results import load_results
    from evaluator.verifier import Verdict

__all__ = [
    "EngineError",
    "EvaluatorCallback",
    "EvaluatorError",
    "InputError",
    "Run",
    "Score",
    "Session",
    "Verdict",
    "__version__",
    "compare_runs",
    "compute_score",
    "load_results",
    "make_reward",
    "report_run",
    "rescore",
    "reward",
    "run",
    "runs",
    "score",
    "score_output",
    "table_runs",
    "verify",
]

# Imported on first use, so that `evaluator --help` and a reward function do not wait for polars.
_MODULES = {
    "compare_runs": "api.reports",
    "report_run": "api.reports",
    "table_runs": "api.reports",
    "runs": "api.reports",
    "rescore": "api.scoring",
    "score": "api.scoring",
    "EvaluatorCallback": "callback",
    "compute_score": "scoring.rewards",
    "Run": "api.session",
    "run": "api.session",
    "Session": "api.session",
    "make_reward": "scoring.rewards",
    "reward": "scoring.rewards",
    "Score": "scoring.score",
    "score_output": "scoring.score",
    "Verdict": "verifier",
    "verify": "scoring.judging.judge",
    "load_results": "store.results",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = import_quietly(f"{__name__}.{_MODULES[name]}", name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
