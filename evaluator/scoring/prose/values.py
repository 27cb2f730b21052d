"""The value that a sentence gives, among the numbers and formulas in it."""

import re
from functools import lru_cache
from typing import NamedTuple

from evaluator.scoring.prose.sentences import FORMULA, Formula, Sentence, sentences
from evaluator.verifier import verify
from evaluator.verifier.values.answers import read
from evaluator.verifier.values.types import Named, Scalar, Words, variables_in

_LINK = re.compile(r"[*\s]*+(?:[A-Za-z]{1,12}[*\s]++)??(?:,?\s*+(?:and|or|和|或者?|及)|[,，、])[*\s]*+")
_COPULA = re.compile(
    r"(?:\b(?:is|are|was|were|be|equals?|get|gives?|obtain|(?:equal|simplifies|evaluates|reduces) to|total of)"
    r"|[=:：为是])"
    r"(?:\s++(?:approximately|about|exactly|just|simply|indeed|therefore|then|also|only|given by))*+[\s*_:]*+\Z"
)
_PREPOSITION = re.compile(
    r"\b(?:for|in|of|at|on|per|by|with|from|to|than|after|before|over|within|between|when|if|each|every|all)"
    r"(?: (?:the|all|a|his|her|their|these|those|first|last|next))*+[\s*]*+\Z",
    re.IGNORECASE,
)
_GOES_ON_TO_A_VALUE = re.compile(rf"\s++(?:is|are|gives|yields|has the (?:solution|root)s?)[\s*:]++{FORMULA}")
_ASIDE = re.compile(
    r"(?:\b(?:because|since|which|where|when|whereas|while|assuming|given that)\b|, (?:as|not)\b|\()"
)
_DENIAL = re.compile(r"(?:\bnot|n't|\bnever|≠)(?: (?:be|equal|to|get))*+[\s*]*+\Z")
_EQUALS = re.compile(r"(?<![<>!])=|\\(?:implies|Rightarrow|Longrightarrow|therefore)\b")
_APPROXIMATELY = re.compile(r"\\approx|≈")
_ASKS_FOR_EQUATION = re.compile(r"\b(?:an?|the|its) equations? (?:of|for|in|that)|方程[为是_]|求.{0,20}方程")
_SPACING = re.compile(r"[\s{}$&]|\\(?:left|right|[,;! ])|(?<=\\)[dt](?=frac)")
_DECIMAL_COMMA = re.compile(r"(?<![\d,])(\d++),(\d{1,2}|\d{4,}|(?<=\b0,)\d{3})(?![\d,])")
_GROUPED_BY_POINTS = re.compile(r"\d{1,3}(?:\.\d{3}){2,}")
# These words change the value beside them, so they are part of the answer.
_CHANGES_NEXT = re.compile(r"\b(?:negative|(?:inverse|reciprocal|opposite|root|factorial) of) \Z")
_CHANGES_LAST = re.compile(
    r" (?:or (?:more|less|fewer|greater|higher|lower)|squared|cubed|factorial|raised to)\b"
)
_GLUED_UNIT = re.compile(r"(?<=\d)[mghL]\Z")


class Stated(NamedTuple):
    answer: str
    span: tuple[int, int]
    is_asserted: bool = True  # It follows "is" or an equals sign, or is set in bold.
    name: str = ""  # what it is said to equal


