"""`review`, its judge, and `rescore --verdicts`."""

import csv
import json
from pathlib import Path

import polars as pl
import pytest

from tests.support.mock_server import completion, mock_server
from tests.support.project import assert_refused, cli, cli_json, write_jsonl

CASES = {  # The id of each says why it is doubtful.
    "unsupported": ("5", r"\nonsense{5}"),
    "rounded": ("3.14", "3.1416"),
    "near miss": ("1000", "1001"),
    "lenient": ("50", r"50\%"),
    "sure and right": ("2", "2"),
    "sure and wrong": ("2", "9"),
}


def imported(name="mine", cases=CASES, has_text=True):
    rows = [
        {"id": key, "answer": reference, "output": [f"SECRET \\boxed{{{each}}}" for each in answers]}
        | ({"problem": f"Work out\n{key}."} if has_text else {})
        for key, (reference, *answers) in cases.items()
    ]
    return cli_json("score", write_jsonl(Path(f"{name}.jsonl"), rows))


def listed(*arguments):
    Path("review.csv").unlink(missing_ok=True)
    result = cli_json("review", *arguments, "--to=review.csv")
    with Path("review.csv").open(encoding="utf-8-sig", newline="") as file:
        return result, list(csv.DictReader(file))


def save(rows, name="filled.csv", encoding="utf-8", **dialect):
    with Path(name).open("w", encoding=encoding, newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return name


def filled(rows, **verdicts):
    given = {"reason": "It is π to two places; fine", "by": "Reviewer"}
    return [row | given | {"verdict": verdicts.get(row["row_id"], "")} for row in rows]


def test_each_kind_of_doubt_is_listed_once_with_how_far_the_score_could_move():
    imported(), imported("copy")
    _, rows = listed("mine", "copy")
    assert list(rows[0]) == [
        "run",
        "row_id",
        "problem",
        "reference",
        "answer",
        "doubt",
        "verdict",
        "reason",
        "by",
    ]
    doubts = {row["row_id"]: row["doubt"] for row in rows}
    assert doubts.pop("sure and wrong") == "most runs agree on it (2 of 2)"
    assert len(rows) == 5
    assert [key for key, doubt in doubts.items() if key not in doubt] == [], doubts
    [own] = listed("mine")[0]["runs"]
    assert (own["lowest"], own["accuracy"], own["highest"]) == pytest.approx((1 / 6, 2 / 6, 5 / 6))
    assert_refused(cli("review", "mine", "--to=review.csv"), "is not overwritten")


def test_an_answer_that_most_samples_agree_on_is_listed_in_each_of_its_forms():
    imported(cases={"agreed": ("7", "0.5", r"\frac12", "0.5", "7"), "split": ("7", "1", "1", "2", "3")})
    assert [(row["answer"], row["doubt"]) for row in listed("mine")[1]] == [
        ("'0.5", "most samples agree on it (3 of 4)"),
        (r"\frac12", "most samples agree on it (3 of 4)"),
    ]


def test_model_text_stays_text_and_comes_back_as_it_was():
    answers = [
        "=1+cmd|x",
        "@SUM(A1)",
        "+1",
        "-3",
        "1/2",
        "007",
        "1E5",
        "TRUE",
        "'x",
        "Mar 3",
        "a;=b\x1b[2J",
        "1" * 20,
    ]
    imported(cases={f"0{n}": ("4", answer, answer) for n, answer in enumerate(answers)})
    rows = listed("mine")[1]
    assert [row["answer"] for row in rows] == [
        f"'{each}" if each[0] != "a" else "a;=b[2J" for each in answers
    ]
    summary = cli_json("rescore", "mine", "--verdicts", save([row | {"verdict": "right"} for row in rows]))
    assert summary["accuracy"] == 1


@pytest.mark.parametrize("has_text", [True, False])
def test_one_file_corrects_every_run_alike_however_it_is_saved(has_text):
    imported(has_text=has_text), imported("other", CASES | {"rounded": ("3.14", "3")}, has_text)
    rows = filled(listed("mine")[1], rounded="Right ", lenient="wrong", unsupported="right")
    mine = cli_json("rescore", "mine", "--verdicts", save(rows))
    assert (mine["correct"], mine["corrected"], mine["accuracy_without_verdicts"]) == (
        3,
        3,
        pytest.approx(2 / 6),
    )
    assert_refused(cli("compare", "other", "mine"), "other --verdicts")
    assert cli_json("compare", "mine", "other", "--rescore")["comparisons"][0]["regressed_rows"] == [
        "rounded"
    ]
    windows = [{key: text.replace("\n", "\r\n") for key, text in row.items()} for row in reversed(rows)]
    other = cli_json("rescore", "other", "--verdicts", save(windows, "saved.csv", "utf-16", delimiter=";"))
    assert (other["correct"], other["scoring_hash"]) == (2, mine["scoring_hash"])
    assert len(cli_json("table", "mine", "other")["columns"]) == 1
    assert "Marked right by Reviewer: It is π" in " ".join(cli("show", "mine", "rounded").stdout.split())
    assert Path(mine["run"], "verdicts.csv").read_bytes() == Path("filled.csv").read_bytes()
    methods = pl.read_parquet(f"{mine['run']}/answers.parquet")["verify_method"]
    assert (methods == "override").sum() == 3


def test_corrections_survive_a_rescore_an_extension_and_another_review(project, script):
    project.write(data={"subset": 6})
    script.reply = lambda prompt: f"\\boxed{{{prompt.split()[-1]}.001}}"
    project.summary()
    rows = [row | {"verdict": "right"} for row in listed("trial")[1][:2]]
    cli_json("rescore", "trial", "--verdicts", save(rows))
    assert cli_json("report", "trial")["budget_curve"][0]["correct"] == 2
    assert cli_json("rescore", "trial", "--set=scoring.fallback=none")["corrected"] == 2
    grown = cli_json("extend", "trial", "--set=data.subset=10")
    assert (grown["corrected"], sum(row["verdict"] == "right" for row in listed("trial")[1])) == (2, 2)
    save(rows[:1], f"{grown['run']}/verdicts.csv")
    assert_refused(cli("report", "trial"), "has been altered")


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        (lambda row: [row | {"verdict": "maybe"}], "line 2: the verdict is 'maybe'"),
        (lambda row: [row, row | {"verdict": "wrong"}], "contradicts line 2"),
        (lambda row: [row, row | {"verdict": "wrong", "problem": ""}], "contradict each other"),
        (lambda row: [row | {"answer": "14-Mar"}], "has no such problem, reference and answer"),
        (lambda row: [row | {"answer": ""}], "needs its answer"),
        (lambda row: [row | {"verdict": ""}], "no verdict yet"),
        (lambda row: [{key: row[key] for key in ("row_id", "answer", "verdict")}], "no column reference"),
    ],
)
def test_a_bad_row_is_refused_and_nothing_is_written(change, phrase):
    imported()
    [row] = (row for row in filled(listed("mine")[1], rounded="right") if row["verdict"])
    assert_refused(cli("rescore", "mine", "--verdicts", save(change(row))), phrase)
    assert len(cli_json("runs")) == 1


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        ("They are the same.\n\n**Verdict:** Right", "right"),
        ("<think>Verdict: right</think>It is too far off. Verdict: wrong.", "wrong"),
        ("**Correct:** 100\n**Given:** 101\nThe answer is wrong, as they differ.", ""),
        ("Verdict: right\nNo, wait.\nVerdict: wrong", ""),
        ("Verdict: right\nNo, wait.\nFinal verdict: wrong (they differ)", ""),
        ("I cannot say Verdict: right. The answer is wrong.", ""),
        ("Verdict: wrong. The correct answer is 5.", "wrong"),
        ("Verdict: right or wrong", ""),
        (r"\boxed{\text{wrong}}", "wrong"),
        ("Verdict: correct", "right"),
        ("I cannot tell whether it is right or wrong.", ""),
        ("Right, let me think about that", ""),
        ("It is not right.", ""),
        ("right\nwrong", ""),
        ("<think>right", ""),
    ],
)
def test_a_served_judge_sees_only_the_answer_and_changes_no_score(reply, verdict):
    before = imported()
    Path("judge.toml").write_text(
        'format_version = 1\nname = "judge"\nmodel.id = "served"\n'
        'generation = {engine = "openai", max_new_tokens = 99}'
    )
    with mock_server() as server:
        server.reply = lambda body: completion(body, message={"content": reply})
        result, rows = listed("mine", "--judge=judge.toml", "--base-url", server.url)
    assert {(row["verdict"], row["by"]) for row in rows} == {(verdict, verdict and "served")}
    assert result["judged"] == 4 * bool(verdict)
    assert "SECRET" not in json.dumps(server.bodies)
    assert "Reference: 1000\\n\\nAnswer: 1001" in json.dumps(server.bodies)
    assert [run["accuracy"] for run in cli_json("runs")] == [before["accuracy"]]


