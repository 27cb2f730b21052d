"""What a name means, after reviews, rescores and many runs."""

import csv
import re
import shutil
from pathlib import Path

import pytest

import evaluator
from evaluator.contract.document import load_contract
from evaluator.store.lock import claimed
from tests.support.project import assert_refused, cli, cli_json

SWEEP = {
    "prompt": {"a": {"prompt": {"template": "{problem}"}}, "b": {"prompt": {"template": "Q: {problem}"}}}
}


@pytest.fixture
def wrong(project, script):
    script.reply = lambda prompt: "\\boxed{99}"


def verdicts(run, problem="Say {}"):
    with Path("review.csv").open("w", newline="") as file:
        rows = [(Path(run).name, n, problem.format(n), n, 99, "right") for n in range(10)]
        csv.writer(file).writerows([("run", "row_id", "problem", "reference", "answer", "verdict"), *rows])
    return "--verdicts=review.csv"


def test_corrections_stay_with_their_outputs_when_a_sweep_is_run_again(project, wrong):
    path = project.write("swept", sweep=SWEEP)
    for summary in cli_json("run", path):
        cli_json("rescore", summary["contract"], verdicts(summary["run"]))
    assert [each["accuracy"] for each in cli_json("run", path)] == [1, 1]
    assert [cell["accuracy"] for cell in cli_json("table", "swept")["cells"]] == [1, 1]
    assert cli_json("report", "swept.a")["accuracy"] == 1


def test_a_race_keeps_shared_corrections_and_a_new_run_says_how_to_apply_them(project, wrong):
    path = project.write("swept", sweep=SWEEP)
    for summary in cli_json("run", path):
        cli_json("rescore", summary["contract"], verdicts(summary["run"]))
    [comparison] = cli_json("race", path)["comparisons"]
    assert [side["accuracy"] for side in comparison["sides"].values()] == [1, 1]
    commands = re.findall(r"evaluator (rescore .*)", cli("run", path, "--fresh").stderr)
    assert [cli_json(*command.split())["accuracy"] for command in commands] == [1, 1]


def test_equal_outputs_pass_the_gate_of_a_reviewed_baseline(project, script, wrong):
    reviewed = cli_json("rescore", "trial", verdicts(project.summary()["run"]))["run"]
    project.summary()
    assert cli_json("gate", "trial", "--baseline", reviewed, "--min-accuracy=0.9")["passed"]
    script.reply = lambda prompt: "\\boxed{98}"
    project.summary()
    assert cli("gate", "trial", "--baseline", reviewed).exit_code == 1


@pytest.mark.parametrize("listed_for", ["renamed", "gone"])
def test_a_damaged_verdict_file_is_refused_whatever_became_of_its_run(project, wrong, listed_for):
    run = project.summary()["run"]
    Path(run).rename("results/mine")
    flag = verdicts(run if listed_for == "renamed" else "other", problem="Say ?{}")
    assert_refused(cli("rescore", "mine", flag), "no such problem")


def test_a_rescore_uses_the_scorer_as_it_is_now(project, script):
    script.draw = lambda prompt, seed: f"\\boxed{{{prompt.split()[-1] if seed % 2 else 'wrong'}}}"
    scorer, code = Path("mine.py"), "def score(problem, outputs): return [{}len(each) for each in outputs]"
    scorer.write_text(code.format("+"))
    strategy = {"kind": "best_of_n", "scorer": "mine.py:score"}
    project.write(generation={"do_sample": True, "samples": 12}, strategy=strategy)
    assert project.summary("--trust-scorer")["accuracy"] == cli_json("rescore", "trial")["accuracy"] == 0
    scorer.write_text(code.format("-"))
    assert_refused(cli("rescore", "trial"), "--trust-scorer")
    assert cli_json("rescore", "trial", "--trust-scorer")["accuracy"] == 1


def test_a_killed_rescore_is_cleared_by_the_next_and_a_live_one_is_not(project, script):
    project.summary()
    killed = Path(cli_json("rescore", "trial")["run"])
    (killed / "parts").mkdir()
    (killed / "answers.parquet").unlink()
    with claimed(Path("results"), killed.name, ""):
        cli_json("rescore", "trial")
        assert killed.exists()
    cli_json("rescore", "trial")
    assert [run["status"] for run in cli_json("runs")] == ["complete"] * 3


def test_runs_shows_how_runs_of_one_name_differ_and_a_suffix_names_one(project, script):
    first = Path(project.summary("--set=generation.seed=1")["run"])
    script.reply = lambda prompt: "no idea " * 8
    project.summary("--set=generation.seed=2")
    lines = cli("runs").stdout.splitlines()
    assert [line.split()[-1] for line in lines[1:]] == ["seed=1", "seed=2"]
    listed = cli_json("runs", "--sort=accuracy")
    assert [(run["settings"]["generation.seed"], run["accuracy"]) for run in listed] == [(1, 1), (2, 0)]
    assert listed[0]["bytes"] == sum(file.stat().st_size for file in first.iterdir())
    assert cli_json("report", first.name[-6:])["accuracy"] == 1
    shutil.copytree(first, first.with_name(f"copy-{first.name[-6:]}"))
    assert_refused(cli("report", first.name[-6:]), "Give one")


def test_a_contract_goes_by_its_name_everywhere(project, script, real_data):
    assert evaluator.run("trial").summary["problems"] == 10
    assert cli("splits", "export", "--contract", "trial").stdout.count("\n") == 10


def test_a_subset_larger_than_the_data_says_so(project, script):
    assert "has only 10 problems" in project.run("--set=data.subset=11").stderr


def test_greedy_float32_depends_on_its_batch_on_a_card(project):
    contract = load_contract(project.contract)
    assert [contract.is_independent_of_batches(each) for each in ("cpu", "cuda:0")] == [True, False]
