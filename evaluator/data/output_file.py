"""Reading outputs that were generated elsewhere."""

import logging
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from evaluator.data import fields
from evaluator.data.fields import Names
from evaluator.data.formats.reading import read_rows
from evaluator.data.formats.row import Row
from evaluator.data.problem_file import RowIds
from evaluator.data.problems import Problem
from evaluator.data.references import reference_of
from evaluator.errors import InputError, shorten
from evaluator.lost_backslashes import swallowed_command

OUTPUT: Names = (
    (
        *("output", "outputs", "generated_text", "completion", "completions", "response", "responses"),
        *("generation", "generations", "model_output", "model_response", "prediction", "predictions"),
        "message_content",
    ),
)
INPUT_TOKENS: Names = (("input_tokens", "prompt_tokens"),)
OUTPUT_TOKENS: Names = (("output_tokens", "completion_tokens"),)
_SAMPLE: Names = (("sample", "sample_index"),)
_FINISH_REASON: Names = (("finish_reason",),)

T = TypeVar("T")
log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class ImportedOutput:
    problem: Problem  # whose text is empty if the file has none
    sample: int
    text: str
    input_tokens: int | None
    output_tokens: int | None
    finish_reason: str | None


class OutputFile:
    """The file can be read more than once, and warns of each oddity only the first time."""

    def __init__(
        self, path: Path, reference_field: str | None = None, output_field: str | None = None
    ) -> None:
        self.path = path
        self._reference_field, self._output_field = reference_field, output_field
        self._warned: set[str] = set()

    def __iter__(self) -> Iterator[tuple[Row, ImportedOutput]]:
        ids = RowIds()
        for row in _without_lm_eval_layout(read_rows(self.path, self._is_known)):
            problem = self._problem(row, ids)
            texts = self._texts(row)
            inputs = _counts(row, INPUT_TOKENS, len(texts), is_shared=True)
            outputs = _counts(row, OUTPUT_TOKENS, len(texts), is_shared=False)
            numbered = self._optional("sample", _counts, row, _SAMPLE, 1, False) if len(texts) == 1 else None
            reason = row.fields.get(fields.find_field(row, _FINISH_REASON) or "")
            known_reason = reason if len(texts) == 1 and reason in ("eos", "stop", "length") else None
            for index, text in enumerate(texts):
                sample = (numbered[0] or 0) if numbered else index
                yield row, ImportedOutput(problem, sample, text, inputs[index], outputs[index], known_reason)

    def _is_known(self, name: str) -> bool:
        is_named = name.strip() in (self._reference_field, self._output_field)
        return is_named or fields.is_among(name, fields.ROW_ID, fields.PROBLEM, fields.REFERENCE, OUTPUT)

    def _problem(self, row: Row, ids: RowIds) -> Problem:
        name = self._field(row, self._reference_field, fields.REFERENCE, "--reference-field")
        reference = reference_of(row, name)
        if not reference:
            raise row.error(f"the reference ({name!r}) is empty. Fill it in, or remove the row.")
        text = self._optional("problem", _text_field, row, fields.PROBLEM)
        return Problem(
            ids.of(row, fields.find_field(row, fields.ROW_ID), text or ""),
            text or "",
            reference,
            self._optional("subject", _text_field, row, fields.SUBJECT),
            self._optional("level", fields.level_of, row, fields.find_field(row, fields.LEVEL)),
        )

    def _texts(self, row: Row) -> list[str]:
        name = self._field(row, self._output_field, OUTPUT, "--output-field")
        value = row.fields[name]
        if value is None and row.sheet is not None:  # A worksheet has no empty text.
            value = ""
        # A list is several samples, unless it is the messages of one chat.
        entries = value if isinstance(value, list) and value and not fields.is_chat(value) else [value]
        texts = [_last_reply(entry) if fields.is_chat(entry) else entry for entry in entries]
        for text in texts:
            if isinstance(text, bool) or not isinstance(text, str | int | float):
                found = "null" if text is None else shorten(repr(text))
                raise row.error(
                    f'{name!r} holds {found}. Make it text ("" if there is none), or a list of texts.'
                )
            if "\b" in str(text) and (command := swallowed_command(str(text), is_prose=True)):
                self._warn("escape", str(row.error(f"the backslash of {command} was read as an escape.")))
        return [fields.storable(str(text)) for text in texts]

    def _field(self, row: Row, given: str | None, usual: Names, flag: str) -> str:
        if given is None:
            taken = {self._reference_field, self._output_field}
            free = Row(row.path, row.place, {k: v for k, v in row.fields.items() if k not in taken})
            return fields.require_field(free, usual, f"Name it with {flag}")
        return fields.named_field(row, given, flag)

    def _optional(self, column: str, read: Callable[..., T], *arguments: object) -> T | None:
        """A field that no verdict depends on is left null if it cannot be read."""
        try:
            return read(*arguments)
        except InputError as error:
            self._warn(column, f"{error} The {column} of such rows is left out.")
            return None

    def _warn(self, topic: str, message: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            log.warning("%s", message)


def _text_field(row: Row, names: Names) -> str | None:
    return fields.text_of(row, fields.find_field(row, names))


def _last_reply(messages: list[dict[str, Any]]) -> object:
    return next((m.get("content") for m in reversed(messages) if m["role"] == "assistant"), None)


def _counts(row: Row, names: Names, samples: int, is_shared: bool) -> list[int | None]:
    name = fields.find_field(row, names)
    value = None if name is None else row.fields[name]
    values = value if isinstance(value, list) else [value] * (samples if is_shared or value is None else 1)
    if len(values) != samples:
        raise row.error(
            f"{name!r} does not give one count for each of {samples} outputs. Make it such a list."
        )
    counts: list[int | None] = []
    for text in (str(count).strip() for count in values):
        found = re.fullmatch(r"([0-9]{1,12})(?:\.0)?|None|nan|", text)
        if found is None:
            raise row.error(f"{name!r} is {shorten(text)!r}. Make it a whole number, or leave it empty.")
        counts.append(int(found[1]) if found[1] else None)
    return counts


def _without_lm_eval_layout(rows: Iterator[Row]) -> Iterator[Row]:
    """lm-eval nests the problem in `doc`, and logs each response again for every filter."""
    first_filter = None
    for row in rows:
        logged = row.fields
        if not (isinstance(logged.get("doc"), dict) and isinstance(logged.get("resps"), list)):
            yield row
            continue
        first_filter = first_filter or logged.get("filter")
        if logged.get("filter") != first_filter:
            continue
        if len(logged["resps"]) != 1:
            raise row.error(
                "it has several requests, as a multiple-choice task does. Give a generation task."
            )
        described = {
            name: value
            for name, value in logged["doc"].items()
            if fields.is_among(name, fields.ROW_ID, fields.PROBLEM, fields.SUBJECT, fields.LEVEL)
        }
        yield Row(row.path, row.place, {**described, **logged, "output": logged["resps"][0]})
