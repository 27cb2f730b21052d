"""Reading outputs that were generated elsewhere."""

import logging
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import NamedTuple

from evaluator.contract.schema import FileLayout
from evaluator.data.bad_rows import BadRow, describe_rows, warn_of_rows
from evaluator.data.formats.reading import read_rows
from evaluator.data.formats.row import Row, RowFault
from evaluator.data.problems.problem import Problem
from evaluator.data.resolver import FieldResolver, RowIds
from evaluator.errors import InputError, listed, shorten
from evaluator.importers.joining import ProblemIndex
from evaluator.importers.layouts import USUAL
from evaluator.importers.output_row import Output, OutputRow
from evaluator.util.hashing import text_sha256
from evaluator.verifier import verify

_FLAGS = {"reference": "--reference-field", "output": "--output-field"}

log = logging.getLogger(__name__)


class _Entry(NamedTuple):
    row: Row
    problem: Problem  # whose text is empty if the file has none
    outputs: list[Output]
    sample: int | None  # as the file numbers it
    is_repeatable: bool  # Further rows of this problem are further samples.
    step: int | None
    prompt: str  # only where the problem has no text


@dataclass
class Survey:
    problems: dict[str, Problem] = field(default_factory=dict)
    samples: "array[int]" = field(default_factory=lambda: array("q"))  # of each output, in the file's order
    first_samples: dict[str, int] = field(default_factory=dict)
    dropped: list[BadRow] = field(default_factory=list)
    step: int | None = None
    prompt_hashes: dict[str, str] = field(default_factory=dict)  # by id, where only prompts show the copies


