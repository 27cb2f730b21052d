"""Engines and runs that serve more than once."""

import json
import shutil

import pytest

import evaluator
from tests.support.project import assert_refused, checkpoint, cli, cli_json
from tests.support.scripted import stop_at


def flags(*contracts):
    return [f"--contract={contract}" for contract in contracts]


def test_reuse_generates_only_what_is_new(project, script):
    first, second, third = (
        project.write(f"v{n}", prompt={"template": f"{n} {{problem}}"}) for n in (1, 2, 3)
    )
    before = cli_json("run", *flags(first, second))
    script.batches.clear()
    after = cli_json("run", "--reuse", *flags(third, first, second))
    assert [run["run"] for run in after[1:]] == [run["run"] for run in before]
    assert {batch[0][0] for batch in script.batches} == {"3"}
    assert cli_json("run", *flags(first))["run"] != before[0]["run"]
    assert_refused(cli("run", "--reuse", "--fresh", *flags(first)), "Give one")


@pytest.mark.parametrize(
    "change", ["name=other", "generation.seed=1", "data.subset=3", "scoring.fallback=none", None]
)
def test_what_is_not_reused(project, script, monkeypatch, change):
    before = project.summary()
    if change is None:
        monkeypatch.setenv("MKL_CBWR", "COMPATIBLE")
    assert project.summary("--reuse", *[f"--set={change}"] * bool(change))["run"] != before["run"]


def test_reuse_needs_no_free_memory(project, script, monkeypatch):
    before = project.summary()
    monkeypatch.setattr(
        "evaluator.engines.local.sizing.hardware.free_and_total_memory", lambda device: (1, 1 << 34)
    )
    assert project.summary("--reuse")["run"] == before["run"]


def test_a_checkpoint_that_python_evaluated_is_not_evaluated_again(project, script):
    done = evaluator.run(project.contract, overrides={"model.id": checkpoint(project, "checkpoint-10")})
    checkpoint(project, "checkpoint-20")
    steps = project.summary("--checkpoints", "job")
    assert [step["checkpoint_step"] for step in steps] == [0, 10, 20]
    assert done.path.samefile(steps[1]["run"])
    assert len(script.batches) == 9


def interleaved(project):
    return [
        project.write(
            name, prompt={"template": f"{name} {{problem}}"}, generation={"batch_size": size, "seed": seed}
        )
        for seed, (name, size) in enumerate({"a": 4, "b": 2, "c": 4, "d": 2}.items())
    ]


def test_contracts_run_in_the_order_that_starts_the_fewest_engines(project, script):
    summaries = cli_json("run", *flags(*interleaved(project)))
    assert [summary["contract"] for summary in summaries] == list("abcd")
    assert list(dict.fromkeys(batch[0][0] for batch in script.batches)) == list("acbd")
    assert len(script.starts) == 2


def test_a_stopped_command_resumes_in_any_order(project, script):
    contracts = interleaved(project)
    stop_at(script, "b Say 9")
    cli("run", *flags(*contracts))
    script.__init__()
    cli_json("run", *flags(*reversed(contracts)))
    assert [batch[0] for batch in script.batches if batch[0][0] != "d"] == ["b Say 8"]
    assert {json.loads(file.read_text())["status"] for file in project.out.glob("*/run.json")} == {"complete"}


def test_a_complete_run_gets_its_record_back_after_a_merge_with_an_unfinished_copy(project, script):
    def stop(prompt):
        raise KeyboardInterrupt

    reply, script.reply = script.reply, stop
    project.run()
    copy = shutil.copytree(project.only_run(), project.folder / "copy")
    script.reply = reply
    whole = project.summary()
    shutil.copytree(copy, whole["run"], dirs_exist_ok=True)
    again = project.summary()
    assert (again["run"], again["outputs_digest"]) == (whole["run"], whole["outputs_digest"])
