"""Checks that a file of outputs was read as its author meant it."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Container
from functools import lru_cache
from pathlib import Path
from statistics import fmean

from evaluator.data.formats.row import Row
from evaluator.data.problems.problem import Problem
from evaluator.data.rows import fields, names
from evaluator.data.rows.finding import verdict_of
from evaluator.data.rows.output_row import Output
from evaluator.errors import InputError, shorten
from evaluator.scoring.judging.judge import verify
from evaluator.scoring.judging.references import marked_answer
from evaluator.scoring.score import score_output

_FEWEST_TO_DOUBT = 10
_FEWEST_TO_TELL = 20
_MOST_SCORED = 200
_FEWEST_REJECTED = 10
_MOST_REJECTED_SHARE = 0.25
_SHORTEST_CLIP = 200
_FEWEST_CLIPPED = 3
_ENDS_IN_ANSWER = re.compile(r"(?:\\boxed\{.*\}|#### ?\S+|</answer>)\W*\Z")
_GO_ON = "To score it all the same, pass --set data.bad_rows=keep."

log = logging.getLogger(__name__)


class FileVerdicts:
    """Holds our verdicts against the file's own, and looks for texts that were clipped when they were saved."""

    def __init__(self, path: Path, name: str | None) -> None:
        self._path = path
        self._name = name
        self._pairs: Counter[tuple[bool, bool]] = Counter()  # theirs and ours
        self._lengths: Counter[int] = Counter()
        self._endings: defaultdict[int, dict[str, str]] = defaultdict(
            dict
        )  # by length, a few with their places
        self._rejected: list[tuple[int, str]] = []

    def add(self, place: str, output: Output, is_right: bool, rejection: str | None) -> None:
        """Counts one output. `rejection` says why the default rules reject an output that the file accepts."""
        length = output.saved_length
        ending = output.text[-60:]
        is_open = (
            length >= _SHORTEST_CLIP
            and output.finish_reason != "length"
            and not _ENDS_IN_ANSWER.search(ending)
        )
        self._lengths[length if is_open else 0] += 1
        if is_open and len(self._endings[length]) < _FEWEST_CLIPPED:
            self._endings[length].setdefault(output.text[:200] + ending, place)
        if output.verdict is not None:
            self._pairs[output.verdict, is_right] += 1
        if rejection:
            self._rejected.append(
                (length, f"{place} {rejection}" if len(self._rejected) < _FEWEST_REJECTED else "")
            )

    def report(self) -> None:
        if pairs := self._pairs:
            log.info(
                "We agree with %s of the file's %s verdicts in %r. "
                "We reject %s that it accepts, and accept %s that it rejects.",
                *(f"{pairs[True, True] + pairs[False, False]:,}", f"{pairs.total():,}", self._name),
                *(f"{pairs[True, False]:,}", f"{pairs[False, True]:,}"),
            )

    def require_agreement(self) -> None:
        accepted = self._pairs[True, True] + self._pairs[True, False]
        rejected = len(self._rejected)
        is_far = rejected >= _FEWEST_REJECTED and rejected > _MOST_REJECTED_SHARE * accepted
        said = (
            f"{self._name!r} accepts {accepted:,} outputs, and we reject {rejected:,} of them. "
            if is_far
            else ""
        )
        [(length, count)] = self._lengths.most_common(1)
        is_clipped = 2 * count > self._lengths.total() and len(self._endings[length]) >= _FEWEST_CLIPPED
        if is_far and not is_clipped:
            [(length, among_rejected)] = Counter(length for length, _ in self._rejected).most_common(1)
            is_clipped = 2 * among_rejected > rejected and bool(self._endings[length])
            count = self._lengths[length]
        if is_clipped:
            text, place = next(iter(self._endings[length].items()))
            raise InputError(
                f"{self._path}: {said}{count:,} of {self._lengths.total():,} outputs have exactly "
                f"{length:,} characters, so they were probably clipped when they were saved: {place} ends in "
                f"{text[-40:]!r}. Give the whole texts, with --output-field if the file has them. {_GO_ON}"
            )
        if is_far:
            _, example = self._rejected[0]
            raise InputError(
                f"{self._path}: {said}For example, {example}. The likely cause is a wrong field, or texts "
                f"that lack their answers: check --output-field and --reference-field. {_GO_ON}"
            )


def rejection(answer: str | None, reference: str) -> str:
    found = "has no answer" if answer is None else f"answers {shorten(answer, 40)!r}"
    return f"{found}, and its reference is {shorten(reference, 40)!r}"


