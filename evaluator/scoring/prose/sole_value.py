"""The value of an answer that is itself a sentence or a line of working, for `scoring.generous`."""

import re

from evaluator.scoring.prose.sentences import sentences
from evaluator.scoring.prose.values import value_in

_LONGEST = 1000
_TEXT = re.compile(r"\\(?:text|textrm|mbox) ?\{([^{}]*)\}")
_WORDS = re.compile(r"(?<![\\A-Za-z])[A-Za-z]{2,} [A-Za-z]{2,}| of ")
_IMPLIES = re.compile(r"\\(?:implies|Rightarrow|Longrightarrow|therefore)|[⇒⟹∴]|=>")
_STEP = re.compile(rf"{_IMPLIES.pattern}|\$")
_YES_OR_NO = re.compile(
    r"(yes|true)[,.;:](?!.*\b(?:no|not|false)\b)|(no|false)[,.;:](?!.*\b(?:yes|true)\b)", re.I
)
_CONCLUDES = re.compile(r"\W*(?:so|thus|therefore|hence)\b.*", re.IGNORECASE)
_HEDGE = re.compile(
    r"\b(?:maybe|perhaps|possibly|probably|unless|or|but|wrong|wait|actually|alternatively)\b", re.I
)
_DOUBT = re.compile(
    r"n't|\b(?:no|not|cannot|never|neither|either|incorrect|false|fails|except|than|between|instead|also|otherwise"
    r"|could|might|check|if|up to|example)\b",
    re.IGNORECASE,
)
# The last of several equations, if its left side is a sum or a power, as in x = 2, y = 8, x + y = 10.
_SUM_UP = re.compile(r"(?:,|\\quad|\\ )[\s\\]*+(?:quad)?(?=[^,=]*[-+^][^,=]*=[^,]*\Z)")


def sole_value(answer: str) -> str | None:
    """Returns None unless it asserts one value, beyond doubt."""
    if len(answer) > _LONGEST or _HEDGE.search(text := _as_prose(answer)):
        return None
    if said := _YES_OR_NO.match(text):
        return said[1] or said[2]
    if _DOUBT.search(text):
        return None
    if (step := _SUM_UP.search(answer)) and "=" in answer[: step.start()] and _builds_on(answer, step):
        text = f"${answer[step.end() :]}$"
    elif not (_WORDS.search(text) or _TEXT.match(answer) or _IMPLIES.search(text)):
        return None
    text = text.replace(" $=", " = $")
    found = [(each, value) for each in sentences(text) if (value := value_in(text, each, ""))]
    if not found or any(value.is_asserted and value.answer.isdecimal() for _, value in found[:-1]):
        return None
    sentence, value = found[-1]
    before, after = sentence.between(sentence.start, value.span[0]), sentence.between(value.span[1])
    # Another value that "and" joins on is a second answer.
    if len(sentence.formulas) > value.answer.count(",") + 1 and re.search(r"\band\b", before + after):
        return None
    is_subject = not any(map(str.isalpha, before)) and re.match(r"\W*(?:is the|\w* ?of)\b", after)
    is_bound = re.search(r"\w \w+ at (?:least|most)\W*\Z", before)
    is_condition = re.search(r"\b(?:at|for|when|where)\W*\Z", before)
    is_sole = len(found) == len(sentence.formulas) == 1 and _CONCLUDES.fullmatch(before)
    if (
        not (value.is_asserted or is_subject or is_bound or is_sole)
        or is_condition
        or re.match(r"\W*times \w", after)
    ):
        return None
    if re.search(r"\A[^,]*=[^,]*,[^,]*=", _STEP.split(text[: value.span[1]])[-1]):
        return None  # Its last step has several equations.
    return value.answer + (unit[0] if (unit := re.match(r" [a-z]{1,3}\b(?=\W*\Z)", after)) else "")


def _builds_on(answer: str, step: re.Match[str]) -> bool:
    """Returns whether the last equation only works out what the earlier ones have settled."""
    settled = set(re.findall(r"(?:\A|[\s,}])(?:\d\^)?([A-Za-z]) ?=", answer[: step.start()]))
    is_system = re.search(r"\A[^=,]*[A-Za-z] ?[-+] ?[A-Za-z]", answer)
    return not is_system and settled.issuperset(
        re.findall(r"[A-Za-z]", answer[step.end() :].partition("=")[0])
    )


def _as_prose(answer: str) -> str:
    r"""Turns maths with words in \text{} into words with maths between dollar signs."""
    parts = _TEXT.split(answer)
    if len(parts) == 1:
        return f"${answer}$" if _IMPLIES.search(answer) and "$" not in answer else answer
    maths = (part.strip().removesuffix("\\").strip() for part in parts[::2])
    pieces = (
        f" ${part.rstrip('.')}$" + (". " if part.endswith(".") else " ") if part else " " for part in maths
    )
    return " ".join("".join(map("".join, zip(pieces, [*parts[1::2], ""], strict=True))).split())
