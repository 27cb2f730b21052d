import hashlib
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import pytest

from benchmarks.hostile import HOSTILE_ANSWERS, HOSTILE_OUTPUTS
from evaluator import score_output, verify
from evaluator.data.problems.problem_file import read_problems
from evaluator.scoring.version import SCORING_VERSION
from evaluator.verifier.compare.buckets import buckets
from evaluator.verifier.compare.outcome import LENIENT_METHODS
from evaluator.verifier.values.answers import read
from tests.support.paths import real_file
from tests.support.project import cli

STATUSES = {"=": {"equivalent"}, "x": {"different"}, "?": {"unsupported"}, "~": {"different", "unsupported"}}
LINES = (Path(__file__).parent / "answer_pairs.txt").read_text(encoding="utf-8").splitlines()
PAIRS = [(line[0], *line[2:].split(" ¦ ")) for line in LINES if line and not line.startswith("#")]


def shared_pairs():
    return [json.loads(line) for line in real_file("../verifier/pairs.jsonl").read_text("utf-8").splitlines()]


@pytest.mark.parametrize(("label", "reference", "candidate"), PAIRS)
def test_a_pair_in_both_orders(label, reference, candidate):
    verdict, swapped = verify(reference, candidate), verify(candidate, reference)
    assert verdict.status in STATUSES[label]
    assert (swapped.status, swapped.method) == (verdict.status, verdict.method)
    assert (verdict.detail is not None) == (verdict.status == "unsupported")


def test_the_shared_pairs():
    wrong = [
        p["id"] for p in shared_pairs() if bool(verify(p["reference"], p["candidate"])) != p["equivalent"]
    ]
    assert wrong == []


@pytest.mark.parametrize(
    "name",
    ["math_pool.json", "math500.json", "gsm8k_test.jsonl", "aime24.jsonl", "aime25.jsonl", "amc23.jsonl"],
)
def test_every_real_reference_has_a_type_and_equals_itself(name):
    references = {p.reference for p in read_problems(real_file(name)).problems}
    assert [text for text in references if read(text).value is None or not verify(text, text)] == []


@pytest.mark.parametrize(
    ("reference", "candidate", "method"),
    [
        (r"50\%", "50", "percent_as_number"),
        (r"50\%", "0.5", "percent_as_fraction"),
        (r"(1, 50\%)", "(1, 0.5)", "percent_as_fraction"),
        (r"50\%", r"50\%", "exact"),
        ("17_8", "17", "base_omitted"),
        ("2A7_{16}", "2A7", "base_omitted"),
        ("152A_{11}", "152A", "base_omitted"),
        ("17_8, 3", "3, 17", "base_omitted"),
        ("2^{10}", "1024", "exact"),
        (r"\sqrt8", r"2\sqrt2", "numeric"),
        ("x+x", "2x", "expression"),
    ],
)
def test_a_match_names_its_method(reference, candidate, method):
    verdict = verify(reference=reference, candidate=candidate)
    assert (verdict.status, verdict.method) == ("equivalent", method)


@pytest.mark.parametrize(
    ("reference", "candidate", "detail"),
    [
        ("5", r"\oint", r"candidate: unexpected \oint"),
        ("(5", "5", "reference: it ends too early"),
        ("1/0", "5", "reference: a division by zero"),
        ("5", "9^{9^{9^9}}", "candidate: a value that is too large to evaluate"),
        ("", "", "reference: it is empty; candidate: it is empty"),
    ],
)
def test_unsupported_says_which_side_and_what(reference, candidate, detail):
    assert verify(reference, candidate).detail == detail


@pytest.mark.parametrize("value", [0.25, Decimal("0.250"), Fraction(1, 4)])
def test_numbers_are_answers(value):
    assert verify(value, r"\frac14")
    assert verify(10**5000, "10^{5000}")
    with pytest.raises(TypeError):
        verify(None, "None")


def test_threads_give_the_same_verdicts():
    alone = [verify(reference, candidate) for _, reference, candidate in PAIRS]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(lambda pair: verify(*pair[1:]), PAIRS * 2)) == alone * 2
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.parametrize("name", HOSTILE_ANSWERS)
def test_a_hostile_answer_gets_a_verdict(name):
    """benchmarks/verifier_limits.py times these."""
    answer = HOSTILE_ANSWERS[name]()
    assert not verify("7", answer)
    assert not verify("7.1", answer, generous=True, tolerance="rounded")
    assert verify(answer, answer + "+1").status == verify(answer + "+1", answer).status


@pytest.mark.parametrize("name", HOSTILE_OUTPUTS)
def test_a_hostile_output_does_not_hide_a_later_box(name):
    output = HOSTILE_OUTPUTS[name](200_000)
    assert not score_output(output, "7").correct
    assert score_output(output + "\nNo, wait. It is:\n\\boxed{7}", "7").error_category == "correct_compliant"


def test_verdicts_change_only_with_the_scoring_version():
    """If this fails, raise SCORING_VERSION and add its digest. Never edit a released one."""
    digests = {
        1: "e36b4c78dbc405da5b984337ae530f9ba41d1938b11bf9d8026c4e5dd50b16cd",
        2: "091b1a613505c7349fdc51c02324b72b88593905344451cf095325c5634f5886",
        3: "a23bf89b9a70bc0a3c19c619bd6ddd6960b8af5c85d6cda405271dc5e5a338e9",
        4: "39c5084a3312c4db75c3e41c70e194d01401b05a5047c4803e4cd321d01711f1",
        5: "b5b8515a17b7e6e58979d73c85bedb49423955b1d7921016d6e0d1a283dba7ec",
    }
    results = [verify(pair["reference"], pair["candidate"]) for pair in shared_pairs()]
    for name in ("llama-3.1-70b-instruct_math_level5", "qwen2.5-3b-instruct_math_level5"):
        for row in map(
            json.loads, real_file(f"completions/{name}.jsonl").read_text("utf-8").split("\n")[:400]
        ):
            results.append(score_output(row["output"][0], row["answer"]))
    references = sorted({problem.reference for problem in read_problems(real_file("math500.json")).problems})
    results += map(verify, references, references[1:])
    assert (
        hashlib.sha256(repr([vars(result) for result in results]).encode()).hexdigest()
        == digests[SCORING_VERSION]
    )


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["-5", r"-\frac{10}{2}"], 0, "equivalent (exact)"),
        (["-h", "h"], 1, "different (expression)"),
        (["1", "\x1b[2J"], 1, "unsupported (unreadable): candidate: unexpected '\\x1b'"),
    ],
)
def test_the_command(arguments, status, said):
    result = cli("verify", *arguments)
    assert (result.exit_code, result.stdout.strip()) == (status, said)
    assert json.loads(cli("verify", *arguments, "--json").stdout)["status"] == said.split()[0]


def test_a_reward_imports_nothing_heavy():
    probe = (
        "import sys, evaluator; assert evaluator.reward(['\\\\boxed{1}'], ['1']) == [1.0];"
        "print({'torch', 'polars', 'sympy'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True).stdout == "set()\n"


def test_answers_that_vote_together_share_a_bucket():
    pairs = [(pair["reference"], pair["candidate"]) for pair in shared_pairs()]
    alike = [pair for pair in pairs if (verdict := verify(*pair)) and verdict.method not in LENIENT_METHODS]
    assert len(alike) > 300
    assert [pair for pair in alike if not buckets(pair[0]) & buckets(pair[1])] == []
    assert len({buckets(f"{n}x + {n}") for n in range(50)}) == 50
