"""The value that a sentence gives, among the numbers and formulas in it."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from evaluator.scoring.prose.sentences import FORMULA, Formula, Sentence, sentences
from evaluator.verifier import verify
from evaluator.verifier.values.answers import read
from evaluator.verifier.values.types import Named, Scalar, Words, variables_in

_LINK = re.compile(r"[*\s]*+(?:[A-Za-z]{1,12}[*\s]++)??(?:,?\s*+(?:and|or|和|或者?|及)|[,，、])[*\s]*+")
_COPULA = re.compile(
    r"(?:\b(?:is|are|was|were|be|equals?|get|gives?|obtain|ha(?:s|ve)|(?:equal|simplifies|evaluates|reduces) to"
    r"|total of)|[=:：为是]|>>)"
    r"(?:\s++(?:approximately|about|exactly|just|simply|indeed|therefore|then|also|only|given by))*+[\s*_:$]*+\Z"
)
_PREPOSITION = re.compile(
    r"\b(?:for|in|of|at|on|per|by|with|from|to|than|after|before|over|within|between|when|if|each|every|all)"
    r"(?: (?:the|all|a|his|her|their|these|those|first|last|next))*+[\s*]*+\Z",
    re.IGNORECASE,
)
# A reason, a condition or a rounding may follow the value, until the sentence draws a conclusion.
_ASIDE = re.compile(
    r"(?:\b(?:because|since|where|when|whereas|while|assuming|given that|which(?! (?:is|equals|gives|simplifies))"
    r"|approximately|about)\b|, (?:as|not)\b|\()(?!.*(?:\b(?:so|thus|hence|therefore)|, we)\b)",
    re.DOTALL,
)
_DENIAL = re.compile(r"(?:\bnot|n't|\bnever|≠)(?: (?:be|equal|to|get|have))*+[\s*]*+\Z")
_SIGN = re.compile(
    r"(?P<step>\\(?:implies|Rightarrow|Longrightarrow|therefore)\b|[⇒⟹∴]|=>)|(?<![<>!])=|\\approx|≈"
)
_ASKS_FOR_EQUATION = re.compile(r"\b(?:an?|the|its) equations? (?:of|for|in|that)|方程[为是_]|求.{0,20}方程")
_SPACING = re.compile(r"[\s{}$&]|\\(?:left|right|[,;! $])|(?<=\\)[dt](?=frac)")
_DECIMAL_COMMA = re.compile(r"(?<![\d,])(\d++),(\d{1,2}|\d{4,}|(?<=\b0,)\d{3})(?![\d,])")
_GROUPED_BY_POINTS = re.compile(r"\d{1,3}(?:\.\d{3}){2,}")
_HAS_NUMBER = re.compile(r"\d|\\(?:pi|infty|emptyset)|π")
# These words change the value beside them, so they are part of the answer.
_CHANGES_NEXT = re.compile(r"\b(?:negative|(?:inverse|reciprocal|opposite|root|factorial) of) \Z")
_CHANGES_LAST = re.compile(
    r" (?:or (?:more|less|fewer|greater|higher|lower)(?= than|\W*\Z)|squared|cubed|factorial|raised to"
    r"|times the|to (?:\d+|the \w+ power)|thirds?|[a-z]+ths(?<!months)(?<!lengths))\b"
)

_COMPARES = re.compile(r" (?:more|less|fewer|greater|higher|lower)(?= than|\W*\Z)")
_ASKS_FOR_DIFFERENCE = re.compile(
    r"\b(?:how (?:much|many)|what|by)\b[^.?]*"
    r"\b(?:more|less|fewer|[a-z]+er than|higher|lower|greater|compared)\b|difference",
    re.IGNORECASE,
)
_THAN_A_VALUE = re.compile(r" than (?:[-$\\(\d]|[a-z]\b(?<!a)|twice|half|that\b|it\b|this\b)")
# A value that its unit and then an operator follow is a term of a calculation, and not its result.
_IS_TERM = re.compile(
    rf"[ A-Za-z/]{{0,32}}?(?: ?\([^()]{{1,40}}\))? (?:[-+*/x×÷]|times|plus|minus|divided by) \$?(?:{FORMULA}|that\b)"
)
_EQUALS = re.compile(r"(?:=|\bequals)[\s$]*\Z")
_RESULT = re.compile(r"= ?\$?(-?\d++(?:[.,/]\d++)*+)")
_ONLY_A_UNIT = re.compile(r" [A-Za-z]+\W*")
_GOES_ON_TO = re.compile(r", (?:so|but since)\b")
_COMBINES = re.compile(r"total|sum|difference|product|combined|together|in all")
_ASKS_TO_COMBINE = re.compile(r"(?:What is|Find|Calculate) the (?:\w+ )?(?:total|sum|difference|product)\b")
_LABEL = re.compile(r"\([^()]*\)(?= ?[-+*/x×÷=])")
_GIVEN = re.compile(r"\W*(?:since|because|if|as|given)\b[^,]*\Z", re.IGNORECASE)
_JOINED_UNIT = re.compile(r"(?<=\d)[gmlLsh](?![\w^({])")
_UNIT_NAMES = {"g": "gram", "m": "met(?:er|re)", "l": "lit(?:er|re)", "s": "second", "h": "hour"}
_LONGEST_WORKING = 400  # characters before a value, in which it may have been worked out


class Stated(NamedTuple):
    answer: str
    span: tuple[int, int]
    is_asserted: bool = True  # It follows "is" or an equals sign, or is set in bold.
    name: str = ""  # what it is said to equal
    is_new: bool = True  # The problem did not give it, or the reply has worked it out.
    is_declared: bool = False  # It follows a marker, such as "the answer is".


def value_in(text: str, sentence: Sentence, problem: str, *, is_answer: bool = False) -> Stated | None:
    """Takes the sentence's last step: the last value that it asserts, and rather one that the problem did not give.

    `is_answer` says that the sentence follows "the answer is" or the like.
    """
    best = None
    best_rank = 0
    after_best = sentence.start
    for value, group, rank in _ranked(text, sentence, problem, is_answer=is_answer):
        gap = _LABEL.sub("", sentence.between(after_best, group[0].start))
        if best and _GOES_ON_TO.search(gap) and rank >= 2 and not is_answer:
            best_rank = 0
        elif best and best.is_asserted and _ASIDE.search(gap):
            continue
        elif best and best.is_asserted and value.is_asserted and _is_second_part(gap, value, problem):
            value = value._replace(
                answer=f"{best.answer}, {value.answer}", span=(best.span[0], value.span[1])
            )
        if best is None or rank > best_rank or (rank == best_rank and (value.is_asserted or not is_answer)):
            best = value
            best_rank = rank
            after_best = group[-1].end
    return best


def _is_second_part(gap: str, value: Stated, problem: str) -> bool:
    """Returns whether a sentence only lists the parts of a sum or a difference that the problem asks for."""
    is_listed = re.match(r"[ a-z]*,? and the ", gap) and not value.name and not _COMBINES.search(gap)
    return bool(is_listed and _ASKS_TO_COMBINE.search(problem[-200:]))


def _ranked(
    text: str, sentence: Sentence, problem: str, *, is_answer: bool
) -> Iterator[tuple[Stated, list[Formula], int]]:
    for group in _groups(sentence):
        before, after = sentence.between(sentence.start, group[0].start), sentence.between(group[-1].end)
        values = [_value(text, formula, problem, is_answer=is_answer) for formula in group]
        is_last = not any(map(str.isalnum, after)) and FORMULA not in after
        lead = (
            text[max(0, group[0].start - 4) : group[0].start]
            if before.isspace() or before[-3:].isspace()
            else ""
        )
        has_copula = bool(_COPULA.search(before[-48:]) or _COPULA.search(lead))
        has_copula |= (is_answer or is_last) and not any(map(str.isalnum, before))  # It stands alone.
        is_name = not any(_HAS_NUMBER.search(value.answer) for value in values)
        if _DENIAL.search(before[-24:]) or (
            is_name and not (has_copula and not after.lstrip()[:1].isalnum())
        ):
            continue
        if before.endswith("which is ") and "than" in after.split()[:3]:
            continue  # It compares the value before it with another.
        is_bold = before.count("**") % 2 == 1 and not after.lstrip("* ").startswith(":")
        is_difference = bool(_COMPARES.match(after) and _ASKS_FOR_DIFFERENCE.search(problem[-200:]))
        is_asserted = is_bold or has_copula or values[-1].name != "" or is_difference
        if _IS_TERM.match(after) or (_GIVEN.match(before) and "," in after):
            is_asserted = False
        is_new = (
            is_difference
            or bool(_EQUALS.search(before[-12:]))
            or any(_is_worked_out(text, formula, problem) for formula in group)
        )
        is_governed = bool(_PREPOSITION.search(before[-40:])) and not has_copula
        # A number of the problem counts as concluded only if the sentence ends on it.
        if is_asserted and (is_new or (has_copula and is_last)):
            weight = 5
        elif is_asserted and before.endswith((" is ", " are ")) and _ONLY_A_UNIT.fullmatch(after):
            weight = 3
        else:
            weight = 2 if is_new else int(is_asserted)
        span = values[0].span[0], values[-1].span[1]
        answer = _listed([value.answer for value in values])
        yield (
            Stated(answer, span, is_asserted, values[-1].name, is_new),
            group,
            weight + 4 * is_bold - 2 * is_governed,
        )


def _listed(answers: list[str]) -> str:
    """Joins several values into one answer.

    Two spellings of one value, as in "3/4 or 0.75", are that value.
    """
    return (
        answers[" x " in answers[0]]
        if len(answers) == 2 and verify(answers[0].replace(" x ", " * "), answers[1])
        else ", ".join(answers)
    )


def squeezed(formula: str) -> str:
    return _SPACING.sub("", formula)


def plain_numbers(answer: str) -> str:
    """Respells 1.200.000 and 13,75 as the verifier reads numbers."""
    answer = _GROUPED_BY_POINTS.sub(lambda found: found[0].replace(".", ""), answer)
    return answer if re.search(r"[(\[{]", answer) else _DECIMAL_COMMA.sub(r"\1.\2", answer)


@lru_cache(maxsize=1024)
def formulas_of(problem: str) -> dict[str, str]:
    """Returns a problem's formulas in order, each by its spelling without spaces."""
    texts = (problem[slice(*each.span)] for sentence in sentences(problem) for each in sentence.formulas)
    return {squeezed(text): text for text in texts}


