"""One family of solutions in two spellings, for `scoring.generous`."""

import re
from collections.abc import Iterator
from itertools import permutations

from evaluator.verifier.parse.tree import ZERO, minus, node, substitute, symbol, variables
from evaluator.verifier.values.assignments import named_like
from evaluator.verifier.values.types import Named, Residue, Scalar, Tuple, Value, renamed, variables_in

_MOST_PARAMETERS = 3
_UNKNOWN_FUNCTION = re.compile(r"[fghPQ]\(([a-z])\)")
_PARAMETER = re.compile(r"[a-dkA-DK](?:_[0-9])?|alpha|beta|lambda")
_COUNTERS = frozenset({"j", "k", "l", "m", "t", "ell"})


def renamed_parameters(left: Named, right: Named) -> Iterator[tuple[Value, Value]]:
    """Yields `f(x) = x + a` as `f(x) = x + c`. A letter that both sides use keeps its meaning."""
    right = named_like(right, left)
    found = _UNKNOWN_FUNCTION.fullmatch(left.names[0])
    if not found or left.names != right.names:
        return
    first, second = (variables_in(side.value) - {found[1]} for side in (left, right))
    ours, theirs = sorted(first - second), sorted(second - first)
    if 0 < len(ours) == len(theirs) <= _MOST_PARAMETERS and all(map(_PARAMETER.fullmatch, ours + theirs)):
        for order in permutations(theirs):
            yield renamed(left.value, dict(zip(ours, map(symbol, order), strict=True))), right.value


def as_residues(left: Named, right: Named) -> Iterator[tuple[Value, Value]]:
    """Yields what must agree for `n = 4k + 3` to say that n is 3 modulo 4."""
    for one, other in permutations((left.value, right.value)):
        if left.names == right.names and isinstance(one, Scalar) and isinstance(other, Residue):
            letters = variables(one.tree)
            if len(letters) == 1 and letters <= _COUNTERS - variables_in(other):
                [counter] = letters
                start = substitute(one.tree, counter, ZERO)
                steps = node("multiply", other.modulus, symbol(counter))
                yield (
                    Tuple((Scalar(minus(one.tree, start)), Residue(start, other.modulus)), "()"),
                    Tuple((Scalar(steps), other), "()"),
                )
