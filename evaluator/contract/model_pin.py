"""Pinning what a contract names: a hub model by its commit, and anything local by a hash of its files."""

import json
import logging
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from evaluator.contract.schema import Model, Strategy
from evaluator.contract.weight_files import ADAPTER_FILES
from evaluator.errors import EvaluatorError, InputError, first_line
from evaluator.util.hashing import file_sha256, value_sha256

# The files that decide what a model says. Optimiser state and logs beside them do not.
WEIGHT_FILES = ("*.safetensors", "*.safetensors.index.json")
DESCRIPTION_FILES = (
    "config.json",
    "generation_config.json",
    "tokenizer*",
    "vocab.*",
    "merges.txt",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.*",
)
MODEL_FILES = (*WEIGHT_FILES, *DESCRIPTION_FILES)
HELD_ADAPTERS = ("adapter_config.json", "lora_adapter/adapter_config.json")  # The second is verl's.
FOLDER_PIN = "sha256:"
_REWARD_MODEL_KEYS = {
    "model.id": "strategy.reward_model",
    "model.revision": "strategy.reward_model_revision",
    "[model]": "[strategy]",
    ' revision = "': ' reward_model_revision = "',
}
_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)

log = logging.getLogger(__name__)


def is_local(model: Model) -> bool:
    return (model.revision or "").startswith(FOLDER_PIN)


def pin_model(model: Model, where: str, *, resolves: bool) -> Model:
    """Pins the model to a commit or to its folder's hash.

    With `resolves`, a branch or a tag stands for its commit. A contract's file must pin the commit itself.
    """
    folder = Path(model.id)
    if folder.is_absolute() and folder.is_dir():
        return _pin_folder(model, folder, where)
    if not _HUB_ID.fullmatch(model.id):
        raise InputError(f"{where}: model.id is not a hub id, and there is no folder {folder}. Correct it.")
    if re.fullmatch(r"[0-9a-fA-F]{40}", model.revision or ""):
        return model.model_copy(update={"revision": str(model.revision).lower()})
    branch = model.revision or "main"
    if resolves:
        commit = commit_of(model.id, branch)
        log.info("%s at %s is the commit %s.", model.id, branch, commit)
        return model.model_copy(update={"revision": commit})
    given = "is missing" if model.revision is None else f"is {model.revision!r}"
    try:
        remedy = f'For {branch} as it is now, write under [model]: revision = "{commit_of(model.id, branch)}"'
    except EvaluatorError:
        remedy = f'Write revision = "COMMIT" under [model], with one from https://huggingface.co/{model.id}/commits.'
    raise InputError(f"{where}: model.revision {given}, but a hub model needs a full commit hash. {remedy}")


@cache  # All contracts of a command get the same commit, though the branch may move.
def commit_of(model_id: str, branch: str) -> str:
    try:
        return _hub_config(model_id, branch).parent.name
    except Exception as error:  # The hub client lets its HTTP library's errors through.
        raise InputError(
            f"cannot find the commit of {model_id} at {branch} ({first_line(error)}). Check model.id, model.revision "
            "and the network (a gated model needs HF_TOKEN), or pass --set model.revision=COMMIT."
        ) from error


def read_config(model: Model) -> dict[str, Any]:
    try:
        file = (
            Path(model.id, "config.json") if is_local(model) else _hub_config(model.id, str(model.revision))
        )
        return dict(json.loads(file.read_bytes()))
    except Exception as error:
        raise InputError(f"the config of {model.id} cannot be read ({first_line(error)}).") from error


def _hub_config(model_id: str, revision: str) -> Path:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils import disable_progress_bars

    with disable_progress_bars():
        return Path(hf_hub_download(model_id, "config.json", revision=revision))


def adapter_in(folder: Path) -> Path | None:
    """Returns the folder of the adapter that a model's folder holds."""
    return next((each.parent for each in map(folder.joinpath, HELD_ADAPTERS) if each.exists()), None)


def has_model(folder: Path) -> bool:
    return any(file.name != ADAPTER_FILES[1] for file in folder.glob("*.safetensors"))


def pin_adapter(model: Model, where: str) -> Model:
    """Returns the model with its adapter's folder and hash.

    A model's folder that holds an adapter is that model with that adapter.
    """
    if held := adapter_in(Path(model.id)) if is_local(model) else None:
        if model.adapter not in (None, str(held)):
            raise InputError(
                f"{where}: {model.id} holds an adapter, and model.adapter is another. Only one can be applied, "
                "so set model.id to a folder without one."
            )
        model = model.model_copy(update={"adapter": str(held)})
    if model.adapter is None:
        # A job's folder also holds its checkpoints, whose names end in their step.
        inner = Path(model.id).glob(f"*[!0-9]/{ADAPTER_FILES[0]}") if is_local(model) else iter(())
        if config := next(inner, None):
            raise InputError(
                f"{where}: {config.parent} is an adapter, and the weights beside it may or may not include it. "
                "To apply it, rename that folder lora_adapter. If it is merged already, move it out."
            )
        return model
    folder = Path(model.adapter)
    _require_files(folder, ADAPTER_FILES, f"{where}: model.adapter")
    pin = _checked(
        folder_pin(folder, ADAPTER_FILES), model.adapter_revision, folder, f"{where}: model.adapter_revision"
    )
    return model.model_copy(update={"adapter": str(folder), "adapter_revision": pin})


