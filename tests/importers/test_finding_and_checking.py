"""`score` finds fields by their words and contents, and checks what it read against the file itself."""

import json
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

import evaluator
from evaluator.data.problems.problem_file import read_problems
from evaluator.importers.run_names import run_names
from tests.support.paths import real_file
from tests.support.project import assert_refused, cli, cli_json, said, write_jsonl


def reply(answer):
    return rf"First we add the two numbers, and then we check the sum. So it is \boxed{{{answer}}}"


def made(row_of, count=4, name="made.jsonl"):
    """Row n has the answer n + 10, and a right output if n is even."""
    rows = [{"question": f"What is {n} + 10?"} | row_of(n + 10, reply(n + 10 + n % 2)) for n in range(count)]
    return write_jsonl(Path(name), rows)


def record(summary):
    return json.loads(Path(summary["run"], "run.json").read_text())


@pytest.mark.parametrize(
    "row_of",
    [
        lambda gold, text: {"ground_truth_answer": gold, "model_generation": text},
        lambda gold, text: {"GoldAnswer": gold, "fullResponse": text},
        lambda gold, text: {"true_label": gold, "generated": text, "generation_time": 1.5},
        lambda gold, text: {"expected": gold, "pred": text},
        lambda gold, text: {"gt_ans": gold, "gen": [text], "gen_kwargs": "do not sample"},
        lambda gold, text: {"reference_solution": f"{'We add. ' * 40}#### {gold}", "llm_answer": text},
        lambda gold, text: {"answer": gold, "predicted_answer": 0, "raw_output": text},
        lambda gold, text: {"answer": gold, "prediction": "no answer found", "model_solution": text},
        lambda gold, text: {"answer": gold, "response": text[:30], "full_response": text},
        lambda gold, text: {"final_answer": 0, "correct_answer": gold, "reply": text},
        lambda gold, text: {"answer": text, "ground_truth": gold},
        lambda gold, text: {"answer": gold, "text": text},
        lambda gold, text: {"answer": gold, "samples": [{"text": text}]},
        lambda gold, text: {"correct_answer": gold, "answer": gold + gold % 2, "response": text},
        lambda gold, text: {"meta": {"answer": gold}, "result": {"response": text}},
        lambda gold, text: {"answer": gold, "rollouts": [{"text": text, "seed": 1}]},
        lambda gold, text: {
            "answer": gold,
            "solution": reply(gold),
            "model_answer": text,
            "judge_output": "It is so.",
        },
    ],
)
def test_fields_are_found_by_their_words_and_contents(row_of):
    summary = cli_json("score", made(row_of))
    assert (summary["correct"], summary["scored"]) == (2, 4)


@pytest.mark.parametrize(
    ("row_of", "phrase"),
    [
        (lambda gold, text: {"answer": gold, "solution": reply(gold)}, "no output field"),
        (lambda gold, text: {"answer": reply(gold), "ground_truth": gold}, "may be a worked solution"),
        (
            lambda gold, text: {"answer": gold, "output": reply(gold), "prediction": gold + gold % 2},
            "such as prediction",
        ),
        (
            lambda gold, text: {"answer": gold + gold % 2, "response": text, "original_answer": gold},
            "--reference-field original_answer",
        ),
        (lambda gold, text: {"gpt4_answer": gold, "response": text}, "no reference field"),
        (
            lambda gold, text: {"answer": gold, "base_response": text, "sft_response": reply(0)},
            "--output-field",
        ),
        (
            lambda gold, text: {"answer": gold, "output": "4", "response_note": "It looks fine"},
            "--output-field",
        ),
    ],
)
def test_a_doubt_is_never_settled_by_a_guess(row_of, phrase):
    assert_refused(cli("score", made(row_of)), phrase)


def test_a_text_of_any_name_is_the_output_only_if_the_predictions_came_from_it():
    for read, text_of in (("solution", lambda gold, text: text), ("pred", lambda gold, text: reply(gold))):
        file = made(
            lambda gold, text, own=text_of: {"gt": gold, "pred": gold + gold % 2, "solution": own(gold, text)}
        )
        result = cli("score", file)
        assert f"the output from {read!r}" in result.stderr
        assert "2/4" in result.stdout


def test_a_problem_file_is_read_by_the_same_words():
    file = write_jsonl(Path("p.jsonl"), [{"Problem Statement": f"Add {n}", "gold_label": n} for n in (5, 6)])
    assert [(each.text, each.reference) for each in read_problems(file).problems] == [
        ("Add 5", "5"),
        ("Add 6", "6"),
    ]


