"""The problem in one row, whether the file is one of problems or of outputs."""

import re
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from evaluator.data.formats import limits
from evaluator.data.formats.row import Row, RowFault
from evaluator.data.problems.problem import Problem
from evaluator.data.rows import fields
from evaluator.data.rows.cells import unpacked
from evaluator.data.rows.choices import find_choices
from evaluator.data.rows.problem_parts import (
    BODY,
    joined,
    message_text,
    unsure_parts,
    whole_problem,
    with_parts,
)
from evaluator.data.rows.references import damage_to_reference, reference_of
from evaluator.data.rows.resolver import FieldResolver
from evaluator.errors import InputError, shorten
from evaluator.scoring.judging.judge import verify
from evaluator.scoring.judging.references import marked_answer
from evaluator.util.chats import content_text
from evaluator.util.hashing import text_sha256

_NUMBERED_ANSWER = re.compile(r"answer_?[0-9]")  # Beside outputs, these are a model's answers and no options.
_FLOAT_ID = re.compile(r"(-?[0-9]+)\.0")
_MADE_ID_LENGTH = 12


class ProblemRow(NamedTuple):
    problem: Problem  # as far as it can be read. Its id is the row's own, or "".
    question: str  # its text without the system message and the options
    fault: RowFault | None


class ProblemReader:
    """Without `with_parts`, only the usual fields are read, as a manifest may ask."""

    def __init__(
        self, resolver: FieldResolver, *, with_solutions: bool = False, with_parts: bool = True
    ) -> None:
        self._fields = resolver
        self._given = resolver.given
        self._with_solutions = with_solutions
        self._with_parts = with_parts
        self.has_parts = False  # Some row was read from more than its usual fields.

    def read(self, row: Row) -> ProblemRow:
        given_id = ""
        text = ""
        question = ""
        reference = ""
        solution = None
        try:
            given_id = self._fields.text(row, "id") or ""
            source, is_solution = self.reference_field(row)
            if source:
                require_cell(row, source, given_id)
                reference = reference_of(
                    row, source, is_solution=is_solution, answer_list=self._given.answer_list
                )
            text, question, reference = self._content(row, reference)
            fault = self._fault(row, text, reference, source, is_solution)
            if self._with_solutions and (worked := self._fields.find(row, "solution") or source):
                is_list = self._given.answer_list and isinstance(row.fields[worked], list)
                solution = None if is_list else fields.text_of(row, worked)
            subject = self._fields.optional("subject", lambda: self._fields.text(row, "subject"))
            level = self._fields.optional(
                "level", lambda: fields.level_of(row, self._fields.find(row, "level"))
            )
        except RowFault as error:
            reference = ""
            fault = error
            subject = None
            level = None
        if row.damage and (fault is None or fault.reason == "damaged"):
            fault = row.fault("damaged", row.damage)
        if max(len(text), len(reference), len(given_id)) > limits.FIELD_CHARACTERS:
            raise row.error(
                f"a field is over the limit of {limits.FIELD_CHARACTERS:,} characters. Shorten it."
            )
        return ProblemRow(Problem(given_id, text, reference, subject, level, solution), question, fault)

    def reference_field(self, row: Row) -> tuple[str | None, bool]:
        """Returns the field that has the answer, and whether it is a solution."""
        source, is_solution = self._usual_reference_field(row)
        if "reference" not in self._fields.named and (source is None or row.fields[source] is None):
            label = self._fields.find(row, "label")
            if label and not isinstance(row.fields[label], bool | None):
                return label, False
        return source, is_solution

    def asked(self, row: Row, part: str) -> str:
        """Returns the problem or the prompt as a model got it. Of a chat, that is the user's last message."""

        def read() -> str:
            if not fields.is_chat(messages := unpacked(self._fields.value(row, part))):
                return self._fields.text(row, part) or ""
            asked = [content_text(each.get("content")) for each in messages if each["role"] == "user"]
            return fields.storable(str(asked[-1] or "")).strip() if asked else ""

        return self._fields.optional(part, read) or ""

    def setting(self, row: Row, asked: str) -> str:
        """Returns what else a model was told, which may set apart two problems that ask the same."""
        free = self._fields.free(row)
        told = [free.fields[name] for name in unsure_parts(free, asked)] + [free.fields.get("instruction")]
        with suppress(InputError):
            messages = unpacked(self._fields.value(row, "problem") or self._fields.value(row, "prompt"))
            if fields.is_chat(messages):
                told += [each.get("content") for each in messages if each["role"] in ("system", "user")][:-1]
        return repr([each for each in told if each])

    def _usual_reference_field(self, row: Row) -> tuple[str | None, bool]:
        if name := self._fields.find(row, "reference"):
            whole = (
                None if "reference" in self._fields.named else self._fields.find(row, "unstripped_reference")
            )
            return (whole if whole and _is_stripped(row.fields[name], row.fields[whole]) else name), False
        solution = self._fields.find(row, "solution")
        other = self._fields.find(row, "other_reference")
        if not (other and self._with_parts) or (solution and "solution" in self._fields.named):
            return solution, True
        # A solution that agrees keeps its own spelling, on which the file's hash depends.
        if (
            solution
            and isinstance(row.fields[solution], str)
            and (worked := reference_of(row, solution, is_solution=True))
        ):
            is_text = isinstance(fields.only_item(row.fields[other]), str | int | float)
            stated = reference_of(row, other) if is_text else ""
            if not stated or verify(stated, worked):
                return solution, True
        self.has_parts = True
        return other, False

    def _fault(
        self, row: Row, text: str, reference: str, source: str | None, is_solution: bool
    ) -> RowFault | None:
        damage = damage_to_reference(row, source, is_solution=is_solution) if source else None
        if not self._fields.has_outputs:
            name = self._fields.find(row, "problem")
            texts = (text, row.fields.get(name or ""))
            damage = next(
                filter(None, (fields.lost_backslash(name, each, is_prose=True) for each in texts)), damage
            )
        elif source and not is_solution and fields.lost_backslash(source, row.fields[source], is_prose=False):
            damage = None  # Scoring restores it, and no model will see it.
        if damage and source:
            return row.fault("damaged", damage)
        if not reference:
            is_unmarked = is_solution and fields.text_of(row, source)
            cause = "the solution has no box and no ####, so " if is_unmarked else ""
            return row.fault("no_answer", f"{cause}the answer is empty.")
        return None

    def _content(self, row: Row, reference: str) -> tuple[str, str, str]:
        """Returns the whole text, the question alone, and the reference as the text's options name it."""
        listed = self._given.problem_field if isinstance(self._given.problem_field, list) else None
        if self._fields.has_outputs and not listed:
            return self._as_asked(self._fields.free(row), self.asked(row, "problem"), reference)
        if (name := self._fields.find(row, "problem")) is None:
            return "", "", reference
        is_named = "problem" in self._fields.named
        choices = find_choices(row, reference, self._given.choice_answer) if self._with_parts else None
        if listed:
            text = joined(row, [fields.named_field(row, each, "problem_field") for each in listed], choices)
        elif not self._with_parts:
            text = message_text(row, name)[0]
        else:
            text = whole_problem(
                row,
                name,
                choices,
                adds_parts=not is_named,
                warn=lambda message: self._fields.warn("parts", str(row.error(message))),
            )
        if text.isdecimal() and not is_named:
            raise row.error(
                f"{name!r} is just the number {shorten(text)}. Name the problem's text with problem_field under "
                f"[data]. {fields.fields_found(row.fields)}"
            )
        question, system = message_text(row, name)
        self.has_parts = self.has_parts or choices is not None or text != question
        bare = text.removeprefix(system).removesuffix(choices.text if choices else "").strip()
        return text, bare, choices.reference if choices else reference

    def _as_asked(self, row: Row, question: str, reference: str) -> tuple[str, str, str]:
        """Returns the problem's text, question and reference in a row of outputs.

        A model has answered already, so nothing is refused. A system message is left out, so that runs pair up.
        """
        if answers := fields.matching(tuple(row.fields), _NUMBERED_ANSWER):
            row = Row(row.path, row.place, {k: v for k, v in row.fields.items() if k not in answers})
        choices = find_choices(
            row, reference, self._given.choice_answer, "With --set, set data.choice_answer"
        )
        bodies = (row.fields[name] for name in fields.names_among(tuple(row.fields), BODY))
        body = next((fields.storable(each).strip() for each in bodies if isinstance(each, str)), "")
        return (
            question and with_parts(body, question, choices),
            question,
            choices.reference if choices else reference,
        )


