"""One pass of a verifier over labelled pairs, in a process whose caches are cold.

python time_verifier.py evaluator|math-verify PAIRS.jsonl
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from time import perf_counter


def load(name: str) -> Callable[[str, str], bool]:
    if name == "evaluator":
        from evaluator import verify as ours

        return lambda reference, candidate: bool(ours(reference, candidate))
    from math_verify import parse, verify

    return lambda reference, candidate: bool(
        verify(parse(f"\\boxed{{{reference}}}"), parse(f"\\boxed{{{candidate}}}"))
    )


def main() -> None:
    pairs = [json.loads(line) for line in Path(sys.argv[2]).read_bytes().splitlines()]
    is_same = load(sys.argv[1])
    started = perf_counter()
    verdicts = [is_same(pair["reference"], pair["candidate"]) for pair in pairs]
    print(json.dumps({"seconds": perf_counter() - started, "verdicts": verdicts}))


if __name__ == "__main__":
    main()
