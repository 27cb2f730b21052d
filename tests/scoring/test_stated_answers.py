"""By default, the answer is the one that the model gave."""

import pytest

from evaluator import make_reward, reward, score_output, verify
from evaluator.data.problems.problem_file import read_problems
from evaluator.scoring.prose.sentences import sentences
from tests.support.paths import real_file, shared
from tests.support.project import answers, cli_json

STATED = [
    ("ANSWER: (2, 9)", "(2, 9)"),
    ("So 3 + 4.\n**Final Answer:**\n\n$$\n\\frac{1}{2}\n$$\n", r"\frac{1}{2}"),
    ("Final Answer: The final answer is $[2,5)$. I hope it is correct.", "[2,5)"),
    ("The answer is 4. No, the answer is **x + 1**, because 2 > 1.", "x + 1"),
    ("<answer> 4x+3 </answer> Step 9", "4x+3"),
    ("#### Step 1\n#### 2. Add them\n#### 9\n\nQuestion: 4 + 7?\nAnswer: 11\n#### 11", "9"),
    ("The answer is approximately 3.2 x 10^5 J.", "3.2 x 10^5 J"),
    ("The answer is $2$ and $3$.", "2, 3"),
    (r"ANSWER: \oint x + 9", r"\oint x + 9"),
    ("Answer: Evelyn", "Evelyn"),
    ("The answers are $2$ and $3$.", "2, 3"),
    ("Thus, the answer to the problem is $x^2+1$.", "x^2+1"),
    (r"So the answer would be \(\pi/3\).", r"\pi/3"),
    ("## Answer\n$n+1$", "n+1"),
    ("答案是：$[0,1)$。", "[0,1)"),
    ('{"reasoning": "The answer is 4.", "answer": "(1, 2)"}', "(1, 2)"),
]


@pytest.mark.parametrize(("output", "answer"), STATED)
def test_a_stated_answer_is_taken_whole(output, answer):
    score = score_output(output, "0")
    assert (score.extracted_answer, score.extraction_method) == (answer, "stated_answer")


@pytest.mark.parametrize(
    ("output", "method"),
    [
        ("Answer: She has 3 + 6 = 9 apples left.", "stated_answer"),
        ("The answer must be positive. So we take 9.", "stated_answer"),
        ("Answer: Let us add.\n3 + 6 = 9", "stated_answer"),
        ("It is 9.\nANSWER: $ANSWER", "stated_answer"),
        (r"\boxed{9} ANSWER: 4", "last_boxed"),
    ],
)
def test_a_statement_without_an_answer_is_passed_over(output, method):
    score = score_output(output, "9", finish_reason="stop")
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
    scores = [score_output(*pair) for pair in zip(outputs, references, strict=True)]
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
        ("stated_answer_right", {"fallback": True}, [True] * 5),
        ("stated_answer_wrong", {"fallback": True}, [False] * 4),
        ("run_on", {"fallback": True}, [True]),
        ("two_boxes", {}, [True, False]),
        ("notations", {}, [True] * 4),
    ],
)
def test_the_shared_cases_as_rewards(name, rules, right):
    rows = shared(f"cases/{name}.jsonl")
    assert make_reward(**rules)([row["output"] for row in rows], [row["answer"] for row in rows]) == right


@pytest.mark.parametrize(
    ("output", "right", "wrong"),
    [
        ("So she reads 6 books in 3 weeks.", "6", "3"),
        ("#### 6 books in 3 weeks", "6", "3"),
        ("The answer is (C) because 2 > 1.", "C", "1"),
        ("【答案】 B <eoa>", "B", "A"),
        ("So, the solution to the equation x + 4 = 11 is x = 7.", "7", "11"),
        ("Solving $2x = 10$ gives $x = 5$.", "5", "10"),
        ("Expanding gives x + 6", "x+6", "6"),
        ("The answer is 12. The answer is correct.", "12", "correct"),
        ("The answer is 4.\n\nQuestion: What is 3 + 4?\nAnswer: 7", "4", "7"),
        ("\\boxed{4}<|im_end|>\n\\boxed{7}", "4", "7"),
        ("It is 8. I should write \\boxed{...}", "8", "..."),
        (r"The roots are \boxed{2} and \boxed{5}.", "5, 2", "5"),
        (r"It is \boxed{2} or \boxed{5}.", "2, 5", "5"),
        (r"So $x = -\boxed{4}$.", "-4", "4"),
        ("It takes 2 1/2 hours.", "2.5", "1/2"),
        ("They earn 3 million.", "3000000", "3"),
        ("Das sind 13,75 Euro.", "13.75", "75"),
        ("Answer: 13,75", "13.75", "1375"),
        ("Es sind 1.200.000.", "1200000", "0"),
        ("所以结果是-5。", "-5", "5"),
        ("The answer is negative 5.", "-5", "5"),
    ],
)
def test_a_careful_reader_would_agree(output, right, wrong):
    assert [score_output(output, each).correct for each in (right, wrong)] == [True, False]


