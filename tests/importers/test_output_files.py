"""`score` on files as other tools write them."""

import json
from pathlib import Path

import polars as pl
import pytest

from evaluator.contract.schema import FileLayout
from evaluator.data.problems.problem_file import read_problems
from tests.support.paths import real_file
from tests.support.project import answers, assert_refused, cli, cli_json, score, write_jsonl

RIGHT, WRONG = "\\boxed{4}", "\\boxed{5}"


def case(name):
    return real_file(f"../cases/{name}")


@pytest.mark.parametrize(
    ("name", "flags", "expected"),
    [
        ("repeated_outputs.jsonl", (), {"problems": 2, "samples": 16}),
        ("verl_dump.jsonl", (), {"problems": 2, "samples": 16, "checkpoint_step": 20}),
        ("notations.jsonl", ("--set=name=n",), {"problems": 4}),
        ("best_of_n.jsonl", ("--output-field=pred",), {"correct": 2, "output_tokens": None}),
        ("best_of_n.jsonl", (), {"samples": 4, "output_tokens": None}),
        ("list_in_cell.csv", (), {"problems": 2, "samples": 4, "correct": 2}),
        ("null_content.jsonl", (), {"correct": 1, "truncated": 1}),
        ("inspect_log.json", (), {"problems": 2, "samples": 4, "sample_accuracy": 1, "truncated": 0}),
        ("lighteval_details.parquet", (), {"problems": 2, "correct": 2}),
        ("opencompass.json", (), {"problems": 2, "correct": 2}),
        ("content_parts.jsonl", (), {"problems": 2, "correct": 2}),
        ("qwen_math.jsonl", (), {"problems": 2, "correct": 2}),
        ("evalscope_reviews.jsonl", (), {"problems": 2, "correct": 2}),
        ("nemo_output.jsonl", (), {"correct": 2, "output_tokens": 18}),
    ],
)
def test_the_shared_cases(name, flags, expected):
    summary = cli_json("score", case(name), *flags)
    assert {key: summary[key] for key in expected} == expected


@pytest.mark.parametrize("name", ["openai_batch.jsonl", "trl_completions.parquet"])
def test_outputs_without_references_are_joined(name):
    assert_refused(cli("score", case(name)), "--problems FILE")
    summary = cli_json("score", case(name), "--problems", case("openai_batch_problems.jsonl"))
    assert answers(summary).select("row_id", "correct").rows() == [("p0", True), ("p1", True)]


def test_each_sample_keeps_its_finish_reason():
    assert (
        answers(cli_json("score", case("openr1.jsonl")))["finish_reason"].to_list() == ["stop", "length"] * 2
    )


def test_rows_without_ids_are_samples_if_problem_and_reference_agree():
    rows = [
        {"problem": text, "answer": answer, "output": RIGHT}
        for text, answer in ("a4", "b4", "a4", "a5", "a4")
    ]
    stored = answers(score(rows))
    assert stored.select("problem", "reference", "sample").rows() == [
        *(("a", "4", sample) for sample in range(3)),
        ("b", "4", 0),
        ("a", "5", 0),
    ]
    assert score([{"input": "a", "answer": 4, "output": RIGHT}] * 3)["problems"] == 1
    assert score([{"answer": 4, "output": RIGHT}] * 3)["problems"] == 3


@pytest.mark.parametrize(
    "cell", [json.dumps([RIGHT, WRONG]), repr([RIGHT, WRONG]), f"[{RIGHT!r}\n {WRONG!r}]"]
)
def test_a_cell_may_hold_a_list(cell):
    pl.DataFrame({"answer": [4], "outputs": [cell], "output_tokens": ["[3, 4]"]}).write_csv("f.csv")
    assert answers(cli_json("score", "f.csv")).select("output", "output_tokens").rows() == [
        (RIGHT, 3),
        (WRONG, 4),
    ]


def test_a_row_that_is_cut_off_is_no_empty_answer():
    Path("f.csv").write_text("id,answer,output\n0,1,1\n1,1,\n2,1")
    assert_refused(cli("score", "f.csv"), "row 2 is cut off before 'output'", "data.bad_rows=drop")
    summary = cli_json("score", "f.csv", "--set=data.bad_rows=drop")
    assert (summary["problems"], summary["dropped_rows"]) == (2, 1)


