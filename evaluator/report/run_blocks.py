"""The tables of `evaluator report`."""

from collections.abc import Mapping, Sequence
from typing import Any

from evaluator.analysis.diagnostics import DIAGNOSTICS
from evaluator.analysis.tables import QUANTILES
from evaluator.errors import shorten
from evaluator.report.document import Block
from evaluator.report.layout import interval, number
from evaluator.report.summary import figure_rows, heading_rows, notes, title

_UNSUPPORTED_SHOWN = 15
_BAR = 24

Report = Mapping[str, Any]


def summary_block(report: Report) -> Block:
    rows = [*heading_rows(report), *(row for section in figure_rows(report) for row in section)]
    said = [f"Note: {note}" for note in notes(report)]
    return Block(title(report).replace("\n", ". "), (), rows, said, text_columns=2)


def detail_blocks(report: Report) -> list[Block]:
    if not report["problems"]:
        return []
    blocks = [
        accuracy_block(report["by"]) if report["by"] else None,
        _diagnostics(report),
        _counts("Format", "status", report["format_statuses"], report["problems"]),
        Block(
            "Extraction",
            ("method", "problems", "right"),
            [
                (name, number(count), number(report["correct_by_extraction"][name]))
                for name, count in report["extraction_methods"].items()
            ],
        ),
        Block(
            "Verification",
            ("method", "problems", "right"),
            [
                (each["method"], number(each["problems"]), number(each["correct"]))
                for each in report["verify_methods"]
            ],
        ),
        _other_rules(report),
        _unsupported(report),
        _quantiles(report),
        *(_histogram(kind, lengths) for kind, lengths in report["lengths"].items()),
        _cost(report),
        _early_stops(report),
        _budget(report),
        _samples(report),
        _method(report),
        Block("Left out", notes=report["left_out"]),
    ]
    return [block for block in blocks if block and (block.rows or block.notes)]


def accuracy_block(groups: Sequence[Mapping[str, Any]]) -> Block:
    keys = [key for key in groups[0] if key in ("subject", "level")]
    rows = [
        (
            *("unknown" if group[key] is None else str(group[key]) for key in keys),
            f"{group['correct']:,}/{group['problems']:,}",
            f"{group['accuracy']:.1%}",
            interval(group["accuracy_ci95"]),
        )
        for group in groups
    ]
    return Block(
        f"By {' and '.join(keys)}", (*keys, "right", "accuracy", "Wilson 95%"), rows, text_columns=len(keys)
    )


def _counts(heading: str, label: str, counts: Mapping[str, int], total: int) -> Block:
    return Block(
        heading,
        (label, "problems", "share"),
        [(name, number(n), f"{n / total:.1%}") for name, n in counts.items()],
    )


def _diagnostics(report: Report) -> Block | None:
    if report["diagnostics"] is None:
        return None
    rows = [
        (DIAGNOSTICS[name], number(count["wrong"]), number(count["right"]))
        for name, count in report["diagnostics"].items()
    ]
    headings = (
        "an output may show several",
        f"of {report['problems'] - report['correct']:,} wrong",
        f"of {report['correct']:,} right",
    )
    return Block("Diagnostics", headings, rows)


def _other_rules(report: Report) -> Block:
    rows = [
        (
            f"{rule['key']}={str(rule['value']).lower()}",
            *(number(rule[key]) for key in ("verdicts_changed", "gained", "lost")),
        )
        for rule in report["other_rules"] or ()
    ]
    said = ["To apply one: evaluator rescore RUN --set RULE"] if rows else []
    return Block("What other scoring rules would change", ("rule", "verdicts", "gained", "lost"), rows, said)


def _unsupported(report: Report) -> Block:
    shown = report["unsupported"][:_UNSUPPORTED_SHOWN]
    more = report["error_categories"]["unsupported_expression"] - len(shown)
    rows = [
        (row["row_id"], shorten(row["extracted_answer"], 40), row["verify_detail"] or "") for row in shown
    ]
    return Block(
        "Unsupported expressions",
        ("row", "answer", "reason"),
        rows,
        [f"And {more:,} more."] if more else [],
        3,
    )


def _quantiles(report: Report) -> Block:
    rows = [
        (f"{kind}, {group}", *("-" if value is None else number(value) for value in quantiles.values()))
        for kind, lengths in report["lengths"].items()
        if lengths
        for group, quantiles in lengths["quantiles"].items()
    ]
    return Block("Length in tokens", ("", *QUANTILES), rows)


def _histogram(kind: str, lengths: Mapping[str, Any] | None) -> Block | None:
    if lengths is None:
        return None
    bins = lengths["histogram"]
    scale = _BAR / max(each["right"] + each["wrong"] for each in bins)
    rows = [
        (
            number(each["up_to"]),
            "+" * round(each["right"] * scale) + "-" * round(each["wrong"] * scale),
            number(each["right"]),
            number(each["wrong"]),
        )
        for each in bins
    ]
    return Block(f"{kind.capitalize()} length", ("up to", "", "right (+)", "wrong (-)"), rows, text_columns=2)


def _cost(report: Report) -> Block:
    per_correct = "no right answer" if not report["correct"] else number(report["tokens_per_correct"])
    rows = [
        *((name, number(report[f"{name}_tokens"])) for name in ("input", "output", "total")),
        ("total for each right answer", per_correct),
        ("spent after the last box", number(report["tokens_after_last_box"])),
    ]
    return Block("Cost in tokens", (), rows)


def _early_stops(report: Report) -> Block:
    rows = [
        (
            rule,
            number(counts["stopped"]),
            f"{counts['tokens_saved']:,} ({counts['tokens_saved'] / report['output_tokens']:.1%})",
            f"{counts['verdicts_changed']:,} ({counts['gained']:,} gained, {counts['lost']:,} lost)",
        )
        for rule, counts in (report["stop_after"] or {}).items()
    ]
    headings = ("rule", "outputs stopped", "tokens saved", "verdicts changed")
    return Block("What generation.stop_after would have done", headings, rows)


def _budget(report: Report) -> Block:
    rows = [
        (
            number(p["budget"]),
            number(p["correct"]),
            f"{p['accuracy']:.1%}",
            interval(p["accuracy_ci95"]),
            number(p["output_tokens"]),
        )
        for p in report["budget_curve"] or ()
    ]
    return Block(
        "Accuracy against token budget",
        ("budget", "right", "pass@1", "Wilson 95%", "output tokens"),
        rows,
        text_columns=0,
    )


def _samples(report: Report) -> Block:
    votes = report["vote_at_k"] or {}
    rows = [
        (k, f"{votes[k]:.1%}" if k in votes else "-", f"{bound:.1%}")
        for k, bound in report.get("pass_at_k", {}).items()
    ]
    said = "At k = 1, pass@k is the mean of all samples. The vote, like pass@1 above, takes the first alone."
    headings = ("k", "vote of the first k", "pass@k (oracle)")
    return Block("Against the number of samples", headings, rows, [said] if rows else [], text_columns=0)


def _method(report: Report) -> Block | None:
    if report["strategy"] == "single" or not report["cost_curve"]:
        return None
    rows = [
        (
            number(p["value"]),
            number(p["correct"]),
            f"{p['accuracy']:.1%}",
            interval(p["accuracy_ci95"]),
            number(p["total_tokens"]),
        )
        for p in report["cost_curve"]
    ]
    headings = (report["cost_curve"][0]["key"], "right", "accuracy", "Wilson 95%", "total tokens")
    return Block(f"{report['strategy']} against cost", headings, rows, text_columns=0)
