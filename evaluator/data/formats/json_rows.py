"""Streaming the objects of a JSON array, or of a file with one object after another."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from evaluator.data.formats import limits
from evaluator.data.formats.row import Row
from evaluator.errors import InputError

_CHUNK = 1 << 20
_TOO_DEEP = f"nested too deeply (the limit is {limits.NESTING} levels). Correct that line"
# A byte-order mark in mid-file is what joining two files leaves.
_SPACE = re.compile(r"[\s\ufeff]*")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        names = [name for name, _ in pairs]
        raise KeyError(next(name for name in names if names.count(name) > 1))
    return fields


# Numbers stay as they were spelt: a float would round a long answer.
_DECODER = json.JSONDecoder(
    parse_int=str, parse_float=str, parse_constant=lambda _: None, object_pairs_hook=_without_repeats
)


def _is_too_deep(fields: dict[str, Any]) -> bool:
    level: list[Any] = [fields]
    for _ in range(limits.NESTING):
        level = [
            inner
            for outer in level
            for inner in (outer.values() if isinstance(outer, dict) else outer)
            if isinstance(inner, (dict, list))
        ]
        if not level:
            return False
    return True


class _Scanner:
    def __init__(self, path: Path, file: TextIO) -> None:
        self._path, self._file = path, file
        self._text, self._position = "", 0
        self.line = 1

    def peek(self) -> str:
        """Returns the next character that is not a space, or "" at the end."""
        while True:
            space = _SPACE.match(self._text, self._position)
            assert space is not None
            self._move_to(space.end())
            if self._position < len(self._text) or not self._read_more():
                return self._text[self._position : self._position + 1]

    def accept(self, character: str) -> bool:
        found = self.peek() == character
        self._position += found
        return found

    def row(self, place: str | None = None) -> Row:
        if self.peek() != "{":
            raise self.error("expected a JSON object, one for each row. Check that the file is whole")
        while True:
            try:
                fields, end = _DECODER.raw_decode(self._text, self._position)
            except json.JSONDecodeError as error:
                cut_off = error.msg.startswith("Unterminated") or error.pos > len(self._text) - 16
                if cut_off and self._read_more():
                    continue
                self.line += self._text.count("\n", self._position, error.pos)
                hint = "Write each backslash twice" if "escape" in error.msg else "Correct that line"
                raise self.error(f"not valid JSON ({error.msg.removesuffix(' at')}). {hint}") from None
            except KeyError as error:
                raise self.error(f"the field {error} stands twice. Keep one") from None
            except RecursionError:
                raise self.error(_TOO_DEEP) from None
            if _is_too_deep(fields):
                raise self.error(_TOO_DEEP)
            raw, line = self._text[self._position : end], self.line
            self._move_to(end)
            return Row(self._path, place or f"line {line}", fields, raw)

    def error(self, message: str) -> InputError:
        return InputError(f"{self._path}, line {self.line}: {message}.")

    def _move_to(self, position: int) -> None:
        self.line += self._text.count("\n", self._position, position)
        self._position = position

    def _read_more(self) -> bool:
        pending = len(self._text) - self._position
        if pending >= limits.ROW_CHARACTERS:
            raise self.error(
                f"a row is over the limit of {limits.ROW_CHARACTERS >> 20} MB. Write one object for each row"
            )
        more = self._file.read(max(_CHUNK, pending))
        if more:
            self._text, self._position = self._text[self._position :] + more, 0
        return bool(more)


def json_rows(path: Path, file: TextIO) -> Iterator[Row]:
    scanner = _Scanner(path, file)
    if scanner.accept("["):
        count = 0
        while not scanner.accept("]"):
            if count and not scanner.accept(","):
                raise scanner.error("expected a comma or the closing bracket. Check that the file is whole")
            count += 1
            yield scanner.row(f"item {count}")
        if scanner.peek():
            raise scanner.error("text follows the array. Remove it")
    while scanner.peek():
        yield scanner.row()
