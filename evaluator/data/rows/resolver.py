"""Which field of a row holds each part: the one that the user named, a tool's own, or one that is found."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any, TypeVar

from evaluator.contract.schema import FileLayout
from evaluator.data.formats import limits
from evaluator.data.formats.headers import Columns
from evaluator.data.formats.json_rows import SeveralLists
from evaluator.data.formats.reading import RowFile
from evaluator.data.formats.row import Row, RowFault
from evaluator.data.rows import fields, names, tools
from evaluator.data.rows.field_paths import MISSING, value_at
from evaluator.data.rows.finding import Sample
from evaluator.data.rows.summary_rows import without_summaries
from evaluator.errors import InputError

_KEYS = {part: f"{part}_field" for part in ("id", "problem", "solution", "subject", "level")} | {
    "reference": "answer_field"
}
_FLAGS = {"reference": "--reference-field", "output": "--output-field", "score": "--score-field"}
_ROWS_SAMPLED = 100
_CHARACTERS_SAMPLED = 4 << 20
_SHAPES_KEPT = 4096

T = TypeVar("T")
log = logging.getLogger(__name__)


class FieldResolver:
    """`flags` has the fields that `score` was given, and is None for a file of problems."""

    def __init__(self, given: FileLayout, flags: Mapping[str, str] | None = None) -> None:
        self.given = given
        self.has_outputs = flags is not None
        named = {part: getattr(given, key) for part, key in _KEYS.items()} | dict(flags or {})
        self.named = {part: [name] if isinstance(name, str) else name for part, name in named.items() if name}
        self._settings = {part: f"{key} under [data]" for part, key in _KEYS.items()}
        if self.has_outputs:
            self._settings = {part: f"--set data.{key}" for part, key in _KEYS.items()} | _FLAGS
        # A field that is named for one part is not found for another.
        self._taken = [fields.plain_name(name) for each in self.named.values() for name in each]
        for name in self.named.get("id", ()):
            if names.is_problem(name) or names.is_prompt(name):  # A problem's text may serve as its id.
                self._taken.remove(fields.plain_name(name))
        self._names = dict(fields.USUAL)
        self._among: dict[
            tuple[str, ...], list[str]
        ] = {}  # by a part and the fields of a row, those that fit
        self._paths: list[str] = []
        self._passed_over: list[str] = []
        self._warned: set[str] = set()
        self.usual_output: str | None = None  # had the user named none

    def rows(self, file: RowFile, *, needs: tuple[str, ...]) -> Iterator[Row]:
        """Yields a file's rows. If fields that it `needs` cannot be told, one error names them all."""
        most_bytes = limits.STREAMED_FILE_BYTES if self.has_outputs else limits.PROBLEM_FILE_BYTES

        def begin(rows_field: str | None) -> tuple[Iterator[Row], list[str]]:
            columns = self._columns(rows_field)
            rows = map(self._prepared, without_summaries(file.rows(columns, most_bytes), columns))
            first = list(_first_rows(rows))
            return chain(first, rows), self._find_fields(Sample(first), needs) if first else []

        try:
            rows, lacking = begin(self.given.rows_field)
        except SeveralLists as error:
            raise InputError(" ".join([str(error), *begin(error.first)[1]])) from None
        if lacking:
            first = next(rows)
            raise first.error(" ".join([*lacking, fields.fields_found(first.fields)]))
        return map(self._lifted, rows)

    def find(self, row: Row, part: str) -> str | None:
        if part in self.named:
            return fields.named_field(row, self.named[part][0], self._settings[part])
        if (paths := row.placed.get(part)) is not None and ((path := placed(row, paths)) or not paths):
            return path
        if (among := self._among.get(key := (part, *row.fields))) is None:
            among = fields.names_among(key[1:], self._names.get(part, ()))
            self._among |= {key: among} if len(self._among) < _SHAPES_KEPT else {}
        if len(among) > 1:
            setting = self._settings.get("reference" if part == "label" else part.removeprefix("other_"))
            return fields.find_field(row, self._names[part], setting)
        found = among[0] if among else None
        if found is None and part == "output":  # It may be in a file that was joined to another.
            later = Sample([row]).without(self._passed_over.__contains__).outputs()[0]
            return fields.lifted(row, later[0]) if len(later) == 1 else None
        return found

    def value(self, row: Row, part: str) -> Any:
        return None if (name := self.find(row, part)) is None else row.fields[name]

    def text(self, row: Row, part: str) -> str | None:
        return fields.text_of(row, self.find(row, part))

    def free(self, row: Row) -> Row:
        """Returns the row without the fields that are the user's choice of an output, a score or a reference."""
        taken = [self.named[part][0] for part in _FLAGS if part in self.named]
        return (
            Row(row.path, row.place, {k: v for k, v in row.fields.items() if k not in taken})
            if taken
            else row
        )

    def optional(self, part: str, read: Callable[[], T]) -> T | None:
        """Reads a part that no verdict depends on. Unless the user named it, an unreadable one is left null."""
        try:
            return read()
        except InputError as error:
            if part in self.named:
                raise
            self.warn(part, f"{error} The {part} of such rows is left out.")
            return None

    def warn(self, topic: str, message: str) -> None:
        """Warns once for each topic."""
        if topic not in self._warned:
            self._warned.add(topic)
            log.warning("%s", message)

    def _columns(self, rows_field: str | None) -> Columns:
        """Returns what the reader needs to know to find a table's header.

        If the main part is named by its position, a table may have no header.
        """
        plain = [fields.USUAL[part] for part in ("problem", "prompt", "reference", "solution", "id", "label")]
        is_by_position = ("output" if self.has_outputs else "problem") in self.named and all(
            map(fields.is_position, self._taken)
        )
        known = {
            *self._taken,
            "instruction",
            *(name for groups in plain for group in groups for name in group),
        }
        return Columns(
            lambda name: fields.plain_name(name) in known or names.is_known(name),
            self._taken if is_by_position else (),
            rows_field,
        )

    def _prepared(self, row: Row) -> Row:
        fields.unnest_question(row)
        return tools.laid_out(row) if self.has_outputs else row

    def _lifted(self, row: Row) -> Row:
        for path in self._paths:
            fields.lifted(row, path)
        return row

    def _find_fields(self, whole: Sample, needs: tuple[str, ...]) -> list[str]:
        """Chooses each part's fields, and returns what the user must say."""
        lacking = []
        output = self.named.get("output", [""])[0]
        sample = whole.without(lambda name: fields.plain_name(name) in self._taken)
        if self.has_outputs and (plain := [row for row in whole.rows if "output" not in row.placed]):
            usual, self._passed_over = Sample(plain).outputs()
            self.usual_output = usual[0] if len(usual) == 1 else None
            found = [] if output else [name for name in usual if fields.plain_name(name) not in self._taken]
            found = found or ([] if output else self._lone_text(sample))
            if rivals := [name for name in found[1:] if sample.differ(found[0], name)]:
                either = " and ".join(map(repr, [found[0], *rivals]))
                lacking.append(
                    f"{either} differ, and either could be the model's output. Name one with --output-field."
                )
            elif not (found or output or len(plain) < len(whole.rows)):
                lacking.append("no output field. Name it with --output-field.")
            self._taken += map(fields.plain_name, found)
            self._names["output"] = tuple((fields.plain_name(name),) for name in found)
            output = output or next(iter(found), "")
            sample = sample.without(found.__contains__)
        self._name_the_rest(sample, output)
        self._paths = whole.paths(
            {name for groups in self._names.values() for group in groups for name in group}
        )
        rows = list(map(self._lifted, whole.rows))
        for part in needs:
            try:
                if not any([self._has(row, part) for row in rows]):  # noqa: C419 - Any row may be ambiguous.
                    lacking.append(self._how_to_name(part, rows[0]))
            except RowFault:
                continue  # Reading each row names it.
            except fields.Ambiguous as error:
                lacking.append(error.finding)
        if not lacking and self.has_outputs and "reference" in needs:
            lacking += self._doubt_of_solution(whole, rows[0], output)
        return lacking

    def _doubt_of_solution(self, sample: Sample, row: Row, output: str) -> list[str]:
        """Returns the fields that make a lone solution doubtful as the reference."""
        # Beside bare predictions, a lone solution may be the text that they were taken from.
        if not output or "solution" in self.named or sample.is_reply(output):
            return []
        with suppress(RowFault):
            is_lone = not any(self.find(row, part) for part in ("reference", "other_reference"))
            if is_lone and (solution := self.find(row, "solution")):
                return [
                    f"{solution!r} may be the model's own text, as {output!r} holds only answers. Name the reference "
                    f"with --reference-field ({solution}, if that is it), or give the problems with --problems FILE."
                ]
        return []

    def _lone_text(self, sample: Sample) -> list[str]:
        """Returns the fields with a general name that can be the output.

        A name such as `text` is the output's only if the problem and the reference are plainly elsewhere.
        """
        asks = sample.questions(lambda name: names.is_problem(name) or names.is_prompt(name))
        has_gold = "reference" in self.named or sample.references(names.is_gold)
        return [name for name in sample.lone_text() if (has_gold if names.is_answer(name) else asks)]

    def _name_the_rest(self, sample: Sample, output: str) -> None:
        gold = sample.references(names.is_gold)
        answers = sample.references(names.is_answer)
        # Beside outputs, a `final_answer` may be the model's. In a file of problems, `correct_answer` may be an index.
        surely_gold = sample.references(
            lambda name: names.is_gold(name) and "correct" not in names.words(name)
        )
        other = (*gold, *answers) if self.has_outputs else (*answers, *surely_gold)
        usual = fields.USUAL | {"other_reference": other, "label": (*gold, *fields.LABEL)}
        if (
            other
        ):  # A plain name makes no reference of a long text with no answer marked, or of the model's answer.
            present = {
                name for row in sample.rows for name in row.fields if fields.is_among(name, fields.REFERENCE)
            }
            unfit = {
                fields.plain_name(name)
                for name in present
                if not sample.holds_answers(name)
                or (gold and names.is_answer(name) and sample.is_extracted(name, output))
            }
            usual["reference"] = (tuple(name for name in fields.REFERENCE[0] if name not in unfit),)
        prompts = (*usual["prompt"], *sample.questions(names.is_prompt))
        problems = sample.questions(names.is_problem)
        if self.has_outputs:
            usual |= {"problem": (*fields.PROBLEM, *problems), "prompt": prompts}
            usual["verdict"] = ((fields.plain_name(name),),) if (name := sample.verdict(output)) else ()
        else:
            usual["problem"] = (
                *fields.PROBLEM,
                ("instruction",),
                ("input",),
                ("messages",),
                *problems,
                *prompts,
            )
        self._names |= {
            part: tuple(tuple(name for name in group if name not in self._taken) or ("",) for group in groups)
            for part, groups in usual.items()
        }

    def _has(self, row: Row, part: str) -> bool:
        parts = ("reference", "other_reference", "solution", "label") if part == "reference" else (part,)
        return any(self.find(row, each) for each in parts)

    def _how_to_name(self, part: str, row: Row) -> str:
        if self.has_outputs:
            return "no reference field. Name it with --reference-field, or give the problems with --problems FILE."
        by_position = ", or by its position from 0" if row.sheet is not None else ""
        return f"no {_KEYS[part].removesuffix('_field')} field. Name it with {self._settings[part]}{by_position}."


def placed(row: Row, paths: str) -> str | None:
    """Returns the first of a tool's paths that has a value."""
    for path in paths.split():
        if "{" in path:
            path = re.sub(
                r"\{(.*)\}", lambda inner: str(fields.only_item(value_at(row.fields, inner[1]))), path
            )
        if (value := value_at(row.fields, path)) is not MISSING and value is not None:
            row.fields[path] = value
            return path
    return None


def _first_rows(rows: Iterator[Row]) -> Iterator[Row]:
    size = 0
    for count, row in enumerate(rows, 1):
        yield row
        size += len(str(row.fields))
        if count == _ROWS_SAMPLED or size > _CHARACTERS_SAMPLED:
            return
