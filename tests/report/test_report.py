import json
import re
from pathlib import Path

import duckdb
import polars as pl
import pytest
from rich.cells import cell_len

from evaluator import report_run, score_output
from evaluator.analysis import report
from evaluator.analysis.outputs.diagnostics import diagnose
from evaluator.scoring.rules import ScoringRules
from tests.support.paths import ROOT
from tests.support.project import assert_refused, cli, cli_json, write_jsonl


@pytest.mark.parametrize(
    ("output", "signs"),
    [
        ("\\boxed{5}", []),
        ("I think so. " * 9 + "I th", ["looping"]),
        ("start " + "0" * 60, ["looping"]),
        ("I think so. " * 9 + "But in the end it is \\boxed{4}", []),
        ("one line of text that is said again\n" * 2, []),
        ("\\boxed{4}\nSo that is that.", ["kept_going"]),
        ("\\boxed{5} or \\boxed{5.0}", []),
        ("\\boxed{5}, no: \\boxed{4}", ["boxes_disagree", "earlier_box_right"]),
        ("\\boxed{4} so 5", ["kept_going", "last_number_right"]),
        ("It is 4.\n\nQuestion:\nWhat now?", ["invented_question"]),
        ("It is 4.\n**Problem 2** What now?", ["invented_question"]),
        ("\nQuestion: restated\nProblems like this are easy.", []),
    ],
)
def test_diagnostics(output, signs):
    assert (
        diagnose(
            vars(score_output(output, "5"))
            | {"output": output, "reference": "5", "finish_reason": "eos", "problem": ""},
            ScoringRules(),
        )
        == signs
    )


REPLIES = {
    "early": "é\\boxed{5} then \\boxed{6}",
    "late": "x" * 30 + "\\boxed{5}abc",
    "endless": "5 " * 99,
    "odd": "\\boxed{\\oint}",
}


@pytest.fixture
def varied(project, script):
    places = [("A", 1), ("A", 2), ("B", 1), (None, None)]
    project.problems(
        [
            {"id": i, "problem": p, "answer": 5, "subject": s, "level": n}
            for i, (p, (s, n)) in enumerate(zip(REPLIES, places, strict=True))
        ]
    )
    project.write(scoring={"box": "last", "fallback": "last_number"})
    script.reply = REPLIES.get
    return project.summary()


def test_the_figures_of_a_report(varied):
    figures = cli_json("report", "trial", "--by", "subject")
    assert figures == report_run(Path(varied["run"]).relative_to(Path.cwd()), by="subject")
    assert [(g["subject"], g["correct"], g["problems"]) for g in figures["by"]] == [
        ("A", 1, 2),
        ("B", 1, 1),
        (None, 0, 1),
    ]
    assert len(cli_json("report", "trial", "--by", "subject", "--by", "level")["by"]) == 4
    assert (figures["total_tokens"], figures["tokens_per_correct"]) == (19 + 27 + 43 + 64 + 14, 167 / 2)
    assert figures["tokens_after_last_box"] == 3
    assert figures["diagnostics"]["earlier_box_right"] == {"wrong": 1, "right": 0}
    assert figures["diagnostics"]["cut_off"] == {"wrong": 0, "right": 1}
    assert figures["unsupported"] == [
        {"row_id": "3", "extracted_answer": "\\oint", "verify_detail": "candidate: unexpected \\oint"}
    ]
    lengths = figures["lengths"]["output"]
    assert (lengths["quantiles"]["right"]["median"], lengths["quantiles"]["wrong"]["max"]) == (53.5, 27)
    assert [(b["up_to"], b["right"], b["wrong"]) for b in lengths["histogram"] if b["right"] + b["wrong"]] == [
        (16, 0, 1), (32, 0, 1), (48, 1, 0), (64, 1, 0),
    ]  # fmt: skip


def test_the_budget_curve_is_what_smaller_runs_get(varied, project):
    curve = cli_json("report", "trial")["budget_curve"]
    assert [(point["budget"], point["correct"]) for point in curve] == [(16, 2), (32, 1), (64, 2)]
    for point in curve:
        smaller = project.summary("--set", f"generation.max_new_tokens={point['budget']}")
        assert (point["correct"], point["output_tokens"]) == (smaller["correct"], smaller["output_tokens"])


def test_a_very_large_run_reads_its_outputs_only_on_request(varied, monkeypatch):
    monkeypatch.setattr(report, "MOST_READ_UNASKED", 3)
    assert "--full" in cli_json("report", "trial")["left_out"][0]
    assert cli_json("report", "trial")["diagnostics"] is None
    assert cli_json("report", "trial", "--full")["diagnostics"]


