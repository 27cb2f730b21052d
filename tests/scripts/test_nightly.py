import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from evaluator.commands.nightly import night
from tests.support.paths import ROOT, lacking, require_vllm
from tests.support.project import cli, write_jsonl


def nightly(*arguments):
    command = [sys.executable, ROOT / "scripts/nightly.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.model
def test_two_nights_and_a_planted_regression(tmp_path, monkeypatch):
    require_vllm()
    sums = [{"problem": f"{a} + {b} =", "answer": a + b} for a in range(1, 5) for b in range(1, 5)]
    write_jsonl(tmp_path / "sums.jsonl", sums)
    settings = "--set=data.file=sums.jsonl", "--set=prompt.chat_template=false", "--replay-batches=1"
    settings += ("--set=prompt.template=7 + 1 = 8\n2 + 7 = 9\n{problem}", '--set=generation.stop=["\\n"]')
    job = "run", f"--contract={ROOT}/contracts/quickstart.toml", *settings
    first = nightly(*job, "--set=generation.max_new_tokens=4")
    assert (first.returncode, "no baseline" in first.stdout) == (0, True), first.stderr
    accepted = tmp_path / "nightly/baselines/quickstart.txt"
    recorded = accepted.read_text()

    monkeypatch.setattr(night, "_machine_faults", lambda *_: [])  # The first night has proved the machine.
    second = cli("nightly", job[0], "--contract=absent.toml", *job[1:], "--set=generation.max_new_tokens=1")
    assert second.exit_code == 1
    tonight = max(tmp_path.glob("nightly/nights/*"))
    absent, quickstart = json.loads((tonight / "night.json").read_text())
    assert "absent.toml" in absent["failures"][0]
    assert [failure.partition(":")[0] for failure in quickstart["failures"]] == ["gate, accuracy"]
    assert {path.name for path in tonight.iterdir()} >= {
        "quickstart.html",
        "quickstart.xml",
        "quickstart-against-baseline.html",
    }
    assert "| quickstart | FAILED |" in (tonight / "summary.md").read_text()
    trend = (tmp_path / "nightly/trend.html").read_text()
    assert (trend.count("<img"), trend.count(">FAILED<"), trend.count(">no baseline")) == (4, 2, 1)

    assert accepted.read_text() == recorded
    assert nightly("accept", "quickstart").returncode == 0
    assert quickstart["summary"]["run"].endswith(accepted.read_text().split()[-1])


def test_a_broken_machine_is_no_regression_and_records_no_baseline(project, tmp_path):
    result = cli("nightly", "run", project.contract, "--step-minutes=0.001")
    assert (result.exit_code, result.stdout.count("was stopped after")) == (3, 1)
    assert "The machine is not ready" in (tmp_path / "nightly/summary.md").read_text()
    assert not (tmp_path / "nightly/baselines").exists()
    assert not list(tmp_path.glob("nightly/nights/*/night.json"))


def test_a_sweep_shares_an_engine_and_a_contract_that_cannot_start_stops_no_other(
    project, script, monkeypatch
):
    commands = []

    def in_process(minutes, command, *arguments):
        commands.append(command)
        if command == "doctor":
            return {"checks": []}
        result = cli(command, *arguments, "--json")
        if result.exit_code > 1:
            raise night.StepFailed(result.stderr)
        return json.loads(result.stdout)

    monkeypatch.setattr(night, "run_step", in_process)
    Path("grid.toml").write_text(
        'extends = "trial.toml"\nname = "grid"\n[sweep.p.a]\n[sweep.p.b]\nprompt.template = "Q {problem}"'
    )
    assert cli("nightly", "run", "grid.toml", "trial.toml").exit_code == 0
    assert (commands[:2], commands.count("run"), commands.count("replay")) == (["doctor", "run"], 1, 3)
    assert len(script.starts) == 1 + 3
    assert cli("nightly", "accept", "grid").stdout.count("is now") == 2
    result = cli("nightly", "run", project.write("long", generation={"max_new_tokens": 9999}), "grid.toml")
    assert result.exit_code == 1
    assert all(
        f"| {row} |" in result.stdout for row in ("long | FAILED", "grid.a | passed", "grid.b | passed")
    )


def test_a_servers_concurrency_reaches_the_run(project, monkeypatch):
    steps = []

    def refused(minutes, *words):
        steps.append(words)
        raise night.StepFailed("no server")

    monkeypatch.setattr(night, "run_step", refused)
    cli("nightly", "run", project.contract, "--set=generation.engine=openai", "--concurrency=2")
    assert [(words[0], "--concurrency=2" in words) for words in steps] == [("run", True)]
    assert cli("nightly", "run", project.contract, "--step-minutes=0").exit_code == 2


def test_the_workflows_pass_actionlint():
    if shutil.which("actionlint") is None:
        lacking("needs actionlint on the PATH")
    assert cli("init", "--workflow").exit_code == 0
    [written] = Path.cwd().glob(".github/workflows/*.yml")
    assert "make " not in written.read_text()
    workflows = [written, *ROOT.glob(".github/workflows/*.yml")]
    command = ["actionlint", f"-config-file={ROOT}/.github/actionlint.yaml", *workflows]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout, len(workflows)) == (0, "", 3)
