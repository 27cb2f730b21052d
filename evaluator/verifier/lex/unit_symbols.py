"""Units that are written with a Greek letter, made into words."""

from evaluator.verifier.lex.tokens import Token, top_level
from evaluator.verifier.lex.vocabulary import UNIT_SYMBOLS

_SIGNS = frozenset({"mu", "Omega"})


def spell_units(tokens: list[Token]) -> list[Token]:
    r"""Makes one word of \mu m or k\Omega after a number. In `2\mu m` the letters are variables."""
    if _SIGNS.isdisjoint(token.text for token in tokens):
        return tokens
    done: list[Token] = []
    index = 0
    outer = {place for place, _ in top_level(tokens)}
    while index < len(tokens):
        follows_value = bool(done) and (
            done[-1].kind in ("number", "word") or done[-1].text in ("}", "/", "*")
        )
        word, length = _unit(tokens[index : index + 2]) if follows_value and index in outer else ("", 1)
        done.append(tokens[index]._replace(kind="word", text=word) if word else tokens[index])
        index += length
    return done


def _unit(tokens: list[Token]) -> tuple[str, int]:
    """Returns the unit that the tokens start with, or "", and how many of them it takes."""
    texts = [token.text for token in tokens]
    for length in (2, 1):
        word = "".join({"mu": "µ", "Omega": "ohm"}.get(text, text) for text in texts[:length])
        is_marked = tokens[0].set_off or any(token.in_text for token in tokens[:length])
        if is_marked and word in UNIT_SYMBOLS and not _SIGNS.isdisjoint(texts[:length]):
            return word, min(length, len(tokens))
    return "", 1