class ReferenceEvidence:
    """Tells from all of a file's rows whether its references are only the model's own answers, or only verdicts."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._name = ""
        self._output_name = ""
        self._own: Counter[str] = Counter()
        self._rivals: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._wrong: Counter[str] = Counter()  # by another field that could be the output
        self._first_rows: list[tuple[str, str]] = []  # each output with its reference

    def add(
        self, row: Row, name: str, problem: Problem, output_name: str, output: Output, named: Container[str]
    ) -> None:
        reference = problem.reference
        if len(self._first_rows) < _MOST_SCORED:
            self._first_rows.append((output.text, reference))
        self._name = name
        self._output_name = "" if "output" in named else output_name
        order = list(row.fields)
        is_echo = _stands_in(reference, output.text)
        own = self._own
        own["rows"] += 1
        own["echoes"] += is_echo
        own["asked"] += bool(problem.text or output.prompt)
        own["after"] += order.index(name) > order.index(output_name)
        own["denied"] += is_echo and output.verdict is False
        own["verdicts"] += (
            len(reference) < 6 and reference.lower() not in "ci" and verdict_of(reference) is not None
        )
        if is_echo and self._output_name:
            for other in _outputs_among(tuple(order)):
                if other != output_name and isinstance(
                    value := fields.only_item(row.fields[other]), str | int | float
                ):
                    is_right = _stands_in(reference, text := str(value)) or verify(reference, text)
                    self._wrong[other] += bool(text.strip()) and not is_right
        for other in _rivals_among(tuple(order)):
            value = fields.only_item(row.fields[other])
            if other != name and isinstance(value, str | int | float) and (text := str(value).strip()):
                if (
                    text := marked_answer(text, is_solution=other == "solution")
                    or text * (other != "solution")
                ) == "":
                    continue
                differs = text != reference and not verify(text, reference)
                self._rivals[other].update(
                    rows=1,
                    differing=differs,
                    echoes=differs and is_echo and not _stands_in(text, output.text),
                    verdicts=verdict_of(text) is not None,
                )

    def require_real_references(self) -> None:
        name = self._name
        own = self._own
        if {"label", "correct"} & set(names.words(name)) and own["verdicts"] == own["rows"] > 3:
            raise InputError(
                f"{self._path}: {name!r} holds only verdicts, such as 0 and 1, and there is no reference. Give the "
                f"problems with --problems FILE, or pass --reference-field {name} if these are the answers."
            )
        erring = [other for other, count in self._wrong.items() if count >= max(2, own["rows"] / 10)]
        if (erring or names.is_answer(self._output_name)) and self._repeats_outputs(0.98):
            raise InputError(
                f"{self._path}: {self._output_name!r} always has the right answer, so it may be a worked solution. "
                f"Name the model's text with --output-field{f', such as {erring[0]}' if erring else ''}."
            )
        is_solution = fields.is_among(name, fields.SOLUTION)
        if names.is_gold(name) or not (names.is_answer(name) or is_solution):
            return
        for other, seen in self._rivals.items():
            is_reference = (
                seen["verdicts"] < seen["rows"] and seen["rows"] > seen["differing"] >= seen["rows"] / 50
            )
            if (
                is_reference
                and seen["echoes"] >= seen["differing"] / 2
                and (other != "solution" or own["echoes"] >= 0.9 * own["rows"])
            ):
                raise InputError(
                    f"{self._path}: {name!r} and {other!r} differ, and {name!r} then repeats the output's own answer. "
                    f"Pass --reference-field {other}, or --reference-field {name} if that is the reference."
                )
        if (
            is_solution or not own["asked"]
        ):  # Nothing but the outputs' mistakes can show that this is a reference.
            is_doubted = own["rows"] >= _FEWEST_TO_DOUBT and self._repeats_outputs(0.9)
        else:
            is_suspect = own["after"] == own["rows"] or own["denied"] >= own["rows"] / 10
            is_doubted = is_suspect and own["rows"] >= _FEWEST_TO_TELL and self._repeats_outputs(0.98)
        if is_doubted:
            raise InputError(
                f"{self._path}: {name!r} only repeats each output's own answer, so it may be the model's. Give the "
                f"problems with --problems FILE, or pass --reference-field {name} if it is the reference."
            )

    def _repeats_outputs(self, share: float) -> bool:
        """Returns whether this share of the outputs mention their reference, and most of them give it as the answer.

        A mention alone says little: an output may go through every option.
        """
        if self._own["echoes"] < share * self._own["rows"]:
            return False
        return fmean(score_output(*row).correct for row in self._first_rows) >= 0.75


def other_whole_field(row: Row, part: str, faulty: str) -> str | None:
    """Returns another field of a row that could be its reference or its output, and that has a value."""
    present = tuple(row.fields)
    for name in _rivals_among(present) if part == "reference" else _outputs_among(present):
        value = fields.only_item(row.fields[name])
        if name == faulty or isinstance(value, bool) or not isinstance(value, str | int | float):
            continue
        if fields.is_among(name, fields.SOLUTION):
            value = marked_answer(str(value), is_solution=True) or ""
        is_verdict = fields.is_among(name, fields.LABEL) and verdict_of(value) is not None
        is_bare_answer = part == "output" and names.is_extraction(name)
        if str(value).strip() and not (is_verdict or is_bare_answer):
            return name
    return None


def _stands_in(answer: str, output: str) -> bool:
    texts = answer.removesuffix(".0"), output[-20_000:]
    answer, output = ("".join(text.replace(",", "").replace("$", "").split()) for text in texts)
    at = output.rfind(answer)
    return at >= 0 and not output[at - 1 : at].isdigit() and not output[at + len(answer) :][:1].isdigit()


@lru_cache(maxsize=64)
def _rivals_among(present: tuple[str, ...]) -> list[str]:
    return [
        name
        for name in present
        if names.is_gold(name)
        or names.may_be_gold(name)
        or fields.is_among(name, fields.LABEL, fields.SOLUTION)
    ]


@lru_cache(maxsize=64)
def _outputs_among(present: tuple[str, ...]) -> list[str]:
    return list(filter(names.is_output, present))
