"""What a name means, after reviews, rescores and many runs."""

import csv
import shutil
from pathlib import Path

import pytest

import evaluator
from evaluator.contract.document import load_contract
from evaluator.store.lock import claimed
from tests.support.mock_server import completion
from tests.support.project import assert_refused, checkpoint, cli, cli_json, score
from tests.support.scripted import stop_at

SWEEP = {
    "prompt": {"a": {"prompt": {"template": "{problem}"}}, "b": {"prompt": {"template": "Q: {problem}"}}}
}


@pytest.fixture
def wrong(project, script):
    script.reply = lambda prompt: "\\boxed{99}"


def verdicts(run, problem="Say {}", rows=range(10)):
    with Path("review.csv").open("w", newline="") as file:
        rows = [(Path(run).name, n, problem.format(n), n, 99, "right") for n in rows]
        csv.writer(file).writerows([("run", "row_id", "problem", "reference", "answer", "verdict"), *rows])
    return "--verdicts=review.csv"


def test_corrections_stay_with_their_outputs_when_a_sweep_is_run_again(project, wrong):
    path = project.write("swept", sweep=SWEEP)
    for summary in cli_json("run", path):
        cli_json("rescore", summary["contract"], verdicts(summary["run"]))
    assert [each["accuracy"] for each in cli_json("run", path)] == [1, 1]
    assert [cell["accuracy"] for cell in cli_json("table", "swept")["cells"]] == [1, 1]
    assert cli_json("report", "swept.a")["accuracy"] == 1


def test_a_names_corrections_apply_to_its_later_runs_until_an_empty_file_ends_them(project, script, wrong):
    cli_json("rescore", "trial", verdicts(project.summary()["run"]))
    again = project.summary("--set=generation.max_new_tokens=32")
    assert (again["accuracy"], again["corrected"], again["accuracy_without_verdicts"]) == (1, 10, 0)
    assert project.summary("--set=name=other")["accuracy"] == 0
    Path("none.csv").touch()
    assert cli_json("rescore", "trial", "--verdicts=none.csv")["accuracy"] == 0
    script.batches.clear()
    assert (project.summary("--reuse")["accuracy"], script.batches) == (0, [])
    assert "corrected" not in project.summary()


def test_a_file_that_is_scored_again_keeps_its_corrections():
    rows = [{"id": n, "problem": f"Say {n}", "answer": n, "output": r"\boxed{99}"} for n in range(10)]
    cli_json("rescore", "made", verdicts(score(rows)["run"]))
    assert score(rows[:7])["corrected"] == 7


def test_a_race_applies_every_names_corrections_to_all_its_runs(project, script, wrong):
    path = project.write("swept", sweep=SWEEP, generation={"batch_size": 10})
    for summary, corrected in zip(cli_json("run", path), (range(4), range(3, 6)), strict=True):
        cli_json("rescore", summary["contract"], verdicts(summary["run"], rows=corrected))
    script.batches.clear()
    [comparison] = cli_json("race", path)["comparisons"]
    assert [side["corrected"] for side in comparison["sides"].values()] == [6, 6]
    assert script.batches == []


def test_new_corrections_cost_no_stored_output(project, script, wrong):
    checkpoint(project, "checkpoint-5")
    project.summary("--checkpoints=job")
    stop_at(script, "Say 9")
    project.run("--set=generation.max_new_tokens=32")
    cli_json("rescore", "trial@0", verdicts("gone"))
    script.reply, script.batches = lambda prompt: "\\boxed{99}", []
    assert [run["accuracy"] for run in project.summary("--checkpoints=job")] == [1, 1]
    assert project.summary("--set=generation.max_new_tokens=32")["accuracy"] == 1
    assert script.batches == [["Say 8", "Say 9"]]


def test_a_stopped_race_of_a_collapsed_server_keeps_its_name(project, server):
    project.problems([{"id": n, "problem": f"Say {n}", "answer": n} for n in range(300)])
    base, mine = (
        project.write(name, generation={"engine": "openai"}, prompt={"template": f"{name} {{problem}}"})
        for name in ("base", "mine")
    )
    cli_json("run", base, mine)
    server.reply = lambda body: completion(body, **({"text": "No."} if "mine" in body["prompt"] else {}))
    [comparison] = cli_json("race", base, mine, "--fresh")["comparisons"]
    assert (comparison["verdict"], comparison["stopped_early"]) == ("worse", True)
    assert cli("gate", "mine", "--baseline=base").exit_code == 1
    assert [cli_json("report", name)["accuracy"] for name in ("base", "mine")] == [1, 0]
    assert cli_json("report", "base")["problems"] == 300


def test_what_a_name_means_travels_with_copied_and_renamed_runs(project, script):
    first = project.summary()
    project.summary("--set=generation.max_new_tokens=3")
    project.summary("--reuse")
    cli_json("run", project.write("swept", sweep=SWEEP))
    Path("elsewhere").mkdir()
    for number, path in enumerate(project.out.glob("[!.]*")):
        if path.is_dir():
            shutil.copytree(path, f"elsewhere/run{number}")
        else:
            shutil.copy(path, "elsewhere")
    assert cli_json("report", "trial", "--out=elsewhere")["outputs_digest"] == first["outputs_digest"]
    assert [cell["accuracy"] for cell in cli_json("table", "swept", "--out=elsewhere")["cells"]] == [1, 1]


def test_a_use_that_an_older_release_marked_still_counts(project, script):
    first = Path(project.summary()["run"])
    project.summary("--set=generation.max_new_tokens=3")
    first.with_name(f".{first.name}@.used").write_text("2999-01-01T00:00:00+00:00")
    assert cli_json("report", "trial")["accuracy"] == 1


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
