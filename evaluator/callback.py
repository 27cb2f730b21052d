"""Evaluating a model while transformers' `Trainer`, and so TRL, trains it."""

import inspect
import logging
import os
import platform
import random
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, Self, cast

import numpy as np

from evaluator.analysis.statistics.paired_test import paired_test
from evaluator.analysis.stored_run import StoredRun
from evaluator.analysis.summary import summarise
from evaluator.api.session import Run, Session
from evaluator.contract.document import only_cell
from evaluator.contract.files import contract_file
from evaluator.contract.model_pin import has_model
from evaluator.contract.overrides import plain_overrides
from evaluator.contract.trained_commit import trained_commit
from evaluator.contract.weight_files import ADAPTER_FILES, has_whole_weights
from evaluator.errors import EngineError, InputError, first_line, listed
from evaluator.runner.checkpoints import with_checkpoint
from evaluator.runner.plan import make_plan
from evaluator.store.folder import RunFolder

# The trainer neither rotates this folder away, nor resumes from it, nor uploads it.
_START = "_step-0"
_FIGURES = ("accuracy", "_low", "_high", "strict_format", "output_tokens", "difference", "p_value")

log = logging.getLogger(__name__)


class EvaluatorCallback:
    """Runs a contract on the starting model and on each saved checkpoint, and logs the figures through the trainer.

    The keywords are those of `evaluator.run`. `runs` has each step's run.
    """

    def __new__(cls, *_: Any, **__: Any) -> Self:
        """Creates an instance that is also a `TrainerCallback`."""
        # An instance is also a `TrainerCallback`. The class is not, since importing that loads torch.
        kind: type = cls
        return cast(Self, super().__new__(_as_trainer_callback(kind)))

    def __init__(
        self,
        contract: str | os.PathLike[str],
        *,
        overrides: Mapping[str, object] | None = None,
        out: str | os.PathLike[str] = "results",
        device: str = "auto",
        gpu_memory: float | None = None,
        trust_scorer: bool = False,
    ) -> None:
        self._path = contract_file(contract).absolute()
        self._overrides = plain_overrides(overrides)
        self._written = only_cell(self._path)
        plan = make_plan(self._path, self._overrides)
        if plan.sealed:
            raise InputError(
                f"{contract}: rows {listed(plan.sealed[0].row_ids, most=3)} are sealed, and watching them would tune "
                "the training on them. Use the validation split, and open the sealed one once, at the end."
            )
        if plan.contract.is_served:
            raise InputError(f"{contract}: a server does not have the checkpoints. Use a local engine.")
        self._contract = plan.contract
        self._out = Path(out).absolute()
        self._trust_scorer = trust_scorer
        self._device = device
        self._gpu_memory = gpu_memory
        self._session: Session | None = None
        self._commit: str | None = None
        self._cards_of_others: set[int] = set()  # those of the job's other processes on this machine
        self.runs: dict[int, Run] = {}

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        trainer = _calling_trainer()
        start = Path(args.output_dir, _START)
        self.runs = {}
        self._commit = None
        metric = f"eval_{(getattr(args, 'metric_for_best_model', None) or '').removeprefix('eval_')}"
        if metric.startswith(f"eval_{self._contract.name}_") and metric.endswith(_FIGURES):
            raise InputError(
                f"metric_for_best_model is {args.metric_for_best_model}, but the trainer looks for it before a "
                "checkpoint is saved and evaluated. Remove it, and choose the best step from this callback's `runs`."
            )
        if ":" in self._device:
            self._cards_of_others = _cards_of_all_processes(trainer)
        if state.global_step == 0:
            with self._harmless(0):  # Sharded weights are gathered, so every process takes part.
                if state.is_world_process_zero:  # An earlier job's files would mix with the new ones.
                    shutil.rmtree(start, ignore_errors=True)
                trainer.save_model(str(start), _internal_call=True)
        if not state.is_world_process_zero:
            return
        if args.save_strategy == "no":
            log.warning("The trainer saves no checkpoints, so only step 0 is evaluated. Set save_strategy.")
        if _saves_shards(trainer) or (state.global_step == 0 and not has_whole_weights(start)):
            log.warning(
                "The trainer does not save whole weights, so no checkpoint can be evaluated. For FSDP, set "
                "state_dict_type to FULL_STATE_DICT. For DeepSpeed, set stage3_gather_16bit_weights_on_model_save."
            )
        if has_whole_weights(start):
            self._evaluate(trainer, start, 0, is_logged=state.global_step == 0)
        resumed = _checkpoint(args, state)
        if state.global_step and resumed.is_dir():  # The job may have ended while this step was evaluated.
            self._evaluate(trainer, resumed, state.global_step, is_logged=None)

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.is_world_process_zero and state.global_step not in self.runs:
            self._evaluate(_calling_trainer(), _checkpoint(args, state), state.global_step, is_logged=True)

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._close()

    def _close(self) -> None:
        if self._session is not None:
            self._session.close()
            self._session = None

    @contextmanager
    def _borrowing_the_card(self, trainer: Any) -> Iterator[None]:
        """Lets the engine take what is free of a trainer's card, and ends it with the evaluation."""
        import torch

        index = self._device.partition(":")[2]
        is_apart = index.isdecimal() and int(index) not in self._cards_of_others | _cards_in_use(trainer)
        is_shared = self._device != "cpu" and not is_apart and torch.cuda.device_count() > 0
        if is_shared and torch.cuda.is_initialized():
            torch.cuda.empty_cache()
        try:
            yield
        finally:
            if is_shared:
                self._close()

    def _evaluate(self, trainer: Any, folder: Path, step: int, *, is_logged: bool | None) -> None:
        """Evaluates one step, and logs its figures.

        With `is_logged` as None, the figures are logged only if their run was not complete before.
        """
        with self._harmless(step), self._borrowing_the_card(trainer):
            if only_cell(self._path) != self._written:
                raise InputError(
                    f"{self._path} was edited, and all steps need the same rules. Undo the edit."
                )
            if (folder / ADAPTER_FILES[0]).exists() and not _has_adapter(trainer.model):
                raise InputError(f"{folder} also holds an earlier job's adapter. Train into an empty folder.")
            if has_model(folder) and _has_adapter(trainer.model):
                raise InputError(f"{folder} also holds an earlier job's model. Train into an empty folder.")
            if self._session is None:
                self._session = Session(self._out, device=self._device, gpu_memory=self._gpu_memory)
            run = self.runs[step] = self._session.run(
                self._path,
                overrides=with_checkpoint(self._with_base_of(trainer.model), folder.absolute()),
                reuse=True,
                trust_scorer=self._trust_scorer,
                checkpoint_step=step,
            )
            if is_logged or (is_logged is None and not run.reused):
                _log(
                    trainer,
                    {
                        f"eval_{self._contract.name}_{key}": value
                        for key, value in self._figures(step, _planned_checkpoints(trainer)).items()
                    },
                )

    def _with_base_of(self, model: Any) -> dict[str, object]:
        """Returns the overrides that name an adapter's base model."""
        # An adapter belongs on the model that it is trained on, whichever the contract names.
        config = getattr(model, "config", None)
        name = getattr(config, "name_or_path", "")
        if not _has_adapter(model) or not name:
            return self._overrides
        keys = {key: value for key, value in self._overrides.items() if key != "model.revision"}
        if Path(name).is_dir():
            return keys | {"model.id": name}
        self._commit = self._commit or trained_commit(name, model, self._contract.model.revision)
        return keys | {"model.id": name, "model.revision": self._commit}

    def _figures(self, step: int, planned: int) -> dict[str, float]:
        """Returns the figures to log for a step.

        The test against step 0 is corrected for all the checkpoints that the job will save.
        """
        run = StoredRun.open(RunFolder(self.runs[step].path))
        summary = summarise(run)
        score = summary.score
        found = {
            "accuracy": score.accuracy,
            **dict(zip(("accuracy_low", "accuracy_high"), score.accuracy_ci95, strict=True)),
            "strict_format": summary.strict_format_valid / score.scored,
            "output_tokens": summary.per_answer(summary.output_tokens) or 0,
        }
        if 0 in self.runs:
            start = StoredRun.open(RunFolder(self.runs[0].path))
            test = paired_test(start.scores, run.scores, looks=max(1, planned, len(self.runs) - 1))
            found |= {"difference": test.difference, "p_value": test.p_value_holm}
            found |= zip(("difference_low", "difference_high"), test.difference_ci95, strict=True)
        return found

    @contextmanager
    def _harmless(self, step: int) -> Iterator[None]:
        """Keeps a failure, and any draw of a random number, from reaching the training."""
        import torch

        python_state = random.getstate()
        numpy_state = np.random.get_state()
        torch_state = torch.get_rng_state()
        try:
            yield
        except Exception as error:  # noqa: BLE001 - No evaluation is worth the training.
            cause = (
                error
                if isinstance(error, InputError | EngineError)
                else f"{type(error).__name__}: {first_line(error)}."
            )
            log.warning(
                "%s at step %d was not evaluated, and training goes on: %s", self._contract.name, step, cause
            )
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)
            torch.set_rng_state(torch_state)


