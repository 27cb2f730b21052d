"""Train with GRPO on MATH, watch validation, and open the sealed set once at the end.

python examples/grpo.py --help

It needs trl and tensorboard.
"""

import subprocess
import sys
from pathlib import Path

import click
from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

import evaluator

CONTRACTS = Path(__file__).resolve().parent.parent / "contracts"


def command(*arguments: object, may_say_no: bool = False) -> None:
    status = subprocess.run([sys.executable, "-m", "evaluator", *map(str, arguments)], check=False).returncode
    if status > may_say_no:
        sys.exit(status)


@click.command()
@click.option("--model", default="Qwen/Qwen3-0.6B-Base", show_default=True)
@click.option(
    "--folder", type=click.Path(path_type=Path), default="grpo", show_default=True, help="A new one."
)
@click.option("--steps", default=200, show_default=True)
@click.option("--problems", type=int, help="Take only so many of each split.")
@click.option("--tokens", default=512, show_default=True, help="The most for an output.")
@click.option("--engine", default="vllm", show_default=True)
def main(model: str, folder: Path, steps: int, problems: int | None, tokens: int, engine: str) -> None:
    subset = {"data.subset": problems} if problems else {}
    rules = {"model.id": model, "generation.max_new_tokens": tokens, "generation.engine": engine, **subset}
    rules |= {} if engine == "vllm" else {"generation.batching": "fixed"}

    # Export the train split with the baseline's prompt. The audit's copy leaves out any held-out problem.
    exported, audited = folder / "train.jsonl", folder / "audited.jsonl"
    folder.mkdir(parents=True, exist_ok=True)
    settings = (f"--set={key}={value}" for key, value in subset.items())
    command("splits", "export", "--contract", CONTRACTS / "train.toml", *settings, "--to", exported)
    command("splits", "check", exported, "--clean", audited, may_say_no=True)

    # Train, while the callback evaluates step 0 and each checkpoint on the validation split.
    watcher = evaluator.EvaluatorCallback(CONTRACTS / "fast.toml", overrides=rules, out=folder / "results")
    config = GRPOConfig(
        output_dir=str(folder / "model"),
        max_steps=steps,
        save_steps=max(1, steps // 4),
        max_completion_length=tokens,
        report_to="tensorboard",
        bf16=False,
    )
    GRPOTrainer(
        model=model,
        args=config,
        train_dataset=Dataset.from_json(str(audited), cache_dir=str(folder / "cache")),
        reward_funcs=[evaluator.make_reward(correct=1.0, format=0.2)],
        callbacks=[watcher],
    ).train()

    # The best step's validation figure is optimistic, since it was chosen there. The sealed set gives the real one.
    best = max(
        (step for step in watcher.runs if step), key=lambda step: watcher.runs[step].summary["accuracy"]
    )
    final = evaluator.run(
        CONTRACTS / "fast.toml",
        overrides=rules
        | {"name": "final", "model.id": folder / f"model/checkpoint-{best}", "data.benchmark": "math500"},
        out=folder / "results",
        unseal="the final figure of this training job",
        checkpoint_step=best,
    )
    low, high = final.summary["accuracy_ci95"]
    print(f"Step {best} on MATH-500: {final.summary['accuracy']:.1%} (95%: {low:.1%} to {high:.1%})")


if __name__ == "__main__":
    main()
