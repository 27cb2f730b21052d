"""Tuples that stand for all their orders, as in `(1, 2, 3) and its permutations`."""

import re
from collections.abc import Sequence
from itertools import permutations

from evaluator.verifier.lex.tokens import Token
from evaluator.verifier.limits import Budget, Unsupported
from evaluator.verifier.values.types import Collection, Named, Tuple, Value

_LONGEST_TUPLE = 4
# The patterns match tokens that are each followed by a space.
_BEFORE = re.compile(r"(?:all |the |any ){0,2}permutations? of ")
_AFTER = re.compile(
    r"(?<= )(?:, )?(?:quad )?(\( )?(?:and|or|with|up to) (?:all |any |of |its |their |the ){0,3}"
    r"permutations? (?:thereof )?(?(1)\) )$"
)


def without_permutations(tokens: Sequence[Token]) -> Sequence[Token] | None:
    """Returns the tuples without the words that say to permute them, if there are such words."""
    if not any(token.text.endswith(("ermutation", "ermutations")) for token in tokens):
        return None
    spelt = "".join(token.text.lower().replace(" ", "") + " " for token in tokens)
    if found := _BEFORE.match(spelt):
        return tokens[found[0].count(" ") :]
    found = _AFTER.search(spelt)
    return tokens[: -found[0].count(" ")] if found else None


def in_every_order(value: Value, budget: Budget) -> Value:
    if isinstance(value, Named):
        return Named(value.names, in_every_order(value.value, budget))
    orders: dict[Value, None] = {}
    for item in value.items if isinstance(value, Collection) else (value,):
        if not isinstance(item, Tuple) or item.brackets != "()" or len(item.items) > _LONGEST_TUPLE:
            raise Unsupported("permutations of what is not a short tuple")
        for order in permutations(item.items):
            budget.spend(len(order))
            orders[Tuple(order, "()")] = None
    return Collection(tuple(orders), counts_repeats=False)
