"""Streaming the objects of a JSON array, or of a file with one object after another."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

from evaluator.data.formats import limits
from evaluator.data.formats.headers import Columns
from evaluator.data.formats.row import Row
from evaluator.errors import InputError, listed

_CHUNK = 1 << 20
_DEEPEST_ROWS = 2
_TOO_DEEP = f"nested too deeply (the limit is {limits.NESTING} levels). Correct that line"
_LONE_BACKSLASH = "not valid JSON (a backslash starts no escape). Write each backslash twice."
_ESCAPE = re.compile(r'(\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4}))|\\')
# A byte-order mark in mid-file is what joining two files leaves.
_SPACE = re.compile(r"[\s\ufeff]*")


class SeveralLists(InputError):
    def __init__(self, path: Path, first: str, second: str) -> None:
        super().__init__(f"{path}: {first!r} and {second!r} both hold rows. Name one with data.rows_field.")
        self.first = first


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
        self._path = path
        self._file = file
        self._text = ""
        self._position = 0
        self.line = 1
        self._is_fixed = False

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
        line = self.line
        self._is_fixed = False
        fields, raw = self.value()
        if _is_too_deep(fields):
            self.line = line
            raise self.error(_TOO_DEEP)
        return Row(
            self._path,
            place or f"line {line}",
            fields,
            raw,
            damage=_LONE_BACKSLASH if self._is_fixed else None,
        )

    def items(self, closing: str) -> Iterator[int]:
        """Stops before each item of an open array or object, and yields its number."""
        count = 0
        while not self.accept(closing):
            if count and not self.accept(","):
                raise self.error("expected a comma or the closing bracket. Check that the file is whole")
            count += 1
            yield count

    def names(self) -> Iterator[str]:
        """Stops before each value of an open object, and yields its key."""
        for _ in self.items("}"):
            key, _ = self.value()
            if not (isinstance(key, str) and self.accept(":")):
                raise self.error("not valid JSON (expected a name and a colon). Correct that line")
            yield key

    def value(self) -> tuple[Any, str]:
        """Returns the next value, and its text."""
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._position)
            except json.JSONDecodeError as error:
                cut_off = error.msg.startswith("Unterminated") or error.pos > len(self._text) - 16
                if cut_off and self._read_more():
                    continue
                if "escape" in error.msg and self._double_backslashes(error.pos):
                    continue
                self.line += self._text.count("\n", self._position, error.pos)
                raise self.error(
                    f"not valid JSON ({error.msg.removesuffix(' at')}). Correct that line"
                ) from None
            except KeyError as error:
                raise self.error(f"the field {error} stands twice. Keep one") from None
            except RecursionError:
                raise self.error(_TOO_DEEP) from None
            is_cut_number = end > len(self._text) - 3 and self._text[end - 1].isdigit()
            if not (is_cut_number and self._read_more()):
                raw = self._text[self._position : end]
                self._move_to(end)
                return value, raw

    def error(self, message: str) -> InputError:
        return InputError(f"{self._path}, line {self.line}: {message}.")

    def _double_backslashes(self, position: int) -> bool:
        """Fixes the lone backslashes of the text at a position, and returns whether it had any."""
        start, end = self._text.rfind("\\", 0, position + 1), self._text.find('"', position)
        end = end + 1 if end >= 0 else start + 1
        found = self._text[start:end]
        fixed = _ESCAPE.sub(lambda escape: escape[1] or "\\\\", found)
        self._text = self._text[:start] + fixed + self._text[end:]
        self._is_fixed = True
        return fixed != found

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
            self._text = self._text[self._position :] + more
            self._position = 0
        return bool(more)


def json_rows(path: Path, file: TextIO, columns: Columns, header: dict[str, Any]) -> Iterator[Row]:
    """Yields the rows of a JSON file, and puts what stands beside them into `header`."""
    holds_rows = not columns.rows_field and _is_object_of_rows(_Scanner(path, file), columns)
    file.seek(0)
    keys = columns.rows_field.split(".") if columns.rows_field else None
    keys = keys or (None if holds_rows else _list_of_rows(_Scanner(path, file), columns, path))
    file.seek(0)
    scanner = _Scanner(path, file)
    if keys:
        yield from _rows_under(scanner, keys, header)
        if scanner.peek():
            raise scanner.error("text follows the object. Remove it, or data.rows_field")
        return
    if scanner.accept("{" if holds_rows else "["):
        yield from _rows_in_object(scanner, header) if holds_rows else _rows_in_array(scanner)
        if scanner.peek():
            raise scanner.error(f"text follows the {'object' if holds_rows else 'array'}. Remove it")
    while scanner.peek():
        yield scanner.row()


def json_object(path: Path, file: TextIO, place: str) -> Row:
    return _Scanner(path, file).row(place)


def _is_object_of_rows(scanner: _Scanner, columns: Columns) -> bool:
    """Returns whether a file is one object with numbered rows, as OpenCompass writes, or an Inspect log."""
    seen = set()
    with suppress(InputError):  # Reading it as rows names the fault.
        if scanner.accept("{"):
            for key in scanner.names():
                seen.add(key)
                if seen >= {"eval", "samples"} or (
                    len(seen) == 1 and key.isdecimal() and scanner.peek() == "{"
                ):
                    return True
                if columns.is_known(key):
                    break
                scanner.value()
    return False


def _list_of_rows(scanner: _Scanner, columns: Columns, path: Path) -> list[str] | None:
    """Returns the keys of the rows, if a file is one object that is no row itself, as in {"results": [...]}."""
    found: dict[tuple[str, ...], int] = {}  # for each list of objects, how many known fields its first has
    own = 0

    def look_into(*keys: str) -> Iterator[bool]:
        if scanner.accept("{"):
            for key in scanner.names():
                if scanner.peek() == "{" and len(keys) < _DEEPEST_ROWS:
                    list(look_into(*keys, key))
                elif not scanner.accept("["):
                    # A count such as correct_answers is no answer.
                    if str(scanner.value()[0]).isdecimal() and key.endswith("s"):
                        continue
                else:
                    for count in scanner.items("]"):
                        item = scanner.value()[0]
                        if count == 1 and isinstance(item, dict) and len(item) > 1 and "role" not in item:
                            found[*keys, key] = sum(map(columns.is_known, item))
                    continue
                yield columns.is_known(key)

    with suppress(InputError):  # Reading it names the fault.
        own = sum(look_into())
        if scanner.peek() or own > 1:
            return None
    known = [keys for keys, count in found.items() if count > 1]
    lists = [keys for keys in known if len(keys) == 1] or ([] if own else known or list(found))
    if len(lists) > 1:
        raise SeveralLists(path, *map(".".join, lists[:2]))
    return list(lists[0]) if lists else None


def _rows_under(scanner: _Scanner, keys: list[str], header: dict[str, Any]) -> Iterator[Row]:
    if not keys and scanner.accept("["):
        yield from _rows_in_array(scanner)
        return
    seen = []
    if keys and scanner.accept("{"):
        for key in scanner.names():
            seen.append(key)
            if key == keys[0]:
                yield from _rows_under(scanner, keys[1:], header)
            else:
                header[key] = scanner.value()[0]
    if not keys or keys[0] not in seen:
        raise scanner.error(
            f"data.rows_field names no list. Correct it. Keys found: {listed(seen) or 'none'}"
        )


def _rows_in_array(scanner: _Scanner) -> Iterator[Row]:
    return (scanner.row(f"item {count}") for count in scanner.items("]"))


def _rows_in_object(scanner: _Scanner, header: dict[str, Any]) -> Iterator[Row]:
    for key in scanner.names():
        if key == "samples" and scanner.accept("["):
            yield from _rows_in_array(scanner)
        elif key.isdecimal():
            row = scanner.row(f"item {key!r}")
            row.fields.setdefault("idx", key)
            yield row
        else:
            header[key] = scanner.value()[0]
