"""A reference that was a list, stored as `any of [...]` or `all of [...]` by `data.answer_list`."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress

_STORED = re.compile(r'(any|all) of (\[".*"\])', re.DOTALL)


def stored_list(kind: str, items: Sequence[str]) -> str:
    return f"{kind} of {json.dumps(items, ensure_ascii=False)}"


def listed_pairs(reference: str, answer: str) -> list[tuple[str, str]]:
    """Returns the pairs of which one must match, or none if the reference is no such list."""
    if found := _STORED.fullmatch(reference):
        with suppress(ValueError, RecursionError):
            items = list(map(str, json.loads(found[2])))
            if found[1] == "any":
                return [(item, answer) for item in items]
            # In brackets the order counts, whichever brackets the answer has.
            return [(f"({', '.join(items)})", f"({answer})"), (f"[{', '.join(items)}]", answer)]
    return []
