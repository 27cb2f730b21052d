"""Finding fields in a file's first rows, by their names and by what they hold."""

import re
from collections.abc import Callable, Iterator, Sequence
from statistics import mean, median
from typing import Any

from evaluator.data.formats.row import Row
from evaluator.data.rows import fields, names
from evaluator.data.rows.cells import unpacked
from evaluator.data.rows.field_paths import MISSING, value_at
from evaluator.scoring.judging.references import marked_answer
from evaluator.util.chats import content_text, last_reply

_IS_A_REPLY = re.compile(r"[A-Za-z]{2,} [A-Za-z]{2,}|\\boxed|####|[一-鿿]{4}")
_IS_A_VERDICT = re.compile(r"\s*(?:true|false|(?:in)?correct|right|wrong)[.\s]*", re.IGNORECASE)
# characters
_LONGEST_ANSWER = 200
_ENDING = 50
_DEEPEST = 3
_VERDICTS = {
    **dict.fromkeys(("1", "1.0", "true", "yes", "correct", "right", "c"), True),
    **dict.fromkeys(("0", "0.0", "-1", "-1.0", "false", "no", "incorrect", "wrong", "i"), False),
}


def verdict_of(value: Any) -> bool | None:
    return _VERDICTS.get(str(value).strip().rstrip(".").lower())


