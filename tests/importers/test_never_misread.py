"""A file is read as its author meant it, or refused with the fields that could be meant."""

import json
from pathlib import Path

import pytest

from evaluator import reward
from evaluator.contract.schema import FileLayout
from evaluator.data.problems.problem_file import read_problems
from evaluator.errors import InputError
from tests.support.paths import real_file
from tests.support.project import assert_refused, cli, cli_json, write_jsonl


def box(answer):
    return rf"So it is \boxed{{{answer}}}"


def sums(count):
    return [{"id": n, "problem": f"What is {n} + 100?", "answer": n + 100} for n in range(count)]


def made(rows):
    return write_jsonl(Path("made.jsonl"), rows)


@pytest.mark.parametrize(
    "name",
    [
        *("same_reference_twice.jsonl", "same_output_twice.jsonl", "usual_reference_name.jsonl"),
        *("usual_output_name.jsonl", "wrapped_rows.json", "summary_line.jsonl", "responses_api.jsonl"),
    ],
)
def test_ordinary_files_need_no_flag(name):
    summary = cli_json("score", real_file(f"../cases/defaults/{name}"))
    assert (summary["correct"], summary["problems"]) == (1, 1)


@pytest.mark.parametrize("rival", ["output_pred", "model_generation", "pred_solution", "generated_answer"])
def test_a_second_reply_is_named(rival):
    file = made([row | {"output": box(row["answer"]), rival: box(101)} for row in sums(2)])
    assert_refused(cli("score", file), f"'output' and {rival!r} differ")
    assert cli_json("score", file, "--output-field", rival)["correct"] == 1


def test_an_extracted_answer_a_whole_transcript_or_a_judges_text_is_no_second_reply():
    beside = {"pred": "4", "full_output": f"Q: 2 + 2? {box(4)}", "judge_response": "It is right."}
    result = cli("score", made([{"answer": 4, "output": box(4), **beside}]))
    assert "Read the output from 'output', the reference from 'answer'." in result.stderr


def test_the_models_own_answer_is_no_reference():
    own = [{"question": f"Say {n}", "response": box(n - n % 3), "answer": n - n % 3} for n in range(30)]
    assert_refused(cli("score", made(own)), "only repeats each output's own answer")
    assert cli_json("score", made(own), "--reference-field", "answer")["correct"] == 30
    labelled = made([row | {"label": n} for n, row in enumerate(own[:3])])
    assert_refused(cli("score", labelled), "--reference-field label")
    assert cli_json("score", labelled, "--reference-field", "label")["correct"] == 1


@pytest.mark.parametrize("labels", [[0, 1, 1, 0], ["algebra"] * 4, [True] * 4])
def test_a_label_that_is_a_verdict_or_a_topic_changes_nothing(labels):
    rows = [{"answer": n, "output": box(n), "label": label} for n, label in enumerate(labels)]
    assert cli_json("score", made(rows))["correct"] == 4


def test_labels_that_are_only_verdicts_are_no_references():
    assert_refused(
        cli("score", made([{"output": box(7), "label": n % 2} for n in range(6)])), "only verdicts"
    )


def test_a_total_row_is_no_problem():
    Path("t.csv").write_text(
        "id,problem,answer,output,output_tokens\n1,1+1?,2,2,5\n2,1+2?,3,3,5\nTotal,,5,,10\n"
    )
    summary = cli_json("score", "t.csv")
    assert (summary["correct"], summary["problems"], summary["output_tokens"]) == (2, 2, 10)
    assert len(read_problems(Path("t.csv")).problems) == 2


def test_references_that_a_spreadsheet_changed():
    Path("d.csv").write_text("problem,answer,output\nHalf of 1?,2-Jan,1/2\nHalf of 4?,2,2\n")
    assert_refused(cli("score", "d.csv"), "a date or time")
    assert cli_json("score", "d.csv", "--set", "data.bad_rows=keep")["problems"] == 2
    rows = [{"answer": "3,5", "output": box(answer)} for answer in ("3.5", "5, 3", "35")]
    assert cli_json("score", made(rows))["correct"] == 2


