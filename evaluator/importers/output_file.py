"""Reading outputs that were generated elsewhere."""

import logging
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import copy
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
from evaluator.data.summary_rows import without_summaries
from evaluator.errors import InputError, shorten
from evaluator.importers.groups import Group, Rows, SeveralGroups, parted
from evaluator.importers.joining import ProblemIndex
from evaluator.importers.layouts import USUAL
from evaluator.importers.output_row import Output, OutputRow
from evaluator.importers.rivals import ReferenceEvidence
from evaluator.scoring.judging.judge import verify
from evaluator.util.hashing import text_sha256

_FLAGS = {"reference": "--reference-field", "output": "--output-field", "score": "--score-field"}

log = logging.getLogger(__name__)


class _Entry(NamedTuple):
    row: OutputRow
    problem: Problem  # whose text is empty if the file has none
    outputs: list[Output]
    sample: int | None  # as the file numbers it
    is_repeatable: bool  # Further rows of this problem are further samples.
    prompt: str  # only where the problem has no text


@dataclass
class Survey:
    problems: dict[str, Problem] = field(default_factory=dict)
    samples: "array[int]" = field(default_factory=lambda: array("q"))  # of each output, in the file's order
    first_samples: dict[str, int] = field(default_factory=dict)
    dropped: list[BadRow] = field(default_factory=list)
    group: Group = field(default_factory=lambda: Group(None, None))
    fields_read: dict[str, str] = field(default_factory=dict)  # by part, in the first row
    prompt_hashes: dict[str, str] = field(default_factory=dict)  # by id, where only prompts show the copies


