"""One pass of a verifier over labelled pairs, in a process whose caches are cold.

python time_verifier.py evaluator|"evaluator, lenient"|math-verify < PAIRS.json
"""

import json
import sys
from collections.abc import Callable
from time import perf_counter
from typing import Any


def load(name: str) -> Callable[[Any], bool]:
    if name != "math-verify":
        from evaluator import score_output
        from evaluator import verify as ours

        def is_right(pair: Any) -> bool:
            is_rounded = pair.get("tolerance") or pair.get("set") == "minerva"
            lenient: dict[str, Any] = {"generous": True, "tolerance": "rounded" if is_rounded else "none"}
            rules = lenient if name == "evaluator, lenient" else {}
            if "output" in pair:
                rules = rules | {key: pair[key] for key in ("finish_reason", "prefill") if pair.get(key)}
                return score_output(
                    pair["output"], pair["reference"], problem=pair["problem"], **rules
                ).correct
            return bool(ours(pair["reference"], pair["candidate"], **rules))

        return is_right
    from math_verify import parse, verify

    def boxed(answer: str) -> str:
        return f"\\boxed{{{answer}}}"

    return lambda pair: bool(
        verify(
            parse(boxed(pair["reference"])),
            parse(pair["output"] if "output" in pair else boxed(pair["candidate"])),
        )
    )


def main() -> None:
    pairs = json.load(sys.stdin)
    is_same = load(sys.argv[1])
    started = perf_counter()
    verdicts = [is_same(pair) for pair in pairs]
    print(json.dumps({"seconds": perf_counter() - started, "verdicts": verdicts}))


if __name__ == "__main__":
    main()
