import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from evaluator.scoring import calls
from evaluator.scoring.score import score_output
from tests.support.project import assert_refused, cli


@pytest.fixture
def baseline(project, script):
    return project.summary()["run"]


def gate(run, baseline, *flags):
    result = cli("gate", run, "--baseline", baseline, "--json", *flags)
    document = json.loads(result.stdout)
    failed = [check["name"] for check in document["checks"] if check["passed"] is False]
    assert result.exit_code == bool(failed)
    return failed, [kind for kind, found in (document["changes"] or {}).items() if found]


def wrong_below(limit):
    return lambda prompt: f"\\boxed{{{prompt[-1] if int(prompt[-1]) >= limit else 99}}}"


def test_the_same_again_passes(project, baseline):
    assert gate(project.summary()["run"], baseline) == ([], [])
    assert_refused(cli("gate", "trial", "--baseline", "trial"), "baseline's folder")


@pytest.mark.parametrize(("lost", "failed"), [(5, []), (6, ["accuracy"])])
def test_only_a_significant_loss_fails(project, script, baseline, lost, failed):
    script.reply = wrong_below(lost)
    worse = project.summary("--set", "generation.seed=1")["run"]
    assert gate(worse, baseline) == (failed, ["outputs", "contract"])
    assert gate(baseline, worse)[0] == []


def test_a_loss_of_format_fails(project, script, baseline):
    script.reply = lambda prompt: prompt
    assert gate(project.summary("--set", "generation.seed=1")["run"], baseline)[0] == ["strict_format"]


def test_other_outputs_fail_only_under_a_guarantee_in_the_same_environment(
    project, script, baseline, monkeypatch
):
    continuous = project.summary("--set", "generation.batching=continuous")["run"]
    script.reply = wrong_below(1)
    assert gate(project.summary()["run"], baseline) == (["determinism"], ["outputs"])
    again = project.summary("--set", "generation.batching=continuous")["run"]
    assert gate(again, continuous) == (["determinism"], ["outputs"])
    for record in (Path(run, "run.json") for run in (again, continuous)):
        record.write_text(record.read_text().replace("fixed_schedule", "none"))
    assert gate(again, continuous) == ([], ["outputs"])
    monkeypatch.setattr("torch.get_num_threads", lambda: 999)
    assert gate(project.summary()["run"], baseline) == ([], ["outputs", "environment"])


def test_a_change_of_scoring_is_told_apart(project, script):
    script.reply = lambda prompt: prompt
    lenient, strict = (
        project.summary(f"--set=scoring.fallback={rule}")["run"] for rule in ("last_number", "none")
    )
    assert gate(strict, lenient) == (["accuracy"], ["scoring", "verdicts_on_same_outputs"])


def test_a_kinder_scoring_hides_no_loss(project, script, baseline, monkeypatch):
    script.reply = wrong_below(10)
    with monkeypatch.context() as patch:
        patch.setattr(calls, "score_row", lambda row, rules: score_output(row["output"], "99"))
        flattered = project.summary("--set", "generation.seed=1")
    assert flattered["accuracy"] == 1
    assert gate(flattered["run"], baseline)[0] == ["accuracy"]


def test_an_unfinished_run_or_other_problems_never_pass(project, script, baseline):
    assert gate(project.summary("--set", "data.subset=9")["run"], baseline)[0] == ["same_problems"]
    script.reply = lambda prompt: 1 / 0 if "9" in prompt else prompt
    project.run()
    assert gate("trial", baseline)[0] == ["complete"]


def test_limits_and_report_files(project, script, baseline):
    script.reply = lambda prompt: "Let me think.\n" + wrong_below(2)(prompt)
    run = project.summary("--set", "generation.seed=1")["run"]
    assert gate(run, baseline, "--min-accuracy=0.8", "--max-token-increase=1", "--max-slowdown=1000")[0] == []
    record = project.out / run / "run.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"timings": {"generate_seconds": 1e6}}))
    tight = "--min-accuracy=0.81", "--max-token-increase=0.5", "--max-slowdown=1000"
    failed, _ = gate(run, baseline, *tight, "--junit=gate.xml")
    assert failed == ["min_accuracy", "max_token_increase", "max_slowdown"]
    assert [
        case.get("name") for case in ElementTree.parse("gate.xml").findall(".//testcase[failure]")
    ] == failed
    assert "| min_accuracy | FAIL |" in cli("gate", run, "--baseline", baseline, *tight, "--markdown").stdout


def test_a_rescored_baseline_does_not_stand_in_for_the_newest_run(project, script, baseline):
    script.reply = wrong_below(10)
    project.summary("--set", "generation.seed=1")
    cli("rescore", baseline)
    assert gate("trial", baseline)[0] == ["accuracy"]
