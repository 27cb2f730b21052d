import json
import shutil
import subprocess
import sys

import pytest

from tests.support.paths import ROOT, lacking, require_vllm
from tests.support.project import write_jsonl


def nightly(*arguments):
    command = [sys.executable, ROOT / "scripts/nightly.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.model
def test_two_nights_and_a_planted_regression(tmp_path):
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

    second = nightly(job[0], "--contract=absent.toml", *job[1:], "--set=generation.max_new_tokens=1")
    assert second.returncode == 1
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
    assert (trend.count("<img"), trend.count("FAILED"), trend.count("no baseline")) == (4, 2, 1)

    assert accepted.read_text() == recorded
    assert nightly("accept", "quickstart").returncode == 0
    assert quickstart["summary"]["run"].endswith(accepted.read_text().split()[-1])


def test_a_step_that_takes_too_long_fails_and_records_no_baseline(tmp_path):
    result = nightly("run", "--step-minutes=0.001")
    assert (result.returncode, result.stdout.count("was stopped after")) == (1, 3)
    assert not (tmp_path / "nightly/baselines").exists()


def test_the_workflows_pass_actionlint():
    if shutil.which("actionlint") is None:
        lacking("needs actionlint on the PATH")
    workflows = sorted(ROOT.glob(".github/workflows/*.yml"))
    result = subprocess.run(["actionlint", *workflows], cwd=ROOT, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout, len(workflows)) == (0, "", 2)
