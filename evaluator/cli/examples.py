"""The examples that end each command's help."""

import click

EXAMPLES = {
    "run": ["quickstart", "fast --set model.id=outputs/final --set data.subset=64"],
    "extend": ["sampling --set data.subset=256 --set generation.samples=16"],
    "race": ["fast mine.toml", "fast --checkpoints outputs/"],
    "replay": ["fast --batches 2"],
    "check": ["fast --set data.file=mine.csv"],
    "doctor": ["--contract contracts/fast.toml"],
    "init": ["my-project"],
    "benchmarks": ["--json"],
    "verify": ["'\\frac12' 0.5"],
    "score": ["outputs.jsonl --set data.benchmark=aime24", "job-step*.jsonl --chart curve.pdf"],
    "rescore": ["sampling --set strategy.kind=majority_vote", "fast --verdicts review.csv"],
    "review": ["fast mine --to review.csv"],
    "report": ["fast --by subject --html fast.html"],
    "compare": ["fast mine --chart why.pdf", "sft1,sft2,sft3 rl1,rl2,rl3"],
    "table": ["base_suite --latex"],
    "gate": ["mine --baseline fast --min-accuracy 0.15"],
    "show": ["fast 230"],
    "runs": ["--model qwen3 --data aime"],
    "export": ["train --to sft.jsonl"],
    "splits build": ["--recipe splits/mine/recipe.toml"],
    "splits check": ["sft.jsonl --clean cleaned.jsonl"],
    "splits export": ["--from train --pass-rate 0.2:0.8 --to rl.parquet"],
    "nightly run": ["fast --history nightly"],
    "nightly accept": ["fast"],
}


def add_examples(command: click.Command, *names: str) -> list[str]:
    """Adds examples to a command's help, and returns them. A group shows the first of each of its commands."""
    if isinstance(command, click.Group):
        firsts = [add_examples(each, *names, name)[0] for name, each in command.commands.items()]
        lines = firsts if names else firsts[:1]
    else:
        lines = [" ".join(["evaluator", *names, arguments]) for arguments in EXAMPLES[" ".join(names)]]
    command.epilog = "\n".join(["\b", "Example:", *(f"  {line}" for line in lines)])
    return lines
