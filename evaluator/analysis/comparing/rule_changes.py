"""What differs between the rules of two runs."""

from collections.abc import Mapping
from typing import Any

from evaluator.analysis.stored_run import StoredRun
from evaluator.contract.hashes import without_paths
from evaluator.util.differences import differences

# Names and paths are not rules, and the problems are matched row by row.
_NOT_RULES = ("name", "format_version", "data")
_THINGS = {
    "model": (
        *("model.id", "model.revision", "model.adapter"),
        *("environment.server.id", "environment.server.root", "environment.server.parent"),
    ),
    "environment": ("environment",),
    "examples": ("prompt.shot", "prompt.examples"),
    "sampling": (
        "generation.do_sample",
        "generation.temperature",
        "generation.top_",
        "generation.min_p",
        "generation.samples",
    ),
    "strategy": ("strategy.",),
}


def rule_changes(baseline: StoredRun, run: StoredRun) -> dict[str, list[Any]] | None:
    """Returns the rules and environment that differ, or None if a run was imported and they are unknown."""

    def rules(each: StoredRun) -> dict[str, Any]:
        contract = without_paths(
            {table: keys for table, keys in each.contract.items() if table not in _NOT_RULES}
        )
        contract["model"].setdefault("id", "a folder")
        contract["prompt"]["examples"] = each.record.examples["row_ids"] or None
        return contract | each.record.pick("environment", "may_differ_from_cold_run")

    if any(each.record.generation_hash is None for each in (baseline, run)):
        return None
    return differences(rules(baseline), rules(run))


def things_changed(changes: Mapping[str, list[Any]]) -> list[str]:
    """Keys that only make sense together are one thing, and another engine brings its own library."""
    things = (
        next((thing for thing, keys in _THINGS.items() if key.startswith(keys)), key)
        for key in changes
        if key != "may_differ_from_cold_run"  # It is as much a sample of the model as a cold run is.
        and not ("generation.engine" in changes and key.startswith("environment.versions.vllm"))
        and not (key.startswith("environment.versions.peft") and None in changes[key])
        and not (key == "prompt.template" and "prompt.shots" in changes)
    )
    found = list(dict.fromkeys(things))
    # A method that chooses among samples cannot be had without them.
    is_implied = "strategy.kind" in changes and "generation.do_sample" in changes
    return [thing for thing in found if not (thing == "sampling" and is_implied)]