@pytest.mark.parametrize(
    ("output", "answer"),
    [
        ("Try 30. Too small. Try 31", None),
        ("So the perimeter is 24. Let's verify this with Python:\n```python\nside = 6", "24"),
        ("The answer is 24.\nTo check, take 6 and 4", "24"),
        ("The answer is 2", None),
    ],
)
def test_a_cut_off_output_gets_what_it_had_stated(output, answer):
    scored = score_output(output, "0", problem="Find the perimeter.", finish_reason="length")
    assert scored.extracted_answer == answer


def test_the_value_of_the_right_option_is_right():
    problem = "What is 3 + 4?\n(A) 6\n(B) 7\n(C) 8"
    assert score_output(r"\boxed{7}", "B", problem=problem).verify_method == "option_value"
    assert score_output(r"\boxed{B}", "7", problem=problem).correct
    assert not score_output(r"\boxed{8}", "B", problem=problem).correct


@pytest.mark.parametrize(
    ("problem", "reference", "copy", "right"),
    [
        (r"Compute $\tan 15^\circ$.", r"2-\sqrt3", r"\tan 15^\circ", r"-\sqrt{3}+2"),
        (r"Compute $\tan 15^\circ$.", r"2-\sqrt3", r"0+\tan 15^\circ", r"\tan 15^\circ = 2-\sqrt3"),
        ("Factor $r^2+10r+25$.", "(r+5)^2", "r^2+10r+25", "(5+r)(r+5)"),
        ("Solve $x^2+5x<6$.", "(-6,1)", "x^2+5x<6", "-6<x<1"),
        ("What is 17 times 23?", "391", r"17 \times 23", "391.0"),
    ],
)
def test_copying_the_question_does_not_pay(problem, reference, copy, right):
    outputs = [rf"\boxed{{{each}}}" for each in (copy, right, reference)]
    assert score_output(outputs[0], reference, problem=problem).verify_method == "restates_problem"
    assert reward(outputs, [reference] * 3, prompts=[problem] * 3) == [0, 1, 1]
    assert reward(outputs, [reference] * 3, prompts=[[{"role": "user", "content": problem}]] * 3) == [0, 1, 1]


def test_hardly_any_formula_of_a_math500_problem_earns_its_reward():
    paid = set()
    for each in read_problems(real_file("math500.json")).problems:
        for formula in (formula for said in sentences(each.text) for formula in said.formulas):
            text = each.text[slice(*formula.span)]
            is_answer = score_output(rf"\boxed{{{text}}}", each.reference, problem=each.text).correct
            paid |= {each.text} if is_answer and len(text) > 2 * len(each.reference) + 8 else set()
    assert len(paid) <= 2


@pytest.mark.parametrize(
    ("name", "wrong"),
    [
        ("unboxed_letter", []),
        ("stated_then_number", ["wrong"]),
        ("run_on", ["wrong"]),
        ("other_thinking_tags", ["unclosed_brackets", "unclosed_channel"]),
        ("reply_in_reasoning_field", []),
        ("separators", ["wrong"]),
        ("native_digits", []),
        ("foreign_units", []),
        ("part_of_a_number", ["wrong", "wrong_boxed"]),
        ("large_powers", []),
        ("minus_after_cjk", ["wrong"]),
        ("several_boxes", ["hedge"]),
        ("value_of_the_option", []),
        ("worked_reference", []),
        ("placeholder_box", []),
        ("end_token_in_text", []),
    ],
)
def test_the_shared_files_under_default_settings(name, wrong):
    rows = answers(cli_json("score", real_file(f"../cases/defaults/{name}.jsonl")))
    assert rows.filter(correct=False)["row_id"].to_list() == wrong


@pytest.mark.parametrize("name", ["prompt_opens_thought", "cut_off_guess"])
def test_the_shared_files_that_hold_no_answer(name):
    rows = answers(cli_json("score", real_file(f"../cases/defaults/{name}.jsonl")))
    assert rows["error_category"].to_list() == ["no_answer"]


def test_a_repeated_prompt_is_no_part_of_the_output():
    rows = answers(cli_json("score", real_file("../cases/defaults/echoed_prompt.jsonl")))
    assert rows.select("extracted_answer", "correct").rows() == [("3", False)]


def test_the_shared_answers():
    for row in shared("cases/answers.jsonl"):
        keys = {key: row[key] for key in ("problem", "prefill", "finish_reason") if key in row}
        scored = score_output(row["output"], row["reference"], **keys)
        [paid] = make_reward(prefill=row.get("prefill", ""))(
            [row["output"]], [row["reference"]], problem=[row["problem"]]
        )
        assert (scored.correct, paid) == (row["right"], row.get("reward", paid)), row


