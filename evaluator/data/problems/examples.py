"""Drawing few-shot examples from a train split."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from evaluator.contract.schema import Prompt
from evaluator.contract.templates import fill
from evaluator.data.leakage.fingerprints import find, fingerprint
from evaluator.data.leakage.held_out import known_manifests
from evaluator.data.problems.problem import Problem
from evaluator.data.splits.manifest import load_split, read_manifest
from evaluator.data.splits.strata import shuffled
from evaluator.errors import InputError


@dataclass(frozen=True)
class Examples:
    row_ids: Sequence[str] = ()
    text: str = ""


def draw_examples(prompt: Prompt, seed: int, evaluated: Sequence[Problem]) -> Examples:
    """Returns the first examples in seeded order that are not held out, evaluated, or twins of evaluated ones."""
    if not prompt.shots:
        return Examples()
    from evaluator.data.leakage.similarity import Similarity, TwinRule

    path = Path(str(prompt.shots_from))
    template = str(prompt.shot_template)
    manifest = read_manifest(path)
    if manifest.role != "train" or manifest.is_sealed:
        raise InputError(f"prompt.shots_from: {path} is a {manifest.role} split. Give a train split.")
    train = load_split(manifest, path, with_solutions=True)
    marks = [fingerprint(problem.text) for problem in evaluated]
    marks += (
        mark
        for each in known_manifests([path.parent], ("validation", "test"))
        for mark in each.fingerprints or ()
    )
    barred = {train[index].row_id for index, _ in find(marks, [problem.text for problem in train])}
    candidates = [
        problem
        for problem in map(train.__getitem__, shuffled(train, range(len(train)), seed))
        if problem.row_id not in barred and (problem.solution or "{solution}" not in template)
    ]

    chosen: list[Problem] = []
    for start in range(0, len(candidates), size := 2 * prompt.shots + 16):
        block = candidates[start : start + size]
        pairs = Similarity([*block, *evaluated], TwinRule()).twins(range(len(block)))
        twins = {pair.position for pair in pairs if pair.other >= len(block)}
        chosen += (problem for position, problem in enumerate(block) if position not in twins)
        if len(chosen) >= prompt.shots:
            del chosen[prompt.shots :]
            texts = (
                fill(template, problem=p.text, solution=p.solution or "", answer=p.reference) for p in chosen
            )
            return Examples([problem.row_id for problem in chosen], "".join(texts))
    raise InputError(
        f"prompt.shots is {prompt.shots}, but {path} has {len(chosen)} usable problems that are not evaluated. "
        "Lower it, or set data.subset."
    )
