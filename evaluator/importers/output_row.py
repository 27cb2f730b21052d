"""The outputs in one row of a file, and what the row says of their problem."""

import re
from collections.abc import Sequence
from contextlib import suppress
from math import isfinite
from typing import Any, NamedTuple

from evaluator.contract.schema import FileLayout
from evaluator.data import fields
from evaluator.data.cells import unpacked
from evaluator.data.field_paths import MISSING, value_at
from evaluator.data.formats.row import Row
from evaluator.data.problems.choices import find_choices
from evaluator.data.problems.problem_parts import BODY, unsure_parts, with_parts
from evaluator.data.problems.references import damage_to_reference, may_have_decimal_comma, reference_of
from evaluator.data.resolver import FieldResolver
from evaluator.errors import InputError, shorten
from evaluator.importers.groups import Group
from evaluator.importers.layouts import FINISH_REASONS, is_plain, layout_of
from evaluator.importers.rivals import require_one_output
from evaluator.scoring.extraction.run_on import without_echo
from evaluator.util.chats import content_text, is_parts, last_reply, thought_of
from evaluator.util.lost_backslashes import restored

_DESCRIBING = (fields.ROW_ID, fields.PROBLEM, fields.SUBJECT, fields.LEVEL, BODY, (("options", "choices"),))
_NUMBERED_ANSWER = re.compile(r"answer_?[0-9]")  # Beside outputs, these are a model's answers and no options.
_NO_VALUE = ("", "none", "null", "nan", "na", "n/a", "unknown")
_FAILURES = ("error", "abort")
_COUNT = re.compile(r"([0-9]{1,12})(?:\.0)?")
_COUNTS_IN_A_CELL = re.compile(r"\[([0-9, ]*)\]")


class Output(NamedTuple):
    text: str
    thought: str | None = None
    finish_reason: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    prompt: str = ""  # as the model got it, where the file has that
    imported_score: float | None = None


