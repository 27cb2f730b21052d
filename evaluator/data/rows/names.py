"""What a field's name says that it holds, by the words in it."""

import re
from functools import lru_cache


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_OUTPUT = _set("output response resp completion generation generated gen reply rollout continuation decoded")
_PREDICTION = _set("prediction predicted predict pred")
_AUTHOR = _set("model llm assistant student message")
_ANSWER = _set("answer ans answerkey")
_TEXT = _set("text content result")
_THOUGHT = _set("thought think thinking reasoning rationale")
_GOLD = _set(
    "gold golden gt gtruth ground groundtruth truth true expected ref reference target oracle real standard"
)
_RIGHT = _set("correct right")
# These say in what form a text was saved, and not whose it is.
_FORM = _set(
    "raw full whole complete original clean cleaned normalized normalised processed stripped trimmed"
)
_NEUTRAL = _set("final short key value str string numeric text")
_VERDICT = _RIGHT | _set("correctness acc accuracy passed match em score reward verdict solved equiv")
_MAY_BE_VERDICT = _set("judge judgement judgment grade result label outcome")
# A field with one of these words describes a text, and is none.
_ABOUT = _set(
    "id idx index type kind name path file format source token length len count num total avg mean time score prob "
    "logprob error status reason config param kwarg mode method hash template level is has"
)
# These mark what someone else wrote, or what a tool made of the output.
_NOT_THE_MODELS = _set(
    "judge judgment eval evaluation grade grader critique reward verifier prompt input system user question problem "
    "feedback extracted extraction parsed filtered"
)
_OTHER_MATTER = _THOUGHT | _set("format length len token boxed box tag parse valid has truncated finish not")
_KNOWN = (
    _OUTPUT | _PREDICTION | _ANSWER | _TEXT | _THOUGHT | _GOLD | _VERDICT | _ABOUT | {"label", "solution"}
)


@lru_cache(maxsize=4096)
def words(name: str) -> tuple[str, ...]:
    """Returns a name's words in the singular: `modelOutputs` gives model and output."""
    found = (word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+", name))
    return tuple(word[:-1] if word[-1] == "s" and word[:-1] in _KNOWN else word for word in found)


def is_output(name: str) -> bool:
    said = set(words(name))
    is_authored = said & _AUTHOR and said & (_ANSWER | _TEXT | {"solution"})
    return bool(
        (said & (_OUTPUT | _PREDICTION) or is_authored)
        and not said & (_ABOUT | _NOT_THE_MODELS | _GOLD | _VERDICT)
        and words(name)[-1] not in _THOUGHT
    )


def is_others(name: str) -> bool:
    """Returns whether a name says that someone other than the model wrote the text."""
    return not (_NOT_THE_MODELS | _GOLD).isdisjoint(words(name))


def is_extraction(name: str) -> bool:
    """Returns whether an output's name also suits the bare answer that a tool took from one."""
    return not (_PREDICTION | _ANSWER).isdisjoint(words(name))


def is_written(name: str) -> bool:
    """Returns whether a name says that the model wrote the field, as `response_answer` does and `pred` does not."""
    return not _OUTPUT.isdisjoint(words(name))


def is_text(name: str) -> bool:
    """Returns whether a name says only that the field is some text or answer."""
    return len(words(name)) == 1 and words(name)[0] in _TEXT | _ANSWER


def is_gold(name: str) -> bool:
    """Returns whether a name says that this is the true answer, as `ground_truth_answer` does."""
    *before, last = words(name) or ("",)
    said = {*before, last}
    has_answer = said & (_ANSWER | {"label", "solution", "output", "response", "result"})
    is_true = said & _GOLD or (has_answer and _RIGHT.intersection(before))
    return bool(
        is_true and (has_answer or said <= _GOLD | _NEUTRAL) and not said & (_ABOUT | _PREDICTION | _AUTHOR)
    )


def is_answer(name: str) -> bool:
    """Returns whether a name is that of an answer and says no more, as `final_answer` does."""
    said = set(words(name))
    return name.lower() != "answers" and (
        said == {"gt"} or bool(said & _ANSWER and said <= _ANSWER | _NEUTRAL)
    )


def may_be_gold(name: str) -> bool:
    """Returns whether a name is that of some answer, and does not say that it is the model's."""
    said = set(words(name))
    return bool(said & _ANSWER) and not (is_output(name) or said & (_ABOUT | _NOT_THE_MODELS | _OTHER_MATTER))


def is_problem(name: str) -> bool:
    return _asks(name, {"problem", "question"})


def is_prompt(name: str) -> bool:
    return _asks(name, {"prompt", "input", "query"})


def _asks(name: str, heads: set[str]) -> bool:
    said = words(name)
    others = _ABOUT | _ANSWER | (_NOT_THE_MODELS - {"prompt", "input", "user", "question", "problem"})
    is_head = bool(said) and (said[-1] in heads or (said[0] in heads and said[-1] in _TEXT | {"statement"}))
    return is_head and others.isdisjoint(said)


def is_verdict(name: str) -> bool:
    return not _VERDICT.isdisjoint(words(name)) and _OTHER_MATTER.isdisjoint(words(name))


def may_be_verdict(name: str) -> bool:
    """Returns whether a name suits a verdict as well as other things."""
    return not _MAY_BE_VERDICT.isdisjoint(words(name)) and _OTHER_MATTER.isdisjoint(words(name))


def own_words(name: str) -> set[str]:
    """Returns the words that set a name apart from others of its kind: greedy, in `greedy_response`."""
    return set(words(name)) - _KNOWN - _AUTHOR - _NEUTRAL - _FORM


def is_known(name: str) -> bool:
    return is_output(name) or is_gold(name) or is_answer(name) or is_problem(name)