def test_an_unclosed_quote_in_a_tsv_merges_no_rows():
    Path("f.tsv").write_text('answer\toutput\n1\t"So 1\n2\tIt is 2\n3\t3 feet 3"\n')
    assert_refused(cli("score", "f.tsv"), "line 2", "may join rows")
    Path("f.tsv").write_text('answer\toutput\n1\t"So 1\n2\tIt is 2\n')
    assert answers(cli_json("score", "f.tsv"))["output"].to_list() == ['"So 1', "It is 2"]


def test_a_mended_quote_is_a_damaged_row():
    Path("f.csv").write_text('output,answer\n"So, 1,"1"\n"It is 2","2"\n')
    assert_refused(cli("score", "f.csv"), "line 2", "closing quote")


def test_backslashes_that_were_saved_as_escapes_are_restored():
    Path("f.jsonl").write_text(r'{"answer": "1/2", "output": "From 3, we get \boxed{\frac{1}{2}} of 4"}')
    assert answers(cli_json("score", "f.jsonl"))["extracted_answer"].to_list() == [r"\frac{1}{2}"]


def test_counts_that_say_nothing_are_unknown():
    for counts in ({"output_tokens": [0, 0], "input_tokens": 0}, {"output_tokens": 9}):
        summary = score([{"answer": 4, "outputs": [RIGHT, WRONG], **counts}])
        assert (summary["input_tokens"], summary["output_tokens"]) == (None, None)
    assert score([{"answer": 4, "output": "", "output_tokens": 0}])["output_tokens"] == 0
    other = [{"answer": 4, "output": WRONG, "best": RIGHT, "output_tokens": 9}]
    assert score(other, "--output-field=best")["output_tokens"] is None


def test_paths_index_lists_and_errors_list_them():
    rows = [{"answer": 4, "got": [{"message": {"said": RIGHT}}]}]
    assert_refused(cli("score", write_jsonl(Path("f.jsonl"), rows)), "got.0.message.said")
    assert score(rows, "--output-field=got.0.message.said")["correct"] == 1


def reply(row_id, text):
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    return {
        "custom_id": row_id,
        "response": {"status_code": 200, "body": {"choices": [choice]}},
        "error": None,
    }


@pytest.mark.parametrize(
    "failed",
    [
        {"response": None, "error": {"message": "expired"}},
        {"response": {"status_code": 400, "body": {"error": {"message": "expired"}}}, "error": None},
        {"response": {"status_code": 400, "body": None}, "error": "expired"},
    ],
)
def test_a_failed_request_is_never_a_wrong_answer(failed):
    write_jsonl(Path("p.jsonl"), [{"custom_id": n, "problem": f"Say {n}", "answer": 4} for n in "ab"])
    command = [
        "score",
        write_jsonl(Path("f.jsonl"), [reply("a", RIGHT), {"custom_id": "b"} | failed]),
        "--problems=p.jsonl",
    ]
    assert_refused(cli(*command), "line 2: the request failed (expired)")
    result = cli(*command, "--set=data.bad_rows=drop")
    assert "1/1 = 100" in result.stdout
    assert "1 of the 2 problems have no output" in result.stderr


def test_a_prompt_is_joined_to_its_last_problem_whatever_its_id():
    write_jsonl(Path("p.jsonl"), [{"id": n, "problem": f"Halve {n}", "answer": n / 2} for n in (1, 2, 12)])
    rows = [{"id": 2, "prompt": "Q: Halve 1\nA: 0.5\nQ: Halve  12\nA:", "output": "6"}]
    assert answers(score(rows, "--problems=p.jsonl")).select("row_id", "correct").rows() == [("12", True)]
    write_jsonl(Path("f.jsonl"), [{"prompt": "Halve 15", "output": "6"}])
    assert_refused(cli("score", "f.jsonl", "--problems=p.jsonl"), "has no problem for the text 'Halve 15'")


def test_an_import_can_be_labelled_with_its_model():
    summary = score([{"answer": 4, "output": RIGHT}], "--set=model.id=me/tuned")
    assert (summary["model_id"], answers(summary)["model_id"][0]) == ("me/tuned", "me/tuned")


