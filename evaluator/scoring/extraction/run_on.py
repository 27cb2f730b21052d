"""Where a reply ends, in an output that goes on to invent the next question or turn."""

import re
from collections.abc import Iterator
from itertools import chain, islice

from evaluator.scoring.extraction.boxes import find_boxes
from evaluator.scoring.prose.announced import announced_answer
from evaluator.scoring.thinking import Thinking

_MOST_HEADINGS = 8
_LONGEST_QUESTION = 400  # characters
_HEADING = re.compile(
    r"(?:\A\s*+|\n|(?<=[.$>]) )[ #*\[]{0,8}+(?:(?:(?:New|Next|Another|Similar) )?(?:[Qq]uestion|Problem|Exercise)"
    r"(?: ?#?(?P<number>\d++)[:.\]*\n ]|\**[:\]]| *\r?\n)"
    r"|Q(?P<label>\d*+)[:.] |(?:问题|题目)\d*+[:：]|Instruction:)"
    r"|(?P<turn>\n[ #*]{0,8}+(?i:user|human)\** ?:|(?<=[.$>]) ?(?:User|Human|USER) ?:"
    r"|(?:\n|(?<=[.$>]) ?)You are an? [\w ]{0,30}assistant"
    r"|<[|｜](?i:im_start|user|start_header_id)[|｜]?>|(?:\n|<start_of_turn>)user\n|\[INST\])"
)
# A search is much faster if every branch starts with one plain character.
_MAY_START_HEADING = re.compile(
    r"\n(?=[ #*\[]{0,8}+(?:Ne|Ano|Sim|Q|que|Pro|Exe|问|题|Ins|U|H[uU]|hum|You|user))|<(?=[|｜]|start)|\[(?=INST)"
    r"|U(?<=[.$> ]U)|H(?<=[.$> ]H)(?=u)|Y(?<=[.$> ]Y)(?=ou)|Q(?<=[.$>] Q)"
)
_ONLY_TOKENS = re.compile(r"(?:\s|<[^<>\s]{1,30}>)*+")
_OPENS_A_CHAT = re.compile(
    r"(?:\s|<[^<>\s]{1,30}>)*?<(?:\|im_start\||\|start_header_id\||start_of_turn)>(?:system|user)"
)
_ASSISTANT = re.compile(
    r"<(?:\|im_start\||\|start_header_id\||start_of_turn)>(?:assistant|model)(?:<\|end_header_id\|>)?\s*+"
)
_SOLVED = re.compile(r"\n[ #*]{0,8}+(?:A|Answer|Solution)\**:")
_REPLIES = re.compile(
    r"(?i:assistant|model|\bai|\bbot)\W{0,4}[:\n]|\[/INST\]|<answer>|<｜Assistant｜>|assistant<\|"
)
_ASKS_SOMETHING = re.compile(r"\?|\b(?:Find|Solve|Compute|Calculate|Evaluate|Simplify|Determine|What|How)\b")
_ASKS = re.compile(r"(?:What|How (?:many|much|long|far|old)|Find)\b[^\n?.]*+[?.]")
_SENTENCE_START = re.compile(r"(?:(?<=\n)|(?<=[.$}] ))[A-Z]")
_OWN_VOICE = re.compile(
    r"\b(?:i|we|us|me|you|let|wait|but|so|now|then|next|step|check|verify|answer|question)\b"
)
_WORD = re.compile(r"\w{3,}|\d++")


def without_echo(output: str, prompt: str) -> str:
    """Takes off the prompt, where a tool has saved it before the output, perhaps with special tokens around it."""
    prompt = prompt.strip()
    at = output.find(prompt) if prompt else -1
    is_echo = at >= 0 and _ONLY_TOKENS.fullmatch(output, 0, at) is not None
    if (
        _OPENS_A_CHAT.match(output)
        and (turn := _ASSISTANT.search(output, at + len(prompt) if at >= 0 else 0))
        and not is_echo
    ):
        return output[turn.end() :]
    return output[at + len(prompt) :] if is_echo else output


