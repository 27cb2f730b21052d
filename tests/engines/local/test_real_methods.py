"""Sampling, the methods and adapters, on real vLLM and real transformers."""

import json
import os
import subprocess
import sys

import polars as pl
import pytest

from evaluator import Session
from tests.support.models import STAND_IN, kill_once_stored, save_adapter
from tests.support.paths import ROOT, require_vllm
from tests.support.project import Project, cli_json, set_flags

pytestmark = [pytest.mark.model, pytest.mark.usefixtures("forked_workers")]

ENGINES = ("vllm", "transformers")


@pytest.fixture
def project(tmp_path, qwen3):
    require_vllm()
    return Project(tmp_path, qwen3)


@pytest.mark.parametrize("engine", ENGINES)
def test_the_first_four_of_eight_samples_are_those_of_a_run_with_four(project, engine):
    # Together these prompts are longer than one step of the engine.
    project.problems([{"id": n, "problem": f"{n} and " * 300, "answer": n} for n in range(3)])
    sampling = {"do_sample": True, "samples": 8, "temperature": 0.8, "top_p": 0.9, "top_k": 40}
    project.write(generation=sampling | {"engine": engine, "max_new_tokens": 12})
    eight = project.rows()
    four = project.rows("--set", "generation.samples=4", "--set", "generation.batch_size=2")
    assert eight["output"].n_unique() == 24
    assert eight.filter(pl.col("sample") < 4)["output_token_ids"].equals(four["output_token_ids"])


def test_tensor_parallel_gives_the_same_tokens(project):
    import torch

    if torch.cuda.device_count() == 1 or len(cores := sorted(os.sched_getaffinity(0))) < 2:
        pytest.skip("needs two cards, or two cores")
    project.write(generation={"max_new_tokens": 4}, data={"subset": 4})
    command = [
        sys.executable,
        "-m",
        "evaluator",
        "run",
        f"--contract={project.contract}",
        "--tensor-parallel=2",
    ]
    subprocess.run(
        command, env=os.environ | {"VLLM_CPU_OMP_THREADS_BIND": f"{cores[0]}|{cores[1]}"}, check=True
    )
    record = json.loads((project.only_run() / "run.json").read_text())
    assert record["engine_settings"]["tensor_parallel_size"] == 2
    assert (
        record["outputs_digest"] == project.summary("--set=generation.engine=transformers")["outputs_digest"]
    )


def test_logprobs_are_the_models_own_on_both_engines(project):
    project.write(generation={"logprobs": True, "max_new_tokens": 8}, data={"subset": 3})
    greedy = project.rows("--set", "generation.engine=transformers")
    assert greedy["mean_logprob"].max() < -1
    sampled = {"generation.do_sample": "true", "generation.temperature": 0.3, "generation.top_k": 1}
    for engine in ENGINES:
        rows = project.rows(*set_flags(sampled | {"generation.engine": engine}))
        assert rows["output"].equals(greedy["output"])
        assert rows["mean_logprob"].to_list() == pytest.approx(greedy["mean_logprob"].to_list(), abs=1e-3)


def test_adapters_share_an_engine_and_give_the_same_tokens_on_both(project, qwen3):
    for step, seed, rank in ((20, 1, 4), (100, 2, 8), (300, 1, 4)):
        save_adapter(qwen3, project.folder / f"job/checkpoint-{step}", seed, rank)
    # The same weights in other bytes, or step 300 would take the outputs of step 20.
    with (project.folder / "job/checkpoint-300/adapter_config.json").open("a") as config:
        config.write("\n")
    project.write(generation={"max_new_tokens": 8}, data={"subset": 4})
    digests = []
    for engine in ENGINES:
        runs = project.summary("--checkpoints", "job", f"--set=generation.engine={engine}")
        digests.append([run["outputs_digest"] for run in runs])
        logs = [(project.folder / run["run"] / "engine.log").read_text() for run in runs]
        assert ["shares the engine" in log for log in logs] == [False, False, True, True]
    assert digests[0] == digests[1]
    base, at_20, at_100, at_300 = digests[0]
    assert at_20 == at_300
    assert len({base, at_20, at_100}) == 3


