import json
import re
from pathlib import Path

import pytest

from evaluator import make_reward, report_run, score_output, verify
from evaluator.data.problems.problem_file import read_problems
from evaluator.scoring.voting import vote_winner
from evaluator.verifier.verdict import reference_fault
from tests.support.paths import real_file
from tests.support.project import assert_refused, cli, cli_json, write_jsonl

LINES = (Path(__file__).parent / "generous_pairs.txt").read_text(encoding="utf-8").splitlines()[1:]
PAIRS = [(line.partition(" ")[0], *line.partition(" ")[2].split(" ¦ ")) for line in LINES]
LENIENT = {"tolerance": "rounded", "generous": True}


def shared(name):
    return [json.loads(line) for line in real_file(f"../{name}").read_text("utf-8").splitlines()]


@pytest.mark.parametrize(("method", "reference", "candidate"), PAIRS)
def test_a_lenient_rule_names_itself_is_off_by_default_and_groups_no_votes(method, reference, candidate):
    for pair in ((reference, candidate), (candidate, reference)):
        verdict = verify(*pair, **LENIENT)
        assert (verdict.method if verdict else "x") == method
    assert not verify(reference, candidate)
    assert vote_winner(["?", reference, candidate]) == 0


def test_the_real_pairs():
    wrong = []
    for pair in shared("verifier/real_pairs.jsonl"):
        tolerance = "rounded" if pair.get("tolerance") or not pair["equivalent"] else "none"
        verdict = verify(pair["reference"], pair["candidate"], tolerance=tolerance, generous=True)
        wrong += [pair["id"]] * (bool(verdict) != pair["equivalent"])
    assert wrong == []


def test_a_relative_tolerance():
    assert verify("1000", "1001", tolerance=0.001).method == "relative_tolerance"
    assert verify(r"(\pi, 1)", "(3.1415, 1)", tolerance=1e-4).method == "relative_tolerance"
    assert not verify("1000", "1002", tolerance=0.001)
    assert not verify("0", "1e-30", tolerance=0.5)
    assert cli("verify", "1000", "1001", "--tolerance", "1e-3").exit_code == 0
    for bad in ("round", 0.0, 5, True, float("nan")):
        with pytest.raises(ValueError, match="between 0 and 1"):
            verify("1", "1", tolerance=bad)


@pytest.mark.parametrize(
    ("name", "share"),
    [
        *(
            (name, 0.99)
            for name in ("gaokao2023en", "minerva_math", "olympiadbench", "omni_math_rule", "svamp")
        ),
        ("imo_answerbench_v2", 0.97),
    ],
)
def test_references_are_read_and_none_matches_a_mutant(name, share):
    [path] = real_file("benchmarks/svamp.jsonl").parent.glob(f"{name}.*")
    references = [problem.reference for problem in read_problems(path).problems]
    assert sum(not reference_fault(text) for text in references) >= share * len(references)
    accepted = []
    for text in set(references):
        for digit in list(re.finditer("[0-9]", text))[:6]:
            mutant = f"{text[: digit.start()]}{(int(digit[0]) + 1) % 10}{text[digit.end() :]}"
            if verify(text, mutant) and not re.search("binom|floor", text):  # These may well stay equal.
                accepted.append((text, mutant))
    assert accepted == []


STATED = [
    ("ANSWER: (2, 9)", "(2, 9)"),
    ("So 3 + 4.\n**Final Answer:**\n\n$$\n\\frac{1}{2}\n$$\n", r"\frac{1}{2}"),
    ("Final Answer: The final answer is $[2,5)$. I hope it is correct.", "[2,5)"),
    ("The answer is 4. No, the answer is **x + 1**, because 2 > 1.", "x + 1"),
    ("<answer> 4x+3 </answer> Step 9", "4x+3"),
    ("#### Step 1\n#### 2. Add them\n#### 9\n\nQuestion: 4 + 7?\nAnswer: 11\n#### 11", "9"),
    ("The answer is approximately 3.2 x 10^5 J.", "3.2 x 10^5 J"),
    ("The answer is $2$ and $3$.", "$2$ and $3$"),
    (r"ANSWER: \oint x + 9", r"\oint x + 9"),
    ("Answer: Evelyn", "Evelyn"),
    ("The answers are $2$ and $3$.", "$2$ and $3$"),
    ("Thus, the answer to the problem is $x^2+1$.", "x^2+1"),
    (r"So the answer would be \(\pi/3\).", r"\pi/3"),
    ("## Answer\n$n+1$", "n+1"),
    ("答案是：$[0,1)$。", "[0,1)"),
    ('{"reasoning": "The answer is 4.", "answer": "(1, 2)"}', "(1, 2)"),
]


