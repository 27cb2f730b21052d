import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path
from urllib.parse import unquote

import pytest

from evaluator.api.nightly import night
from tests.support.mock_server import mock_server
from tests.support.paths import ROOT, lacking, require_vllm
from tests.support.project import cli, write_jsonl
from tests.support.waiting import wait_until


@pytest.mark.model
def test_two_nights_and_a_planted_regression(tmp_path, monkeypatch, forked_workers):
    require_vllm()
    sums = [{"problem": f"{a} + {b} =", "answer": a + b} for a in range(1, 5) for b in range(1, 5)]
    write_jsonl(tmp_path / "sums.jsonl", sums)
    settings = "--set=data.file=sums.jsonl", "--set=prompt.chat_template=false", "--replay-batches=1"
    settings += ("--set=prompt.template=7 + 1 = 8\n2 + 7 = 9\n{problem}", '--set=generation.stop=["\\n"]')
    job = "run", f"--contract={ROOT}/contracts/quickstart.toml", *settings
    first = cli("nightly", *job, "--set=generation.max_new_tokens=4")
    assert (first.exit_code, "no baseline" in first.stdout) == (0, True), first.stderr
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
    assert cli("nightly", "accept", "quickstart").exit_code == 0
    assert quickstart["summary"]["run"].endswith(accepted.read_text().split()[-1])


def test_a_broken_machine_is_no_regression_and_records_no_baseline(project, tmp_path):
    result = cli("nightly", "run", project.contract, "--step-minutes=0.001")
    assert (result.exit_code, result.stdout.count("was stopped after")) == (3, 1)
    assert "The machine is not ready" in (tmp_path / "nightly/summary.md").read_text()
    assert not (tmp_path / "nightly/baselines").exists()
    assert not list(tmp_path.glob("nightly/nights/*/night.json"))


@pytest.fixture
def sound_machine(script, monkeypatch):
    monkeypatch.setattr(night, "_machine_faults", lambda *_: [])


def test_a_sweep_shares_an_engine_and_a_contract_that_cannot_start_stops_no_other(
    project, script, sound_machine
):
    Path("grid.toml").write_text(
        'extends = "trial.toml"\nname = "grid"\n[sweep.p.a]\n[sweep.p.b]\nprompt.template = "Q {problem}"'
    )
    assert cli("nightly", "run", "grid.toml", "trial.toml").exit_code == 0
    assert len(script.starts) == 1 + 3
    assert cli("nightly", "accept", "grid").stdout.count("is now") == 2
    result = cli("nightly", "run", project.write("long", generation={"max_new_tokens": 9999}), "grid.toml")
    assert result.exit_code == 1
    assert all(
        f"| {row} |" in result.stdout for row in ("long | FAILED", "grid.a | passed", "grid.b | passed")
    )


def test_a_failed_night_leads_with_its_cause_and_its_link_and_commands_work(project, script, sound_machine):
    project.write(generation={"do_sample": True, "samples": 4})
    script.draw = lambda prompt, seed: f"\\boxed{{{prompt[-1]}}}"
    job = "nightly", "run", project.contract, "--history", "my_nights [1]"
    assert cli(*job).exit_code == 0
    script.draw = lambda prompt, seed: "Let me think. " * 9
    second = int(time.time())
    wait_until(lambda: time.time() >= second + 1, "another second, by which nights are named")
    result = cli(*job, "--set=generation.seed=1")
    assert result.exit_code == 1
    assert result.stdout.startswith(
        "### trial FAILED\n\nThe score moved by -100.0 points. All of that (100.0) is where the run looped. Chan"
    )
    for summary in Path("my_nights [1]/summary.md"), max(Path("my_nights [1]").glob("nights/*/summary.md")):
        [link] = re.findall(r"\]\((.*)\)", summary.read_text())
        assert "is worse than" in (summary.parent / unquote(link)).read_text()
    compare, accept = (
        shlex.split(line)[1:] for line in result.stdout.splitlines() if line.startswith("    ")
    )
    assert "Regressed problems" in cli(*compare).stdout
    assert cli(*accept).exit_code == cli(*job, "--set=generation.seed=1").exit_code == 0


def test_a_served_night_keeps_to_its_concurrency(project):
    with mock_server(gathers=2) as server:
        flags = "--set=generation.engine=openai", "--set=model.id=served", f"--base-url={server.url}"
        assert cli("nightly", "run", project.contract, *flags, "--concurrency=2").exit_code == 0
    assert server.most_at_once == 2
    assert cli("nightly", "run", project.contract, "--step-minutes=0").exit_code == 2


def test_sigterm_ends_the_night_and_leaves_nothing(project):
    is_over = threading.Event()
    with mock_server() as server:
        server.reply = lambda body: is_over.wait(240)
        flags = "--set=generation.engine=openai", "--set=model.id=served", f"--base-url={server.url}"
        command = [
            sys.executable,
            "-m",
            "evaluator",
            "nightly",
            "run",
            project.contract,
            *flags,
            "--concurrency=1",
        ]
        with subprocess.Popen(command, start_new_session=True) as process:
            wait_until(lambda: server.bodies or process.poll() is not None, "the first request")
            process.terminate()
        is_over.set()
    assert process.returncode == 130
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)
    assert list(Path("nightly").glob("*/*")) == []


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