def test_imports_of_one_name_do_not_shadow_each_other_in_silence():
    for folder, output in (("a", RIGHT), ("b", WRONG)):
        Path(folder).mkdir()
        result = cli("score", write_jsonl(Path(folder, "outputs.jsonl"), [{"answer": 4, "output": output}]))
    for said in (result, cli("report", "outputs")):
        assert "a/outputs.jsonl. Give each its own with `score --name`" in said.stderr
    assert_refused(cli("compare", "outputs", "outputs"), "is given twice")


def test_a_finish_reason_is_read_or_named():
    rows = [{"answer": 4, "output": RIGHT, "finish_reason": reason} for reason in (" Length ", "", "stop.")]
    assert answers(score(rows))["finish_reason"].to_list() == ["length", None, None]
    write_jsonl(Path("reasons.jsonl"), rows)
    assert "line 3: the finish reason 'stop.' is not" in cli("score", "reasons.jsonl").stderr


@pytest.mark.parametrize("blank", ["NaN", "NA", "n/a", "null"])
def test_a_count_that_is_marked_as_missing_is_unknown(blank):
    assert score([{"answer": 4, "output": RIGHT, "output_tokens": blank}])["output_tokens"] is None


def _turns(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]


@pytest.mark.parametrize(
    "row_of",
    [
        lambda n: {"Body": f"Ann has {n}.", "Question": "How many?"},
        lambda n: {"question": "Which?", "options": [f"{n}0", "4"]},
        lambda n: {"context": f"Table {n}", "question": "How many?"},
        lambda n: {"instruction": f"Problem {n}", "input": "Solve it."},
        lambda n: {"prompt": _turns(f"Problem {n}", "5", "Are you sure?")},
    ],
)
def test_problems_that_share_only_their_question_are_not_samples(row_of):
    summary = score([row_of(n) | {"answer": 4, "output": RIGHT} for n in (1, 2, 3, 1)])
    assert (summary["problems"], summary["samples"]) == (3, 4)


def test_a_body_and_options_are_read_as_in_a_problem_file():
    row = {"body": "Ann has 4.", "question": "How many?", "choices": ["3", "4"], "answer": 1}
    file = write_jsonl(Path("mc.jsonl"), [row | {"output": "\\boxed{B}"}])
    assert_refused(cli("score", file), "may be an index", "data.choice_answer")
    stored = answers(cli_json("score", file, "--set=data.choice_answer=index_from_0"))
    assert stored.select("problem", "correct").rows() == [("Ann has 4.\nHow many?\n(A) 3\n(B) 4", True)]


def test_numbered_answers_beside_an_output_are_not_options():
    row = {"problem": "a", "answer": 1, "output": RIGHT, "answer_1": "4", "answer_2": "5"}
    assert answers(score([row]))["problem"].to_list() == ["a"]


def _joined(problems, outputs):
    files = [write_jsonl(Path(name), rows) for name, rows in (("o.jsonl", outputs), ("p.jsonl", problems))]
    return cli("score", files[0], "--problems", files[1], "--json")


_TOLD = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "What is 2+2?"}]


@pytest.mark.parametrize(
    ("problem", "output"),
    [
        ({"prompt": _TOLD}, {"prompt": _TOLD}),
        ({"prompt": _TOLD}, {"prompt": "system\nBe brief.\nuser\nWhat is 2+2?\nassistant\n"}),
        ({"question": "Which?", "options": ["4", "5"]}, {"prompt": "Q: Which?\nA. 4\nB. 5"}),
        ({"body": "Ann has 4.", "question": "How many?"}, {"body": "Ann has 4.", "question": "How many?"}),
        ({"id": 7, "body": "Ann has 4.", "question": "How many?"}, {"id": 7, "question": "How many?"}),
    ],
)
def test_a_problem_of_several_parts_is_joined(problem, output):
    other = {"question": "Something else.", "answer": 5}
    result = _joined([problem | {"answer": 4}, other], [output | {"output": RIGHT}])
    assert json.loads(result.stdout)["correct"] == 1


