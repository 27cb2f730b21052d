"""`evaluator race`, on a scripted model that knows the problems that its prompt tells it to."""

import json
import shlex
import shutil
from pathlib import Path

import polars as pl
import pytest

from evaluator import Session
from tests.support.mock_server import completion
from tests.support.project import assert_refused, cli, cli_json
from tests.support.scripted import asked, knowing

PROBLEMS = 200


def decided(result):
    return [(each["verdict"], each["problems"], each["p_value_holm"]) for each in result["comparisons"]]


def test_each_run_stops_at_its_verdict_and_has_the_outputs_of_its_first_problems(contracts, script):
    paths = contracts(base=50, good=95, bad=10, same="050")
    result = cli_json("race", *paths)
    good, bad, same = result["comparisons"]
    assert [each["verdict"] for each in (good, bad, same)] == ["better", "worse", "not_enough_evidence"]
    assert max(good["problems"], bad["problems"]) < 100 < same["problems"] < PROBLEMS
    assert {(each["planned_problems"], each["stopped_early"]) for each in (good, bad, same)} == {
        (PROBLEMS, True)
    }
    assert len(asked(script)) == good["problems"] + bad["problems"] + 2 * same["problems"]
    assert len(script.starts) == 1
    assert good["p_value"] < good["p_value_holm"] < 0.05
    flags = "--set=data.order=shuffled", "--out=cold"
    cold = cli_json("run", paths[1], f"--set=data.subset={good['problems']}", *flags)
    raced = cli_json("report", "good")
    assert [raced[key] for key in ("outputs_digest", "data_hash", "partial")] == [
        cold[key] for key in ("outputs_digest", "data_hash", "partial")
    ]
    assert pl.read_parquet(f"{good['run']}/answers.parquet")["data_hash"].unique().item() == cold["data_hash"]
    assert cli_json("replay", "good")["differing"] == 0
    whole = sum(summary["total_tokens"] for summary in cli_json("run", *paths, *flags))
    assert result["tokens_saved"] == pytest.approx(whole - result["total_tokens"], rel=0.02)


def test_its_report_warns_of_the_bias_and_its_commands_finish_the_runs(contracts, script):
    text = cli("race", *contracts(base=30, good=90)).stdout
    assert "overstated" in text
    assert "saved about" in text
    for line in [line for line in text.splitlines() if "evaluator extend" in line]:
        assert cli_json(*shlex.split(line)[1:])["may_differ_from_cold_run"] is False
    assert cli_json("compare", "base", "good")["comparisons"][0]["problems"] == PROBLEMS
    assert len(asked(script)) == 2 * PROBLEMS


@pytest.mark.parametrize("batching", ["fixed", "continuous"])
@pytest.mark.slow
def test_a_race_resumes_and_repeats_without_a_token_twice(contracts, script, batching):
    paths = contracts(
        {"generation": {"do_sample": True, "samples": 3, "batching": batching}}, a=40, b=75, c=52
    )
    whole = cli_json("race", *paths, "--out=undisturbed")
    calls = len(asked(script))
    assert [each["test"] for each in whole["comparisons"]] == ["paired_t"] * 2
    script.draw = lambda *call: 1 / 0 if len(script.batches) > 9 else knowing(*call)
    assert cli("race", *paths).exit_code == 3
    script.draw, lost = knowing, len(script.batches[-1])
    assert decided(cli_json("race", *paths)) == decided(whole)
    assert len(asked(script)) == calls + lost
    assert (decided(cli_json("race", *paths)), asked(script)) == (decided(whole), [])
    assert [run["status"] for run in cli_json("runs")] == ["complete"] * 3
    assert cli_json("replay", "c")["differing"] == 0
    assert cli_json("report", "c").get("may_differ_from_cold_run", False) == (batching == "continuous")


@pytest.mark.parametrize("subset", [PROBLEMS, 10])
def test_a_stored_baseline_is_reused_in_any_order(contracts, script, subset):
    paths = contracts(base=30, good=90)
    stored = cli_json("run", paths[0], f"--set=data.subset={subset}")["run"]
    asked(script)
    result = cli_json("race", *paths)
    count = result["comparisons"][0]["problems"]
    assert (result["baseline"] == stored) == (subset == PROBLEMS)
    assert len(asked(script)) == count + max(0, cli_json("report", "base")["problems"] - subset)
    assert cli_json("replay", "base")["differing"] == 0


def test_selections_among_the_same_samples_are_generated_once(contracts, script):
    sampled = {"generation": {"do_sample": True, "samples": 5}}
    paths = contracts(sampled, mean=75) + contracts(
        sampled | {"strategy": {"kind": "majority_vote"}}, vote=75
    )
    [result] = cli_json("race", *paths)["comparisons"]
    assert (result["verdict"], len(asked(script))) == ("better", 5 * result["problems"])


def test_a_baseline_on_another_engine_is_started_once(contracts, script):
    paths = contracts({"model": {"dtype": "float32"}}, base=30) + contracts(good=90, bad=1)
    assert [each["stopped_early"] for each in cli_json("race", *paths)["comparisons"]] == [True, True]
    assert [settings.dtype for settings in script.starts] == ["float32", "bfloat16"]