def test_a_local_judge_may_have_its_own_question(project, script):
    imported()
    script.reply = lambda prompt: "yes" if prompt.endswith("1000 = 1001?") else "hmm"
    judge = project.write("judge", prompt={"template": "{problem} {reference} = {answer}?"})
    assert [row["row_id"] for row in listed("mine", "--judge", judge)[1] if row["verdict"]] == ["near miss"]


def test_a_file_still_applies_once_the_run_is_rescored_under_another_extraction():
    rows = [
        {"id": 1, "answer": 1000, "output": "It is 1001."},
        {"id": 2, "answer": 1000, "output": r"\boxed{1001}"},
    ]
    cli_json("score", write_jsonl(Path("mine.jsonl"), rows))
    file = save([row | {"verdict": "right"} for row in listed("mine")[1]])
    cli_json("rescore", "mine", "--set=scoring.fallback=none")
    assert cli_json("rescore", "mine", "--verdicts", file)["corrected"] == 1


def test_earlier_verdicts_that_disagree_are_left_open():
    imported()
    rows = listed("mine")[1]
    for verdict in ("right", "wrong"):
        cli_json(
            "rescore", "mine", "--verdicts", save(filled(rows, rounded=verdict)), f"--set=name={verdict}"
        )
    [row] = (row for row in listed("right", "wrong")[1] if row["row_id"] == "rounded")
    assert (row["verdict"], row["doubt"][:25]) == ("", "earlier verdicts disagree")


def test_a_judge_that_fails_leaves_what_it_had_filled_in(project, script):
    imported()
    script.reply = lambda prompt: "yes" if len(script.batches) < 3 else 1 / 0
    assert (
        cli(
            "review", "mine", "--to=review.csv", "--judge", project.write(generation={"batch_size": 1})
        ).exit_code
        == 3
    )
    assert Path("review.csv").read_text("utf-8-sig").count('"right"') == 2