def _groups(sentence: Sentence) -> list[list[Formula]]:
    """Formulas that a sentence lists are one value. A comma alone lists them only up to the sentence's end."""
    groups: list[list[Formula]] = []
    for formula in reversed(sentence.formulas):
        link = sentence.between(formula.end, groups[-1][0].start) if groups else "."
        is_listed = _LINK.fullmatch(link) and (
            any(map(str.isalpha, link.rpartition(",")[2]))
            or (
                not any(map(str.isalpha, link))
                and (
                    len(groups[-1]) > 1
                    or not re.search(rf"\w|{FORMULA}", sentence.between(groups[-1][0].end))
                )
            )
        )
        if is_listed:
            groups[-1].insert(0, formula)
        else:
            groups.append([formula])
    return groups[::-1]


def _value(text: str, formula: Formula, problem: str, *, is_answer: bool) -> Stated:
    """Returns the value that a formula states.

    Of a calculation, the value is its last side. An equation that is itself the answer stays whole.
    """
    (start, end) = formula.span
    name = ""
    if formula.is_bare and _JOINED_UNIT.search(text, start, end):
        text = text[:start] + _without_units(text[start:end], problem) + text[end:]
    signs = [
        each for each in _SIGN.finditer(text, start, end) if _is_outside_braces(text[start : each.start()])
    ]
    start = max((each.end() for each in signs if each["step"]), default=start)
    signs = [each for each in signs if each.start() >= start]
    if (
        signs := [each for each in signs if each[0] == "="] or signs
    ):  # The exact value counts, not its rounding.
        name = text[start : signs[0].start()]
        if not _stays_whole(text[start:end], name, len(signs), problem, is_answer=is_answer):
            if _is_turned_round(name, text[signs[-1].end() : end]):
                end, name = start + len(name.rstrip()), text[signs[-1].end() : end]
            else:
                start = signs[-1].end()
    start = end - len(text[start:end].lstrip(" &\n"))
    answer = text[start:end].rstrip()
    if formula.is_bare:
        answer = plain_numbers(answer.removeprefix("\\$").removeprefix("$"))
    if words := _CHANGES_NEXT.search(text[max(0, formula.start - 16) : formula.start]):
        answer = f"-{answer}" if words[0] == "negative " else words[0] + answer
    if words := _CHANGES_LAST.match(text, formula.end) or _comparison(text, formula.end, problem):
        answer += words[0]
    return Stated(answer, (start, end), name=squeezed(name))


