"""`rescore --set strategy...`."""

from pathlib import Path

import polars as pl
import pytest

from tests.support.methods import METHODS, SAMPLED
from tests.support.project import assert_refused, cli, cli_json, write_jsonl

COLUMNS = ["output", "selected", "selection_score", "correct", "generation_hash"]
KINDS = ("single", "majority_vote", "best_of_n")


def rows_of(summary):
    return pl.read_parquet(f"{summary['run']}/answers.parquet", columns=COLUMNS)


@pytest.mark.parametrize("source", KINDS)
def test_one_sampled_run_serves_all_three_methods(project, script, source):
    made = {kind: cli_json("run", project.write(kind, **METHODS[kind])) for kind in KINDS}
    assert len({tuple(rows_of(summary)["selected"]) for summary in made.values()}) == 3
    script.batches.clear()
    for kind, expected in made.items():
        again = cli_json(
            "rescore", made[source]["run"], f"--set=strategy.kind={kind}", f"--set=name=as_{kind}"
        )
        assert rows_of(again).equals(rows_of(expected))
        assert (again["strategy"], again["correct"]) == (kind, expected["correct"])
        assert (
            cli_json("report", f"as_{kind}")["cost_curve"]
            == cli_json("report", expected["run"])["cost_curve"]
        )
    assert not script.batches
    assert cli_json("replay", "as_best_of_n")["differing"] == 0


@pytest.fixture
def imported(tmp_path):
    outputs = [[r"\boxed{1}", r"\boxed{0.5}", r"\boxed{\frac12}", r"I am sure of \boxed{3}"], [r"\boxed{2}"]]
    rows = [{"problem": f"P{n}", "answer": "1/2", "output": each} for n, each in enumerate(outputs)]
    cli_json("score", write_jsonl(tmp_path / "theirs.jsonl", rows))
    Path("scorers.py").write_text("def longest(problem, outputs):\n    return map(len, outputs)\n")


def test_imported_samples_vote(imported):
    result = cli("rescore", "theirs", "--set=strategy.kind=majority_vote")
    assert "the score rose on 1 problem, and fell on 0." in " ".join(result.stdout.split())
    assert cli_json("rescore", "theirs", "--set=scoring.fallback=none")["correct"] == 1


def test_a_scorer_needs_trust_once(imported):
    flags = "--set=strategy.kind=best_of_n", "--set=strategy.scorer=scorers.py:longest"
    assert_refused(cli("rescore", "theirs", flags[0]), "no mean_logprob", "strategy.scorer=")
    assert_refused(cli("rescore", "theirs", *flags), "--trust-scorer")
    chosen = rows_of(cli_json("rescore", "theirs", *flags, "--trust-scorer"))
    assert chosen["selected"].to_list() == [False, False, False, True, True]
    Path("scorers.py").unlink()
    assert rows_of(cli_json("rescore", "theirs", "--set=name=later")).equals(chosen)


def test_what_cannot_be_selected_again(project, script):
    project.summary()
    cli_json(
        "run", project.write("refined", **METHODS["self_refine"]), project.write("drawn", generation=SAMPLED)
    )
    cli_json("score", write_jsonl(project.folder / "once.jsonl", [{"answer": 1, "output": "1"}]))
    for run, kind, phrase in (
        ("trial", "majority_vote", "no choice"),
        ("once", "majority_vote", "no choice"),
        ("refined", "single", "calls of its own"),
        ("drawn", "self_refine", "calls of its own"),
        ("drawn", "vote", "majority_vote"),
    ):
        assert_refused(cli("rescore", run, f"--set=strategy.kind={kind}"), phrase)
    assert_refused(cli("score", "once.jsonl", "--set=strategy.kind=majority_vote"), "evaluator rescore")
    assert len(cli_json("runs")) == 4


def test_other_tags_do_not_pass_for_those_that_stopped_the_outputs(project, script):
    contract = project.write("stopped", generation=SAMPLED | {"stop_after": ["box"]})
    vote, tags = "--set=strategy.kind=majority_vote", '--set=scoring.thinking_tags=["<a>", "</a>"]'
    again = cli_json("rescore", cli_json("run", contract)["run"], vote, tags)
    assert again["generation_hash"] == cli_json("run", contract, vote)["generation_hash"]
    assert cli_json("run", contract, vote, tags, "--reuse")["origin"] == "generated"