@pytest.mark.parametrize(("output", "answer"), STATED)
def test_a_stated_answer_is_taken_whole(output, answer):
    score = score_output(output, "0", fallback="stated_answer")
    assert (score.extracted_answer, score.extraction_method) == (answer, "stated_answer")


@pytest.mark.parametrize(
    ("output", "method"),
    [
        ("Answer: She has 3 + 6 = 9 apples left.", "last_number"),
        ("The answer must be positive. So we take 9.", "last_number"),
        ("Answer: Let us add.\n3 + 6 = 9", "last_number"),
        ("It is 9.\nANSWER: $ANSWER", "last_number"),
        (r"\boxed{9} ANSWER: 4", "last_boxed"),
    ],
)
def test_what_states_no_answer_falls_to_the_last_number(output, method):
    score = score_output(output, "9", fallback="stated_answer")
    assert (score.correct, score.extraction_method) == (True, method)


@pytest.mark.parametrize(
    "form",
    [
        "ANSWER: {}",
        "Final Answer: The final answer is ${}$. I hope it is correct.",
        "<answer>{}</answer>",
        "#### {}",
    ],
)
def test_perfect_math500_answers_need_no_box(form):
    references = [problem.reference for problem in read_problems(real_file("math500.json")).problems]
    outputs = (f"Step 1 gives 17.\n\n{form.replace('{}', text)}" for text in references)
    scores = [score_output(*pair, fallback="stated_answer") for pair in zip(outputs, references, strict=True)]
    assert [text for text, score in zip(references, scores, strict=True) if not score.correct] == []


@pytest.mark.parametrize(
    ("output", "first", "group"),
    [
        (r"The roots are \boxed{-4} and \boxed{6}.", "-4", "-4, 6"),
        (r"First \boxed{1}. So $x = \boxed{2}$, $y = \boxed{2}$.", "1", "2, 2"),
        ("So:\n- Area: \\(\\boxed{3}\\) cm\n- Side: \\(\\boxed{4}\\)", "3", "3, 4"),
        ("\\[\n\\boxed{3}\n\\]\nand\n\\[\n\\boxed{4}\n\\]", "3", "3, 4"),
        ("The maximum is\n\\[\n\\boxed{5}\n\\]\nand the minimum is\n\\[\n\\boxed{1}\n\\]", "5", "5, 1"),
        ("First,\n\\[\\boxed{5}\\]\nand so the answer is\n\\[\\boxed{1}\\]", "5", "1"),
        (r"It is \boxed{0.5}, that is \boxed{\frac12}", "0.5", r"\frac12"),
        ("We get \\boxed{1}.\nThen we double it, to get\n\\boxed{2}", "1", "2"),
        (r"\boxed{ANSWER} \boxed{\boxed{7}}", r"\boxed{7}", r"\boxed{7}"),
    ],
)
def test_the_first_box_and_the_final_group(output, first, group):
    found = [score_output(output, "0", box=box).extracted_answer for box in ("first", "final_group")]
    assert found == [first, group]


@pytest.mark.parametrize(
    ("name", "rules", "right"),
    [
        ("stated_answer_right", {"fallback": "stated_answer"}, [True] * 5),
        ("stated_answer_wrong", {"fallback": "stated_answer"}, [False] * 4),
        ("run_on", {"fallback": "stated_answer"}, [True]),
        ("two_boxes", {"box": "final_group"}, [True, False]),
        ("notations", {}, [True] * 4),
    ],
)
def test_the_shared_cases_as_rewards(name, rules, right):
    rows = shared(f"cases/{name}.jsonl")
    assert make_reward(**rules)([row["output"] for row in rows], [row["answer"] for row in rows]) == right


def test_a_report_says_what_each_rule_would_change_and_a_rescore_agrees(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [
        ("0.33", r"\boxed{\frac13}"),
        ("7, 4", r"\boxed{(7, 4)}"),
        ("(2, 9)", "ANSWER: (2, 9)"),
        ("9", "ANSWER: (3, 9)"),
        ("1", r"\boxed{1}. Next: \boxed{2}"),
    ]
    cli_json("score", write_jsonl(Path("made.jsonl"), [{"answer": a, "output": b} for a, b in rows]))
    said = {
        f"{r['key']}={json.dumps(r['value'])}": (r["gained"], r["lost"])
        for r in report_run("made")["other_rules"]
    }
    assert said == {
        'scoring.tolerance="rounded"': (1, 0),
        "scoring.generous=true": (1, 0),
        'scoring.fallback="stated_answer"': (1, 1),
        'scoring.box="first"': (1, 0),
    }
    assert "scoring.box=first" in cli("report", "made").stdout
    for setting, (gained, lost) in said.items():
        assert (
            cli_json("rescore", "made", "--set", setting, "--set", "name=again")["correct"]
            == 1 + gained - lost
        )
    assert_refused(cli("rescore", "made", "--set", "scoring.tolerance=5"), "between 0 and 1")
