"""Whether an output has ended, which box is its answer, and its failure."""

import polars as pl
import pytest

from evaluator import load_results, score_output
from tests.support.paths import ROOT, shared
from tests.support.project import answers, score


def test_the_shared_cases():
    for case in shared("cases/extraction.jsonl"):
        keys = {"problem": case["problem"], "finish_reason": case.get("finish_reason")}
        scored = score_output(case["output"], case["reference"], **keys)
        assert (scored.correct, scored.failure) == (case["right"], case.get("failure", scored.failure)), case


@pytest.mark.parametrize("reason", [None, "stop"])
@pytest.mark.parametrize(
    ("output", "answer"),
    [
        (r"We get 8 * 9 = 72. So it is \boxed{72}.", "72"),
        ("8 * 9 = 72.\nAnswer: 72", "72"),
        (r"So it is \boxed{72}." + " </ think >" * 40, "72"),
        ("Okay, 8 * 9 = 72.\n\n**Final Answer**\n\\boxed{72}\n</think>", "72"),
        (r"Okay, maybe \boxed{72}. Wait, let me check that again by", None),
        (r"Hmm, it is \boxed{72}. But 8 * 9 = 74.", None),
        ("Okay, I need 8 times 9. That is 72.", None),
        ("We have 8 rows. Then 8 * 9 = 72, and the", None),
    ],
)
def test_an_output_that_closes_on_its_answer_has_ended_inside_a_thought(output, answer, reason):
    assert score_output(output, 72, prefill="<think>", finish_reason=reason).extracted_answer == answer
    if "</think>" not in output:
        assert score_output(output, 72, prefill="<think>", finish_reason="length").extracted_answer is None


@pytest.mark.parametrize(
    ("problem", "output", "answer"),
    [
        ("How much more does Al pay?", "Al pays $9 and Bo $5. So Al pays $4 more than Bo.", "4"),
        ("How old is Al?", "Al's age is 4 more than Bo's.", "4 more"),
        ("How many meters of rope?", "It is 12m + 8m = 20m.", "20"),
        ("Simplify 12m + 8m.", "So it is 20m.", "20m"),
        (
            "Each of 3 bins has 5 bags. How many bags, if 10 are lost?",
            "15 - 10 = 5 bags.\nSo 5 bags are left.",
            "5",
        ),
        ("Find y.", "We get 2y = 8.\n4 = y", "4"),
        ("Which quarter is best?", "Sales rose by 5.\nQ1: 10 sold.\nQ2: 30 sold.\nSo \\boxed{2}.", "2"),
        ("Add 2 and 2.", "So \\boxed{4}.\nQ2: What is 3 + 3?\nA: \\boxed{6}", "4"),
        ("Add 2 and 2.", "\nUser: Add them.\nAssistant: \\boxed{4}", "4"),
    ],
)
def test_what_prose_answers(problem, output, answer):
    assert score_output(output, 0, problem=problem).extracted_answer == answer


@pytest.mark.parametrize(("box", "value"), [("So, 26 have horns", 26), ("9x = 1440 ⇒ x = 160", 160)])
def test_generous_reads_a_sentence_or_a_chain_in_a_box(box, value):
    assert [score_output(f"\\boxed{{{box}}}", value, generous=each).correct for each in (False, True)] == [
        False,
        True,
    ]


def test_the_published_rule_reads_no_other_box():
    output = r"It is \framebox{5}, of 9. \boxed{numeric_value}"
    assert score_output(output, 5, box="last", fallback="last_number").extracted_answer == "numeric_value"


@pytest.mark.parametrize(
    ("output", "reason", "failure"),
    [
        (r"3 + 4 = 8, so \boxed{8}." + " So it is." * 30, "length", "mistake"),
        (r"3 + 4 = 8, so \boxed{8}. Wait, that is not", "length", "cut_off"),
        ("".join(f"Step {n}: we go on.\n" for n in range(30)), "length", "looped"),
        ("".join(f"{n} squared is {n * n}.\n" for n in range(30)) + "And", "length", "cut_off"),
        ("We add 3 and 4. Then we divide by", None, "cut_off"),
        (r"3 + 4 = 7, so \boxed{7}", None, None),
    ],
)
def test_a_failure_is_stored_and_is_that_of_the_reply_to_this_problem(output, reason, failure):
    summary = score([{"problem": "Add 3 and 4.", "answer": 7, "output": output, "finish_reason": reason}])
    assert answers(summary)["failure"].to_list() == [failure]


def test_an_older_run_gets_its_failures_when_it_is_read():
    [file] = ROOT.glob("tests/format_1/**/answers.parquet")
    assert "failure" not in pl.read_parquet_schema(file)
    rows = load_results(file.parent).select("correct", "failure").collect()
    assert rows["failure"].is_null().equals(rows["correct"]) and not rows["correct"].all()
