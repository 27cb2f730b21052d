"""Time and memory of a verdict on hostile input, each in a fresh process with its imports counted.

python -m benchmarks.verifier_limits
"""

import multiprocessing
import resource
from time import perf_counter

from benchmarks.hostile import HOSTILE_ANSWERS, HOSTILE_OUTPUTS


def measure(name: str) -> tuple[float, float]:
    text = HOSTILE_ANSWERS[name]() if name in HOSTILE_ANSWERS else HOSTILE_OUTPUTS[name](10_000_000)
    started = perf_counter()
    from evaluator import score_output, verify

    imports = perf_counter() - started
    slowest = 0.0
    # Against a near copy, the verifier cannot stop at the first difference.
    for other in ("7", text + "+0", f"({text})") if name in HOSTILE_ANSWERS else ("7",):
        started = perf_counter()
        verify(other, text) if name in HOSTILE_ANSWERS else score_output(text, other)
        slowest = max(slowest, perf_counter() - started)
    return imports + slowest, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for title, names in (("verify", HOSTILE_ANSWERS), ("score_output on 10 MB", HOSTILE_OUTPUTS)):
            print(title)
            for name in names:
                seconds, megabytes = pool.apply(measure, (name,))
                print(f"  {name:30} {seconds:6.2f} s {megabytes:5.0f} MB")


if __name__ == "__main__":
    main()
