"""The result of `evaluator gate`, as blocks and as JUnit XML."""

from collections.abc import Mapping
from typing import Any
from xml.etree import ElementTree

from evaluator.analysis.comparing.gate import Changes, GateResult
from evaluator.errors import listed, shorten
from evaluator.report.document import Block, one_line
from evaluator.report.layout import counted
from evaluator.report.summary import seal_notes

_RESULTS = {True: "pass", False: "FAIL", None: "n/a"}


def gate_blocks(gate: GateResult) -> list[Block]:
    title = f"{gate.contract}: the gate {'passes' if gate.passed else 'FAILS'}"
    rows = [(check.name, _RESULTS[check.passed], check.detail) for check in gate.checks]
    notes = [f"Likeliest cause: {gate.cause}."] if gate.cause else []
    notes += [f"Run: {gate.run}", f"Baseline: {gate.baseline}", *seal_notes(gate.sealed_sets)]
    blocks = [Block(title, ("check", "result", "why"), rows, notes, text_columns=3)]
    if gate.changes:
        blocks.append(Block("What changed", (), _change_rows(gate.changes), text_columns=2))
    return blocks


def _change_rows(changes: Changes) -> list[tuple[str, str]]:
    def keys(changed: Mapping[str, list[Any]]) -> list[str]:
        return [
            f"{key}: {shorten(str(old), 40)} -> {shorten(str(new), 40)}"
            for key, (old, new) in changed.items()
        ]

    def problems(rows: list[str], what: str) -> list[str]:
        return [f"{what} on {counted(len(rows), 'problem')}: {listed(rows)}"] if rows else []

    found = {
        "model's outputs": problems(changes.outputs, "differ"),
        "contract": keys(changes.contract),
        "scoring": keys(changes.scoring)
        + problems(changes.verdicts_on_same_outputs, "the same output has another verdict"),
        "environment": keys(changes.environment),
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
