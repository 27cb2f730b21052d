"""Finding an output's problem in a separate file, by its id or by its text."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Self

from evaluator.contract.schema import FileLayout
from evaluator.data.formats.row import Row
from evaluator.data.problems.problem import Problem
from evaluator.data.problems.problem_file import read_problems, require_readable
from evaluator.errors import InputError, shorten

_ENDING = 8  # Problems are looked up by so many of their last characters.
_GOES_ON = re.compile(r"[0-9](?:[.,]?[0-9]| ?[-+*/^] ?[0-9])")


class ProblemIndex:
    def __init__(self, name: str | Path, problems: Sequence[Problem], questions: Mapping[str, str]) -> None:
        """`questions` has, by id, a problem's text without its system message and its options."""
        self.path = name
        self.problems = {problem.row_id: problem for problem in problems}
        self._by_ending: defaultdict[str, dict[str, list[Problem]]] = defaultdict(dict)
        self._questions = {each.row_id: _squeezed(questions.get(each.row_id, each.text)) for each in problems}
        whole = [(_squeezed(problem.text), problem) for problem in problems if problem.text]
        known = {"", *(text for text, _ in whole)}
        bare = [(text, p) for p in problems if (text := self._questions[p.row_id]) not in known]
        for text, problem in sorted(whole + bare, key=lambda entry: -len(entry[0])):
            self._by_ending[text[-_ENDING:]].setdefault(text, []).append(problem)
        self._sizes = sorted(set(map(len, self._by_ending)), reverse=True)
        self._within = lru_cache(maxsize=4096)(self._last_within)

    @classmethod
    def of_file(cls, path: Path, layout: FileLayout) -> Self:
        file = None
        if layout.id_field is None:
            with suppress(InputError):  # The requests of a batch have this id, and so have their replies.
                file = read_problems(
                    path, layout.model_copy(update={"id_field": "custom_id"}), needs_text=False
                )
        file = file or read_problems(path, layout, needs_text=False)
        file.raise_if_bad_rows(layout.bad_rows, "--set data.bad_rows")
        if layout.bad_rows != "keep":
            require_readable(path, file.problems, "--set data.answer_field", "--set data.bad_rows=keep")
        return cls(path, file.problems, file.questions)

    def find(self, row: Row, given_id: str | None, asked: str) -> Problem:
        """Returns a row's problem. An id counts only if the row's text, where it has one, matches."""
        text = _squeezed(asked)
        by_id = self.problems.get(given_id or "")
        if by_id and (not text or self._questions[by_id.row_id] in text):
            return by_id
        if not (given_id or text):
            raise row.error(
                f"it has no id and no problem, so it cannot be found in {self.path}. Add one of them."
            )
        found = self._within(text)
        if by_id and not found and text in _squeezed(by_id.text):
            return by_id
        if len({(_squeezed(problem.text), problem.reference) for problem in found}) > 1:
            raise row.error(
                f"{self.path} has its problem twice, with different answers or options. Give both files ids."
            )
        if not found:
            what = f"the text {shorten(text)!r}" if text else f"the id {given_id!r}"
            ids = "" if text else f" Its ids are such as {next(iter(self.problems))!r}."
            raise row.fault(
                "no_problem", f"{self.path} has no problem for {what}.{ids} Give the file that was asked."
            )
        return found[0]

    def _last_within(self, text: str) -> list[Problem]:
        """Returns the copies of the problem that ends last in a prompt, since examples stand before it."""
        for end in range(len(text), 0, -1):
            for size in self._sizes:
                for problem, copies in self._by_ending.get(text[max(0, end - size) : end], {}).items():
                    if (
                        text.endswith(problem, 0, end)
                        and _is_break(text, end)
                        and _is_break(text, end - len(problem))
                    ):
                        return copies
        return []


def _squeezed(text: str) -> str:
    return " ".join(text.split())


def _is_break(text: str, position: int) -> bool:
    """Returns whether a position is outside any number or sum. A role's name may run into the text beside it."""
    around = (_GOES_ON.match(text, start) for start in range(max(0, position - 4), position))
    return not any(found and found.end() > position for found in around)