@pytest.mark.parametrize(
    "command",
    [
        ("report", "made", "--by", "both"),
        ("show", "made", "0"),
        ("compare", "made", "again", "--rows"),
        ("runs",),
    ],
)
def test_terminal_output_is_narrow_and_inert(command):
    hostile = "\x1b[2J\x07\u202e[bold red]" + "wide " * 40 + "x" * 200
    rows = [{"id": 0, "problem": hostile, "subject": hostile, "answer": 1, "output": f"\\boxed{{{hostile}}}"}]
    cli_json("score", write_jsonl(Path("made.jsonl"), rows))
    cli_json("score", "made.jsonl", "--name", "again")
    result = cli(*command)
    assert result.exit_code == 0, result.output
    assert not set(result.stdout) & set("\x1b\x07\u202e")
    assert max(map(cell_len, result.stdout.splitlines())) <= 80
    assert ("[bold" in result.stdout) == (command[0] in ("report", "show"))


def test_markdown_cells_stay_cells():
    rows = [{"subject": "a|b\n<img src=x>[l](http://x)", "answer": 1, "output": "1"}]
    cli_json("score", write_jsonl(Path("made.jsonl"), rows))
    assert (
        "| a\\|b\\\\n&lt;img src=x&gt;\\[l\\](http\\://x) | 1/1 |"
        in cli("report", "made", "--by", "subject", "--markdown").stdout
    )


def test_show_gives_every_sample():
    cli_json(
        "score",
        write_jsonl(Path("made.jsonl"), [{"id": "q", "answer": 1, "output": ["\\boxed{1}", "two is 2"]}]),
    )
    assert [(call["sample"], call["correct"]) for call in cli_json("show", "made", "q")] == [
        (0, True),
        (1, False),
    ]
    assert "| two is 2" in cli("show", "made", "q").stdout
    assert_refused(cli("show", "made", "z"), "no row 'z'", "first ids are: q")


@pytest.mark.parametrize(
    ("file", "spoil", "phrase"),
    [
        ("answers.parquet", lambda content: content[: len(content) // 2], "is damaged"),
        ("answers.parquet", lambda content: None, "is missing"),
        ("run.json", lambda content: content[:20], "is damaged"),
        ("run.json", lambda content: b'{"format_version": 1}', "is damaged"),
        ("run.json", lambda content: None, "has no run.json"),
        (
            "run.json",
            lambda content: json.dumps(json.loads(content) | {"format_version": 2}).encode(),
            "Upgrade",
        ),
    ],
)
def test_a_broken_run_is_named_and_hides_no_other(varied, project, file, spoil, phrase):
    broken = Path(project.summary("--set", "name=broken")["run"])
    content = spoil((broken / file).read_bytes())
    (broken / file).unlink() if content is None else (broken / file).write_bytes(content)
    assert_refused(cli("report", broken), broken.name, phrase)
    assert_refused(cli("report", "broken"), broken.name, phrase)
    assert_refused(cli("compare", "trial", broken), phrase)
    assert [(run["status"], run.get("correct")) for run in cli_json("runs")] == [
        ("complete", 2),
        ("unreadable", None),
    ]
    assert "UNREADABLE" in cli("runs").stdout


def test_each_documented_query_gives_the_same_in_polars_and_duckdb(varied, project, script):
    script.reply = lambda prompt: "\\boxed{5}"
    project.summary("--set", "name=boxed_direct")
    cli_json("rescore", "trial", "--set", "name=implicit_direct")
    rows = [
        {"answer": "50\\%", "output": ["0.5", "1", "50"]},
        {"answer": 1, "output": ["2", "1", "So on. " * 30]},
    ]
    cli_json("score", write_jsonl(Path("made.jsonl"), rows))

    page = (ROOT / "docs/queries.md").read_text()
    (python_setup, *pythons), (sql_setup, *sqls) = (
        re.findall(rf"```{kind}\n(.*?)```", page, re.DOTALL) for kind in ("python", "sql")
    )
    names, database, results = {}, duckdb.connect(), []
    exec(python_setup, names)  # noqa: S102 - our own docs
    database.execute(sql_setup)
    for python, sql in zip(pythons, sqls, strict=True):
        exec(python, names)  # noqa: S102
        results.append(names["result"].collect())
        assert results[-1].rows() == database.execute(sql).fetchall() != []
    made = results[0].filter(pl.col("contract") == "made")
    assert (len(results), made.select("problems", "accuracy").row(0)) == (6, (2, 0.5))


def test_an_answer_from_an_open_thought_is_called_so():
    row = {"id": 1, "answer": 4, "output": r"<think>It is \boxed{4}", "finish_reason": "eos"}
    cli_json("score", write_jsonl(Path("open.jsonl"), [row]))
    assert "inside a thought that it never closed" in " ".join(cli("show", "open", "1").stdout.split())
