"""Capitals side by side. `AB` is one name, until the other answer shows that it is a product."""

from collections.abc import Sequence

from evaluator.verifier.lex.tokens import Token

_MARKS = frozenset({"vec", "angle", "triangle", "overline", "hat", "_"})


def split_capitals(tokens: Sequence[Token], other: Sequence[Token]) -> list[Token]:
    """Splits each run whose letters stand alone in either answer, or which the other has in another order."""
    runs = [token.text for token in (*tokens, *other) if token.kind == "letters"]
    alone = {letter for run in runs if len(run) == 1 or not run.isupper() for letter in run}
    # With no arithmetic around them, as in `HT, TH`, letters are a sequence.
    if not any(
        token.text in ("+", "-", "*", "/", "^", "frac", "sqrt") or token.kind == "number" for token in tokens
    ):
        is_spelt_out = "".join(token.text for token in tokens) == "".join(token.text for token in other)
        if not is_spelt_out:
            return list(tokens)
    done: list[Token] = []
    for index, token in enumerate(tokens):
        run = token.text
        is_run = token.kind == "letters" and len(run) > 1 and run.isupper() and not token.in_text
        is_marked = not _MARKS.isdisjoint(each.text for each in tokens[max(0, index - 2) : index])
        if is_run and not is_marked and (set(run) <= alone or (len(run) == 2 and run[::-1] in runs)):
            letters = [Token("symbol", letter) for letter in run]
            is_last_apart = index + 1 < len(tokens) and tokens[index + 1].text in ("^", "_", "(")
            done += letters if is_last_apart else [Token("op", "{"), *letters, Token("op", "}")]
        else:
            done.append(token)
    return done