def value_in(text: str, sentence: Sentence, problem: str, *, is_answer: bool = False) -> Stated | None:
    """Prefers a value that is asserted, and that the problem did not give.

    `is_answer` says that the sentence follows "the answer is" or the like, so that its first value weighs most.
    """
    given, best, aside = _formulas_of(problem), None, 0
    for group in _groups(sentence):
        before, after = sentence.between(sentence.start, group[0].start), sentence.between(group[-1].end)
        values = [_value(text, formula, problem, is_answer=is_answer) for formula in group]
        has_copula = bool(_COPULA.search(before[-48:])) or (is_answer and not any(map(str.isalnum, before)))
        is_name = not any(re.search(r"\d|\\(?:pi|infty|emptyset)|π", value.answer) for value in values)
        if _DENIAL.search(before[-24:]) or (is_name and not (has_copula and not re.match(r"\s*+\w", after))):
            continue
        is_bold = before.count("**") % 2 == 1 and not after.lstrip("* ").startswith(":")
        # GSM8K's solutions note each calculation between << and >>, just before its result.
        is_result = values[-1].name != "" or text[max(0, group[0].start - 4) : group[0].start].rstrip(
            "$ "
        ).endswith(("=", ">>"))
        is_calculation = is_result and not is_answer and not re.match(r"[A-Za-z\\]\w*+\Z", values[-1].name)
        is_new = any(squeezed(text[slice(*formula.span)]) not in given for formula in group)
        follows_aside = (
            best is not None
            and not is_calculation
            and bool(_ASIDE.search(sentence.between(aside, group[0].start)))
        )
        is_governed = bool(_PREPOSITION.search(before[-40:])) and not (has_copula or is_calculation)
        rank = 4 * is_bold + 3 * (has_copula or is_result) + 2 * (is_new or is_calculation) + is_calculation
        # An equation before "is" or "gives" is what the sentence speaks of, and its value comes after.
        is_subject = is_result and bool(_GOES_ON_TO_A_VALUE.match(after))
        rank -= 2 * is_governed + 4 * (follows_aside or is_subject)
        if best is None or rank > best[0] or (rank == best[0] and (not is_answer or is_result)):
            span = values[0].span[0], values[-1].span[1]
            is_asserted = is_bold or has_copula or is_result
            best = (
                rank,
                Stated(_listed([value.answer for value in values]), span, is_asserted, values[-1].name),
            )
            aside = group[-1].end
    return best[1] if best else None


def _listed(answers: list[str]) -> str:
    """Two spellings of one value, as in "3/4 or 0.75", are that value."""
    return answers[0] if len(answers) == 2 and verify(answers[0], answers[1]) else ", ".join(answers)


def squeezed(formula: str) -> str:
    return _SPACING.sub("", formula)


def plain_numbers(answer: str) -> str:
    """Respells 1.200.000 and 13,75 as the verifier reads numbers."""
    answer = _GROUPED_BY_POINTS.sub(lambda found: found[0].replace(".", ""), answer)
    return answer if re.search(r"[(\[{]", answer) else _DECIMAL_COMMA.sub(r"\1.\2", answer)


@lru_cache(maxsize=256)
def _formulas_of(problem: str) -> frozenset[str]:
    return frozenset(
        squeezed(problem[slice(*each.span)]).removeprefix("\\")
        for s in sentences(problem)
        for each in s.formulas
    )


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
    """Of a calculation, the value is its last side. An equation that is itself the answer stays whole."""
    (start, end), name = formula.span, ""
    if signs := [
        each for each in _EQUALS.finditer(text, start, end) if _is_outside_braces(text[start : each.start()])
    ]:
        steps = [each for each in signs if each[0] != "="]
        start = steps[-1].end() if steps else start
        if signs := [each for each in signs if each.start() >= start]:
            name = text[start : signs[0].start()]
            if not _stays_whole(text[start:end], name, len(signs), problem, is_answer=is_answer):
                start = signs[-1].end()
    if (rounding := _APPROXIMATELY.search(text, start, end)) and not read(text[start:end]).value:
        start = rounding.end()
    start = end - len(text[start:end].lstrip(" &\n"))
    answer = text[start:end]
    if formula.is_bare:
        answer = _GLUED_UNIT.sub("", plain_numbers(answer.removeprefix("\\$").removeprefix("$")))
    if words := _CHANGES_NEXT.search(text[max(0, formula.start - 16) : formula.start]):
        answer = f"-{answer}" if words[0] == "negative " else words[0] + answer
    if words := _CHANGES_LAST.match(text, formula.end):
        answer += words[0]
    return Stated(answer, (start, end), name=squeezed(name))


def _stays_whole(equation: str, left: str, signs: int, problem: str, *, is_answer: bool) -> bool:
    value, subject = read(equation).value, read(left).value
    if value is None or isinstance(value, Words):
        return False
    if signs > 1:
        return not isinstance(value, Named | Scalar) and "," in equation  # a list of assignments
    if isinstance(value, Named):
        return True
    has_unknowns = isinstance(subject, Scalar) and bool(variables_in(subject)) and "\\text" not in left
    return (
        has_unknowns
        and squeezed(left) not in _formulas_of(problem)
        and (is_answer or bool(_ASKS_FOR_EQUATION.search(problem)))
    )


def _is_outside_braces(before: str) -> bool:
    return before.count("{") <= before.count("}")
