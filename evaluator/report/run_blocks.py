"""The tables of `evaluator report`."""

from collections.abc import Sequence

from evaluator.analysis.breakdowns import QUANTILES, Breakdown, Lengths
from evaluator.analysis.outputs.diagnostics import DIAGNOSTICS
from evaluator.analysis.report import Report
from evaluator.analysis.statistics.scores import Estimate
from evaluator.errors import shorten
from evaluator.report.document import Block, amount, interval, number
from evaluator.report.summary import figure_rows, heading_rows, notes, title, unit
from evaluator.report.verdict import FAILURES, score_sentences

_UNSUPPORTED_SHOWN = 15
_BAR = 24


def report_blocks(report: Report, *, full: bool) -> list[Block]:
    """Returns the score, its reason and the summary. `full` adds every table."""
    score = report.summary.score
    blocks = [Block("", notes=[score_sentences(report.summary)]), _failures(report)]
    blocks += [accuracy_block(report.by, score.measure)] if report.by else []
    blocks += [_summary_block(report, full), *(detail_blocks(report) if full else ())]
    return [block for block in blocks if (block.rows or block.notes) and not block.is_empty]


def _failures(report: Report) -> Block:
    scored = report.summary.score.scored
    rows = [
        (FAILURES[name].label, number(count), f"{count / scored:.1%}")
        for name, count in report.summary.failures.items()
        if count
    ]
    return Block("Why outputs are wrong", ("failure", unit(report.summary.score), "of all"), rows)


def _summary_block(report: Report, full: bool) -> Block:
    summary = report.summary
    sections = figure_rows(summary, _lost_in_thought(report), with_categories=full)
    rows = [*heading_rows(summary), *(row for section in sections for row in section)]
    said = [f"Note: {note}" for note in notes(summary)]
    return Block(title(summary).replace("\n", ". "), (), rows, said, text_columns=2)


def detail_blocks(report: Report) -> list[Block]:
    summary = report.summary
    score = report.summary.score
    if not score.problems:
        return []
    blocks = [
        _diagnostics(report),
        Block(
            "Format",
            ("status", unit(score), "share"),
            [
                (name, number(count), f"{count / score.scored:.1%}")
                for name, count in summary.format_statuses.items()
                if count
            ],
        ),
        Block(
            "Extraction",
            ("method", unit(score), "right"),
            [
                (name, number(count), number(summary.correct_by_extraction[name]))
                for name, count in summary.extraction_methods.items()
                if count
            ],
        ),
        Block(
            "Verification",
            ("method", unit(score), "right"),
            [(each.method, number(each.problems), number(each.correct)) for each in report.verify_methods],
        ),
        _other_rules(report),
        _unsupported(report),
        _quantiles(report),
        *(_histogram(kind, lengths) for kind, lengths in report.lengths.items() if lengths),
        _cost(report),
        _early_stops(report),
        _budget(report),
        _samples(report),
        _method(report),
        Block("Left out", notes=report.left_out, is_empty=report.diagnostics is not None),
    ]
    return [block for block in blocks if block and (block.rows or block.notes)]


def accuracy_block(groups: Sequence[Breakdown], measure: str) -> Block:
    keys = list(groups[0].labels)
    rows = [
        (
            *("unknown" if label is None else str(label) for label in group.labels.values()),
            f"{group.score.correct:,}/{group.score.scored:,}",
            *_accuracy(group.score),
        )
        for group in groups
    ]
    return Block(f"By {' and '.join(keys)}", (*keys, "right", measure, "95%"), rows, text_columns=len(keys))


def _accuracy(score: Estimate) -> tuple[str, str]:
    return f"{score.accuracy:.1%}", interval(score.accuracy_ci95)


def _lost_in_thought(report: Report) -> int | None:
    return report.diagnostics["right_in_thought"].wrong if report.diagnostics else None


def _diagnostics(report: Report) -> Block:
    score = report.summary.score
    rows = [
        (DIAGNOSTICS[name], number(count.wrong), number(count.right))
        for name, count in (report.diagnostics or {}).items()
        if count.wrong or count.right
    ]
    headings = (
        "an output may show several",
        f"of {score.scored - score.correct:,} wrong",
        f"of {score.correct:,} right",
    )
    return Block("Diagnostics", headings, rows)