class OutputFile:
    """A file of outputs.

    The file is read twice, and warns of each oddity only the first time. `layout` is that of `problems`.
    """

    def __init__(
        self,
        path: Path,
        named: dict[str, str],
        problems: Path | None = None,
        layout: FileLayout | None = None,
    ) -> None:
        self.path, self._layout = path, layout or FileLayout()
        self._index = problems and ProblemIndex(problems, self._layout)
        self._fields = FieldResolver(USUAL, {part: [name] for part, name in named.items()}, _FLAGS)

    def survey(self, on_output: Callable[[Output], None]) -> Survey:
        """Reads every row, so that a bad one is refused before anything is written, and numbers the samples."""
        found, steps = Survey(), set()
        places: dict[tuple[str, int], str] = {}
        repeats: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)
        prompts: dict[str, str] = {}
        models: set[str] = set()
        for row, problem, outputs, sample, is_repeatable, step, prompt in self._entries(found.dropped):
            row_id = problem.row_id
            if prompt:
                prompts.setdefault(row_id, text_sha256(prompt))
            first = found.problems.setdefault(row_id, problem)
            if (first.text, first.reference) != (problem.text, problem.reference):
                raise row.error(
                    f"the id {row_id!r} had another problem or reference before. Give each its own id."
                )
            steps.add(step)
            if isinstance(model := row.fields.get("model"), str) and model:
                models.add(model)
            for index, output in enumerate(outputs):
                on_output(output)
                number = sample if sample is not None and len(outputs) == 1 else index
                if is_repeatable:
                    repeats[row_id].append((sample or 0, len(found.samples)))
                elif earlier := places.get((row_id, number)):
                    raise row.error(
                        f"the id {row_id!r} is also that of {earlier}. "
                        "Give each problem its own, and number its outputs in a field named sample."
                    )
                else:
                    places[row_id, number] = row.place
                    found.first_samples[row_id] = min(number, found.first_samples.get(row_id, number))
                found.samples.append(number)
        taken = {row_id: number + 1 for row_id, number in sorted(places)} if repeats else {}
        for row_id, ranked in repeats.items():
            found.first_samples.setdefault(row_id, 0)
            for number, (_, position) in zip(count(taken.get(row_id, 0)), sorted(ranked)):
                found.samples[position] = number
        self._report(found, sorted(step for step in steps if step is not None))
        if len(models) > 1:
            log.warning("%s mixes the models %s, which count as one.", self.path, listed(sorted(models)))
        found.step = steps.pop() if len(steps) == 1 else None
        # A prompt that has two references is not the whole of a problem.
        pairs = {(sha256, found.problems[row_id].reference) for row_id, sha256 in prompts.items()}
        if len(set(prompts.values())) == len(pairs) < len(prompts):
            found.prompt_hashes = prompts
        return found

    def outputs(self) -> Iterator[tuple[str, Output]]:
        """Yields each output with the id of its problem."""
        return ((entry.problem.row_id, output) for entry in self._entries([]) for output in entry.outputs)

    def _report(self, found: Survey, steps: list[int]) -> None:
        if not found.problems:
            raise InputError(f"{describe_rows(self.path, found.dropped)} No row is usable.")
        warn_of_rows(self.path, found.dropped)
        if len(steps) > 1:
            log.warning(
                "%s mixes the training steps %s, which count as one model.",
                self.path,
                listed(list(map(str, steps))),
            )
        if self._index and (
            missing := [row_id for row_id in self._index.problems if row_id not in found.problems]
        ):
            log.warning(
                "%d of the %d rows of %s have no output, and do not count: %s.",
                *(len(missing), len(self._index.problems), self._index.path, listed(missing)),
            )

    def _entries(self, dropped: list[BadRow]) -> Iterator[_Entry]:
        ids, first_filter = RowIds(), None
        columns = self._fields.columns("output", "id", "problem", "reference", "other_reference")
        for raw in read_rows(self.path, columns, with_damaged=True):
            row = OutputRow(raw, self._fields)
            # lm-eval logs each response again for every filter.
            first_filter = first_filter or row.value("filter")
            if row.value("filter") not in (None, first_filter):
                continue
            given_id = None
            try:
                given_id = row.text("id")
                if raw.damage:
                    raise raw.fault("damaged", raw.damage)
                outputs = row.outputs()
                problem, prompt = self._problem(row, given_id, ids)
            except RowFault as fault:
                if self._layout.bad_rows != "drop":
                    raise InputError(
                        f"{fault} To leave such rows out, pass --set data.bad_rows=drop."
                    ) from None
                dropped.append(
                    BadRow(raw.place, Problem(ids.of(given_id, ""), "", ""), fault.reason, fault.finding)
                )
                continue
            repeat = row.number("repeat")
            sample = row.number("sample") if repeat is None else repeat
            is_repeatable = repeat is not None or given_id != problem.row_id
            yield _Entry(raw, problem, outputs, sample, is_repeatable, row.number("step"), prompt)

    def _problem(self, row: OutputRow, given_id: str | None, ids: RowIds) -> tuple[Problem, str]:
        """Returns the row's problem and, if that has no text, its prompt."""
        text = self._fields.optional("problem", lambda: row.asked("problem")) or ""
        prompt = "" if text else self._fields.optional("prompt", lambda: row.asked("prompt")) or ""
        if self._index:
            with suppress(InputError):
                text = row.whole_problem(text, "", None)[0]
            problem = self._index.find(row.row, given_id, text or prompt)
            self._check_join(row, problem)
            return (problem, "") if problem.text else (replace(problem, text=text), prompt)
        text, reference = row.whole_problem(text, row.reference(), self._layout.choice_answer)
        asked = text or prompt
        row_id = ids.of(given_id, text, asked and repr((asked + row.setting(asked), reference)))
        return Problem(row_id, text, reference, *self._fields.labels(row.row)), prompt

    def _check_join(self, row: OutputRow, problem: Problem) -> None:
        """Warns if a row's own reference differs from its problem's, as when the files' ids do not match."""
        if row.value("id") is None:
            return
        with suppress(InputError):
            if (own := row.reference()) != problem.reference and not verify(problem.reference, own):
                finding = (
                    f"its reference is {shorten(own)!r}, but {shorten(problem.reference)!r} from --problems is used. "
                    "Check that the two files have the same ids."
                )
                self._fields.warn("join", str(row.row.error(finding)))
