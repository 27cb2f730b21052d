"""A night's summary, and the trend over all nights."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from evaluator.commands.nightly.history import History, Outcome
from evaluator.files import write_atomically
from evaluator.report.document import Block, as_markdown
from evaluator.report.gate import gate_blocks
from evaluator.report.layout import number
from evaluator.report.series import strict_share
from evaluator.report.web.page import trend_page


def write_broken_machine(faults: Sequence[str], kept: History, tonight: Path) -> str:
    """Such a night has no outcomes, so the trend shows no regression for it."""
    said = "The machine is not ready, so nothing was run. This says nothing of the model."
    return _write_summary([Block(f"Night {tonight.name}", notes=[said, *faults])], kept, tonight)


def _write_summary(blocks: Sequence[Block], kept: History, tonight: Path) -> str:
    summary = as_markdown(blocks) + "\n"
    for folder in (tonight, kept.folder):
        write_atomically(folder / "summary.md", summary)
    return summary


def write_reports(outcomes: Sequence[Outcome], kept: History, tonight: Path) -> str:
    write_atomically(tonight / "night.json", json.dumps(list(map(asdict, outcomes)), indent=1))
    headings = ("result", "accuracy", "strict format", "output tokens", "tokens a second")
    failures = [f"{outcome.contract}: {failure}" for outcome in outcomes for failure in outcome.failures]
    table = Block(
        f"Night {tonight.name}",
        ("contract", *headings),
        [(o.contract, *_cells(o)) for o in outcomes],
        failures,
        2,
    )
    summary = _write_summary(
        [table, *(block for o in outcomes if o.gate for block in gate_blocks(o.gate))], kept, tonight
    )
    nights = kept.nights()
    names = dict.fromkeys(outcome.contract for _, outcome in nights)
    lines = {
        name: [(when, o.summary) for when, o in nights if o.contract == name and o.summary] for name in names
    }
    tables = [
        Block(
            name,
            ("night", *headings),
            [(f"{when:%Y-%m-%d %H:%M}", *_cells(o)) for when, o in nights[::-1] if o.contract == name],
            (),
            2,
        )
        for name in names
    ]
    write_atomically(
        kept.folder / "trend.html", trend_page({name: line for name, line in lines.items() if line}, tables)
    )
    return summary


def _cells(outcome: Outcome) -> tuple[str, ...]:
    if (summary := outcome.summary) is None:
        return outcome.result, "-", "-", "-", "-"
    shares = f"{summary['accuracy']:.1%}", f"{strict_share(summary):.1%}"
    return (
        outcome.result,
        *shares,
        number(summary["output_tokens"]),
        number(summary["output_tokens_per_second"]),
    )