class OutputFile:
    """A file of outputs.

    The file is read twice, and warns of each oddity only the first time.
    """

    def __init__(
        self, path: Path, named: dict[str, str], index: ProblemIndex | None, layout: FileLayout
    ) -> None:
        self.path, self._layout, self._index = path, layout, index
        self._fields = FieldResolver(USUAL, {part: [name] for part, name in named.items()}, _FLAGS)
        self._columns = self._fields.columns(
            "output", "id", "problem", "reference", "other_reference", "label", rows_field=layout.rows_field
        )
        self._rows: Rows = self._all_rows
        self._group: Group | None = None
        self._was_read = False

    def parts(self, folder: Path) -> list["OutputFile"]:
        """Returns a file for each model and step, whose rows are kept in the folder."""
        steps: dict[tuple[str | None, str], int | None] = {}
        by_any_step = False
        for entry in self._entries([]):
            model, step = entry.row.group(by_any_step=True)
            by_any_step |= steps.setdefault((model, entry.problem.row_id), step) != step
        groups = parted(
            self._rows(), lambda row: OutputRow(row, self._fields).group(by_any_step=by_any_step), folder
        )
        parts = [copy(self) for _ in groups]
        for part, (group, rows) in zip(parts, groups.items(), strict=True):
            part._rows, part._group = rows, group
        return parts

    def survey(self, on_output: Callable[[Output], None]) -> Survey:
        """Reads every row, so that a bad one is refused before anything is written, and numbers the samples."""
        found, evidence, joins = Survey(), ReferenceEvidence(self.path), Counter[bool]()
        places: dict[tuple[str, int], str] = {}
        repeats: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)
        prompts: dict[str, str] = {}
        any_steps: dict[str, int | None] = {}
        for entry, problem, outputs, sample, is_repeatable, prompt in self._entries(found.dropped):
            row, row_id, group = entry.row, problem.row_id, self._group or entry.group()
            if not found.problems:
                found.group, found.fields_read = group, self._fields_read(entry)
            if self._group is None:
                any_step = entry.group(by_any_step=True).step
                if any_steps.setdefault(row_id, any_step) != any_step or group != found.group:
                    raise SeveralGroups
            if self._index:
                joins[self._contradicts(entry, problem)] += 1
            elif entry.is_plain and entry.reference_field and "reference" not in self._fields.named:
                evidence.add(
                    row, entry.reference_field, problem.reference, str(entry.field("output")), outputs[0].text
                )
            if prompt:
                prompts.setdefault(row_id, text_sha256(prompt))
            first = found.problems.setdefault(row_id, problem)
            if (first.text, first.reference) != (problem.text, problem.reference):
                raise row.error(
                    f"the id {row_id!r} had another problem or reference before. Give each its own id."
                )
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
        if not found.problems:
            raise InputError(
                f"{describe_rows(self.path, found.dropped) if found.dropped else self.path} No row is usable."
            )
        evidence.require_real_references()
        if self._index and joins[True] > joins[False]:
            raise InputError(
                f"{self.path}: {joins[True]} of {joins.total()} rows have another reference than the "
                f"problem of their id in {self._index.path}, so the ids do not match. "
                "Correct the ids, or give each row its problem's text."
            )
        warn_of_rows(self.path, found.dropped)
        # A prompt that has two references is not the whole of a problem.
        pairs = {(sha256, found.problems[row_id].reference) for row_id, sha256 in prompts.items()}
        if len(set(prompts.values())) == len(pairs) < len(prompts):
            found.prompt_hashes = prompts
        return found

    def outputs(self) -> Iterator[tuple[str, Output]]:
        """Yields each output with the id of its problem."""
        return ((entry.problem.row_id, output) for entry in self._entries([]) for output in entry.outputs)

    def _all_rows(self) -> Iterator[Row]:
        is_quiet, self._was_read = self._was_read, True
        rows = read_rows(self.path, self._columns, with_damaged=True)
        return without_summaries(rows, self._columns, is_quiet=is_quiet)

    def _fields_read(self, row: OutputRow) -> dict[str, str]:
        found = {"output": row.field("output"), "reference": row.reference_field}
        for part in ("problem", "prompt", "id", "sample", "score"):
            with suppress(InputError):
                found[part] = row.field(part)
        return {part: name for part, name in found.items() if name}

    def _entries(self, dropped: list[BadRow]) -> Iterator[_Entry]:
        ids, first_filter = RowIds(), None
        for raw in self._rows():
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
                    keep = " or to take them as they are, keep" * (
                        fault.reason == "damaged" and not raw.damage
                    )
                    raise InputError(
                        f"{fault} To leave such rows out, pass --set data.bad_rows=drop{';' * bool(keep)}{keep}."
                    ) from None
                dropped.append(
                    BadRow(raw.place, Problem(ids.of(given_id, ""), "", ""), fault.reason, fault.finding)
                )
                continue
            repeat = row.number("repeat")
            sample = row.number("sample") if repeat is None else repeat
            is_repeatable = repeat is not None or given_id != problem.row_id
            yield _Entry(row, problem, outputs, sample, is_repeatable, prompt)

    def _problem(self, row: OutputRow, given_id: str | None, ids: RowIds) -> tuple[Problem, str]:
        """Returns the row's problem and, if that has no text, its prompt."""
        text = self._fields.optional("problem", lambda: row.asked("problem")) or ""
        prompt = "" if text else self._fields.optional("prompt", lambda: row.asked("prompt")) or ""
        if self._index:
            with suppress(InputError):
                text = row.whole_problem(text, "", None)[0]
            problem = self._index.find(row.row, given_id, text or prompt)
            return (problem, "") if problem.text else (replace(problem, text=text), prompt)
        text, reference = row.whole_problem(text, row.reference(self._layout), self._layout.choice_answer)
        asked = text or prompt
        row_id = ids.of(given_id, text, asked and repr((asked + row.setting(asked), reference)))
        return Problem(row_id, text, reference, *self._fields.labels(row.row)), prompt

    def _contradicts(self, row: OutputRow, problem: Problem) -> bool:
        """Returns whether a row that was joined by its id alone has another reference than its problem."""
        with suppress(InputError):
            own = row.reference(self._layout)
            if (
                row.value("id") is not None
                and own != problem.reference
                and not verify(problem.reference, own)
            ):
                finding = f"its reference is {shorten(own)!r}, but {shorten(problem.reference)!r} is used."
                self._fields.warn("join", str(row.row.error(finding)))
                return not (row.value("problem") or row.value("prompt"))
        return False
