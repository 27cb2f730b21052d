"""The one verdict on an answer. `verify`, scoring, votes, the diagnostics and a review all get it here."""

import re
from collections.abc import Iterator
from functools import lru_cache

from evaluator import verifier
from evaluator.scoring.judging.answer_lists import listed_pairs
from evaluator.scoring.judging.copies import restates_problem
from evaluator.scoring.judging.options import is_same_option
from evaluator.scoring.judging.references import Reference, answer_of, stated_reference
from evaluator.scoring.prose.announced import COMMA_PAIR
from evaluator.scoring.prose.sole_value import sole_value
from evaluator.scoring.prose.values import plain_numbers
from evaluator.verifier import Answer, Verdict
from evaluator.verifier.lenient.tolerance import Tolerance, require_tolerance
from evaluator.verifier.verdict import as_text

_LONGEST_CACHED = 200
_INDEFINITE = re.compile(r"\\int(?![a-z]|\s*+[_^]|\\limits)")
_IS_SYMPY = re.compile(r"[^\\]*(?:\*|\b(?:sqrt|exp|log)\(|\d[ +-]+[IE]\b|\b[IE][ +/-]+\d|\A-I\Z)[^\\]*")


def verify(
    reference: Reference,
    candidate: Answer,
    *,
    tolerance: str | float = "none",
    generous: bool = False,
    problem: str | None = None,
) -> Verdict:
    """Compares two final answers, as scoring does. The reference may be a worked solution."""
    return judge(answer_of(reference), as_text(candidate), problem, require_tolerance(tolerance), generous)


def judge(
    reference: Answer,
    answer: str,
    problem: str | None = None,
    tolerance: Tolerance = "none",
    generous: bool = False,
) -> Verdict:
    """Verifies an answer in the light of its problem, which may list options or hold the expression to work out."""
    decide = _cached if len(answer) <= _LONGEST_CACHED else _judge
    return decide(as_text(reference), answer, problem or "", tolerance, generous)


def _judge(reference: str, answer: str, problem: str, tolerance: Tolerance, generous: bool) -> Verdict:
    if pairs := listed_pairs(reference, answer):
        verdicts = [_judge(*pair, problem, tolerance, generous) for pair in pairs]
        return next(filter(None, verdicts), verdicts[0])
    reference = stated_reference(reference)

    def matches(text: str, expected: str = reference) -> Verdict:
        return verifier.verify(expected, text, tolerance, generous)

    if not (verdict := matches(answer)):
        for method, expected, text in _other_readings(reference, answer, problem, generous):
            if other := matches(text, expected):
                verdict = Verdict(other.status, method or other.method)
                break
    if verdict and restates_problem(reference, answer, problem, matches):
        return Verdict("different", "restates_problem")
    if not verdict and is_same_option(reference, answer, problem, tolerance):
        return Verdict("equivalent", "option_value")
    return verdict


_cached = lru_cache(maxsize=1 << 14)(_judge)


def _other_readings(
    reference: str, answer: str, problem: str, generous: bool
) -> Iterator[tuple[str, str, str]]:
    """Yields a method's name, if it has one of its own, with the reference and the answer as it reads them."""
    if COMMA_PAIR.fullmatch(reference) and answer == reference.replace(",", "."):
        yield "", answer, answer  # The answer shows that the reference has a decimal comma.
    if COMMA_PAIR.fullmatch(answer):
        yield "", reference, plain_numbers(answer)
    if ("I" in reference or "E" in reference) and _IS_SYMPY.fullmatch(reference):
        yield "", re.sub(r"\b[IE]\b", lambda constant: constant[0].lower(), reference), answer
    if generous and _INDEFINITE.search(problem):  # The reference may leave out its constant.
        yield "", f"{reference} + C", answer
    if generous and any(values := [sole_value(each) for each in (reference, answer)]):
        yield "prose", values[0] or reference, values[1] or answer
