"""Eight samples of each problem in one run, beside eight runs of one sample. Only generating is timed.

python -m benchmarks.samples [KEY=VALUE ...]
"""

import sys
import tempfile

import evaluator
from benchmarks.peers.install import ROOT
from benchmarks.speed import WORKLOADS
from evaluator.contract.overrides import parse_overrides


def main() -> None:
    settings = parse_overrides(
        (*WORKLOADS["base"], "data.subset=16", "generation.max_new_tokens=64", *sys.argv[1:])
    )

    def generating(**keys: int) -> float:
        overrides = settings | {f"generation.{key}": value for key, value in keys.items()}
        with tempfile.TemporaryDirectory() as out:
            run = evaluator.run(ROOT / "contracts/sampling.toml", overrides=overrides, out=out)
        return float(run.summary["generate_seconds"])

    together, apart = generating(samples=8), sum(generating(samples=1, seed=seed) for seed in range(8))
    print(f"8 samples: {together:.1f} s; 8 runs: {apart:.1f} s; {apart / together:.2f} times as fast")


if __name__ == "__main__":
    main()