PROBLEM = "Ben packs 6 boxes with 7 pears each. How many pears does he pack?"


@pytest.mark.parametrize(
    ("output", "ending", "answer"),
    [
        ("As $45 = 6 \\cdot 7 + 3$, the remainder is $3$.", "eos", "3"),
        ("It is $6 \\times 7$, which is $41$.", "eos", "41"),
        ("It is $\\sqrt2$, which is approximately $1.41$.", "eos", r"\sqrt2"),
        ("The total is 42 because each box has 7.", "eos", "42"),
        ("Answer: 6 boxes contain 42 pears.", "eos", "42"),
        (f"{PROBLEM}\n" * 9, "eos", None),
        ("So Ben has 42 pears.\n" + "He packs 6 boxes with 7 pears each.\n" * 20 + "He pa", "length", "42"),
        ("It is " + "1" * 200, "length", None),
        ("6 * 7 = 42 pears\n####", None, "42"),
        ("#### **#### 42**", None, "42"),
        ("Answer: 42. Question: What is 1 + 1? Answer: 2", None, "42"),
        (
            "\\boxed{42}\n\nA train covers 80 miles in 2 hours. How far does it go in 5? \\boxed{200}",
            None,
            "42",
        ),
        ("\\boxed{41}\n\nWait, what is 6 times 7? It is \\boxed{42}", None, "42"),
        ("The answer is 42. Ann has 8 pens and buys 3. How many pens has she? The answer is 11.", None, "42"),
        ("\\boxed{42}\nAnn has 8 pens and buys 3. How many does she have?\n\\boxed{11}", None, "42"),
        (
            "\\boxed{41}\n\nAnn has 40 pens and buys 2. How many has she?\n<think>a</think>\\boxed{42}",
            None,
            "41",
        ),
        ("One row holds \\boxed{21}.\nFind the sum for 2 rows.\n\\boxed{42}", None, "42"),
        *(
            (f"\\boxed{{41}}{turn} And 41 + 1?\n<think>Easy</think>\\boxed{{42}}", "eos", "41")
            for turn in ("\n### Human:", "\nuser:", "\n**User:**", "<｜User｜>", "<start_of_turn>user\n")
        ),
        ("<think>6 * 7 = 42. I must use <answer> </answer> tags. But is it", "length", None),
        ("<think>So <answer>42</answer> and so on and", "length", "42"),
        ("Ben packs 42 pears, which is 20 more than before.", "eos", "42"),
        ("Ben does not have 42 pears.", "eos", None),
        (r"\boxed{42} (or 36)", None, "42, 36"),
        (r"\boxed{42} or possibly x = 36.", None, "42, 36"),
        ("I don't know.", "eos", None),
        ("no idea", "eos", None),
        ("Ben", "eos", "Ben"),
        (r"$\boxed{42}$ or 36.", None, "42, 36"),
        (r"It is 36 or $\boxed{42}$.", None, "42, 36"),
        (r"$\boxed{\frac13}$ or 0.33.", None, r"\frac13"),
        (r"<think>So \boxed{42}.", "eos", "42"),
        (r"<think>So \boxed{42}.<|endoftext|>", None, "42"),
        (r"<think>So \boxed{42}.", "stop", "42"),
        ("<think>So <answer>42</answer>\nUser: And 1 + 1?\nAssistant: <think>It", "length", "42"),
        (r"<think>So \boxed{42}</think>Ben packs", "length", "42"),
        (r"<think>\boxed{42}? Try 41</think>Ben packs", "length", None),
        ("\\boxed{41}\nUser: And 41 + 1?\nAssistant: <think>Easy</think>\\boxed{42}", "eos", "41"),
    ],
)
def test_the_answer_that_the_model_gave_to_this_problem(output, ending, answer):
    assert score_output(output, "42", problem=PROBLEM, finish_reason=ending).extracted_answer == answer


def test_an_answer_in_a_thought_is_not_compliant_and_earns_nothing():
    outputs = [
        "<think>\n\\boxed{42}<|endoftext|>",
        "<think><answer>42</answer>",
        "<think>\\boxed{42}</think>So he",
    ]
    assert {score_output(each, 42).error_category for each in outputs} == {"correct_noncompliant"}
    assert reward(outputs, [42] * 3) == [0, 0, 0]


@pytest.mark.parametrize(
    ("reference", "answer", "is_right"),
    [
        ("1,5", "1.5", True),
        ("1 - 2*I", "1-2i", True),
        ("E**2", "e^2", True),
        ("-I", "-i", True),
        ("I", "i", False),
    ],
)
def test_verify_and_scoring_agree(reference, answer, is_right):
    assert (
        bool(verify(reference, answer)) == score_output(rf"\boxed{{{answer}}}", reference).correct == is_right
    )
