"""Cutting delimited lines into records, where a quote may be stray or unclosed."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from evaluator.errors import InputError


class Records:
    """Yields each record's first line number and its cells. Set `width` once the header is known."""

    def __init__(self, path: Path, lines: Iterator[str], delimiter: str, first_line: int) -> None:
        self._path = path
        self._lines = lines
        self._delimiter = delimiter
        self._line = first_line
        self._returned: deque[str] = deque()  # lines that were read too early
        self._taken: list[str] = []  # the lines of the record in hand
        self._reader = self._strict(iter(self._take, ""))
        self.damage: str | None = None  # what had to be mended in the last record
        self.width = 0

    def __iter__(self) -> "Records":
        return self

    def __next__(self) -> tuple[int, list[str]]:
        self._taken.clear()
        self.damage = None
        try:
            cells = next(self._reader)
            if len(self._taken) > 1 and self._unquoted_row():
                raise InputError(
                    f"{self._path}, line {self._line}: a quote is not closed on its line, so it may join rows or be "
                    "text. Put each cell that has a quote in quotes, with its own doubled, or save it as JSONL."
                )
        except csv.Error as error:
            self._reader = self._strict(iter(self._take, ""))
            if not (cells := self._unquoted_row() or self._mended()):
                raise InputError(
                    f"{self._path}, line {self._line}: not valid CSV ({error}). Check its quotes."
                ) from None
        line = self._line
        self._line = self._line + len(self._taken)
        return line, cells

    def _unquoted_row(self) -> list[str]:
        """Reads a line of a TSV that has no quoting, as its lines are each a whole row."""
        if self._delimiter != "\t" or not all(
            self._is_whole_row(line) for line in self._taken if line.strip()
        ):
            return []
        self._keep_only(1)
        return self._taken[0].rstrip("\r\n").split("\t")

    def _mended(self) -> list[str]:
        """Returns the record's cells if exactly one way to fix its quotes gives a whole row and swallows none."""
        text = "".join(self._taken)
        count = len(self._taken)
        mark = re.escape(self._delimiter)
        fixes = {
            "a closing quote seems to be missing before the next cell": re.sub(
                rf'((?:\A|{mark}) *"(?:[^"]|"")*+)(?<={mark})"(?!{mark}|\r?\n|\Z)',
                lambda found: f'{found[1][:-1]}"{self._delimiter}"',
                text,
                count=1,
            ),
            "a quote inside a cell is not doubled": re.sub(
                rf'((?:\A|(?<={mark})) *")(.*?)(?="(?:{mark}|\r?\n|\Z)|\Z)',
                lambda found: found[1] + re.sub('""?', '""', found[2]),
                text,
                flags=re.DOTALL,
            ),
        }
        readings = []
        for finding, fixed in fixes.items():
            cells = self._first_record(chain([fixed], iter(self._take, ""))) if fixed != text else []
            swallows = len(self._taken) > 1 and self._is_whole_row(self._taken[0])
            if len(cells) == self.width and not swallows:
                readings.append((finding, cells, len(self._taken)))
            self._keep_only(count)
        if len(readings) != 1:
            return []
        [(finding, cells, count)] = readings
        while len(self._taken) < count:
            self._take()
        self.damage = finding
        return cells

    def _first_record(self, lines: Iterable[str]) -> list[str]:
        try:
            return next(self._strict(lines))
        except csv.Error:
            return []

    def _is_whole_row(self, line: str) -> bool:
        return line.count(self._delimiter) == self.width - 1 > 0

    def _strict(self, lines: Iterable[str]) -> Iterator[list[str]]:
        return csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True, strict=True)

    def _take(self) -> str:
        if line := self._returned.popleft() if self._returned else next(self._lines, ""):
            self._taken.append(line)
        return line

    def _keep_only(self, count: int) -> None:
        self._returned.extendleft(reversed(self._taken[count:]))
        del self._taken[count:]
        self._reader = self._strict(iter(self._take, ""))  # The old one may have met the end of the file.
