"""Every command gives a run the same score, and a pair of runs the same verdict."""

import csv
import itertools
import json
import re
from pathlib import Path

import duckdb
import polars as pl
import pytest

from evaluator import load_results
from tests.support.models import STAND_IN
from tests.support.paths import ROOT, require_vllm
from tests.support.project import assert_refused, checkpoint, cli, cli_json, set_flags, write_jsonl

SCORE = ("measure", "scored", "correct", "accuracy", "accuracy_ci95")
TEST = ("difference", "difference_ci95", "p_value", "verdict")


def pick(document, keys):
    return {key: document[key] for key in keys}


def documented_accuracies():
    """Returns each run's accuracy by the first query of the docs, in polars and in DuckDB."""
    page = (ROOT / "docs/queries.md").read_text()
    python, sql = (re.findall(rf"```{kind}\n(.*?)```", page, re.DOTALL)[:2] for kind in ("python", "sql"))
    names = {}
    exec("".join(python), names)  # noqa: S102 - our own docs
    tables = names["result"].collect().rows(), duckdb.connect().execute("".join(sql)).fetchall()
    return [{row[0]: row[-1] for row in rows} for rows in tables]


def assert_one_score(summaries):
    """The first run is the baseline."""
    listed, queried = {run["run"]: run for run in cli_json("runs")}, documented_accuracies()
    baseline = summaries[0]["run"]
    for summary in summaries:
        run, score, shown = summary["run"], pick(summary, SCORE), f"{summary['accuracy']:.1%}"
        report = cli_json("report", run, "--by=subject", "--html=page.html")
        assert pick(report, SCORE) == pick(listed[run], SCORE) == score
        assert sum(group["correct"] for group in report["by"]) == score["correct"]
        assert sum(each["right"] for each in report["lengths"]["output"]["histogram"]) == score["correct"]
        assert (
            sum(report["error_categories"].values())
            == sum(report["format_statuses"].values())
            == score["scored"]
        )
        assert report["cost_curve"][-1]["accuracy"] == pytest.approx(score["accuracy"])
        assert re.findall(r'"lead">\S+ scores (\S+) (\S+)', Path("page.html").read_text()) == [
            (shown, score["measure"])
        ]
        assert [each[Path(run).name] for each in queried] == pytest.approx([score["accuracy"]] * 2)
        assert load_results(run).filter("scored").select(pl.len()).collect().item() == score["scored"]
        [_, line] = csv.reader(cli("table", run, "--csv").stdout.splitlines())
        assert float(line[1]) == score["accuracy"]
        for floor, status in ((score["accuracy"], 0), (score["accuracy"] + 1e-6, 1)):
            assert cli("gate", run, "--baseline", run, f"--min-accuracy={floor}").exit_code == status
        if run != baseline:
            [comparison], cell = (
                cli_json("compare", baseline, run)["comparisons"],
                cli_json("table", baseline, run)["cells"][1],
            )
            assert pick(comparison["sides"]["run"], SCORE) == pick(cell, SCORE) == score
            assert pick(comparison, TEST) == pick(cell, TEST)
            assert cell["difference"] == pytest.approx(score["accuracy"] - summaries[0]["accuracy"])
            checks = json.loads(cli("gate", run, "--baseline", baseline, "--json").stdout)["checks"]
            [check] = (each for each in checks if each["name"] == "accuracy")
            assert check["passed"] == (cell["verdict"] != "worse")
            assert re.search(rf"to {score['accuracy']:.1%} .* p = {cell['p_value']:.3g}\)", check["detail"])


