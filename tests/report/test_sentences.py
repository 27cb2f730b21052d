"""Each clause of a verdict, held against the JSON of the same comparison."""

import random
import re
from pathlib import Path

import pytest

import evaluator
from tests.support.project import said

OUTPUTS = {
    "right": r"We add 3 + 4 = 7. So \boxed{7}",
    "mistake": r"We add 3 + 4 = 8. So \boxed{8}",
    "looped": "We go on and on. " * 30,
    "no_working": r"\boxed{8}",
    "no_answer": "I cannot tell.",
}
DID = {"looped": "looped", "answered without working": "no_working", "ended without answering": "no_answer"}
PROBLEMS = 120
NUMBER = r"([-+]?[\d,.]*\d)"


def draw_side(draw, name, samples, seeds):
    """Returns the side's argument, and for each problem the kinds of its outputs."""
    weights = [draw.uniform(0.5, 4), *(draw.choice([0, 0.2, 1, 3]) + 0.01 for _ in range(4))]
    kinds = [[] for _ in range(PROBLEMS)]
    for seed in range(seeds):
        rows = []
        for number, own in enumerate(kinds):
            drawn = draw.choices(list(OUTPUTS), [weights[0] * (number % 3), *weights[1:]], k=samples)
            own += drawn
            rows.append({"problem": f"P{number}", "answer": 7, "output": [OUTPUTS[kind] for kind in drawn]})
        evaluator.score(rows, name=f"{name}-s{seed}" if seeds > 1 else name)
    return ",".join(f"{name}-s{seed}" for seed in range(seeds)) if seeds > 1 else name, kinds


def moved(winner, loser, failure):
    """Counts the pairs of outputs, one from each side, in which only one is right."""
    pairs = zip(winner, loser, strict=True)
    return sum(won.count("right") * lost.count(failure) / len(won) / len(lost) for won, lost in pairs)


def is_clear(part):
    return not part["difference_ci95"][0] <= 0 <= part["difference_ci95"][1]


def number(text):
    return float(text.replace(",", ""))


def check_reason(text, comparison):
    total, parts = comparison["difference"], {part["failure"]: part for part in comparison["why"]}
    ahead, _, against = text.partition("Against that,")
    named = set()
    for clauses, direction in ((ahead, total), (against, -total)):
        for size, side, did in re.findall(rf"{NUMBER}\)? is where (old|new) ({'|'.join(DID)})", clauses):
            part = parts[DID[did]]
            assert number(size) == pytest.approx(100 * abs(part["difference"]), abs=0.051)
            assert side == ("old" if part["gained"] > part["lost"] else "new")
            assert part["difference"] * direction > 0
            named.add(DID[did])
        if found := re.search(rf"to an answer, new gained {NUMBER} and lost {NUMBER}", clauses):
            part = parts["mistake"]
            assert list(map(number, found.groups())) == pytest.approx(
                [part["gained"], part["lost"]], abs=0.051
            )
            assert part["difference"] * direction > 0
            named.add("mistake")
    has_verdict = comparison["verdict"] != "not_enough_evidence"
    assert named == {failure for failure, part in parts.items() if has_verdict and is_clear(part)}
    if "All of that" in text:
        assert sum(abs(part["difference"]) > 1e-9 for part in parts.values()) == 1
    if found := re.search(rf"Most of that \({NUMBER}", text):
        assert 0.5 - 0.01 < number(found[1]) / abs(100 * total) < 1 + 0.01
    if found := re.search(rf"other parts come to {NUMBER}", text):
        rest = sum(part["difference"] for failure, part in parts.items() if failure not in named)
        assert number(found[1]) == pytest.approx(100 * rest, abs=0.051)


def check_pass_at_k(text, comparison):
    verdicts = {each["k"]: each["verdict"] for each in comparison["pass_at_k"]}
    assert verdicts[1] == comparison["verdict"]
    claimed = {}
    sentence = re.search(r"In pass@k, [^.]*", text)[0]
    for verdict, spans in re.findall(
        r"(better|worse|not enough evidence) at (?:k = )?([\d toand]+)", sentence
    ):
        for span in spans.split(" and "):
            ends = list(map(int, re.findall(r"\d+", span)))
            claimed |= {k: verdict.replace(" ", "_") for k in verdicts if ends[0] <= k <= ends[-1]}
    assert claimed == verdicts
    if "is right more often" in text:
        assert comparison["verdict"] == "better" != verdicts[max(verdicts)]


@pytest.mark.parametrize("case", range(4))
@pytest.mark.parametrize(("samples", "seeds"), [(1, (1, 1)), (4, (1, 1)), (1, (1, 3)), (2, (2, 2))])
def test_each_clause_agrees_with_the_figures(samples, seeds, case):
    draw = random.Random(f"{samples}{seeds}{case}")
    old, before = draw_side(draw, "old", samples, seeds[0])
    new, after = draw_side(draw, "new", samples, seeds[1])
    [comparison] = evaluator.compare_runs(old, new)["comparisons"]
    for part in comparison["why"]:
        assert part["gained"] == pytest.approx(moved(after, before, part["failure"]))
        assert part["lost"] == pytest.approx(moved(before, after, part["failure"]))
        assert part["difference"] == pytest.approx((part["gained"] - part["lost"]) / PROBLEMS)

    text = said("compare", old, new)
    verdict = re.match(r"new is (better|worse) than old|There is (not enough evidence)", text)
    assert (verdict[1] or verdict[2]).replace(" ", "_") == comparison["verdict"]
    points = re.search(rf"\({NUMBER} points", text)[1]
    assert number(points) == pytest.approx(100 * comparison["difference"], abs=0.051)
    assert ("old is one model" in text) == (seeds == (1, 3))
    check_reason(text, comparison)
    if samples > 1:
        check_pass_at_k(text, comparison)


def test_a_model_that_is_only_more_often_right_is_called_so():
    right, wrong = OUTPUTS["right"], OUTPUTS["mistake"]
    for name, count in (("old", 2), ("new", 7)):
        outputs = [[right] * count + [wrong] * (8 - count)] * 50 + [[wrong] * 8] * 50
        rows = [{"problem": f"P{n}", "answer": 7, "output": each} for n, each in enumerate(outputs)]
        evaluator.score(rows, name=name)
    text = said("compare", "old", "new", "--chart", "chart.svg")
    assert (
        "new is right more often, but there is not enough evidence that it solves more problems in 8" in text
    )
    assert "pass@k" in Path("chart.svg").read_text()