@cache
def _as_trainer_callback(kind: type) -> Any:
    try:
        from transformers import TrainerCallback
    except ImportError as error:
        raise EngineError(
            "EvaluatorCallback needs transformers. Install the transformers or vllm extra."
        ) from error
    return kind if issubclass(kind, TrainerCallback) else type(kind.__name__, (kind, TrainerCallback), {})


def _cards_in_use(trainer: Any) -> set[int]:
    """Returns the cards that this process trains on, or has memory on, as for a reference model."""
    import torch

    if not torch.cuda.device_count():
        return set()
    devices = {trainer.args.device, *(parameter.device for parameter in trainer.model.parameters())}
    cards = {device.index or 0 for device in devices if device.type == "cuda"}
    if torch.cuda.is_initialized():
        cards |= set(filter(torch.cuda.memory_reserved, range(torch.cuda.device_count())))
    return cards | set(range(trainer.args.n_gpu) if trainer.args.n_gpu > 1 else ())  # DataParallel's


def _cards_of_all_processes(trainer: Any) -> set[int]:
    """Returns the cards that the job uses on this machine. Every process of the job must call this."""
    from accelerate.utils import gather_object

    used = gather_object([(platform.node(), card) for card in _cards_in_use(trainer)])
    return {card for machine, card in used if machine == platform.node()}


