"""Finding an output's problem in a separate file, by its id or by its text."""

from collections import defaultdict
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from evaluator.contract.schema import FileLayout
from evaluator.data.formats.row import Row
from evaluator.data.problem_file import read_problems
from evaluator.data.problems import Problem
from evaluator.errors import InputError, shorten

_ENDING = 8  # Problems are looked up by so many of their last characters.


class ProblemIndex:
    def __init__(self, path: Path, layout: FileLayout) -> None:
        file = None
        if layout.id_field is None:
            with suppress(InputError):  # The requests of a batch have this id, and so have their replies.
                file = read_problems(path, layout.model_copy(update={"id_field": "custom_id"}))
        file = file or read_problems(path, layout)
        file.settle(layout.bad_rows, "--set data.bad_rows")
        self.path, self.problems = path, {problem.row_id: problem for problem in file.problems}
        self._by_ending: defaultdict[str, dict[str, list[Problem]]] = defaultdict(dict)
        for problem in sorted(file.problems, key=lambda problem: -len(problem.text)):
            text = _squeezed(problem.text)
            self._by_ending[text[-_ENDING:]].setdefault(text, []).append(problem)
        self._sizes = sorted(set(map(len, self._by_ending)), reverse=True)
        self._within = lru_cache(maxsize=4096)(self._last_within)

    def find(self, row: Row, given_id: str | None, asked: str) -> Problem:
        """An id counts only where the row's text, if it has any, bears it out."""
        text, by_id = _squeezed(asked), self.problems.get(given_id or "")
        if by_id and (not text or _squeezed(by_id.text) in text):
            return by_id
        if not (given_id or text):
            raise row.error(
                f"it has no id and no problem, so it cannot be found in {self.path}. Add one of them."
            )
        found = self._within(text)
        if len({problem.reference for problem in found}) > 1:
            raise row.error(
                f"{self.path} has its problem twice, with different answers. Give both files ids."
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
    """Returns whether a position is outside any number. A role's name may run into the text beside it."""
    return not (0 < position < len(text) and text[position - 1 : position + 1].isdigit())