class OutputRow:
    """One row of an output file. A tool's layout places some parts, and the resolver finds the rest."""

    def __init__(self, row: Row, resolver: FieldResolver) -> None:
        self.row, self._fields = row, resolver
        self._layout = layout = layout_of(row.fields)
        self.is_plain = is_plain(layout)  # It is in no known tool's layout.
        self.reference_field: str | None = None
        fields.unnest_question(row)
        if layout.described_in and isinstance(inner := value_at(row.fields, layout.described_in), dict):
            row.fields = {k: v for k, v in inner.items() if fields.is_among(k, *_DESCRIBING)} | row.fields
        self._free = row
        if taken := [names[0] for names in resolver.named.values()]:
            self._free = Row(row.path, row.place, {k: v for k, v in row.fields.items() if k not in taken})

    def field(self, part: str) -> str | None:
        if part in self._fields.named:
            return self._fields.find(self.row, part)
        return self._placed(part) or (
            None if self._layout.parts.get(part) == "" else self._fields.find(self.row, part)
        )

    def value(self, part: str) -> Any:
        return None if (name := self.field(part)) is None else self.row.fields[name]

    def text(self, part: str) -> str | None:
        return fields.text_of(self.row, self.field(part))

    def number(self, part: str) -> int | None:
        return self._fields.optional(part, lambda: self._count(part, self.value(part)))

    def group(self, *, by_any_step: bool = False) -> Group:
        """Returns its model and its training step."""
        model, step = self._as_text("model"), self.number("step")
        if step is None and by_any_step:
            with suppress(InputError):
                step = self._count("any_step", self.value("any_step"))
        return Group(model if isinstance(model, str) and model else None, step)

    def asked(self, part: str) -> str:
        """Returns a problem's or a prompt's text. Of a chat, that is the user's last message."""
        if not fields.is_chat(messages := unpacked(self.value(part))):
            return self.text(part) or ""
        asked = [content_text(each.get("content")) for each in messages if each["role"] == "user"]
        return fields.storable(str(asked[-1] or "")).strip() if asked else ""

    def whole_problem(self, question: str, reference: str, choice_answer: str | None) -> tuple[str, str]:
        """Returns the text and the reference as a problem file gives them, with the body and the options."""
        row = self._free
        if answers := fields.matching(tuple(row.fields), _NUMBERED_ANSWER):
            row = Row(row.path, row.place, {k: v for k, v in row.fields.items() if k not in answers})
        choices = find_choices(row, reference, choice_answer, "With --set, set data.choice_answer")
        bodies = (row.fields[name] for name in fields.names_among(tuple(row.fields), BODY))
        body = next((fields.storable(each).strip() for each in bodies if isinstance(each, str)), "")
        return question and with_parts(body, question, choices), choices.reference if choices else reference

    def setting(self, asked: str) -> str:
        """Returns what else the model was told, which may set apart two problems that ask the same."""
        found = self._free.fields
        told = [found[name] for name in unsure_parts(self._free, asked)] + [found.get("instruction")]
        with suppress(InputError):
            if fields.is_chat(messages := unpacked(self.value("problem") or self.value("prompt"))):
                told += [each.get("content") for each in messages if each["role"] in ("system", "user")][:-1]
        return repr([each for each in told if each])

    def reference(self, layout: FileLayout) -> str:
        row, name = self.row, self.field("reference") or self._fields.other_reference_field(self.row)
        solution = None if name else self.field("solution")
        if label := self._fields.label_field(row, name or solution):
            name, solution = label, None
        if not (source := name or solution):
            raise row.error(
                "no reference field. Name it with --reference-field, or give the problems with --problems FILE. "
                + fields.fields_found(row.fields)
            )
        self._require_cell(source)
        self.reference_field = source
        if not (
            reference := reference_of(
                row, source, is_solution=solution is not None, answer_list=layout.answer_list
            )
        ):
            fault = "has no box and no ####" if solution else "is empty"
            raise row.fault(
                "no_answer", f"the reference ({source!r}) {fault}. Fill it in, or remove the row."
            )
        # Scoring restores a lost backslash.
        is_restored = fields.lost_backslash(source, row.fields[source], is_prose=False) and not solution
        if not is_restored and (damage := damage_to_reference(row, source, is_solution=solution is not None)):
            if layout.bad_rows != "keep":
                raise row.fault("damaged", damage)
            self._fields.warn("reference", f"{row.error(damage)} Such references are taken as they are.")
        elif may_have_decimal_comma(reference):
            finding = (
                f"the reference {reference} is read as a list, unless the answer has a point in its place."
            )
            self._fields.warn("comma", str(row.error(finding)))
        return reference

    def outputs(self) -> list[Output]:
        """A prompt that is saved before an output is taken off it."""
        texts = (self.row.fields.get("prompt"), self._as_text("prompt"), self._as_text("problem"))
        prompt = next((text for text in texts if isinstance(text, str) and text.strip()), "")
        outputs = self._outputs()
        return [
            each._replace(text=without_echo(each.text, prompt), prompt=prompt, imported_score=score)
            for each, score in zip(outputs, self._scores(len(outputs)), strict=True)
        ]

    def _scores(self, count: int) -> Sequence[float | None]:
        """Returns a number for each output, from the field that the user named."""
        if "score" not in self._fields.named:
            return [None] * count
        value = self.value("score")
        items = value if isinstance(value, list) else str(value).strip("[] \n").replace(",", " ").split()
        with suppress(ValueError):
            scores = [float(str(fields.only_item(item))) for item in items]
            if len(scores) == count and all(map(isfinite, scores)):
                return scores
        raise self.row.fault(
            "unreadable",
            f"{self.field('score')!r} is {shorten(str(value))!r}. Give one number for each of {count} outputs.",
        )

    def _as_text(self, part: str) -> Any:
        with suppress(InputError):
            return self.value(part)

    def _outputs(self) -> list[Output]:
        row = self.row
        if error := self.value("error") or self._error_without_output():
            raise row.fault("failed", f"the request failed ({shorten(str(error), 120)}). Send it again.")
        if self.value("second_request") is not None:
            raise row.error(
                "it has several requests, as a multiple-choice task does. Give a generation task."
            )
        if (name := self.field("output")) is None:
            raise row.error(
                f"no output field. Name it with --output-field. {fields.fields_found(row.fields)}"
            )
        self._require_cell(name)
        replies = self._replies(name)
        if self.is_plain and "output" not in self._fields.named:
            require_one_output(self._free, name, [str(each) for reply in replies for each in reply if each])
        if self._is_beside_the_output(name, replies):
            return [Output(self._text(name, text, None), thought) for text, thought in replies]

        count, outputs, cached = len(replies), [], self._cached_apart()
        for (text, thought), apart, reason, spent, made in zip(
            replies,
            self._for_each("thought", count),
            self._for_each("finish_reason", count),
            self._for_each("input_tokens", count, is_shared=True),
            self._for_each("output_tokens", count),
            strict=True,
        ):
            thought = thought or (apart if isinstance(apart, str) and apart.strip() else None)
            if not text and str(reason).lower() in _FAILURES:
                raise row.fault("failed", f"the request failed (it ended by {reason!r}). Send it again.")
            reason = self._finish_reason(reason)
            text = self._text(name, "" if text is None and thought else text, reason)
            made = self._count("output_tokens", made)
            # Treat 0 tokens as unknown.
            counts = (
                (self._count("input_tokens", spent) or 0) + cached or None,
                made if made or not (text or thought) else None,
            )
            outputs.append(Output(text, thought and fields.storable(thought), reason, *counts))
        return outputs

    def _error_without_output(self) -> Any:
        """Returns the field named error, unless there is an output, beside which it may be a grader's remark."""
        error = self.row.fields.get("error")
        if not error or str(error).strip().lower() in (*_NO_VALUE, "false", "0") or self.value("output"):
            return None
        return None if self.value("finish_reason") else error

    def _placed(self, part: str) -> str | None:
        """Returns the first of the layout's paths for a part that has a value."""
        paths = self._layout.parts.get(part)
        for path in paths.split() if paths else ():
            if "{" in path:
                path = re.sub(
                    r"\{(.*)\}",
                    lambda inner: str(fields.only_item(value_at(self.row.fields, inner[1]))),
                    path,
                )
            if (value := value_at(self.row.fields, path)) is not MISSING and value is not None:
                self.row.fields[path] = value
                return path
        return None

    def _replies(self, name: str) -> list[tuple[Any, str | None]]:
        """Returns each sample's text and thought. A list is several samples, unless it is one chat or message."""
        value = self.row.fields[name]
        if self.row.sheet is not None:
            value = "" if value is None else unpacked(value)  # A worksheet has no empty text.
        if isinstance(value, str):
            return [(value, None)]
        is_one = not isinstance(value, list) or not value or (is_parts(value) and "*" not in name)
        replies = []
        for entry in [value] if is_one else value:
            if entry and is_parts(entry):
                is_content = all("type" in part and "role" not in part for part in entry)
                entry = (
                    {"content": entry}
                    if is_content
                    else last_reply(entry)
                    if fields.is_chat(entry)
                    else entry
                )
            is_message = isinstance(entry, dict) and (not entry or "content" in entry or "role" in entry)
            replies.append(
                (content_text(entry.get("content")), thought_of(entry)) if is_message else (entry, None)
            )
        return replies

    def _is_beside_the_output(self, name: str, replies: list[tuple[Any, str | None]]) -> bool:
        """Returns whether the user named another text than the one that the row's counts are of."""
        with suppress(InputError):
            usual = (
                self._placed("output") or self._fields.find_usual(self.row, "output")
                if "output" in self._fields.named
                else None
            )
            if usual is not None and usual != name and not isinstance(self.row.fields[usual], dict):
                return self._replies(usual) != replies
        return False

    def _cached_apart(self) -> int:
        """Returns the prompt's tokens that its count leaves out. Inspect's omits cached ones; evalscope's does not."""
        if not (cached := (self.number("cache_read_tokens") or 0) + (self.number("cache_write_tokens") or 0)):
            return 0
        counted = (self.number("input_tokens") or 0) + (self.number("output_tokens") or 0)
        return cached if counted + cached <= (self.number("total_tokens") or 0) else 0

    def _text(self, name: str, text: Any, finish_reason: str | None) -> str:
        # A reply that was cut off in its thought may hold no message at all.
        lacks_message = (
            isinstance(text, dict) and "output" in self._layout.parts and "output" not in self._fields.named
        )
        if (text is None or lacks_message) and finish_reason == "length":
            return ""
        if isinstance(text, bool) or not isinstance(text, str | int | float):
            found = "null" if text is None else shorten(repr(text))
            inner = f" {fields.fields_found({name: text})}" if text and isinstance(text, dict | list) else ""
            raise self.row.fault(
                "unreadable",
                f'{name!r} holds {found}. Make it text ("" if there is none), or a list of texts.{inner}',
            )
        text = fields.storable(str(text))
        return (
            restored(text) if "\b" in text or "\f" in text else text
        )  # Its backslashes were saved as escapes.

    def _for_each(self, part: str, count: int, *, is_shared: bool = False) -> list[Any]:
        if (value := self.value(part)) is None:
            return [None] * count
        if self.row.sheet is not None and isinstance(value, str):
            numbers = _COUNTS_IN_A_CELL.fullmatch(value.strip())
            value = numbers[1].replace(",", " ").split() if numbers else unpacked(value)
        values = value if isinstance(value, list) else [value] * (count if is_shared else 1)
        if len(values) == count:
            return values
        if value:
            finding = f"{self.field(part)!r} does not give one value for each of {count} outputs, so it is left out."
            self._fields.warn(part, str(self.row.error(finding)))
        return [None] * count

    def _finish_reason(self, value: Any) -> str | None:
        text = str(value).strip()
        if (reason := FINISH_REASONS.get(text.lower())) is None and text.lower() not in _NO_VALUE:
            finding = f"the finish reason {shorten(text)!r} is not stop, eos or length, so it is left out."
            self._fields.warn("unknown finish_reason", str(self.row.error(finding)))
        return reason

    def _count(self, part: str, value: Any) -> int | None:
        if (text := str(value).strip()).lower() in _NO_VALUE:
            return None
        if (found := _COUNT.fullmatch(text)) is None:
            raise self.row.error(
                f"{self.field(part)!r} is {shorten(text)!r}. Make it a whole number, or leave it empty."
            )
        return int(found[1])

    def _require_cell(self, name: str) -> None:
        if self.row.ends_before(name):
            which = f"row {given}" if (given := self.text("id")) else "the row"
            raise self.row.fault(
                "cut_off", f"{which} is cut off before {name!r}. Copy the file again, or fix the row."
            )