def _has_adapter(model: Any) -> bool:
    return hasattr(model, "peft_config")


def _saves_shards(trainer: Any) -> bool:
    is_fsdp = getattr(trainer, "is_fsdp_enabled", False)
    return is_fsdp and "SHARDED" in str(trainer.accelerator.state.fsdp_plugin.state_dict_type)


def _checkpoint(args: Any, state: Any) -> Path:
    return Path(args.output_dir, f"checkpoint-{state.global_step}")


def _planned_checkpoints(trainer: Any) -> int:
    """Returns how many checkpoints the job can save."""
    # Under the strategy `best`, any evaluation may save one.
    args = trainer.args
    state = trainer.state
    is_best = args.save_strategy == "best"
    if (args.eval_strategy if is_best else args.save_strategy) == "epoch":
        return int(state.num_train_epochs)
    return int(-(-state.max_steps // max(1, state.eval_steps if is_best else state.save_steps)))


def _calling_trainer() -> Any:
    """Finds the trainer on the call stack."""
    # A callback is not given its trainer, which alone can save the model and reach the loggers.
    from transformers import Trainer

    frame = inspect.currentframe()
    while frame is not None:
        if isinstance(trainer := frame.f_locals.get("self"), Trainer):
            return trainer
        frame = frame.f_back
    raise InputError("EvaluatorCallback was not called by a Trainer. Pass it in the trainer's callbacks.")


def _log(trainer: Any, figures: dict[str, float]) -> None:
    """Sends figures to the trainer's loggers."""
    # TRL's own `log` would also flush its running means, and so change the training's curves.
    from transformers import Trainer

    should_log = trainer.control.should_log
    Trainer.log(trainer, figures)
    trainer.control.should_log = should_log
