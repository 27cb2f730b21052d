"""Fields that could be the output or the reference as well as the one that has the usual name."""

import re
from collections import Counter, defaultdict
from pathlib import Path

from evaluator.data import fields
from evaluator.data.formats.row import Row
from evaluator.errors import InputError
from evaluator.scoring.judging.judge import verify
from evaluator.scoring.judging.references import marked_answer

_OUTPUT_NAME = re.compile(
    r"(?!.*(?:^|_)(?:judge\w*|eval\w*|grade\w*|critique|reward|gold|ref\w*|target|expected|true|thoughts?|think\w*"
    r"|reason\w*|prompt|input|format|type|name|id|path|error|extract\w*|parse\w*|filtered|source)(?:_|$))"
    r"(?:\w+_)?(?:pred\w*|outputs?|responses?|completions?|generat\w+|gen|model_(?:answer|solution|text))(?:_\w+)?"
)
_REFERENCE_NAME = re.compile(
    r"labels?|gts?|(?:correct|true|right|gt|ref\w*|real|original|standard)_(?:answer|ans|label)"
)
_VERDICT_NAME = re.compile(r"(?:is_)?(?:correct\w*|right)|acc|accuracy|flag|score|passed")
_IS_A_REPLY = re.compile(r"[A-Za-z]{2,} [A-Za-z]{2,}|\\boxed|####|[一-鿿]{4}")
_YES, _NO = ("1", "1.0", "true", "yes", "correct"), ("0", "0.0", "-1", "false", "no", "incorrect", "wrong")
_FEWEST_TO_TELL = 20


def require_one_output(row: Row, name: str, texts: list[str]) -> None:
    """Refuses a row with a second reply. A part of the output, or its bare answer, is none."""
    for other in fields.matching(tuple(row.fields), _OUTPUT_NAME):
        value = row.fields[other]
        value = value[0] if isinstance(value, list) and value else value
        if other == name or not isinstance(value, str) or not _IS_A_REPLY.search(value):
            continue
        said = _squeezed(value)
        if not any(said in text or (text and text in said) for text in map(_squeezed, texts)):
            raise row.error(
                f"{name!r} and {other!r} differ, and either could be the model's output. Name one with --output-field."
            )


class ReferenceEvidence:
    """Tells from all of a file's rows whether its references are only the model's own answers, or only verdicts."""

    def __init__(self, path: Path) -> None:
        self._path, self._name = path, ""
        self._own: Counter[str] = Counter()
        self._rivals: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def add(self, row: Row, name: str, reference: str, output_name: str, output: str) -> None:
        self._name, order = name, list(row.fields)
        is_echo = _stands_in(reference, output)
        verdicts = (str(row.fields[each]).lower() for each in fields.matching(tuple(order), _VERDICT_NAME))
        self._own.update(
            rows=1,
            echoes=is_echo,
            after=order.index(name) > order.index(output_name),
            denied=is_echo and any(verdict in _NO for verdict in verdicts),
            verdicts=reference.lower() in _YES + _NO,
        )
        for other in fields.matching(tuple(order), _REFERENCE_NAME):
            value = fields.only_item(row.fields[other])
            if other != name and isinstance(value, str | int | float) and (text := str(value).strip()):
                text = marked_answer(text) or text
                differs = text != reference and not verify(text, reference)
                self._rivals[other].update(
                    rows=1,
                    differing=differs,
                    echoes=differs and is_echo and not _stands_in(text, output),
                    verdicts=text.lower() in _YES + _NO,
                )

    def require_real_references(self) -> None:
        name, own = self._name, self._own
        if fields.is_among(name, fields.LABEL) and own["verdicts"] == own["rows"] > 3:
            raise InputError(
                f"{self._path}: {name!r} holds only verdicts, such as 0 and 1, and there is no reference. Give the "
                f"problems with --problems FILE, or pass --reference-field {name} if these are the answers."
            )
        if fields.plain_name(name) != "answer":
            return
        for other, seen in self._rivals.items():
            is_reference = (
                seen["verdicts"] < seen["rows"] and seen["rows"] > seen["differing"] >= seen["rows"] / 50
            )
            if is_reference and seen["echoes"] >= seen["differing"] / 2:
                raise InputError(
                    f"{self._path}: {name!r} and {other!r} differ, and {name!r} then repeats the output's own answer. "
                    f"Pass --reference-field {other}, or --reference-field {name} if that is the reference."
                )
        is_suspect = own["after"] == own["rows"] or own["denied"] >= own["rows"] / 10
        if is_suspect and own["rows"] >= _FEWEST_TO_TELL and own["echoes"] >= 0.98 * own["rows"]:
            raise InputError(
                f"{self._path}: {name!r} only repeats each output's own answer, so it may be the model's. Give the "
                f"problems with --problems FILE, or pass --reference-field {name} if it is the reference."
            )


def _stands_in(answer: str, output: str) -> bool:
    answer, output = (re.sub(r"[\s,$]", "", text) for text in (answer.removesuffix(".0"), output[-20_000:]))
    at = output.rfind(answer)
    return at >= 0 and not output[at - 1 : at].isdigit() and not output[at + len(answer) :][:1].isdigit()


def _squeezed(text: str) -> str:
    return "".join(text.split()).casefold()