def _other_rules(report: Report) -> Block:
    rows = [
        (
            f"{rule.key}={str(rule.value).lower()}",
            *map(number, (rule.verdicts_changed, rule.gained, rule.lost)),
        )
        for rule in report.other_rules or ()
    ]
    said = ["To apply one: evaluator rescore RUN --set RULE"] if rows else []
    return Block("What other scoring rules would change", ("rule", "verdicts", "gained", "lost"), rows, said)


def _unsupported(report: Report) -> Block:
    shown = report.unsupported[:_UNSUPPORTED_SHOWN]
    more = report.summary.error_categories["unsupported_expression"] - len(shown)
    rows = [(row.row_id, shorten(row.extracted_answer, 40), row.verify_detail or "") for row in shown]
    return Block(
        "Unsupported expressions",
        ("problem", "answer", "reason"),
        rows,
        [f"And {more:,} more."] if more else [],
        3,
    )


def _quantiles(report: Report) -> Block:
    rows = [
        (f"{kind}, {group}", *("-" if value is None else number(value) for value in quantiles.values()))
        for kind, lengths in report.lengths.items()
        if lengths
        for group, quantiles in lengths.quantiles.items()
    ]
    return Block("Length in tokens", ("", *QUANTILES), rows)


def _histogram(kind: str, lengths: Lengths) -> Block:
    scale = _BAR / max(each.right + each.wrong for each in lengths.histogram)
    rows = [
        (
            number(each.up_to),
            "+" * round(each.right * scale) + "-" * round(each.wrong * scale),
            number(each.right),
            number(each.wrong),
        )
        for each in lengths.histogram
    ]
    return Block(f"{kind.capitalize()} length", ("up to", "", "right (+)", "wrong (-)"), rows, text_columns=2)


def _cost(report: Report) -> Block:
    summary = report.summary
    rows = [
        ("input", number(summary.input_tokens)),
        ("output", number(summary.output_tokens)),
        *([("reward model", number(summary.scorer_tokens))] if summary.scorer_tokens else []),
        ("total", number(summary.total_tokens)),
        (
            "total for each right answer",
            number(summary.tokens_per_correct) if summary.score.correct else "no right answer",
        ),
        ("spent after the last box", number(report.tokens_after_last_box)),
    ]
    return Block("Cost in tokens", (), rows, is_empty=summary.input_tokens is summary.output_tokens is None)


def _early_stops(report: Report) -> Block:
    rows = [
        (
            rule,
            number(effect.stopped),
            f"{effect.tokens_saved:,} ({effect.tokens_saved / (report.summary.output_tokens or 1):.1%})",
            f"{effect.verdicts_changed:,} ({effect.gained:,} gained, {effect.lost:,} lost)",
        )
        for rule, effect in (report.stop_after or {}).items()
    ]
    headings = ("rule", "outputs stopped", "tokens saved", "verdicts changed")
    return Block("What generation.stop_after would have done", headings, rows)


def _budget(report: Report) -> Block:
    rows = [
        (
            number(point.budget),
            number(point.score.correct),
            *_accuracy(point.score),
            number(point.output_tokens),
        )
        for point in report.budget_curve or ()
    ]
    headings = ("budget", "right", report.summary.score.measure, "95%", "output tokens")
    return Block("Accuracy against token budget", headings, rows, text_columns=0)


def _samples(report: Report) -> Block:
    votes = report.vote_at_k or {}
    rows = [
        (str(k), f"{votes[k]:.1%}" if k in votes else "-", f"{bound:.1%}")
        for k, bound in (report.summary.pass_at_k or {}).items()
    ]
    said = "Both are means over every choice of k samples. A tied vote is split evenly, except among all samples."
    return Block(
        "Against the number of samples",
        ("k", "vote of k", "pass@k (oracle)"),
        rows,
        [said] if rows else [],
        0,
    )


def _method(report: Report) -> Block | None:
    if not report.summary.method.selects or not report.cost_curve:
        return None
    rows = [
        (
            number(point.value),
            amount(point.score.correct),
            *_accuracy(point.score),
            number(point.total_tokens),
        )
        for point in report.cost_curve
    ]
    headings = (str(report.cost_curve[0].key), "right", "accuracy", "95%", "total tokens")
    return Block(f"{report.summary.strategy} against cost", headings, rows, text_columns=0)
