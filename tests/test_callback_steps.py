"""The callback's steps, with a stand-in for the trainer and a scripted engine."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from evaluator import callback
from evaluator.errors import InputError

ARGS = SimpleNamespace(output_dir="job", save_strategy="steps")
PLAN = SimpleNamespace(max_steps=40, save_steps=2)


def at(step):
    return SimpleNamespace(global_step=step, is_world_process_zero=True)


@pytest.fixture
def watcher(project, script, monkeypatch):
    pytest.importorskip("torch")

    def save(folder, **_):
        shutil.copytree(project.model, folder, dirs_exist_ok=True)

    monkeypatch.setattr(
        callback,
        "_calling_trainer",
        lambda: SimpleNamespace(model=None, save_model=save, args=ARGS, state=PLAN),
    )
    monkeypatch.setattr(callback, "_log", lambda trainer, figures: None)
    save("job/checkpoint-2")
    made = callback.EvaluatorCallback(project.contract)
    yield made
    made.on_train_end(ARGS, at(2), None)


def test_an_earlier_jobs_adapter_is_not_evaluated(watcher, caplog):
    for name in ("_step-0", "checkpoint-2"):
        Path("job", name).mkdir(exist_ok=True)
        Path("job", name, "adapter_config.json").write_text("{}")
    watcher.on_train_begin(ARGS, at(0), None)
    watcher.on_save(ARGS, at(2), None)
    assert {step: Path(run.summary["model_id"]).name for step, run in watcher.runs.items()} == {0: "_step-0"}
    assert "earlier job's adapter" in caplog.text


def test_an_edit_of_the_contract_does_not_pass_for_training(watcher, project, caplog):
    watcher.on_train_begin(ARGS, at(0), None)
    project.write(generation={"max_new_tokens": 2})
    watcher.on_save(ARGS, at(2), None)
    assert (list(watcher.runs), "was edited" in caplog.text) == ([0], True)
    project.write()
    watcher.on_save(ARGS, at(2), None)
    assert list(watcher.runs) == [0, 2]


def test_the_logged_test_allows_for_every_checkpoint_of_the_job(watcher, script, monkeypatch):
    logged = []
    monkeypatch.setattr(callback, "_log", lambda trainer, figures: logged.append(figures))
    watcher.on_train_begin(ARGS, at(0), None)
    script.reply = lambda prompt: f"\\boxed{{{prompt[-1] if prompt[-1] > '6' else 99}}}"
    watcher.on_save(ARGS, at(2), None)
    # Seven lost problems give 1/64 alone, and this job saves 20 checkpoints.
    assert (logged[1]["eval_trial_difference"], logged[1]["eval_trial_p_value"]) == pytest.approx(
        (-0.7, 20 / 64)
    )


def test_its_figures_are_refused_as_the_metric_for_the_best_model(watcher):
    with pytest.raises(InputError, match="metric_for_best_model"):
        watcher.on_train_begin(
            SimpleNamespace(**vars(ARGS), metric_for_best_model="trial_accuracy"), at(0), None
        )
    watcher.on_train_begin(SimpleNamespace(**vars(ARGS), metric_for_best_model="loss"), at(0), None)
    assert list(watcher.runs) == [0]


def test_a_trainer_that_saves_no_whole_weights_is_told_what_to_set(watcher, monkeypatch, caplog):
    trainer = SimpleNamespace(model=None, save_model=lambda *_, **__: None, args=ARGS, state=PLAN)
    monkeypatch.setattr(callback, "_calling_trainer", lambda: trainer)
    watcher.on_train_begin(ARGS, at(0), None)
    assert "FULL_STATE_DICT" in caplog.text


@pytest.mark.parametrize(
    ("weights_on", "n_gpu", "reserved", "stays_warm"),
    [([0], 1, [], True), ([0, 1], 1, [], False), ([0], 2, [], False), ([0], 1, [1], False)],
)
def test_the_engine_stays_only_on_a_card_that_the_trainer_does_not_use(
    project, monkeypatch, weights_on, n_gpu, reserved, stays_warm
):
    torch = pytest.importorskip("torch")
    for name, fake in (("device_count", lambda: 2), ("is_initialized", lambda: True), ("empty_cache", list)):
        monkeypatch.setattr(torch.cuda, name, fake)
    monkeypatch.setattr(torch.cuda, "memory_reserved", reserved.count)
    weights = [SimpleNamespace(device=torch.device("cuda", index)) for index in weights_on]
    args = SimpleNamespace(device=torch.device("cuda", 0), n_gpu=n_gpu, world_size=1)
    made = callback.EvaluatorCallback(project.contract, device="cuda:1")
    made._session = SimpleNamespace(close=list)
    with made._borrowing_the_card(
        SimpleNamespace(args=args, model=SimpleNamespace(parameters=lambda: weights))
    ):
        pass
    assert (made._session is not None) == stays_warm