class Sample:
    """A nested field goes by its path, and counts only where none at the top fits."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows
        self._top = list(dict.fromkeys(name for row in rows for name in row.fields))
        self._nested = list(dict.fromkeys(path for row in rows for path in _nested_paths(row.fields)))

    def without(self, taken: Callable[[str], bool]) -> "Sample":
        left = Sample(self.rows)
        left._top, left._nested = (
            [name for name in each if not taken(name)] for each in (self._top, self._nested)
        )
        return left

    def references(self, fits: Callable[[str], bool]) -> fields.Names:
        """Returns in groups those that are short, and those that end in a marked answer."""
        inner = [path for path in self._nested if fits(_leaf(path)) and "*" not in path]
        inner = [path for path in inner if not names.is_output(path) or names.is_gold(_leaf(path))]
        groups = []
        for found in (list(filter(fits, self._top)), inner):
            found = [name for name in found if self.holds_answers(name)]
            groups += [[name for name in found if self._is_short(name) == short] for short in (True, False)]
        return tuple(tuple(map(fields.plain_name, group)) for group in groups if group)

    def holds_answers(self, name: str) -> bool:
        values = [value for value in self._values(name) if value is not None]
        if values and all(isinstance(value, bool | dict) for value in values):
            return False
        return self._is_short(name) or self._most(name, lambda text: marked_answer(text) is not None)

    def questions(self, fits: Callable[[str], bool]) -> fields.Names:
        """Returns those that hold a text, and not the same in each row."""
        groups = []
        for found in (filter(fits, self._top), (path for path in self._nested if fits(_leaf(path)))):
            distinct = {name: set(map(repr, self._values(name))) for name in found if "*" not in name}
            asking = [
                name
                for name, values in distinct.items()
                if len(values) >= min(2, len(self.rows))
                and (fields.is_chat(self._values(name)[0]) or self._most(name, lambda text: " " in text))
            ]
            if asking:
                groups.append(tuple(map(fields.plain_name, asking)))
        return tuple(groups)

    def outputs(self) -> tuple[list[str], list[str]]:
        """Returns the fields that could be the model's output, the likeliest first, and those that are passed over."""
        named = list(filter(names.is_output, self._top))
        found = [name for name in named if any(self._texts(name))] or [
            path for path in self._nested if names.is_output(path) and any(self._texts(path))
        ]
        found.sort(key=lambda name: (names.is_extraction(name), len(names.words(name)), self._length(name)))
        best = [name for name in found if not any(self._is_derived(name, other, found) for other in found)]
        best = best or found or named[:1]
        if len(best) == 1 and names.is_extraction(best[0]) and not self.is_reply(best[0]):
            best = self._sources_of(best[0])
        return best, [name for name in named if name not in best]

    def is_reply(self, name: str) -> bool:
        """Returns whether a field holds whole replies, and not only bare answers."""
        return self._most(name, _IS_A_REPLY.search)

    def _sources_of(self, answer: str) -> list[str]:
        """Returns the texts that a bare answer was taken from, or the answer with those that it may be from."""
        texts = [name for name in self._top if name != answer and self._may_be_source(name)]
        sources = [name for name in texts if self.is_extracted(answer, name)]
        if sources and not names.is_written(answer):
            return sources
        return [
            answer,
            *(name for name in texts if not _may_be_reference(name) and self._ends_in(name, answer)),
        ]

    def _ends_in(self, text: str, answer: str) -> bool:
        pairs = self._pairs(answer, text)
        return bool(pairs) and mean(short[0] in long[0][-2 * _ENDING :] for short, long in pairs) > 0.5

    def is_extracted(self, short: str, text: str) -> bool:
        """Returns whether a field has the answer at the end of a text, also where that is not the reference."""
        others = [name for name in self._top if name not in (short, text) and _may_be_reference(name)]
        found: dict[bool, list[bool]] = {True: [], False: []}  # by whether the answer is the reference
        for answers, texts, *references in zip(*map(self._texts, (short, text, *others)), strict=True):
            known = {_squeezed(marked_answer(each) or each) for own in references for each in own}
            if answers and texts:
                answer = _squeezed(answers[0])
                ending = marked_answer(texts[0]) or texts[0][-_ENDING:]
                found[answer in known].append(answer in _squeezed(ending))
        return len(found[False]) > 1 and all(mean(each) > 2 / 3 for each in found.values() if each)

    def _may_be_source(self, name: str) -> bool:
        """Returns whether a field is a long text that no other part needs."""
        has_other = any(_may_be_reference(other) for other in self._top if other != name)
        is_needed = (
            names.is_gold(name) or names.is_problem(name) or names.is_prompt(name) or names.is_others(name)
        )
        return not is_needed and (has_other or not _may_be_reference(name)) and self.is_reply(name)

    def lone_text(self) -> list[str]:
        """Returns the long texts that have a name such as `text` or `answer`."""
        found = (name for name in (*self._top, *self._nested) if names.is_text(name.rpartition("*.")[2]))
        return [name for name in found if not names.is_others(name) and self.is_reply(name)]

    def differ(self, one: str, other: str) -> bool:
        return any(mine != theirs for mine, theirs in self._pairs(one, other))

    def verdict(self, output: str) -> str | None:
        """Returns the field that says whether this output is right. One may be about another output of the row."""
        own = names.own_words(output)
        others = (name for name in self._top if names.is_output(name) or "result" in names.words(name))
        foreign = {
            word for name in others if not names.is_verdict(name) for word in names.own_words(name)
        } - own
        named = list(filter(names.is_verdict, [*self._top, *self._nested])) or [
            name
            for name in filter(names.may_be_verdict, self._top)
            if self._most(name, _IS_A_VERDICT.fullmatch, 1)
        ]
        found = [
            name
            for name in named
            if not foreign & names.own_words(name)
            and self._most(name, lambda text: verdict_of(text) is not None, 1)
        ]
        return min(
            found,
            key=lambda name: (-len(own & names.own_words(name)), len(names.own_words(name))),
            default=None,
        )

    def paths(self, chosen: set[str]) -> list[str]:
        return [path for path in self._nested if fields.plain_name(path) in chosen]

    def _is_derived(self, name: str, other: str, order: list[str]) -> bool:
        """Returns whether a field is only the other's answer, a part of it or a copy of it."""
        if name == other or not (pairs := self._pairs(name, other)):
            return False
        is_later = order.index(name) > order.index(other)
        if all(mine == theirs for mine, theirs in pairs):
            return is_later
        own = names.own_words(name)
        others = names.own_words(other)
        if own - others and others - own:  # as base_output and tuned_output
            return False
        inside = mean(all(any(text in each for each in theirs) for text in mine) for mine, theirs in pairs)
        is_extraction = names.is_extraction(name)
        if not self.is_reply(other):
            return not self.is_reply(name) and is_extraction and not names.is_extraction(other)
        if is_extraction and (not self.is_reply(name) or 4 * self._length(name) < self._length(other)):
            return True
        if not self.is_reply(name):
            describes_it = names.words(name)[-1] in own and not others  # as response_latency
            return describes_it or inside > (0.9 if own else 0.5)
        ends_alike = all(
            len(mine) == len(theirs)
            and all(a.endswith(b) or b.endswith(a) for a, b in zip(mine, theirs, strict=True))
            for mine, theirs in pairs
        )
        return is_later if ends_alike else inside == 1

    def _pairs(self, one: str, other: str) -> list[tuple[list[str], list[str]]]:
        """Returns both fields' texts, without spaces and case, in the rows that have both."""
        mine, theirs = ([list(map(_squeezed, texts)) for texts in self._texts(name)] for name in (one, other))
        return [pair for pair in zip(mine, theirs, strict=True) if all(pair)]

    def _values(self, name: str) -> list[Any]:
        values = (row.fields[name] if name in row.fields else value_at(row.fields, name) for row in self.rows)
        return [None if value is MISSING else value for value in values]

    def _texts(self, name: str) -> list[list[str]]:
        return [list(_texts_in(unpacked(value))) for value in self._values(name)]

    def _length(self, name: str) -> float:
        return median([len(text) for texts in self._texts(name) for text in texts] or [0])

    def _is_short(self, name: str) -> bool:
        return self._length(name) <= _LONGEST_ANSWER

    def _most(self, name: str, fits: Callable[[str], object], share: float = 0.5) -> bool:
        found = [bool(fits(text)) for texts in self._texts(name) for text in texts]
        return bool(found) and mean(found) >= share


def _may_be_reference(name: str) -> bool:
    return (
        names.is_gold(name) or names.is_answer(name) or fields.is_among(name, fields.SOLUTION, fields.LABEL)
    )


def _squeezed(text: str) -> str:
    return "".join(text.split()).casefold().rstrip(".…").removesuffix(".0")


def _leaf(path: str) -> str:
    return path.rpartition(".")[2]


def _nested_paths(value: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for name, inner in value.items():
        path = f"{prefix}{name}"
        if prefix:
            yield path
        if isinstance(inner, list) and inner and isinstance(inner[0], dict) and not fields.is_chat(inner):
            path = f"{path}.*"
            inner = inner[0]
        if isinstance(inner, dict) and prefix.count(".") < _DEEPEST:
            yield from _nested_paths(inner, f"{path}.")


def _texts_in(value: Any) -> Iterator[str]:
    if fields.is_chat(value):
        value = last_reply(value)
    if isinstance(value, dict):
        value = content_text(value.get("content")) if "type" not in value else value.get("text")
    if isinstance(value, list):
        yield from (text for item in value for text in _texts_in(item))
    elif value is not None and str(value).strip():
        yield str(value)