def _is_worked_out(text: str, formula: Formula, problem: str) -> bool:
    """Returns whether a formula is not the problem's, or has just come out of a calculation."""
    spelt = squeezed(text[slice(*formula.span)])
    if spelt not in formulas_of(problem):
        return True
    results = _RESULT.findall(text, max(0, formula.start - _LONGEST_WORKING), formula.start)
    return spelt in results[-1:]


def _without_units(formula: str, problem: str) -> str:
    """Blanks a letter that is joined to a number, as in 360g, if the problem shows that it is a unit."""

    def blanked(unit: re.Match[str]) -> str:
        is_named = re.search(_UNIT_NAMES[unit[0].lower()], problem)
        is_variable = re.search(rf"(?<![\w'’/]){unit[0]}(?![\w'’])", problem)
        return " " if (is_named or unit[0] == "g") and not is_variable else unit[0]

    return _JOINED_UNIT.sub(blanked, formula)


def _is_turned_round(left: str, right: str) -> bool:
    """Returns whether an equation has its value first, as `17 = x` has."""
    return (
        len(right.strip()) == 1
        and right.strip().isalpha()
        and not re.search(r"(?<![\\a-z])[a-z]", left, re.I)
    )


def _comparison(text: str, at: int, problem: str) -> re.Match[str] | None:
    """Finds "more" or the like after a value, unless the difference itself is the answer."""
    if not (words := _COMPARES.match(text, at)) or _ASKS_FOR_DIFFERENCE.search(problem[-200:]):
        return None
    return words if problem or _THAN_A_VALUE.match(text, words.end()) else None


def _stays_whole(equation: str, left: str, signs: int, problem: str, *, is_answer: bool) -> bool:
    if signs > 1:  # a list of assignments
        return "," in equation and not isinstance(read(equation).value, Named | Scalar | Words | None)
    if not any(map(str.isalpha, re.sub(r"\\(?:[dt]?frac|times|cdot|div|text\{.*?\})", "", left))):
        return False  # It is only arithmetic, and need not be parsed.
    value = read(equation).value
    if isinstance(value, Named | Words | None):
        return isinstance(value, Named)
    subject = read(left).value
    return (
        isinstance(subject, Scalar)
        and bool(variables_in(subject))
        and "\\text" not in left
        and squeezed(left) not in formulas_of(problem)
        and (is_answer or bool(_ASKS_FOR_EQUATION.search(problem)))
    )


def _is_outside_braces(before: str) -> bool:
    return before.count("{") <= before.count("}")