def reply_span(text: str, problem: str) -> tuple[int, int]:
    """Returns where the reply to this problem begins and ends.

    A heading such as `Question:` ends the reply once something has been answered.
    """
    headings = list(islice(_headings(text), _MOST_HEADINGS))
    start, end = 0, len(text)
    # It may open by repeating the prompt, or with its own numbered parts.
    if headings and headings[0].start() == 0:
        if problem and (at := text.find(problem)) >= 0:
            start = at + len(problem)
        elif headings[0]["number"]:
            return 0, len(text)
    for heading in headings:
        if heading.start() > start and _is_next(text[start : heading.start()], heading, problem):
            end = heading.start()
            break
        if (
            heading["turn"] and heading.start() >= start
        ):  # What an invented user says is not the model's answer.
            reply = _REPLIES.search(text, heading.end())
            if reply is None:
                return start, heading.start()
            start = reply.end()
    return start, _bare_question(text, start, end, problem) or end


def before_invented_thought(output: str, problem: str, thinking: Thinking) -> str:
    """Cuts off an invented turn or question that has a thought, which would take the place of the real one."""
    if not thinking.has_tag(output):
        return output
    for heading in islice(_headings(output), _MOST_HEADINGS):
        before, after = output[: heading.start()], output[heading.start() :]
        has_thought = thinking.opens(after) or (heading["turn"] and thinking.split(before)[0] == "closed")
        if has_thought and _is_next(before, heading, problem):
            return before
    at = _bare_question(output, 0, len(output), problem)
    return output[:at] if at and thinking.opens(output[at:]) else output


def _bare_question(text: str, start: int, end: int, problem: str) -> int | None:
    """Returns where, after an answer, the text states other numbers and asks for one, in nobody's voice."""
    if problem:
        for asks in islice(_ASKS.finditer(text, start, end), 2 * _MOST_HEADINGS):
            earliest = max(start, asks.start() - _LONGEST_QUESTION, text.rfind("\n", start, asks.start()))
            for first in _SENTENCE_START.finditer(text, earliest, asks.start() + 1):
                at = first.start()
                # "Find" also opens a step of a solution, so it counts only in a paragraph of its own.
                if not (asks[0].endswith("?") or text.endswith("\n\n", 0, at)):
                    break
                words = set(_WORD.findall(lower := text[at : asks.end()].lower()))
                new = words.difference(_WORD.findall(problem.lower()))
                is_other = 3 * len(new) > len(words) and any(map(str.isdigit, new))
                if asks[0].endswith("?") and text.endswith("\n\n", 0, at):  # Its numbers may follow.
                    is_other |= 2 * len(new) > len(words)
                if is_other and not _OWN_VOICE.search(lower) and _is_answered(text[start:at]):
                    return at
    return None


def _headings(text: str) -> Iterator[re.Match[str]]:
    end = 0
    starts = (each.start() for each in _MAY_START_HEADING.finditer(text))
    for place in chain([0], (at - (text[at].isalpha() and text[at - 1] == " ") for at in starts)):
        if place >= end and (heading := _HEADING.match(text, place)):
            end = heading.end()
            yield heading


def _is_answered(text: str) -> bool:
    return any(box.is_usable(text) for box in find_boxes(text)) or announced_answer(text) is not None


def _is_next(before: str, heading: re.Match[str], problem: str) -> bool:
    asked = heading.string[heading.end() : heading.end() + 2000]
    if heading["label"] and not (_ASKS_SOMETHING.search(asked.partition("\n")[0]) or _SOLVED.search(asked)):
        return False  # Q1 may be a quadrant or a quarter.
    if _is_answered(before):
        return True
    if not any(map(str.isdigit, before)):
        return False
    if heading["turn"]:
        return True
    words = set(_WORD.findall(asked.strip().partition("\n")[0].lower()))
    is_restated = 5 * len(words.intersection(_WORD.findall(problem.lower()))) > 4 * len(words)
    return not is_restated and "*" not in heading[0] and bool(problem or _SOLVED.search(asked))
