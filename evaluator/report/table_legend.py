"""The notes under a table: what was measured, under which settings, and what the marks mean."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from evaluator.analysis.comparing.table import Settings, Table, TableCell
from evaluator.report.document import counted
from evaluator.report.summary import rules_text, seal_notes, unreadable_text

_LENIENT = ("tolerance", "generous", "thinking")


def legend(
    table: Table,
    marks: str = "Better, worse, or ~ for not enough evidence,",
    best: str = "Bold",
    baseline: str | None = None,
) -> list[str]:
    """Returns the sentences below a table. `marks` and `best` name the signs of its format."""
    cells = table.cells
    notes = []
    if tests := sum(cell.test is not None for cell in cells):
        notes.append(
            f"{marks} is against {baseline or table.baseline}, by the paired test with Holm's correction over "
            f"{counted(tests, 'cell')}{', and apart from them over the averages' * (len(table.columns) > 1)}."
        )
    if any(cell.stopped_at for cell in cells):
        notes.append(
            "Where a race stopped a run, the figure is of its first problems and may be biased, "
            "and the test is the race's. `evaluator extend RUN` finishes it."
        )
    if any(cell.best for cell in cells):
        notes.append(f"{best} marks the highest of a column, which need not be really better.")
    if any(cell.score and cell.score.measure.startswith("avg@") for cell in cells):
        notes.append(
            "avg@k is the mean over k samples of each problem, with its interval clustered by problem."
        )
    subsets = dict.fromkeys(
        f"{cell.column}, {counted(cell.planned_problems or cell.problems, 'problem')}"
        + (f" of {cell.settings.source_problems:,}" if cell.settings.source_problems else "")
        for cell in cells
        if cell.settings and cell.settings.subset
    )
    notes += [f"Subsets: {'; '.join(subsets)}."] if subsets else []
    if known := [(cell, cell.settings) for cell in cells if cell.settings]:
        notes += (f"{label}: {_by_scope(known, text)}." for label, text in SETTINGS.items())
    if any(cell.status != "complete" for cell in cells) and len(table.columns) > 1:
        notes.append("A row that lacks a column has no average.")
    if unlike := [
        each.row for each in table.averages if each.columns == len(table.columns) and each.accuracy is None
    ]:
        notes.append(
            f"There is no average of {', '.join(unlike)}: the seeds have other names in each column."
        )
    if lacking := [cell.column for cell in cells if cell.row == table.baseline and cell.status != "complete"]:
        notes.append(
            f"The baseline, {table.baseline}, has no figure for {', '.join(lacking)}, so nothing is tested there."
        )
    unread: dict[str, int] = defaultdict(int)
    for cell in cells:
        unread[cell.column] = max(unread[cell.column], cell.unreadable_references)
    notes += (f"{column}: {unreadable_text(count)}." for column, count in unread.items() if count)
    notes += (f"{cell.row}, {cell.column}: {cell.damage}" for cell in cells if cell.damage)
    return [*notes, *seal_notes(table.sealed_sets)]


def _token_limit(settings: Settings) -> str:
    if settings.max_new_tokens is None:
        return "unknown"
    thinking = f" with {settings.thinking_budget:,} for thinking" if settings.thinking_budget else ""
    return f"{settings.max_new_tokens:,}{thinking}"


def _sampling(settings: Settings) -> str:
    if (keys := settings.sampling) is None:
        return "unknown"
    return ", ".join(
        ([] if "temperature" in keys else ["greedy"]) + [f"{key} {value:g}" for key, value in keys.items()]
    )


def _scoring(settings: Settings) -> str:
    is_lenient = not settings.scoring.keys().isdisjoint(_LENIENT)
    if is_lenient:
        return f"{rules_text(settings.scoring)}, which is lenient"
    return rules_text(settings.scoring) or "the default rules"


SETTINGS: dict[str, Callable[[Settings], str]] = {
    "Token limit": _token_limit,
    "Sampling": _sampling,
    "Scoring": _scoring,
}


def _by_scope(cells: Sequence[tuple[TableCell, Settings]], text: Callable[[Settings], str]) -> str:
    """States a setting once, or else for each column, row or cell: the first of these within which it is equal."""
    scopes: list[Callable[[TableCell], str]] = [
        lambda cell: "",
        lambda cell: cell.column,
        lambda cell: cell.row,
        lambda cell: f"{cell.row} on {cell.column}",
    ]
    for scope in scopes:
        pairs = dict.fromkeys((scope(cell), text(settings)) for cell, settings in cells)
        if len(pairs) == len({name for name, _ in pairs}):
            break
    names = defaultdict(list)
    for name, value in pairs:
        names[value].append(name)
    return "; ".join(
        f"{value} ({', '.join(where)})" if any(where) else value for value, where in names.items()
    )
