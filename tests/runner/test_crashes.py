"""Real signals to a real process, at each file operation of a run."""

import json
import os
import signal
from itertools import count
from pathlib import Path

import polars as pl
import pytest

from evaluator import load_results
from evaluator.runner import recorder, sources
from tests.support import victim
from tests.support.project import assert_refused, cli, cli_json
from tests.support.scripted import stop_at
from tests.support.waiting import wait_until


def command(project, out, *flags):
    return ["run", "--contract", project.contract, "--out", out, *flags]


def assert_resumes(project, script, out, digest, *flags):
    # Whatever a reader can see is whole.
    stored = sum(len(pl.read_parquet(part)) for part in out.glob("*/parts/*.parquet"))
    for record in out.glob("*/run.json"):
        json.loads(record.read_text())
    was_complete = [len(pl.read_parquet(file)) for file in out.glob("*/answers.parquet")]
    was_over = was_complete and not list(out.glob("*/parts"))
    assert was_complete in ([], [10])

    script.batches.clear()
    assert cli_json(*command(project, out, *flags))["outputs_digest"] == digest
    if not was_over:
        is_window = "generation.batching=continuous" in flags and stored < 10
        assert sum(map(len, script.batches)) == (0 if was_complete else 10 if is_window else 10 - stored)
        assert load_results(out).collect()["row_id"].to_list() == [str(n) for n in range(10)]
    assert not list(out.glob("[!.]*/parts"))
    assert {json.loads(record.read_text())["status"] for record in out.glob("[!.]*/run.json")} == {"complete"}


@pytest.mark.parametrize(
    ("harm", "statuses", "stride", "batching"),
    [
        ("SIGKILL", {-9}, 1, "fixed"),
        ("SIGKILL", {-9}, 7, "continuous"),
        ("SIGTERM", {130}, 4, "fixed"),
        ("SIGINT", {130}, 5, "fixed"),
        ("full disk", {0, 3}, 3, "fixed"),
    ],
)
@pytest.mark.slow
def test_the_same_command_resumes_from_any_point(project, script, tmp_path, harm, statuses, stride, batching):
    flags = ("--set", f"generation.batching={batching}")
    digest = project.summary(*flags)["outputs_digest"]
    for moment in count(1, stride):
        out = tmp_path / f"out{moment}"
        process = victim.start(command(project, out, *flags), out, harm, moment)
        process.join(120)
        if process.exitcode == victim.UNHARMED:
            break
        assert process.exitcode in statuses, moment
        assert_resumes(project, script, out, digest, *flags)
    assert moment > 30


@pytest.mark.parametrize("limit", [100, 4000])
def test_a_write_that_the_system_cuts_short(project, script, tmp_path, limit):
    digest = project.summary()["outputs_digest"]
    process = victim.start(command(project, tmp_path / "out"), tmp_path / "out", "size limit", limit)
    process.join(120)
    assert process.exitcode != 0
    assert_resumes(project, script, tmp_path / "out", digest)


def test_a_second_process_is_refused_and_another_run_is_not(project, script):
    process = victim.start(command(project, project.out), project.out, "SIGSTOP", 25)
    try:
        wait_until(lambda: "T (stopped)" in Path(f"/proc/{process.pid}/status").read_text(), "it to stop")
        assert_refused(project.run(), "another process")
        assert not script.starts
        assert project.summary("--set", "name=other")["correct"] == 10
    finally:
        os.kill(process.pid, signal.SIGCONT)
        process.join(120)
    assert process.exitcode == 0
    assert load_results(project.out).collect().height == 20


def test_an_unfinished_run_is_reported_as_partial(project, script):
    stop_at(script, "Say 0")
    project.run()
    assert cli_json("report", "trial")["accuracy"] is None
    assert "PARTIAL: 0 of 10" in cli("report", "trial").stdout
    script.__init__()
    stop_at(script, "Say 9")
    project.run()
    summary = cli_json("report", project.only_run())
    assert (summary["partial"], summary["problems"], summary["planned_problems"]) == (True, 8, 10)
    assert load_results(partial=True).collect()["partial"].to_list() == [True] * 8
    assert load_results().collect().is_empty()
    assert_refused(cli("rescore", "trial"), "not complete")


@pytest.mark.parametrize("change", ["fresh", "version", "threads"])
def test_when_a_new_run_is_started_instead(project, script, monkeypatch, change):
    stop_at(script, "Say 9")
    project.run()
    script.__init__()
    if change == "version":
        recorded = sources.provenance()
        monkeypatch.setattr(sources, "provenance", lambda: recorded | {"versions": {"polars": "0"}})
    elif change == "threads":
        monkeypatch.setattr("torch.get_num_threads", lambda: 999)
    result = project.run(*["--fresh"] * (change == "fresh"))
    assert (result.exit_code, len(script.batches), len(list(project.out.iterdir()))) == (0, 3, 2)
    assert (change in result.stderr.partition("is not resumed")[2]) == (change != "fresh")


@pytest.mark.parametrize(("stopped_at", "is_kept"), [("Say 0", False), ("Say 9", True)])
def test_a_stored_tuning_is_kept_only_by_a_run_that_has_rows(project, script, stopped_at, is_kept):
    stop_at(script, stopped_at)
    project.run()
    file = project.only_run() / "run.json"
    record = json.loads(file.read_text())
    record["tuning"]["max_num_batched_tokens"] = 77
    file.write_text(json.dumps(record))
    script.__init__()
    assert project.summary()["correct"] == 10
    assert (script.starts[0].tuning.max_num_batched_tokens == 77) == is_kept
    assert (json.loads(file.read_text())["tuning"]["max_num_batched_tokens"] == 77) == is_kept


def test_a_stopped_command_does_not_repeat_its_finished_contracts(project, script):
    second = project.write("second", prompt={"template": "Now {problem}"})
    stop_at(script, "Now Say 9")
    project.run("--contract", second)
    script.__init__()
    assert [summary["correct"] for summary in project.summary("--contract", second)] == [10, 10]
    assert script.batches == [["Now Say 8", "Now Say 9"]]


@pytest.mark.parametrize("in_background", [False, True])
def test_continuous_rows_are_stored_as_they_finish(project, script, monkeypatch, in_background):
    monkeypatch.setattr(recorder, "overlaps_scoring", lambda job: in_background)
    fixed = project.summary("--set", "name=fixed")
    stop_at(script, "Say 7")  # after rows 0 to 5, and before row 6
    project.write(generation={"batching": "continuous"})
    project.run()
    assert cli_json("report", "trial")["problems"] == 6
    script.__init__()
    summary = project.summary()
    assert script.batches == [[f"Say {n}" for n in range(10)]]
    assert summary["outputs_digest"] == fixed["outputs_digest"]
    assert (fixed["determinism"], summary["determinism"]) == ("fixed_batches", "fixed_schedule")


def test_a_resumed_run_makes_only_its_unfinished_windows_again(project, script):
    project.problems([{"id": n, "problem": f"Say {n}", "answer": n} for n in range(70)])
    project.write(generation={"batching": "continuous", "batch_size": 1})
    stop_at(script, "Say 41")
    project.run()
    assert cli_json("report", "trial")["problems"] == 40
    script.__init__()
    assert project.summary()["correct"] == 70
    assert [(batch[0], len(batch)) for batch in script.batches] == [("Say 32", 32), ("Say 64", 6)]
