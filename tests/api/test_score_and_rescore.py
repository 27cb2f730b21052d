import json
import signal
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq
import pytest

from evaluator.importers import importing
from evaluator.store import parts
from evaluator.store.schema import SCHEMA
from tests.support.paths import real_file
from tests.support.project import answers, assert_refused, cli, cli_json, score, write_jsonl

ROWS = [
    {"reference": "007", "output": "so\n\\boxed{7}\n"},
    {"reference": "Add them.\n#### 1,000", "output": "It is 1000."},
    {"reference": "We get $\\boxed{\\frac12}$.", "output": "\\boxed{2}"},
    {"reference": "1", "output": ""},
]


@pytest.mark.parametrize("kind", ["ndjson", "json", "csv", "parquet"])
def test_each_format_gives_an_ordinary_run(kind):
    getattr(pl.DataFrame(ROWS), f"write_{kind}")(f"my outputs.{kind}")
    summary = cli_json("score", f"my outputs.{kind}")
    rows = answers(summary)
    assert pq.read_schema(Path(summary["run"]) / "answers.parquet").equals(SCHEMA)
    assert rows["reference"].to_list() == ["007", "1,000", "\\frac12", "1"]
    assert rows["output"].to_list() == [row["output"] for row in ROWS]
    assert rows["error_category"].to_list() == [
        "correct_compliant",
        "correct_noncompliant",
        "wrong_answer",
        "no_answer",
    ]
    assert (summary["contract"], summary["origin"]) == ("my_outputs", "imported")
    assert [summary[key] for key in ("input_tokens", "output_tokens", "output_tokens_mean", "truncated")] == [
        None
    ] * 4


def test_one_unknown_count_makes_the_total_unknown():
    summary = score([ROWS[0] | {"prompt_tokens": 3, "output_tokens": 5}, ROWS[1] | {"prompt_tokens": 4}])
    assert (summary["input_tokens"], summary["output_tokens"]) == (7, None)


def test_a_list_of_outputs_is_several_samples():
    summary = score(
        [{"answer": 1, "outputs": ["2"] * 7 + ["1"] * 3, "output_tokens": [2] * 10, "input_tokens": 3}]
    )
    assert (summary["problems"], summary["correct"], summary["output_tokens"], summary["input_tokens"]) == (
        1,
        3,
        20,
        30,
    )
    assert [summary["pass_at_k"][k] for k in ("1", "5", "10")] == pytest.approx([0.3, 0.916667, 1], abs=1e-6)


def test_numbered_samples_are_put_in_order(monkeypatch):
    monkeypatch.setattr(importing, "_ROWS_A_PART", 2)
    monkeypatch.setattr(parts.Merge.__init__, "__defaults__", (1,))
    rows = [{"id": row, "sample": n, "answer": 1, "output": f"{row}{n}"} for n in (2, 1) for row in "bac"]
    stored = answers(score(rows))
    assert stored["output"].to_list() == ["b1", "b2", "a1", "a2", "c1", "c2"]
    assert stored["selected"].to_list() == [True, False] * 3


def test_a_file_of_one_pass_after_another_is_not_merged_whole_in_memory(monkeypatch):
    monkeypatch.setattr(importing, "_ROWS_A_PART", 8)
    monkeypatch.setattr(parts.Merge.__init__, "__defaults__", (1,))
    merge, held = parts.Merge.__iter__, []
    monkeypatch.setattr(
        parts.Merge, "__iter__", lambda self: (held.append(len(rows)) or rows for rows in merge(self))
    )
    rows = [{"problem": f"q{row}", "answer": 1, "output": f"{row} {n}"} for n in range(3) for row in range(8)]
    assert answers(score(rows))["output"].to_list() == [f"{row} {n}" for row in range(8) for n in range(3)]
    assert held == [3] * 8


def test_lm_eval_logs_each_response_once_for_every_filter():
    logged = {"doc": {"question": "q", "answer": "x"}, "target": "#### 18", "filtered_resps": ["[invalid]"]}
    rows = [
        logged | {"doc_id": n, "resps": [[f"1{n}"]], "filter": name}
        for name in ("strict", "flex")
        for n in (7, 8)
    ]
    assert answers(score(rows)).select("row_id", "problem", "correct").rows() == [
        ("7", "q", False),
        ("8", "q", True),
    ]


