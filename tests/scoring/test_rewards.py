import json
import pickle

import numpy as np
import pytest

from evaluator import compute_score, make_reward, reward, score_output, verify
from evaluator.data.problems.problem_file import read_problems
from evaluator.scoring import rewards
from evaluator.scoring.prose.values import formulas_of
from tests.support.paths import real_file
from tests.support.project import cli

COMPLETIONS = ["\\boxed{5}", "So $\\boxed{5}$.", "It is 5", "\\boxed{6}", "\\boxed{ANSWER}"]


def test_only_a_right_box_earns_by_default():
    assert reward(prompts=["p"] * 5, completions=COMPLETIONS, answer=["5"] * 5, trainer_state=None) == [
        1,
        1,
        0,
        0,
        0,
    ]


def test_weights_and_the_fallback():
    weighted = make_reward(correct=2, format=0.25, fallback=True)
    assert weighted(completions=COMPLETIONS, answer=[5, 5.0, "5", 5, 5], level=[1]) == [2.25, 2, 2, 0.25, 0]


def test_only_the_models_last_message_counts():
    right, wrong = ({"role": "assistant", "content": f"\\boxed{{{n}}}"} for n in (5, 6))
    chats = [
        [right],
        [right, wrong],
        [wrong, {"role": "tool", "content": "\\boxed{5}"}],
        [{"role": "assistant", "content": [{"type": "text", "text": "\\boxed{5}"}]}],
        [{"role": "assistant", "content": None}],
        [],
    ]
    assert reward(completions=chats, answer=[5] * 6) == [1, 0, 0, 1, 0, 0]


def test_rewards_pickle_and_have_names_of_their_own():
    copies = [pickle.loads(pickle.dumps(each)) for each in (reward, make_reward(), make_reward(format=0.5))]
    assert len({copy.__name__ for copy in copies}) == 3
    assert [copy(["\\boxed{1}"], [1]) for copy in copies] == [[1.0], [1.0], [1.5]]


def test_misuse_is_not_a_reward_of_zero():
    with pytest.raises(ValueError, match="2 completions but 1 answers"):
        reward(["a", "b"], ["1"])
    with pytest.raises(TypeError):
        reward("ab", "12")


@pytest.mark.parametrize("column", ["answer", "ground_truth", "solution"])
def test_a_reference_is_read_as_in_a_file(column):
    references = [
        "Add 2 and 3.\n#### 5",
        r"It is $\boxed{5}$, as 2 + 3 shows.",
        ["5"],
        np.array([5]),
        "['5']",
    ]
    assert reward(["\\boxed{5}"] * 5, **{column: references}) == [1] * 5
    assert all(verify(each, "5") and score_output("5", each).correct for each in references)


def test_the_column_can_be_named():
    assert make_reward(answer_field="gold")(["\\boxed{5}"], answer=[4], gold=[5]) == [1]
    with pytest.raises(TypeError, match=r"found: gold.*answer_field"):
        reward(["\\boxed{5}"], gold=[5])


def test_unreadable_references_are_warned_of_once(caplog, monkeypatch):
    monkeypatch.setattr(rewards, "_has_warned", False)
    assert reward(["\\boxed{5}"] * 3, ["5", "\\frac{5", "\\frac{6"]) == [1, 0, 0]
    [warning] = caplog.messages
    assert "frac{5' cannot be read" in warning


def test_perfect_answers_to_gsm8k_all_earn():
    worked = [json.loads(line)["answer"] for line in real_file("gsm8k_test.jsonl").read_bytes().splitlines()]
    assert reward([f"\\boxed{{{text.split()[-1]}}}" for text in worked], worked) == [1] * 1319


def test_compute_score_takes_what_verl_passes():
    from evaluator import compute_score

    given = {"data_source": "math", "solution_str": r"So \boxed{0.33}", "extra_info": {"index": 0}}
    assert compute_score(**given, ground_truth="0.33", reward_router_address=None) == 1.0
    assert compute_score(**given, ground_truth="1/3") == 0.0
    assert compute_score(**given, ground_truth="1/3", tolerance=0.02, correct=2) == 2.0
    assert compute_score(**given, ground_truth="0.33", reward_model_tokenizer=None) == 1.0
    with pytest.raises(TypeError, match="Did you mean tolerance"):
        compute_score(**given, ground_truth="1/3", tolerence="rounded")