def test_outputs_for_some_of_the_problems_are_a_partial_run():
    problems = write_jsonl(Path("p.jsonl"), sums(10))
    file = made([{"id": n, "output": box(n + 100)} for n in range(3)])
    summary = cli_json("score", file, "--problems", problems)
    assert (summary["partial"], summary["problems"], summary["planned_problems"]) == (True, 3, 10)
    assert cli_json("rescore", "made")["partial"]
    for command in (("runs",), ("report", "made"), ("table", "made"), ("compare", "made", summary["run"])):
        assert "partial" in cli(*command).stdout.lower(), command


def test_ids_that_are_one_off_are_refused():
    problems = write_jsonl(Path("p.jsonl"), sums(10))
    file = made([{"id": row["id"] + 1, "answer": row["answer"], "output": "1"} for row in sums(9)])
    assert_refused(cli("score", file, "--problems", problems), "the ids do not match")
    assert not list(Path().glob("results/made*"))


def test_each_model_and_each_step_is_a_run():
    rows = [
        row | {"model": name, "output": box(row["answer"] * (name == "o/big"))}
        for row in sums(3)
        for name in ("o/big", "small")
    ]
    runs = cli_json("score", made(rows))
    assert [(run["contract"], run["model_id"], run["accuracy"]) for run in runs] == [
        ("made.o_big", "o/big", 1),
        ("made.small", "small", 0),
    ]
    rows = [
        row | {"step": step, "output": box(row["answer"] * bool(step))} for step in (0, 50) for row in sums(3)
    ]
    assert [(run["checkpoint_step"], run["accuracy"]) for run in cli_json("score", made(rows))] == [
        (0, 0),
        (50, 1),
    ]
    assert cli_json("report", "made@50")["accuracy"] == 1


def test_a_step_that_only_describes_each_problem_parts_nothing():
    summary = cli_json("score", made([row | {"step": row["id"], "output": "1"} for row in sums(3)]))
    assert (summary["problems"], summary["checkpoint_step"]) == (3, None)


def test_rows_under_a_key():
    rows = [row | {"output": box(100)} for row in sums(2)]
    Path("w.json").write_text(json.dumps({"model": "m", "right": rows[:1], "all": rows, "in": {"ner": rows}}))
    assert_refused(cli("score", "w.json"), "data.rows_field")
    assert cli_json("score", "w.json", "--set", "data.rows_field=all")["problems"] == 2
    assert len(read_problems(Path("w.json"), FileLayout(rows_field="in.ner")).problems) == 2
    assert_refused(cli("score", "w.json", "--set", "data.rows_field=al"), "right, all")


@pytest.mark.parametrize(
    ("kind", "right", "wrong"),
    [("all", ["1, 2", "(1, 2)", "[1.0, 2]"], ["2, 1", "1"]), ("any", ["1", "2.0"], ["1, 2", "3"])],
)
def test_an_answer_that_is_a_list(kind, right, wrong):
    file = made(
        [{"problem": f"P{n}", "answer": [1, 2], "output": box(each)} for n, each in enumerate(right + wrong)]
    )
    assert_refused(cli("score", file), "data.answer_list")
    assert cli_json("score", file, "--set", f"data.answer_list={kind}")["correct"] == len(right)
    with pytest.raises(InputError) as refusal:
        read_problems(file)
    assert str(refusal.value).count("answer_list") == 1
    reference = read_problems(file, FileLayout(answer_list=kind)).problems[0].reference
    assert reward([box(right[0]), box(wrong[0])], [reference] * 2) == [1, 0]


@pytest.mark.parametrize(
    ("row", "text"),
    [
        ({"input": "Why?", "target": 7}, "Why?"),
        ({"instruction": "Why?", "input": "", "answer": 7}, "Why?"),
        ({"messages": [{"role": "user", "content": "Why?"}], "answer": 7}, "Why?"),
        ({"question": "Why?", "input": "Solve this. Why?", "answer": 7}, "Why?"),
        ({"question": "Why?", "options": ["x", "y"], "answer": None, "label": "B"}, "Why?\n(A) x\n(B) y"),
        ({"question": {"stem": "Why?", "choices": ["x", "y"]}, "answerKey": "B"}, "Why?\n(A) x\n(B) y"),
    ],
)
def test_where_a_problem_may_stand(row, text):
    assert read_problems(made([row])).problems[0].text == text


