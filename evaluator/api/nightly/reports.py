"""A night's summary, and the trend over all nights."""

import json
import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from evaluator.analysis.json_form import as_json
from evaluator.api.nightly.history import History, NightResult
from evaluator.report.document import Block, as_markdown, number, one_line
from evaluator.report.gate import gate_blocks
from evaluator.report.series import SeriesPoint
from evaluator.report.web.page import trend_page
from evaluator.util.files import write_atomically

_HEADINGS = ("result", "accuracy", "strict format", "output tokens", "tokens a second")


def write_broken_machine(faults: Sequence[str], kept: History, tonight: Path) -> str:
    """Writes the summary of a night on which nothing ran, which stays out of the trend."""
    said = "The machine is not ready, so nothing was run. This says nothing of the model."
    return _write_summary([], [Block(f"Night {tonight.name}", notes=[said, *faults])], kept, tonight)


def write_reports(outcomes: Sequence[NightResult], kept: History, tonight: Path) -> str:
    write_atomically(tonight / "night.json", json.dumps(as_json(outcomes), indent=1))
    rows = [
        (
            each.contract,
            each.result,
            *_figures(SeriesPoint.of(as_json(each.summary)) if each.summary else None),
        )
        for each in outcomes
    ]
    blocks = [Block(f"Night {tonight.name}", ("contract", *_HEADINGS), rows, text_columns=2)]
    blocks += (block for each in outcomes if each.gate for block in gate_blocks(each.gate))
    _write_trend(kept)
    return _write_summary([each for each in outcomes if each.failures], blocks, kept, tonight)


def _write_summary(
    failed: Sequence[NightResult], blocks: Sequence[Block], kept: History, tonight: Path
) -> str:
    """Writes the summary to the night's folder and the history's, each with its own relative links."""
    for folder in (tonight, kept.folder):
        summary = (
            "\n\n".join([*(_failure(each, kept, folder) for each in failed), as_markdown(blocks)]) + "\n"
        )
        write_atomically(folder / "summary.md", summary)
    return summary


def _failure(outcome: NightResult, kept: History, folder: Path) -> str:
    cause = [outcome.gate.cause] if outcome.gate and outcome.gate.cause else []
    parts = [as_markdown([Block(f"{outcome.contract} FAILED", notes=[*cause, *outcome.failures])])]
    if page := outcome.comparison_page:
        parts.append(
            f"[The comparison with the baseline]({quote(Path(os.path.relpath(page, folder)).as_posix())})"
        )
    if gate := outcome.gate:
        run = gate.run.absolute()
        baseline = gate.baseline.absolute()
        if gate.changes:
            parts += (
                "To list the problems that changed:",
                _command("compare", baseline, run, "--rescore", "--rows"),
            )
        parts += (
            "If the change is meant:",
            _command("nightly", "accept", run, "--history", kept.folder.absolute()),
        )
    return "\n\n".join(parts)


def _command(*words: object) -> str:
    return f"    {one_line(shlex.join(['evaluator', *map(str, words)]))}"


def _write_trend(kept: History) -> None:
    nights = kept.nights()
    lines = {
        name: [(night.when, night.point) for night in each if night.point] for name, each in nights.items()
    }
    tables = [
        Block(
            name,
            ("night", *_HEADINGS),
            [
                (f"{night.when:%Y-%m-%d %H:%M}", night.result, *_figures(night.point))
                for night in reversed(each)
            ],
            text_columns=2,
        )
        for name, each in nights.items()
    ]
    write_atomically(
        kept.folder / "trend.html", trend_page({name: line for name, line in lines.items() if line}, tables)
    )


def _figures(point: SeriesPoint | None) -> tuple[str, ...]:
    if point is None:
        return ("-",) * 4
    shares = f"{point.accuracy:.1%}", f"{point.strict_format:.1%}"
    return *shares, number(point.output_tokens), number(point.output_tokens_per_second)