@pytest.mark.parametrize(
    ("prefill", "right", "wrong"),
    [(" \\boxed{", "0}", "1}"), ("<think>\nOkay,", "</think>\\boxed{0}", "\\boxed{0}")],
)
def test_an_exported_prefill_is_scored_with_the_completion(project, prefill, right, wrong, real_data):
    exported = cli("splits", "export", "--contract", project.write(prompt={"prefill": prefill}))
    row = json.loads(exported.stdout.splitlines()[0])
    columns = {key: [value] * 2 for key, value in row.items()}
    assert reward([right, wrong], prompts=columns.pop("prompt"), **columns) == [1.0, 0.0]


def test_a_prompt_opens_the_thought_also_before_a_prefill():
    outputs = ["\\boxed{5}", "</think>\\boxed{5}"]
    assert make_reward(prefill="So")(outputs, [5, 5], prompts=["Q <think>\nSo"] * 2) == [0.0, 1.0]
    shaped = make_reward(prefill="<think>", thought=1)
    assert shaped(["a</think>\\boxed{5}"], [5], prompts=["Q <think>\n"]) == [2.0]


def test_one_marked_answer_is_paid_as_a_box():
    outputs = [
        "So\n#### 42",
        "<answer> 42 </answer>",
        "#### 41\n#### 42",
        "<answer>41 or 42</answer>",
        "The answer is 42",
    ]
    assert reward(outputs, [42] * 5) == [1, 1, 0, 0, 0]


def test_a_row_without_a_reference_has_no_reward():
    assert reward([r"\boxed{1}"] * 3, [None, float("nan"), 1]) == [None, None, 1]


@pytest.mark.parametrize(
    ("reference", "unpaid", "paid"),
    [
        ("391", r"17 \cdot 23", r"17 \cdot 23 = 391"),
        (r"\frac12", r"\frac{5+15}{10+30}", "0.5"),
        ("2", r"(31 \cdot 17) \bmod 5", "x = 2"),
        ("0.001", r"\frac{1}{10 \cdot 100}", "10^{-3}"),
        ("2.5", "1 + 1 + 0.5", r"2\frac12"),
        (r"\frac{\sqrt2}{2}", r"\frac{\sqrt2}{4} + \frac{\sqrt2}{4}", r"\frac{1}{\sqrt2}"),
        (r"\frac{\pi}{2}", r"\pi - \frac{\pi}{2}", r"\frac12\pi"),
        (r"\sqrt{12}", r"\sqrt3 + \sqrt3", r"2\sqrt3"),
        ("12", r"\sqrt{144}", r"\textbf{(B)}\ 12"),
        ("2000000", r"4000000 \div 2", r"2 \text{ million}"),
    ],
)
def test_arithmetic_that_is_left_to_do_earns_nothing_also_without_the_prompt(reference, unpaid, paid):
    assert reward([rf"\boxed{{{each}}}" for each in (unpaid, paid)], [reference] * 2) == [0, 1]


def test_every_math500_reference_earns_and_few_copies_do():
    problems = read_problems(real_file("math500.json")).problems
    references = [each.reference for each in problems]
    assert reward([rf"\boxed{{{each}}}" for each in references], references) == [1] * 500
    longest = [max(formulas_of(each.text).values(), key=len, default="") for each in problems]
    assert sum(reward([rf"\boxed{{{each}}}" for each in longest], references)) <= 12


@pytest.mark.parametrize(
    ("output", "paid"),
    [
        ("So 17 * 2 = 34.\n\nAnswer: 34", 1),
        ("So 17 * 2 = 34.\n**Answer:** $34$\n", 1),
        ("Answer: 33\nAnswer: 34", 0),
        ("So the answer is 34.", 0),
        (r"maybe \boxed{34}. Wait, let me check that again by", 0),
        (r"So far we have \boxed{34}. Then we multiply by", 0),
        (r"\boxed{34}. Let me check that: 34 / 2 = 17. It holds.", 1),
        ("\\boxed{34}\n\nQuestion: What is 5 * 3?\nWait, we need to", 1),
        (None, 0),
    ],
)
def test_verl_pays_one_marked_answer_and_no_unfinished_work(output, paid):
    assert compute_score("dapo", output, "34") == paid
    assert reward([output], ["34"]) == [paid]
