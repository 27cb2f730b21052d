"""The outputs in one row of a file."""

import re
from collections.abc import Sequence
from contextlib import suppress
from math import isfinite
from typing import Any, NamedTuple

from evaluator.data.formats.row import Row
from evaluator.data.rows import fields, tools
from evaluator.data.rows.cells import unpacked
from evaluator.data.rows.finding import verdict_of
from evaluator.data.rows.problem_row import require_cell
from evaluator.data.rows.resolver import FieldResolver, placed
from evaluator.errors import InputError, shorten
from evaluator.scoring.extraction.run_on import without_echo
from evaluator.scoring.thinking import Thinking
from evaluator.util.chats import content_text, is_parts, last_reply, thought_of
from evaluator.util.lost_backslashes import restored

_FINISH_REASONS = {
    **{reason: reason for reason in ("eos", "stop", "length")},
    **dict.fromkeys(("max_tokens", "model_length", "max_output_tokens", "max_new_tokens"), "length"),
    **dict.fromkeys(("end_turn", "eos_token"), "eos"),
    "stop_sequence": "stop",
}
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
    verdict: bool | None = None  # the file's own
    saved_length: int = 0  # with any prompt that stood before it

    def whole(self, thinking: Thinking) -> str:
        return thinking.joined(self.thought, self.text, self.finish_reason)


class ModelStep(NamedTuple):
    model: str | None
    step: int | None


class OutputRow:
    def __init__(self, row: Row, resolver: FieldResolver) -> None:
        self.row = row
        self._fields = resolver
        self.is_plain = tools.is_plain(row)  # It is in no known tool's layout.

    def field(self, part: str) -> str | None:
        return self._fields.find(self.row, part)

    def value(self, part: str) -> Any:
        return self._fields.value(self.row, part)

    def number(self, part: str) -> int | None:
        return self._fields.optional(part, lambda: self._count(part, self.value(part)))

    def group(self) -> ModelStep:
        model = self._as_text("model")
        return ModelStep(model if isinstance(model, str) and model else None, self.number("step"))

    def any_step(self) -> int | None:
        """Returns a step that counts only if problems repeat under it, as it may describe the problem."""
        with suppress(InputError):
            return self._count("any_step", self.value("any_step"))
        return None

    def outputs(self, given_id: str) -> list[Output]:
        """Returns a row's outputs, without any prompt that is saved before them."""
        texts = (self.row.fields.get("prompt"), self._as_text("prompt"), self._as_text("problem"))
        prompt = next((text for text in texts if isinstance(text, str) and text.strip()), "")
        outputs = self._outputs(given_id)
        return [
            each._replace(
                text=without_echo(each.text, prompt),
                prompt=prompt,
                imported_score=score,
                saved_length=len(each.text),
            )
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

    def _outputs(self, given_id: str) -> list[Output]:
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
        require_cell(row, name, given_id)
        replies = self._replies(name)
        if self._is_beside_the_output(name, replies):
            return [Output(self._text(name, text, None), thought) for text, thought in replies]

        count = len(replies)
        outputs = []
        cached = self._cached_apart()
        for (text, thought), apart, reason, spent, made, verdict in zip(
            replies,
            self._for_each("thought", count),
            self._for_each("finish_reason", count),
            self._for_each("input_tokens", count, is_shared=True),
            self._for_each("output_tokens", count),
            self._for_each("verdict", count),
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
            outputs.append(
                Output(
                    text, thought and fields.storable(thought), reason, *counts, verdict=verdict_of(verdict)
                )
            )
        return outputs

    def _error_without_output(self) -> Any:
        """Returns the field named error, unless there is an output, beside which it may be a grader's remark."""
        error = self.row.fields.get("error")
        if not error or str(error).strip().lower() in (*_NO_VALUE, "false", "0") or self.value("output"):
            return None
        return None if self.value("finish_reason") else error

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
        if "output" not in self._fields.named:
            return False
        usual = placed(self.row, self.row.placed.get("output", "")) or self._fields.usual_output
        value = self.row.fields.get(usual or "")
        return (
            usual not in (None, name)
            and not isinstance(value, dict | None)
            and self._replies(str(usual)) != replies
        )

    def _cached_apart(self) -> int:
        """Returns the prompt's tokens that its count leaves out. Inspect's omits cached ones; evalscope's does not."""
        if not (cached := (self.number("cache_read_tokens") or 0) + (self.number("cache_write_tokens") or 0)):
            return 0
        counted = (self.number("input_tokens") or 0) + (self.number("output_tokens") or 0)
        return cached if counted + cached <= (self.number("total_tokens") or 0) else 0

    def _text(self, name: str, text: Any, finish_reason: str | None) -> str:
        # A reply that was cut off in its thought may hold no message at all.
        lacks_message = (
            isinstance(text, dict) and "output" in self.row.placed and "output" not in self._fields.named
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
        if value and part != "verdict":
            finding = f"{self.field(part)!r} does not give one value for each of {count} outputs, so it is left out."
            self._fields.warn(part, str(self.row.error(finding)))
        return [None] * count

    def _finish_reason(self, value: Any) -> str | None:
        text = str(value).strip()
        if (reason := _FINISH_REASONS.get(text.lower())) is None and text.lower() not in _NO_VALUE:
            finding = f"the finish reason {shorten(text)!r} is not stop, eos or length, so it is left out."
            self._fields.warn("unknown finish_reason", str(self.row.error(finding)))
        return reason

    def _count(self, part: str, value: Any) -> int | None:
        if value is None or (text := str(value).strip()).lower() in _NO_VALUE:
            return None
        if (found := _COUNT.fullmatch(text)) is None:
            raise self.row.error(
                f"{self.field(part)!r} is {shorten(text)!r}. Make it a whole number, or leave it empty."
            )
        return int(found[1])
