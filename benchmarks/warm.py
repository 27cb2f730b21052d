"""What a warm engine saves: a second prompt, and another checkpoint, each beside a cold start.

python -m benchmarks.warm
"""

import shutil
import statistics
import tempfile
from collections.abc import Mapping
from contextlib import chdir
from pathlib import Path
from time import perf_counter

from huggingface_hub import snapshot_download

from benchmarks.speed import CONTRACT, WORKLOADS
from evaluator import Run, Session
from evaluator.contract.overrides import parse_overrides

_ROUNDS = 3
_SMALL = ("data.subset=8", "generation.max_new_tokens=32")


def checkpoint(workload: str) -> dict[str, object]:
    """Both are given the base model's config and tokenizer, as the checkpoints of one job have."""
    folders = []
    for name in ("base", workload):
        model = parse_overrides(WORKLOADS[name])
        files = ["*.json", "model.safetensors"]
        folders.append(
            snapshot_download(
                str(model["model.id"]), revision=str(model["model.revision"]), allow_patterns=files
            )
        )
    shutil.copytree(folders[0], workload)
    shutil.copyfile(Path(folders[1], "model.safetensors"), Path(workload, "model.safetensors"))
    return {"model.id": Path(workload)}


def one_after_another(first: Mapping[str, object], second: Mapping[str, object]) -> list[tuple[float, Run]]:
    started, runs = perf_counter(), []
    with Session() as session:
        for overrides in (first, second):
            run = session.run(CONTRACT, overrides=overrides)
            runs.append((perf_counter() - started, run))
            started = perf_counter()
    return runs


def compare(name: str, first: Mapping[str, object], second: Mapping[str, object], *, whole: bool) -> None:
    """Unless `whole`, the time that each run generates for is left out."""
    rounds = [one_after_another(first, second) for _ in range(_ROUNDS)]
    cold, warm = (
        statistics.median(
            seconds - (0 if whole else run.summary["generate_seconds"]) for seconds, run in runs
        )
        for runs in zip(*rounds, strict=True)
    )
    (_, alone), _ = one_after_another(second, second)
    if {runs[1][1].summary["outputs_digest"] for runs in rounds} != {alone.summary["outputs_digest"]}:
        raise SystemExit(f"{name}: a warm run differs from a cold one.")
    print(f"{name}: {warm:.2f} s beside {cold:.2f} s cold, which is {warm / cold:.3f} of the time")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        small = parse_overrides(("model.dtype=float32", *_SMALL)) | checkpoint("base")
        other_prompt = {"prompt.template": "Solve this, and box the answer.\n\n{problem}\n\nAnswer:\n"}
        compare("a whole run with another prompt", small, small | other_prompt, whole=True)
        compare("another checkpoint, until it generates", small, small | checkpoint("chat"), whole=False)


if __name__ == "__main__":
    main()
