"""Models for the simulated card: a config, a real tokenizer, and weights that are a header and a hole."""

import json
import shutil

from tests.support.paths import BASE_MODEL

_VALUE_BYTES = {"BF16": 2, "F8_E4M3": 1, "U8": 1}


def put_in_cache(cache, model_id, revision, config, values, tokenizer=BASE_MODEL):
    """Fills a hub cache as a download would have. `values` counts the weights of each stored dtype."""
    from huggingface_hub import hf_hub_download

    folder = cache / f"models--{model_id.replace('/', '--')}" / "snapshots" / revision
    folder.mkdir(parents=True)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copyfile(hf_hub_download(tokenizer[0], name, revision=tokenizer[1]), folder / name)
    (folder / "config.json").write_text(json.dumps(config))
    tensors, end = {}, 0
    for dtype, count in values.items():
        start, end = end, end + int(count) * _VALUE_BYTES[dtype]
        tensors[dtype] = {"dtype": dtype, "shape": [int(count)], "data_offsets": [start, end]}
    header = json.dumps(tensors).encode()
    with (folder / "model.safetensors").open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        file.truncate(8 + len(header) + end)