def test_every_shipped_method_runs_and_replays_on_the_stand_in_model(real_data):
    require_vllm()
    names = ("sampling", "majority_vote", "best_of_n", "few_shot", "self_refine")
    flags = set_flags(STAND_IN | {"data.subset": 2, "generation.max_new_tokens": 4})
    runs = cli_json("run", *(f"--contract={ROOT}/contracts/{name}.toml" for name in names), *flags)
    assert [run["calls"] for run in runs] == [16, 16, 16, 2, 10]
    assert len({run["outputs_digest"] for run in runs[:3]}) == 1
    assert [cli_json("replay", name)["differing"] for name in ("best_of_n", "self_refine")] == [0, 0]


def test_a_run_that_is_killed_halfway_resumes_to_the_same_digest(project, qwen3):
    name = "majority_vote"
    settings = {"model.id": qwen3, "model.dtype": "float32", "data.file": "problems.jsonl"}
    command = ["run", f"--contract={ROOT}/contracts/{name}.toml", *set_flags(settings)]
    command += set_flags({"generation.batch_size": 2, "generation.max_new_tokens": 8})
    kill_once_stored(1, command, project.out)
    assert 0 < cli_json("report", name)["problems"] < 10
    resumed = cli_json(*command)
    assert project.only_run().samefile(resumed["run"])
    assert resumed["outputs_digest"] == cli_json(*command)["outputs_digest"]


def test_both_engines_apply_penalties_and_a_thinking_budget_alike(project):
    project.problems([{"id": n, "problem": "one two " * (n + 1), "answer": n} for n in range(3)])
    penalties = {"presence_penalty": -2, "frequency_penalty": -0.5, "repetition_penalty": 1.1}
    plain = {"max_new_tokens": 32}
    nearly_greedy = plain | {"do_sample": True, "min_p": 1.0}
    contracts = [
        project.write(f"{name}_{engine}", generation=keys | {"engine": engine}, prompt={"prefill": "<think>"})
        for engine in ENGINES
        for name, keys in {
            "a": plain,
            "b": plain | penalties,
            "c": nearly_greedy,
            "d": plain | {"thinking_budget": 8},
        }.items()
    ]
    runs = cli_json("run", *contracts)
    digests = [run["outputs_digest"] for run in runs]
    assert digests[:4] == digests[4:]
    assert digests[1] != digests[0] == digests[2]
    assert (runs[3]["thinking_statuses"]["closed"], runs[3]["thinking_tokens"]) == (3, 24)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_greedy_run_with_more_tokens_and_problems_has_the_digest_of_a_cold_one(project, engine):
    project.write(generation={"engine": engine, "max_new_tokens": 16})
    with Session() as session:
        small = session.run(project.contract, overrides={"data.subset": 6, "generation.max_new_tokens": 7})
        larger = session.extend(small, overrides={"data.subset": 10, "generation.max_new_tokens": 16})
        assert larger.summary["outputs_digest"] == session.run(project.contract).summary["outputs_digest"]
    assert (larger.summary["kept_tokens"], larger.summary["output_tokens"]) == (42, 160)


def test_a_sampled_bfloat16_run_grows_every_way_and_replays(project):
    generation = {"do_sample": True, "samples": 2, "max_new_tokens": 6}
    project.write(model={"dtype": "bfloat16"}, generation=generation, data={"subset": 6, "order": "shuffled"})
    with Session() as session:
        small = session.run(project.contract)
        wider = session.extend(small, overrides={"data.subset": 10})
        cold = session.run(project.contract, overrides={"data.subset": 10})
        larger = session.extend(wider, overrides={"generation.samples": 4, "generation.max_new_tokens": 12})
    assert wider.summary["outputs_digest"] == cold.summary["outputs_digest"]
    rows = wider.answers.join(larger.answers, on=["row_id", "sample"]).collect()
    assert rows["output_token_ids_right"].list.head(6).equals(rows["output_token_ids"], check_names=False)
    assert (len(rows), larger.summary["output_tokens"]) == (20, 480)
    assert cli_json("replay", larger.path)["differing"] == 0