@pytest.mark.model
def test_the_boxed_prompt_on_real_vllm_greedy_sampled_and_voted(forked_workers):
    require_vllm()
    # The stand-in solves no MATH problem, and a score of zero would agree with anything.
    rows = [
        {"problem": f"Say {n}. The answer is {n}.", "answer": n, "subject": "ab"[n % 2]} for n in range(1, 13)
    ]
    settings = STAND_IN | {
        "data.file": write_jsonl(Path("easy.jsonl"), rows),
        "generation.max_new_tokens": 12,
    }
    command = "run", "--contract", ROOT / "contracts/boxed_direct.toml", *set_flags(settings)
    greedy = cli_json(*command)
    sampled = cli_json(
        *command, *set_flags({"name": "sampled", "generation.do_sample": "true", "generation.samples": 6})
    )
    voted = cli_json("rescore", "sampled", "--set=strategy.kind=majority_vote", "--set=name=voted")
    assert [run["measure"] for run in (greedy, sampled, voted)] == ["pass@1", "avg@6", "majority_vote"]
    first_samples = load_results(sampled["run"]).filter(sample=0).collect()["correct"].mean()
    assert 0 < sampled["accuracy"] != first_samples
    assert_one_score([greedy, sampled, voted])


def test_a_loss_that_the_first_sample_hides(project, script):
    project.problems(
        [{"id": n, "problem": f"Say {n}", "answer": 1, "subject": "ab"[n % 2]} for n in range(30)]
    )
    project.write(generation={"do_sample": True, "samples": 8})
    runs = []
    for name, right in (("old", 6), ("new", 2)):
        turns = itertools.count()  # The scripted engine answers its requests in swapped pairs.
        script.draw = lambda prompt, seed, turns=turns, right=right: (
            f"\\boxed{{{int((next(turns) ^ 1) % 8 < right + (prompt == 'Say 3'))}}}"
        )
        result = cli("run", project.contract, f"--set=name={name}", "--json")
        runs.append(json.loads(result.stdout))
        assert f"{runs[-1]['accuracy']:.1%} right" in result.stderr
    assert [(run["measure"], run["correct"], run["scored"]) for run in runs] == [
        ("avg@8", 181, 240),
        ("avg@8", 61, 240),
    ]
    assert_one_score(
        [*runs, cli_json("rescore", "new", "--set=strategy.kind=majority_vote", "--set=name=voted")]
    )
    assert "new is worse than old (-50.0 points" in cli("compare", "old", "new").stdout
    assert cli("gate", "new", "--baseline=old").exit_code == 1
    assert "pass@1" not in cli("report", "new").stdout + cli("compare", "old", "new").stdout


def test_copies_and_unequal_samples_give_one_figure():
    rows = [{"id": n, "problem": "A", "answer": 1, "output": ["1", "1"]} for n in range(3)]
    rows.append({"id": 3, "problem": "B", "answer": 1, "output": ["0", "1", "0", "0", "0"]})
    summary = cli_json("score", write_jsonl(Path("uneven.jsonl"), rows))
    assert (summary["measure"], summary["correct"], summary["scored"]) == ("avg@k", 7, 11)
    assert summary["accuracy"] == summary["sample_accuracy"] == summary["pass_at_k"]["1"] == 0.8
    assert [each[Path(summary["run"]).name] for each in documented_accuracies()] == pytest.approx([0.8, 0.8])


def test_a_checkpoint_is_named_and_labelled_by_its_step(project, script):
    for step in (10, 20):
        checkpoint(project, f"checkpoint-{step}")
    steps = project.summary("--checkpoints", "job")
    assert [Path(cli_json("report", f"trial@{step}")["run"]).name for step in (0, 10, 20)] == [
        Path(step["run"]).name for step in steps
    ]
    text = cli("compare", "trial@0", "trial@10", "trial@20", "--full").stdout
    assert all(f"trial@{step} against trial@0" in text for step in (10, 20))
    table = cli_json("table", "trial@0", "trial@20", "--baseline=trial@20")
    assert (table["rows"], table["baseline"]) == (["trial@0", "trial@20"], "trial@20")
    assert cli("gate", "trial@10", "--baseline=trial@0").exit_code == 0
    assert_refused(cli("report", "trial@15"), "Its steps are: 0, 10, 20")
    assert "trial@STEP" in cli("report", "trial").stderr
