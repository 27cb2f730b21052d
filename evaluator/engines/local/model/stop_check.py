"""Telling a backend, after each token, whether an output has met a stop. The detokenizer then cuts it exactly."""

from collections.abc import Sequence
from typing import NamedTuple

from evaluator.engines.local.model.tokenizer import INCOMPLETE, Tokenizer
from evaluator.scoring.extraction.boxes import find_boxes
from evaluator.scoring.stopping import LOOP_STRIDE, ends_in_token_loop, first_box_end
from evaluator.scoring.thinking import Thinking

_MAX_CHARACTER_BYTES = 4
_BOX_TOKENS = 256  # An engine goes on past a longer box, and the output is cut afterwards.


class StopRules(NamedTuple):
    strings: Sequence[str]
    after: Sequence[str]
    thinking: Thinking
    thinking_budget: int | None = None


class _Pieces(dict[int, str]):
    """Each token's text, decoded when it is first asked for."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer

    def __missing__(self, token: int) -> str:
        return self.setdefault(token, self._tokenizer.decode([token]))


class StopCheck:
    """Decides after each token whether an output should stop.

    Most tokens can complete no stop, and cost one look-up.
    """

    def __init__(self, tokenizer: Tokenizer, rules: StopRules) -> None:
        self._tokenizer = tokenizer
        self._rules = rules
        self._stops_at_loop = "loop" in rules.after
        # A token is at least one byte, so this many hold any stop string.
        self._window = (
            max((len(string.encode()) for string in rules.strings), default=0) + _MAX_CHARACTER_BYTES
        )
        self._last_characters = {string[-1] for string in rules.strings} | (
            {"}"} if "box" in rules.after else set()
        )
        self._pieces = _Pieces(tokenizer)
        self._harmless: set[int] = set()

    def __call__(self, token_ids: Sequence[int]) -> bool:
        if self._stops_at_loop and len(token_ids) % LOOP_STRIDE == 0 and ends_in_token_loop(token_ids):
            return True
        is_at_budget = len(token_ids) == self._rules.thinking_budget
        if is_at_budget and self._rules.thinking.split(self._tokenizer.decode(token_ids))[0] == "unclosed":
            return True
        if token_ids[-1] in self._harmless:
            return False
        piece = self._pieces[token_ids[-1]]
        if piece and INCOMPLETE not in piece and self._last_characters.isdisjoint(piece):
            self._harmless.add(token_ids[-1])
            return False
        return self._spells_a_stop(token_ids) or ("}" in piece and self._closes_a_box(token_ids))

    def _spells_a_stop(self, token_ids: Sequence[int]) -> bool:
        tail = self._tokenizer.decode(token_ids[-self._window :]) if self._rules.strings else ""
        return any(string in tail for string in self._rules.strings)

    def _closes_a_box(self, token_ids: Sequence[int]) -> bool:
        if "box" not in self._rules.after:
            return False
        tail = self._rules.thinking.prefill + "".join(map(self._pieces.__getitem__, token_ids[-_BOX_TOKENS:]))
        newest = len(tail) - len(self._pieces[token_ids[-1]])
        # Only then is the whole text decoded, which a long thought could not afford for each brace.
        return (
            any(box.is_closed and box.end > newest for box in find_boxes(tail))
            and first_box_end(self._tokenizer.decode(token_ids), self._rules.thinking) is not None
        )