def require_cell(row: Row, name: str, given_id: str) -> None:
    if row.ends_before(name):
        which = f"row {given_id}" if given_id else "the row"
        raise row.fault(
            "cut_off", f"{which} is cut off before {name!r}. Copy the file again, or fix the row."
        )


def _is_stripped(short: object, whole: object) -> bool:
    """Returns whether a tool took a part of a formula, or all of an answer, for a unit.

    So Qwen2.5-Math makes 3+6 of 3a+6.
    """
    if not (isinstance(short, str) and isinstance(whole, str)) or short == whole or marked_answer(whole):
        return False
    rest = iter(whole)
    is_part = all(character in rest for character in short)
    return is_part and (not short or ("\\text" not in whole and not verify(whole, short)))


def plain_id(given: str) -> str:
    """Returns an id without the decimals of a whole number."""
    # A table with a gap in its ids writes them all as floats.
    return found[1] if (found := _FLOAT_ID.fullmatch(given)) else given


class RowIds:
    """Gives a row its own id, or one made from its problem, which holds when rows are added or moved."""

    def __init__(self) -> None:
        self._count = 0
        self._made: Counter[str] = Counter()
        self._shared: dict[str, str] = {}

    def of(self, given: str, text: str, same: str = "") -> str:
        """Returns a row's id. Rows with none of their own share one if they have equal text in `same`."""
        if same and not given:
            if same not in self._shared:
                self._shared[same] = self.of("", text)
            return self._shared[same]
        self._count += 1
        if given or not text:
            return given or str(self._count - 1)
        made = text_sha256(text)[:_MADE_ID_LENGTH]
        self._made[made] += 1
        return made if self._made[made] == 1 else f"{made}-{self._made[made]}"