@pytest.mark.parametrize(
    "part", [{"input": "2x = 4"}, {"candidates": ["1", "2"]}, {"pre_text": ["It was 5."]}]
)
def test_a_possible_part_of_the_problem_is_named(part):
    with pytest.raises(InputError, match=f"'{min(part)}' may be part of the problem"):
        read_problems(made([{"question": "Solve it.", "answer": "2", **part}]))


def test_outputs_joined_to_a_benchmark_share_a_column_with_a_generated_run(project, script, real_data):
    problems = read_problems(real_file("benchmarks/aime24_nemo.txt")).problems
    file = made([{"question": each.text, "output": box(each.reference)} for each in problems])
    imported = cli_json("score", file, "--set", "data.benchmark=aime24")
    project.write(generation={"max_new_tokens": 4})
    generated = project.summary("--set", "data.benchmark=aime24")
    assert (imported["split"], imported["accuracy"]) == ("aime24", 1)
    assert cli_json("table", imported["run"], generated["run"])["columns"] == ["aime24"]
    first = read_problems(real_file("benchmarks/minerva_math.jsonl")).problems[0]
    summary = cli_json(
        "score", made([{"question": first.text, "output": "1"}]), "--set", "data.benchmark=minerva"
    )
    assert (summary["scoring"], summary["partial"]) == ({"tolerance": "rounded", "generous": True}, True)


@pytest.mark.parametrize(
    ("name", "phrases", "remedy", "expected"),
    [
        (
            "solution_is_the_output",
            ["'solution'", "--reference-field"],
            "--reference-field=correct",
            (3, 12, 12),
        ),
        ("all_references_unreadable", ["cannot be read", "'# 42'"], "--set=data.bad_rows=keep", (0, 12, 12)),
        (
            "two_outputs_one_picked",
            ["'base_output'", "'tuned_output'"],
            "--output-field=base_output",
            (3, 12, 12),
        ),
        ("id_shared_by_variants", ["data.id_field=problem"], "--set=data.id_field=problem", (6, 24, 24)),
        ("sample_number", [], None, (6, 24, 12)),
        ("stripped_gt", [], None, (6, 6, 6)),
    ],
)
def test_the_shared_cases_of_fields(name, phrases, remedy, expected):
    command = ["score", real_file(f"../cases/fields/{name}.jsonl")]
    if remedy:
        assert_refused(cli(*command), *phrases)
        command.append(remedy)
    summary = cli_json(*command)
    assert (summary["correct"], summary["scored"], summary["problems"]) == expected


def test_a_lone_solution_is_a_reference_only_where_the_outputs_mistakes_show_it():
    rows = [{"problem": f"Say {n}", "solution": box(n), "response": f"I think. {box(n)}"} for n in range(12)]
    assert_refused(cli("score", made(rows)), "--reference-field solution")
    assert cli_json("score", made(rows), "--reference-field=solution")["correct"] == 12
    assert cli_json("score", made([row | {"response": box(3)} for row in rows]))["correct"] == 1


@pytest.mark.parametrize("tuned", ["{}", r"So it is \boxed{{{}}}"])
@pytest.mark.parametrize("kind", ["output", "pred"])
def test_a_short_output_of_another_model_is_not_passed_over(kind, tuned):
    rows = [row | {f"base_{kind}": "101", f"tuned_{kind}": tuned.format(row["answer"])} for row in sums(4)]
    assert_refused(cli("score", made(rows)), f"'base_{kind}'", f"'tuned_{kind}'")


def test_outputs_that_go_through_every_option_do_not_repeat_the_reference():
    said = "Option A is odd, B is even, C is prime and D is square. The answer is A."
    rows = [{"question": f"Which is {n}?", "response": said, "answer": "ABCD"[n % 4]} for n in range(24)]
    assert cli_json("score", made(rows))["correct"] == 6


def test_a_whole_field_is_advised_before_dropping_rows():
    rows = [{"gold": n or "", "solution": box(n), "output": box(1)} for n in range(4)]
    result = cli("score", made(rows))
    assert_refused(result, "--reference-field solution")
    assert "drop" not in result.stderr


def test_a_run_on_references_that_cannot_be_read_is_refused(project, script):
    project.problems([{"problem": f"Say {n}", "answer": f"# {n}"} for n in range(4)])
    assert_refused(project.run(), "most references cannot be read")
    assert not script.starts
