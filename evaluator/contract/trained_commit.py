"""Which commit of a hub model a trainer has loaded. transformers does not keep that."""

from pathlib import Path
from typing import Any

from safetensors import safe_open

from evaluator.contract.weight_files import has_whole_weights
from evaluator.errors import InputError

_ROWS_COMPARED = 64


def trained_commit(model_id: str, model: Any, preferred: str | None) -> str:
    """Returns the commit, among those in the hub's cache, that has the frozen weights of a model under an adapter."""
    from huggingface_hub import constants
    from huggingface_hub.file_download import repo_folder_name

    repository = Path(constants.HF_HUB_CACHE, repo_folder_name(repo_id=model_id, repo_type="model"))
    snapshots = sorted(
        filter(has_whole_weights, repository.glob("snapshots/*")), key=lambda each: each.name != preferred
    )
    if len(snapshots) > 1:
        live = {
            name.replace(".base_layer", ""): value
            for name, value in model.get_base_model().state_dict().items()
        }
        snapshots = [each for each in snapshots if _has_weights_of(each, live)]
    if not snapshots:
        raise InputError(
            f"no commit of {model_id} in the hub's cache has the weights under the adapter. "
            "Train from a local folder, or from the hub's usual cache."
        )
    return snapshots[0].name


def _has_weights_of(snapshot: Path, live: dict[str, Any]) -> bool:
    """Compares the start of each tensor in bfloat16. Quantised or sharded ones are passed over."""
    import torch

    compared = 0
    for path in snapshot.glob("*.safetensors"):
        with safe_open(path, framework="pt") as file:
            for name in live.keys() & set(file.keys()):
                stored = file.get_slice(name)
                ours = live[name]
                if ours.is_floating_point() and ours.dim() and list(ours.shape) == stored.get_shape():
                    start = ours[:_ROWS_COMPARED].detach().cpu()
                    if not torch.equal(start.bfloat16(), stored[:_ROWS_COMPARED].to(start.dtype).bfloat16()):
                        return False
                    compared += 1
    return compared > 0
