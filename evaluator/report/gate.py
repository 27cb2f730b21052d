"""The result of `evaluator gate`, as blocks and as JUnit XML."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

from evaluator.analysis.comparing.gate import Changes, GateResult
from evaluator.errors import listed, shorten
from evaluator.report.document import Block, counted, one_line, points
from evaluator.report.summary import seal_notes
from evaluator.report.verdict import SideNames, reason

_RESULTS = {True: "pass", False: "FAIL", None: "n/a"}


def with_cause(gate: GateResult) -> GateResult:
    """Gives a failed gate its `cause`: the parts of the difference, as `compare` says them, and what was changed."""
    if gate.passed or not (gate.why and gate.changes):
        return gate
    difference = sum(part.difference for part in gate.why)
    said = []
    if parts := reason(gate.why, SideNames("the baseline", "the run")):
        said.append(f"The score moved by {points(difference, 1)} points. {parts}")
    if rejudged := gate.changes.verdicts_on_same_outputs:
        said.append(f"The same outputs got other verdicts on {counted(len(rejudged), 'problem')}.")
    if keys := _keys(gate.changes.contract | gate.changes.scoring | gate.changes.environment):
        said.append(f"Changed: {listed(keys, '; ', most=3)}.")
    return replace(gate, cause=" ".join(said) or None)


def _keys(changed: Mapping[str, list[Any]]) -> list[str]:
    return [
        f"{key}: {shorten(str(old), 40)} -> {shorten(str(new), 40)}" for key, (old, new) in changed.items()
    ]


def gate_blocks(gate: GateResult) -> list[Block]:
    title = f"{gate.contract}: the gate {'passes' if gate.passed else 'FAILS'}"
    rows = [(check.name, _RESULTS[check.passed], check.detail) for check in gate.checks]
    notes = [gate.cause] if gate.cause else []
    notes += [f"Run: {gate.run}", f"Baseline: {gate.baseline}", *seal_notes(gate.sealed_sets)]
    blocks = [Block(title, ("check", "result", "why"), rows, notes, text_columns=3)]
    if gate.changes:
        blocks.append(Block("What changed", (), _change_rows(gate.changes), text_columns=2))
    return blocks


def _change_rows(changes: Changes) -> list[tuple[str, str]]:
    def problems(rows: list[str], what: str) -> list[str]:
        return [f"{what} on {counted(len(rows), 'problem')}: {listed(rows)}"] if rows else []

    found = {
        "model's outputs": problems(changes.outputs, "differ"),
        "contract": _keys(changes.contract),
        "scoring": _keys(changes.scoring)
        + problems(changes.verdicts_on_same_outputs, "the same output has another verdict"),
        "environment": _keys(changes.environment),
    }
    return [(label, text) for label, texts in found.items() for text in texts or ["no change"]]


def junit_xml(gate: GateResult) -> str:
    results = [check.passed for check in gate.checks]
    counts = {
        "tests": len(results),
        "failures": results.count(False),
        "errors": 0,
        "skipped": results.count(None),
    }
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root, "testsuite", {key: str(n) for key, n in counts.items()}, name=gate.contract
    )
    for check in gate.checks:
        case = ElementTree.SubElement(suite, "testcase", classname=gate.contract, name=check.name)
        detail = one_line(check.detail)
        if check.passed:
            ElementTree.SubElement(case, "system-out").text = detail
        else:
            ElementTree.SubElement(case, "skipped" if check.passed is None else "failure", message=detail)
    ElementTree.indent(root)
    return ElementTree.tostring(root, "unicode", xml_declaration=True) + "\n"