def test_a_sweep_and_checkpoints_race_against_their_first(project, contracts, script):
    variants = {name: {"prompt": {"template": f"{n} {{problem}}"}} for name, n in (("a", 20), ("b", 90))}
    with Session() as session:
        result = session.race(project.write("swept", sweep={"prompt": variants}))
    assert ("swept.a-" in result["baseline"], decided(result)[0][0]) == (True, "better")
    shutil.copytree(project.model, "job/checkpoint-5")
    Path("job/checkpoint-5/model.safetensors").write_bytes(
        (project.model / "model.safetensors").read_bytes()[:-1] + b"1"
    )
    script.reply = lambda prompt: knowing(prompt.replace("20", "90", 1) if loaded() else prompt)

    def loaded():
        return script.reloads and script.reloads[-1].model_folder.name == "checkpoint-5"

    [result] = cli_json("race", *contracts(job=20), "--checkpoints=job")["comparisons"]
    assert (result["verdict"], cli_json("report", "job@5")["problems"]) == ("better", result["problems"])


def test_a_served_race_takes_stored_outputs_only_on_request(project, contracts, server):
    paths = contracts({"generation": {"engine": "openai"}}, base=30, good=90)
    server.reply = lambda body: completion(body, text=knowing(body["prompt"]))
    counts = []
    for flags in ([], [], ["--reuse"]):
        server.bodies[:] = []
        [result] = json.loads(cli("race", *paths, *flags, "--json").stdout)["comparisons"]
        counts.append(len(server.bodies) / result["problems"])
    assert counts == [2, 2, 0]


def test_what_cannot_be_raced_is_refused_before_any_engine_starts(contracts, script):
    base, good = contracts(base=30, good=90)
    assert_refused(cli("race", base), "a baseline and a contestant")
    assert_refused(cli("race", base, base), "given twice")
    assert_refused(cli("race", base, *contracts({"data": {"subset": 9}}, few=50)), "few has other problems")
    assert_refused(cli("race", base, *contracts({"scoring": {"generous": True}}, kind=50)), "other scoring")
    assert_refused(cli("race", base, good, "--set=data.order=row_id_ascending"), "shuffled order")
    assert script.starts == []


def test_a_race_takes_up_a_stopped_run_that_has_gaps(contracts, script):
    paths = contracts(base=30, good=90)
    script.reply = lambda prompt: 1 / 0 if len(script.batches) > 30 else knowing(prompt)
    assert cli("run", paths[0], "--set=data.order=shuffled").exit_code == 3
    sorted(Path("results").glob("base-*/parts/*.parquet"))[-2].unlink()
    script.reply = knowing
    assert decided(cli_json("race", *paths))[0][1] < cli_json("report", "base")["problems"] == 120


def test_a_race_that_fails_as_it_ends_loses_nothing(contracts, script, monkeypatch):
    paths = contracts(base=30, good=90)

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("evaluator.store.writer.file_sha256", full_disk)
        assert_refused(cli("race", *paths), "No space", status=3)
    asked(script)
    assert (decided(cli_json("race", *paths))[0][0], asked(script)) == ("better", [])


TEST = ("problems", "difference", "difference_ci95", "p_value_holm", "verdict")


def test_compare_and_table_repeat_the_test_of_the_race(contracts):
    raced = cli_json("race", *contracts(base=50, good=80, same="050"))["comparisons"]
    expected = [[each[key] for key in TEST] for each in raced]
    for names, wanted in ((["good", "same"], expected), (["good"], expected[:1])):
        compared = cli_json("compare", "base", *names)["comparisons"]
        assert [[each[key] for key in TEST] for each in compared] == wanted
    turned = cli_json("compare", "good", "base")["comparisons"][0]
    assert (turned["verdict"], turned["p_value_holm"]) == ("worse", raced[0]["p_value_holm"])
    table = cli_json("table", "base", "good", "same")
    assert len(table["columns"]) == 1
    assert [[cell[key] for key in TEST] for cell in table["cells"][1:]] == expected
    assert [cell["stopped_at"] for cell in table["cells"][1:]] == [each["problems"] for each in raced]
    assert f"stopped at {raced[0]['problems']}" in cli("table", "base", "good").stdout
    assert not any(cell["best"] or cell["subset"] for cell in table["cells"])
    facts = json.loads(Path(raced[0]["run"], "run.json").read_text())["raced"]
    assert (facts["stopped_at"], facts["looks"][-1], facts["contestants"]) == (
        raced[0]["problems"],
        PROBLEMS,
        2,
    )


def test_a_stopped_run_fails_the_gate_and_takes_no_name_from_a_whole_one(contracts):
    paths = contracts(base=30, good=90)
    whole = cli_json("run", paths[1])["run"]
    stopped = cli_json("race", *paths, "--fresh")["comparisons"][0]["run"]
    assert (stopped != whole, cli_json("report", "good")["run"]) == (True, whole)
    assert len(cli_json("table", "base", "good")["columns"]) == 1
    result = cli("gate", stopped, "--baseline", stopped, "--min-accuracy=0.1")
    assert (result.exit_code, "a race stopped it" in " ".join(result.stdout.split())) == (1, True)
    finished = cli_json("extend", "base")
    assert (finished["problems"], "stopped_at" in finished) == (PROBLEMS, False)
    assert "Warning" not in cli("compare", "base", "good").stderr


def test_the_table_of_a_raced_sweep_has_the_raced_runs(project, contracts, script):
    variants = {name: {"prompt": {"template": f"{n} {{problem}}"}} for name, n in (("a", 20), ("b", 90))}
    path = project.write("swept", sweep={"prompt": variants})
    script.reply = lambda prompt: knowing(prompt.replace("90", "0", 1))
    cli_json("run", path)
    script.reply = knowing
    [raced] = cli_json("race", path, "--fresh")["comparisons"]
    cell = cli_json("table", "swept")["cells"][1]
    assert (cell["run"], cell["verdict"]) == (raced["run"], "better")
