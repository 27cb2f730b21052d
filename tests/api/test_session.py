import json
import shutil

import psutil
import pytest

from evaluator import EngineError, InputError, Session, run
from evaluator.engines.local.sizing import hardware
from evaluator.engines.local.worker import host
from tests.support import faulty
from tests.support.models import save_qwen3
from tests.support.paths import require_vllm
from tests.support.project import Project


def record_of(finished):
    return json.loads((finished.path / "run.json").read_text())


def test_variants_share_an_engine_and_bad_input_keeps_it(project, script):
    with Session() as session:
        first = session.run(project.contract)
        with pytest.raises(InputError, match="unknown key"):
            session.run(project.contract, overrides={"data.subsett": 3})
        for overrides in (
            {"prompt.template": "Think hard. " * 15 + "{problem}"},
            {"generation.seed": 7, "generation.max_new_tokens": 100, "data.subset": 6},
        ):
            assert session.run(project.contract, overrides=overrides).summary["accuracy"] == 1
        assert session.run(project.contract, reuse=True).path == first.path
    assert (len(script.starts), script.reloads) == (1, [])
    with pytest.raises(InputError, match="closed"):
        session.run(project.contract)


def test_its_own_engine_is_not_taken_for_a_neighbour(project, script, monkeypatch):
    monkeypatch.setattr(
        hardware, "free_and_total_memory", lambda device: (1 if script.starts else 1 << 34, 1 << 34)
    )
    project.write(generation={"batching": "continuous"})
    with Session() as session:
        first, second = (record_of(session.run(project.contract)) for _ in range(2))
    assert first["tuning"] == second["tuning"]


def test_a_folder_that_was_saved_again_is_loaded_again(project, script):
    folder = shutil.copytree(project.model, project.folder / "latest")
    with Session() as session:
        session.run(project.contract, overrides={"model.id": folder})
        weights = folder / "model.safetensors"
        weights.write_bytes(weights.read_bytes()[:-1] + b"\1")
        session.run(project.contract, overrides={"model.id": folder})
        assert (len(script.starts), len(script.reloads)) == (1, 1)
        config = folder / "config.json"
        config.write_text(json.dumps(json.loads(config.read_text()) | {"rms_norm_eps": 0.1}))
        session.run(project.contract, overrides={"model.id": folder})
        assert (len(script.starts), len(script.reloads)) == (2, 1)


def test_a_session_outlives_its_worker_and_leaves_none(project, monkeypatch, forked_workers):
    monkeypatch.setitem(host.BACKENDS, "transformers", faulty.Faulty(faulty.be_killed))
    project.write(generation={"engine": "transformers"})
    with Session() as session:
        with pytest.raises(EngineError, match="SIGKILL"):
            session.run(project.contract)
        assert (
            session.run(project.contract, overrides={"prompt.template": "So {problem}"}).summary["correct"]
            == 10
        )
    assert not psutil.pid_exists(int((project.folder / "worker.pid").read_text()))


@pytest.mark.model
@pytest.mark.parametrize(("dtype", "is_tied"), [("bfloat16", True), ("float32", True), ("bfloat16", False)])
def test_warm_runs_and_reloaded_weights_on_real_vllm_have_the_digests_of_cold_ones(
    tmp_path, forked_workers, dtype, is_tied
):
    require_vllm()
    first, second = (
        save_qwen3(tmp_path / f"step-{seed}", seed, tie_word_embeddings=is_tied) for seed in (1, 2)
    )
    project = Project(tmp_path, first)
    sampling = {
        "do_sample": True,
        "temperature": 0.5,
        "samples": 2,
        "max_new_tokens": 12,
        "batching": "continuous",
    }
    project.write(model={"dtype": dtype}, generation=sampling)
    variant = {"model.id": second, "prompt.template": "Now: {problem}", "generation.seed": 3}
    with Session() as session:
        runs = [session.run(project.contract, overrides=each) for each in ({}, variant, {})]
    cold = run(project.contract, overrides=variant)
    assert ["shares the engine" in (each.path / "engine.log").read_text() for each in runs] == [
        False,
        True,
        True,
    ]
    for warm, fresh in ((runs[1], cold), (runs[2], runs[0])):
        assert warm.answers.collect()["mean_logprob"].equals(fresh.answers.collect()["mean_logprob"])
        for key in ("outputs_digest", "environment", "tuning", "engine_settings"):
            assert record_of(warm)[key] == record_of(fresh)[key]
