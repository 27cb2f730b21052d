"""Getting a model's files: the small ones first, so that bad input is refused before the weights come."""

from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from evaluator.contract.model_pin import (
    DESCRIPTION_FILES,
    HELD_ADAPTERS,
    MODEL_FILES,
    WEIGHT_FILES,
    adapter_in,
    is_local,
)
from evaluator.contract.schema import Model
from evaluator.contract.weight_files import ADAPTER_FILES, Tensor
from evaluator.engines.local.model.book_weights import converted_weights
from evaluator.errors import EngineError, InputError, first_line
from evaluator.util.hashing import value_sha256


def fetch_description(model: Model) -> Path:
    """Returns the folder with the model's config and tokenizer, at the same revision as its weights."""
    folder = _fetch(model, (*DESCRIPTION_FILES, *HELD_ADAPTERS), "config.json")
    if not is_local(model) and adapter_in(folder):
        raise InputError(
            f"model.id: {model.id} holds an adapter, which is applied only from a folder. "
            f"Run `hf download {model.id} --local-dir FOLDER`, and give that folder."
        )
    return folder


def fetch_weights(model: Model) -> Path:
    if model.weights:
        return converted_weights(model, fetch_description(model))
    folder = _fetch(model, WEIGHT_FILES, "*.safetensors", ignored=["*/*"])
    return _without_adapter(folder, str(model.revision)) if adapter_in(folder) == folder else folder


def _without_adapter(folder: Path, pin: str) -> Path:
    """Returns a folder of links to a model's own files, as the engines would load an adapter that lies among them."""
    import pooch

    links = Path(pooch.os_cache("evaluator"), "weights", value_sha256([str(folder), pin])[:32])
    links.mkdir(parents=True, exist_ok=True)
    for file in (file for pattern in MODEL_FILES for file in folder.glob(pattern)):
        if file.name not in ADAPTER_FILES:
            with suppress(FileExistsError):
                (links / file.name).symlink_to(file)
    return links


def fetch_tensors(model: Model) -> dict[str, Tensor]:
    """Returns a hub model's tensors, from the headers of its files alone."""
    from huggingface_hub import get_safetensors_metadata
    from huggingface_hub.utils import disable_progress_bars

    try:
        with disable_progress_bars():
            files = get_safetensors_metadata(model.id, revision=model.revision).files_metadata.values()
    except Exception as error:  # The hub client lets its HTTP library's errors through.
        raise EngineError(
            f"cannot read the sizes of the weights of {model.id} ({first_line(error)})."
        ) from error
    return {name: Tensor(each.shape, each.dtype) for file in files for name, each in file.tensors.items()}


def _fetch(model: Model, patterns: Sequence[str], needed: str, ignored: list[str] | None = None) -> Path:
    if is_local(model):
        return Path(model.id)
    if find_spec("huggingface_hub") is None:
        raise EngineError("huggingface_hub is not installed. Install the transformers or vllm extra.")
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    try:
        with disable_progress_bars():
            folder = Path(
                snapshot_download(
                    model.id, revision=model.revision, allow_patterns=list(patterns), ignore_patterns=ignored
                )
            )
    except Exception as error:  # The hub client lets its HTTP library's errors through.
        raise EngineError(
            f"cannot download {model.id} at revision {model.revision} ({first_line(error)}). "
            "Check model.id, model.revision and the network (a gated model needs HF_TOKEN), "
            "or set model.id to a local folder."
        ) from error
    if not any(folder.glob(needed)):
        raise EngineError(
            f"cannot download {needed} of {model.id} at revision {model.revision}. "
            "Check that it has one, and the network, or set model.id to a local folder."
        )
    return folder
