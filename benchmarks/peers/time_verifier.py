"""One pass of a verifier over labelled pairs, in a process whose caches are cold.

python time_verifier.py evaluator|"evaluator, lenient"|math-verify PAIRS.jsonl
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any


def load(name: str) -> Callable[[Any], bool]:
    if name != "math-verify":
        from evaluator import verify as ours

        is_lenient = name == "evaluator, lenient"
        return lambda pair: bool(
            ours(
                pair["reference"],
                pair["candidate"],
                generous=is_lenient,
                tolerance="rounded" if is_lenient and pair.get("tolerance") else "none",
            )
        )
    from math_verify import parse, verify

    return lambda pair: bool(
        verify(*(parse(f"\\boxed{{{pair[side]}}}") for side in ("reference", "candidate")))
    )


def main() -> None:
    pairs = [json.loads(line) for line in Path(sys.argv[2]).read_bytes().splitlines()]
    is_same = load(sys.argv[1])
    started = perf_counter()
    verdicts = [is_same(pair) for pair in pairs]
    print(json.dumps({"seconds": perf_counter() - started, "verdicts": verdicts}))


if __name__ == "__main__":
    main()