def test_one_error_names_every_flag_that_is_needed():
    rows = [{"q": "Why?", "a": 4, "x": reply(4)}] * 2
    Path("w.json").write_text(json.dumps({"before": rows, "after": rows}))
    assert_refused(cli("score", "w.json"), "data.rows_field", "--output-field", "--reference-field")
    flags = "--set=data.rows_field=after", "--output-field=x", "--reference-field=a"
    assert cli_json("score", "w.json", *flags)["correct"] == 2
    Path("w.json").write_text(json.dumps({"correct_answers": 2, "questions": 2, "run": {"rows": rows}}))
    assert cli_json("score", "w.json", *flags[1:])["correct"] == 2


@pytest.mark.parametrize(
    ("name", "expected"),
    [("field-names", (3, 3)), ("lm-eval-two-filters", (2, 4)), ("appended-after-restart", (2, 4))],
)
def test_the_shared_files(name, expected):
    summary = cli_json("score", real_file(f"../cases/imports/{name}.jsonl"))
    assert (summary["correct"], summary["scored"]) == expected


def test_the_files_verdicts_are_counted_in_each_direction():
    result = cli("score", made(lambda gold, text: {"answer": gold, "output": text, "is_correct": gold != 10}))
    assert (
        "agree with 1 of the file's 4 verdicts in 'is_correct'. We reject 2 that it accepts, and accept 1"
        in (result.stderr)
    )


@pytest.mark.parametrize(("count", "stops"), [(18, False), (20, True)])
def test_ten_outputs_that_only_the_file_accepts_stop_the_import(count, stops):
    file = made(lambda gold, text: {"answer": gold, "output": text, "acc": 1.0}, count)
    if stops:
        assert_refused(cli("score", file), "reject 10", "line 2 answers '12', and its reference is '11'")
        assert not list(Path().glob("results/made*"))
    assert cli_json("score", file, *["--set=data.bad_rows=keep"] * stops)["correct"] == count // 2


def test_a_stricter_rule_or_another_outputs_verdict_is_no_disagreement():
    prose = made(lambda gold, _: {"answer": gold, "output": f"The answer is {gold}.", "correct": True}, 20)
    assert cli_json("score", prose, "--set=scoring.fallback=none")["correct"] == 0
    two = made(
        lambda gold, text: {"answer": gold, "a_response": text, "b_response": reply(gold), "b_correct": 1}, 20
    )
    assert "We agree" not in cli("score", two, "--output-field=a_response").stderr
    assert "agree with 20" in cli("score", two, "--output-field=b_response").stderr


def test_texts_that_break_off_at_one_length_were_clipped():
    def long(gold, text):
        return f"Problem {gold} is slow. " * 20 + text

    clipped = made(lambda gold, text: {"answer": gold, "output": long(gold, text)[:300]})
    assert_refused(cli("score", clipped), "exactly 300 characters", "line 1 ends in", "data.bad_rows=keep")
    assert (
        cli_json("score", made(lambda gold, text: {"answer": gold, "output": long(gold, text)}))["correct"]
        == 2
    )


@pytest.mark.parametrize(
    ("column", "stops"),
    [
        ({"judgement": " Correct."}, True),
        ({"label": True}, True),
        ({"not_correct": True}, False),
        ({"label": 1}, False),
    ],
)
def test_a_verdict_is_known_by_what_it_holds(column, stops):
    result = cli("score", made(lambda gold, text: {"gold": gold + 9, "output": text} | column, 12))
    assert (result.exit_code, "accepts 12 outputs" in result.stderr) == (2 * stops, stops)


def test_a_later_copy_of_a_row_may_be_the_one_that_is_accepted():
    rows = [
        {"id": n, "answer": n, "output": reply(-1), "exact_match": verdict}
        for verdict in (0, 1)
        for n in range(12)
    ]
    assert_refused(cli("score", write_jsonl(Path("filters.jsonl"), rows)), "accepts 12 outputs")


def test_an_id_with_a_point_zero_is_the_same_id():
    problems = write_jsonl(Path("p.jsonl"), [{"id": n, "answer": n} for n in (1, 2)])
    outputs = write_jsonl(Path("o.jsonl"), [{"id": n, "output": reply(1)} for n in (1.0, 2.0, 1)])
    summary = cli_json("score", outputs, "--problems", problems)
    assert (summary["correct"], summary["scored"]) == (1, 2)


@pytest.mark.parametrize(
    ("status", "planned", "is_partial"),
    [("error", 100, True), ("cancelled", 1, True), ("success", 100, False)],
)
def test_a_log_that_did_not_finish_is_a_partial_run(status, planned, is_partial):
    sample = {
        "id": 1,
        "epoch": 1,
        "input": "1?",
        "target": "1",
        "output": {"choices": [{"message": {"content": "1"}}]},
    }
    log = {"status": status, "eval": {"dataset": {"samples": planned}}, "samples": [sample]}
    Path("log.json").write_text(json.dumps(log))
    summary = cli_json("score", "log.json")
    assert (summary["partial"], summary["planned_problems"]) == (is_partial, planned if is_partial else 1)
    assert cli_json("rescore", "log")["partial"] == is_partial