def test_fields_can_be_named_and_nested():
    rows = [{"gold": 1, "answer": "1", "model": {"text": "2"}}]
    assert score(rows, "--output-field", "answer")["correct"] == 1
    assert (
        score(rows, "--output-field", "model.text", "--reference-field", "gold", "--name", "n")["correct"]
        == 0
    )


@pytest.mark.parametrize(
    ("row", "phrases"),
    [
        ({"reference": "1", "text": "1"}, ["no output field", "--output-field", "reference, text"]),
        ({"reference": " ", "output": "1"}, ["is empty"]),
        ({"reference": "1", "output": None}, ["holds null"]),
        ({"reference": "1", "output": []}, ["holds []"]),
        ({"reference": "1", "output": "1", "output_tokens": -1}, ["whole number"]),
        ({"reference": "1", "output": "2", "id": "a", "sample": 0}, ["also those of line 1"]),
        ({"reference": "2", "output": "1", "id": "a", "sample": 1}, ["another problem or reference"]),
    ],
)
def test_a_bad_row_is_refused_and_nothing_is_written(tmp_path, row, phrases):
    write_jsonl(
        tmp_path / "f.jsonl", [{"id": "a", "sample": 0, "reference": "1", "output": "1"}, {"id": "b"} | row]
    )
    assert_refused(cli("score", "f.jsonl"), "f.jsonl, line 2", *phrases)
    assert not (tmp_path / "results").exists()


def test_real_files_need_no_flags():
    grpo = real_file("completions/qwen3-0.6b-grpo_math.jsonl")
    flagged = [json.loads(line) for line in grpo.read_bytes().splitlines()]
    # The publisher's grader missed three right answers.
    expected = [row["correct"] or row["index"] in (2, 10, 14) for row in flagged]
    assert answers(cli_json("score", grpo))["correct"].to_list() == expected
    logged = answers(
        cli_json("score", real_file("completions/lm-eval_samples_qwen3-93m_math_perturbed.jsonl"))
    )
    assert (logged.height, logged["level"][0], logged["reference"][0]) == (10, 3, "3")


def test_a_rescore_is_a_new_run_that_names_the_changes(project, script):
    script.reply = lambda prompt: "3" if prompt == "Say 3" else "\\boxed{0}"
    source = project.summary()
    before = (Path(source["run"]) / "answers.parquet").read_bytes()
    (project.folder / "problems.jsonl").unlink()

    result = cli_json("rescore", "trial", "--set", "scoring.fallback=none")
    assert [(c["row_id"], c["after"]["error_category"]) for c in result["changed"]] == [("3", "no_answer")]
    assert [key for key in source if key.endswith(("_hash", "digest")) and source[key] != result[key]] == [
        "scoring_hash"
    ]
    assert answers(result).select("origin", "source_run_id").unique().rows() == [
        ("rescored", Path(source["run"]).name)
    ]
    assert answers(result)["output_token_ids"].equals(answers(source)["output_token_ids"])
    assert (Path(source["run"]) / "answers.parquet").read_bytes() == before

    again = cli("rescore", "trial")
    assert "No verdict changed" in again.stdout
    assert "other hashes" not in again.stderr
    assert len(script.starts) == 1


def test_what_a_rescore_refuses():
    folder = Path(score(ROWS)["run"])
    assert_refused(cli("rescore", "made", "--set", "generation.seed=1"), "only name and scoring")
    assert_refused(cli("rescore", "mad"), "Did you mean made?")
    (folder / "answers.parquet").write_bytes(b"half")
    assert_refused(cli("rescore", folder), "is damaged")
    assert list(folder.parent.iterdir()) == [folder]


@pytest.mark.parametrize("command", [("score", "made.jsonl"), ("rescore", "made")])
def test_sigterm_leaves_no_unfinished_run(command, monkeypatch):
    stored = cli_json("score", write_jsonl(Path("made.jsonl"), [{"answer": 1, "output": "1"}]))["run"]
    monkeypatch.setattr(
        "evaluator.store.writer.RunWriter.finish", lambda _: signal.raise_signal(signal.SIGTERM)
    )
    assert cli(*command).exit_code == 130
    assert list(Path("results").iterdir()) == [Path(stored)]