def pin_weights(model: Model, where: str) -> Model:
    if model.weights is None:
        return model
    if not (file := Path(model.weights)).is_file():
        raise InputError(
            f"{where}: model.weights: there is no file {file}. Give a .pth file, or a folder as model.id."
        )
    pin = _checked(
        FOLDER_PIN + file_sha256(file), model.weights_revision, file, f"{where}: model.weights_revision"
    )
    return model.model_copy(update={"weights_revision": pin})


@contextmanager
def about_the_reward_model() -> Iterator[None]:
    """Makes the errors about a model name the reward model's keys."""
    try:
        yield
    except EvaluatorError as error:
        text = str(error)
        for ours, theirs in _REWARD_MODEL_KEYS.items():
            text = text.replace(ours, theirs)
        raise type(error)(text) from error


def pin_scorer(strategy: Strategy, where: str, overrides: Collection[str] = ()) -> Strategy:
    """Pins a reward model as any model, and a Python scorer by its file's hash, without importing it."""
    if model := strategy.scoring_model:
        with about_the_reward_model():
            model = pin_model(
                model, where, resolves=any(key.startswith("strategy.reward_model") for key in overrides)
            )
            if is_local(model) and adapter_in(Path(model.id)):
                raise InputError(f"{where}: model.id: {model.id} holds an adapter. Merge it into the model.")
        return strategy.model_copy(update={"reward_model": model.id, "reward_model_revision": model.revision})
    if not strategy.has_python_scorer:
        return strategy
    name, _, function = str(strategy.scorer).rpartition(":")
    file = Path(name)
    if not (function.isidentifier() and file.suffix == ".py" and file.is_file()):
        raise InputError(
            f"{where}: strategy.scorer is {strategy.scorer!r}. Give mean_logprob, reward_model, or a file "
            "that exists and a function in it, as in scorers.py:score."
        )
    pin = _checked(
        FOLDER_PIN + file_sha256(file), strategy.scorer_revision, file, f"{where}: strategy.scorer_revision"
    )
    return strategy.model_copy(update={"scorer": f"{file}:{function}", "scorer_revision": pin})


def folder_pin(folder: Path, patterns: Sequence[str]) -> str:
    files = {path for pattern in patterns for path in folder.glob(pattern)}
    return FOLDER_PIN + value_sha256({path.name: file_sha256(path) for path in files if path.is_file()})


def require_same_files(model: Model, machine: str) -> None:
    """Checks that a model's folder still has the pinned files."""
    for key, folder, files, pin in (
        ("model.id", model.id if is_local(model) else None, MODEL_FILES, model.revision),
        ("model.adapter", model.adapter, ADAPTER_FILES, model.adapter_revision),
    ):
        if folder is not None and folder_pin(Path(folder), files) != pin:
            raise InputError(
                f"{key}: on {machine}, {folder} is missing or is not what was pinned when this command began. "
                "Put the same files there, or run the command again."
            )


def _pin_folder(model: Model, folder: Path, where: str) -> Model:
    if adapter_in(folder) and not has_model(folder):
        raise InputError(f"{where}: model.id: {folder} holds only an adapter. Give it as model.adapter.")
    _require_files(folder, ("config.json", "*.safetensors"), f"{where}: model.id")
    pin = _checked(
        folder_pin(folder, MODEL_FILES),
        model.revision if is_local(model) else None,
        folder,
        f"{where}: model.revision",
    )
    if model.revision not in (None, pin):
        log.warning("%s is a folder, so a hash of its files takes the place of model.revision.", folder)
    return model.model_copy(update={"id": str(folder), "revision": pin})


def _require_files(folder: Path, patterns: Sequence[str], where: str) -> None:
    for needed in patterns:
        if not any(folder.glob(needed)):
            raise InputError(f"{where}: {folder} has no {needed}. Give a folder written by save_pretrained.")


def _checked(pin: str, given: str | None, path: Path, where: str) -> str:
    if given not in (None, pin):
        raise InputError(
            f"{where}: the files of {path} now hash to {pin}. Restore them, or remove the key to accept them."
        )
    return pin
