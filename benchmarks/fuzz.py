"""Fuzzes the verifier and the extractor for exceptions, asymmetry and slow inputs.

python -m benchmarks.fuzz [SECONDS] [SEED]
"""

import random
import sys
from pathlib import Path
from time import perf_counter

from evaluator import score_output
from evaluator.verifier import verify

PIECES = [
    *"0 1 2 9 10 100 0.5 . , ,000 : ; + - * / ^ _ ! | = < > ( ) [ ] { } & % $ ' x y e i n A C f m E".split(),  # noqa: SIM905
    *r"\frac \sqrt \sqrt[ \pi \infty \pm \mp \sin \tan \arcsin \ln \log_ \exp \binom \overline \dot".split(),  # noqa: SIM905
    *r"\{ \} \\ \cup \cap \setminus \in \le \ne \approx \lfloor \rfloor \text{ \boxed{ \boxed \quad".split(),  # noqa: SIM905
    *r"\sum_{n=0}^\infty \int_0^1 dx +\cdots +O(x^3) +C C_ \sinh^{-1} \text{sgn} k\pi 2^x".split(),  # noqa: SIM905
    *(
        " ",
        "\n",
        "^\\circ",
        " or ",
        " and ",
        " cm",
        " pm",
        " million",
        " base ",
        "\\mathbb{R}",
        "\\emptyset",
        "9^{9^9}",
    ),
    *(
        "\\begin{pmatrix}",
        "\\end{pmatrix}",
        "\\begin{cases}",
        "\\end{cases}",
        "²",
        "½",
        "√",
        "٣",
        "é",
        "\ud800",
        "\0",
    ),
]
_SLOW_SECONDS = 0.8


def mutated(text: str, seeds: list[str], chance: random.Random) -> str:
    for _ in range(chance.randrange(4)):
        start = chance.randint(0, len(text))
        piece = chance.choice([chance.choice(PIECES), chance.choice(PIECES), chance.choice(seeds), "", text])
        text = text[:start] + piece + text[start + chance.choice((0, 0, 1, 3)) :]
    return text


def main() -> None:
    seconds, seed = map(int, [*sys.argv[1:], *("120", "0")[len(sys.argv) - 1 :]])
    chance = random.Random(seed)
    files = sorted((Path(__file__).parent.parent / "tests/verifier").glob("*_pairs.txt"))
    lines = [line for file in files for line in file.read_text("utf-8").splitlines()]
    pairs = [line.partition(" ")[2].split(" ¦ ") for line in lines if line and not line.startswith("#")]
    seeds = [answer for pair in pairs for answer in pair]
    tried = faults = 0
    deadline = perf_counter() + seconds
    while (started := perf_counter()) < deadline:
        left, right = (mutated(answer, seeds, chance) for answer in chance.choice(pairs))
        tried += 1
        try:
            statuses = {
                verify(*pair, tolerance=0.01, generous=True).status for pair in ((left, right), (right, left))
            }
            fault = "asymmetric" if len(statuses) > 1 else ""
            score_output(f"{left}\\boxed{{{right}" + chance.choice(("", "}")), left, box="final_group")
            score_output(f"{left} answer: {right}", "1", fallback="stated_answer")
        except Exception as error:  # noqa: BLE001 - finding these is the point
            fault = repr(error)
        if fault or perf_counter() - started > 3 * _SLOW_SECONDS:
            faults += 1
            print(fault or "slow", ascii(left), ascii(right), flush=True)
    print(f"{tried:,} pairs, {faults} faults")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