@pytest.mark.parametrize("asked", ["2+3*4", "2+3.5", "2+3 - 1", "4 * 2+3"])
def test_a_longer_sum_is_not_joined_to_its_part(asked):
    result = _joined([{"problem": "2+3", "answer": 5}], [{"problem": asked, "output": RIGHT}])
    assert_refused(result, "has no problem for")


def test_a_join_by_id_needs_references_that_agree():
    problems = [{"id": 1, "problem": "a", "answer": 4}]
    assert "ids do not match" in _joined(problems, [{"id": 1, "answer": 5, "output": RIGHT}]).stderr
    assert "ids do not match" not in _joined(problems, [{"id": 1, "answer": 4.0, "output": RIGHT}]).stderr


def test_copies_with_ids_are_known_by_their_prompts():
    rows = [{"id": n, "input": f"Problem {n % 2}", "answer": 4, "output": RIGHT} for n in range(8)]
    assert score(rows)["distinct_problems"] == 2
    rows = [{"id": n, "input": "Solve it.", "answer": n % 2, "output": RIGHT} for n in range(8)]
    assert score(rows)["distinct_problems"] == 8


def test_a_references_lost_backslash_is_restored():
    assert score([{"answer": "\frac82", "output": RIGHT}])["correct"] == 1


def test_an_error_in_place_of_an_output_is_a_failed_request():
    rows = [{"answer": 4, "output": text, "error": "timeout"} for text in (RIGHT, "")]
    file = write_jsonl(Path("o.jsonl"), rows)
    assert_refused(cli("score", file), "line 2", "failed (timeout)")
    assert cli_json("score", file, "--set=data.bad_rows=drop")["problems"] == 1


def test_token_counts_may_stand_under_usage():
    summary = score([{"answer": 4, "output": RIGHT, "usage": {"prompt_tokens": 3, "completion_tokens": 5}}])
    assert (summary["input_tokens"], summary["output_tokens"]) == (3, 5)


def test_a_lone_backslash_spoils_only_its_row(project):
    file = project.folder / "problems.jsonl"
    sound = json.dumps({"problem": "a", "answer": 4, "output": RIGHT})
    file.write_text(
        r'{"problem": "\sqrt{4} \"b\" \underline \\pi", "answer": "\pi", "output": ""}' + f"\n{sound}"
    )
    assert_refused(cli("score", file), "line 1", "backslash twice")
    assert cli_json("score", file, "--set=data.bad_rows=drop")["dropped_rows"] == 1
    dropped, kept = (read_problems(file, FileLayout(bad_rows=rule)) for rule in ("drop", "keep"))
    assert [problem.text for problem in dropped.problems] == ["a"]
    assert (kept.problems[0].text, kept.problems[0].reference) == (r'\sqrt{4} "b" \underline \pi', r"\pi")


def test_ids_and_answers_are_enough_to_join():
    problems = [{"id": "a", "answer": 4}, {"id": "b", "answer": 5}]
    outputs = [{"id": "b", "output": RIGHT}, {"id": "a", "problem": "2+2?", "output": RIGHT}]
    stored = answers(json.loads(_joined(problems, outputs).stdout))
    assert stored.select("problem", "correct").rows() == [(None, False), ("2+2?", True)]
    assert_refused(_joined(problems, [{"id": "c", "problem": "2+2?", "output": RIGHT}]), "has no problem for")


def test_the_body_of_a_request_is_no_part_of_its_problem():
    file = write_jsonl(Path("p.jsonl"), [{"body": {"messages": _TOLD[1:]}, "answer": 4}])
    assert read_problems(file, FileLayout(problem_field="body.messages")).problems[0].text == "What is 2+2?"


def test_an_empty_output_that_was_aborted_is_a_failed_request():
    file = write_jsonl(Path("o.jsonl"), [{"answer": 4, "output": "", "finish_reason": "abort"}])
    assert_refused(cli("score", file), "the request failed")


def test_a_reply_with_only_a_cut_off_thought_is_an_empty_answer():
    body = {"incomplete_details": {"reason": "max_output_tokens"}, "output": [{"type": "reasoning"}]}
    result = _joined([{"id": "a", "answer": 4}], [{"custom_id": "a", "response": {"body": body}}])
    summary = json.loads(result.stdout)
    assert (summary["correct"], summary["truncated"]) == (0, 1)
