"""Pinning a model: by commit hash on the hub, by a hash of its files in a folder."""

import logging
import re
from pathlib import Path

from evaluator.contract.schema import Model
from evaluator.errors import InputError
from evaluator.hashing import file_sha256, value_sha256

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
_FOLDER_PIN = "sha256:"
_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)

log = logging.getLogger(__name__)


def is_local(model: Model) -> bool:
    return (model.revision or "").startswith(_FOLDER_PIN)


def pin_model(model: Model, base: Path, where: str) -> Model:
    folder = base / Path(model.id).expanduser()
    if folder.is_dir():
        return _pin_folder(model, folder.resolve(), where)
    if not _HUB_ID.fullmatch(model.id):
        raise InputError(f"{where}: model.id is not a hub id, and there is no folder {folder}. Correct it.")
    if not re.fullmatch(r"[0-9a-fA-F]{40}", model.revision or ""):
        given = "is missing" if model.revision is None else f"is {model.revision!r}"
        raise InputError(
            f"{where}: model.revision {given}, but a hub model needs a full commit hash of 40 characters. "
            f"Copy one from https://huggingface.co/{model.id}/commits."
        )
    return model.model_copy(update={"revision": str(model.revision).lower()})


def _pin_folder(model: Model, folder: Path, where: str) -> Model:
    for needed in ("config.json", "*.safetensors"):
        if not any(folder.glob(needed)):
            raise InputError(
                f"{where}: model.id: {folder} has no {needed}. Give a folder written by save_pretrained."
            )
    files = {path for pattern in (*WEIGHT_FILES, *DESCRIPTION_FILES) for path in folder.glob(pattern)}
    pin = _FOLDER_PIN + value_sha256({path.name: file_sha256(path) for path in files if path.is_file()})
    if is_local(model) and model.revision != pin:
        raise InputError(
            f"{where}: model.revision: the files in {folder} now hash to {pin}. "
            "Restore them, or remove the key to accept them."
        )
    if model.revision not in (None, pin):
        log.warning("%s is a folder, so a hash of its files takes the place of model.revision.", folder)
    return model.model_copy(update={"id": str(folder), "revision": pin})
