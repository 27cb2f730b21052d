"""The results of `evaluator splits check` as text."""

from collections.abc import Mapping, Sequence
from typing import Any

from evaluator.report.document import Block, as_terminal, counted, labelled


def manifests_text(result: Mapping[str, Any]) -> str:
    faults = result["faults"]
    sizes = ", ".join(f"{count:,} {role}" for role, count in result["rows"].items())
    # A manifest that fails its hashes is left out of the other checks.
    passed = "not checked in full" if faults["hashes"] else "ok"
    rows = [(name, "FAILED" if found else passed) for name, found in faults.items()]
    notes = [fault for found in faults.values() for fault in found]
    return as_terminal([Block(f"{result['splits']}: {sizes}", (), rows, notes, text_columns=2)])


def benchmarks_text(benchmarks: Sequence[Mapping[str, Any]]) -> str:
    parts = []
    for each in benchmarks:
        rules = " ".join(f"scoring.{key}={str(value).lower()}" for key, value in each["scoring"].items())
        facts = {
            each["name"]: f"{each['title']}: {each['problems']:,} problems"
            + (", sealed" if each["sealed"] else ""),
            "  source": f"{'/'.join(each['source'].split('/')[3:5])} on GitHub, {each['licence']}",
            "  protocol": each["protocol"],
            "  scoring": rules and f"{rules}, as {each['scoring_reason']}",
            "  damaged": each["damaged_rows"]
            and f"{counted(len(each['damaged_rows']), 'row')}, which --json lists",
        }
        parts.append("\n".join(labelled(((label, text) for label, text in facts.items() if text), 17)))
    return "\n\n".join(parts)


def audit_text(result: Mapping[str, Any]) -> str:
    matches = result["matches"]
    rows = [(m["place"], m["kind"], m["split"], m["row_id"], f"{m['similarity']:.2f}") for m in matches]
    against = " and ".join(f"{name} ({count:,})" for name, count in result["against"].items())
    notes = [
        f"{len(matches):,} of {counted(result['rows'], 'row')} match a problem of {against}, or of a benchmark."
    ]
    if result["cleaned"]:
        notes.append(f"The other {result['rows'] - len(matches):,} are in {result['cleaned']}.")
    elif matches:
        notes.append("--clean FILE writes a copy without them.")
    return as_terminal(
        [Block(result["file"], ("where", "match", "split", "row", "similarity"), rows, notes, 4)]
    )