def test_a_stray_byte_is_refused_and_a_real_encoding_is_stored():
    lines = [
        json.dumps(
            {"question": f"Сколько будет {n} и ещё два?", "answer": n, "output": "1"}, ensure_ascii=False
        )
        for n in range(9)
    ]
    Path("f.jsonl").write_bytes("\n".join(lines).encode().replace(b" 6 ", b" \xa0 "))
    assert_refused(cli("score", "f.jsonl"), "f.jsonl, line 7", "not UTF-8")
    Path("f.jsonl").write_bytes("\n".join(lines).encode("cp1251"))
    assert record(cli_json("score", "f.jsonl"))["encoding"] == "cp1251"


def test_a_generated_run_stores_its_files_encoding(project, script):
    assert record(project.summary())["encoding"] == "utf-8"


def test_files_with_steps_in_their_names_make_a_curve():
    files = [
        made(lambda gold, text, step=step: {"answer": gold, "output": reply(gold * (step > 50))}, 9, name)
        for step, name in ((100, "job-step00100-math500.jsonl"), (50, "job-step00050-math500.jsonl"))
    ]
    result = cli("score", *files, "--chart=curve.svg")
    assert "against step 50" in result.stdout
    assert "Warning" not in result.stderr
    assert "step" in Path("curve.svg").read_text()
    assert "+100.0 better" in said("table", "job-math500")
    assert cli_json("table", "job-math500")["rows"] == ["job-math500@50", "job-math500@100"]


def test_files_of_one_name_go_by_their_folders_and_a_bad_one_keeps_none():
    for folder in ("a", "b"):
        Path(folder).mkdir()
        made(lambda gold, text: {"answer": gold, "output": text}, name=f"{folder}/out.jsonl")
    assert_refused(cli("score", "a/out.jsonl", made(lambda gold, _: {"answer": gold})), "no output field")
    assert cli_json("runs") == []
    assert [run["contract"] for run in cli_json("score", "a/out.jsonl", "b/out.jsonl")] == ["a.out", "b.out"]


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        (["a/math/out.jsonl", "b/math/out.jsonl"], [("a.out", None), ("b.out", None)]),
        (["checkpoint-10/eval/500.csv", "checkpoint-50/eval/500.csv"], [("500", 10), ("500", 50)]),
        (["job/10.jsonl", "job/20.jsonl"], [("job", 10), ("job", 20)]),
        (["Step-3.5-Flash.jsonl"], [("Step-3.5-Flash", None)]),
    ],
)
def test_files_are_named_by_what_sets_their_paths_apart(paths, expected):
    assert run_names(list(map(Path, paths)), None) == expected


def test_files_that_would_share_a_name_are_refused():
    files = [
        made(lambda gold, text: {"answer": gold, "output": text}, name=f"{name}.jsonl") for name in "甲乙"
    ]
    assert_refused(cli("score", *files), "would both be named", "--name")


def test_an_import_has_the_limits_of_a_problem_file():
    file = write_jsonl(Path("f.jsonl"), [{"problem": "a" * 1_000_001, "answer": 1, "output": "1"}])
    assert_refused(cli("score", file), "1,000,000 characters")


@pytest.mark.parametrize("kind", ["weighted_vote", "majority_vote"])
def test_huge_scores_keep_their_order_in_a_vote(kind):
    row = {"answer": 1, "output": list(map(reply, (2, 2, 1, 1))), "rm": [1e308, 1e308, 1e308, 1.5e308]}
    cli_json("score", write_jsonl(Path("f.jsonl"), [row]), "--score-field=rm")
    assert (
        cli_json("rescore", "f", f"--set=strategy.kind={kind}", "--set=strategy.scorer=imported")["correct"]
        == 1
    )
    assert cli_json("report", "f", "--html=f.html")["cost_curve"][-1]["accuracy"] == 1


@pytest.mark.parametrize(
    "form", [list, pl.DataFrame, pd.DataFrame, pl.LazyFrame, lambda rows: pl.DataFrame(rows).to_arrow()]
)
def test_python_scores_rows_and_selects_among_them(form):
    rows = [{"question": f"Say {n}", "answer": n, "outputs": list(map(reply, (0, n, n)))} for n in (1, 2)]
    run = evaluator.score(form(rows), name="mine", out="elsewhere")
    assert (run.summary["measure"], run.summary["correct"]) == ("avg@3", 4)
    voted = evaluator.rescore(run, overrides={"strategy.kind": "majority_vote"})
    assert voted.summary["accuracy"] == 1
    assert evaluator.runs("elsewhere").height == 2
    assert "<table" in evaluator.compare_runs(run, voted)._repr_html_()


def test_python_says_what_it_takes():
    with pytest.raises(TypeError, match=r"evaluator\.score"):
        evaluator.score_output(["1", "2"], ["1", "2"])
    with pytest.raises(evaluator.InputError, match="a list of dicts"):
        evaluator.score(["1", "2"])
