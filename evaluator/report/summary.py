"""A run's summary as text."""

from collections.abc import Mapping
from typing import Any

from evaluator.report.layout import GUARANTEES, counted, labelled, model_name, number, share


def summary_text(summary: Mapping[str, Any]) -> str:
    blocks = [
        [title(summary), *labelled(heading_rows(summary), 9)],
        *map(labelled, figure_rows(summary)),
        labelled((("Note:", note) for note in notes(summary)), 6),
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def figure_rows(summary: Mapping[str, Any]) -> list[list[tuple[str, str]]]:
    problems = summary["problems"]
    if not problems:
        return []
    low, high = summary["accuracy_ci95"]
    extracted, right = summary["extraction_methods"], summary["correct_by_extraction"]
    categories = summary["error_categories"]
    speed = summary["output_tokens_per_second"]
    return [
        [
            *([_mean_row(summary)] if "pass_at_k" in summary and summary["strategy"] == "single" else []),
            (
                accuracy_label(summary),
                f"{summary['correct']:,}/{problems:,} = {summary['accuracy']:.2%} (Wilson 95%: {low:.2%}-{high:.2%})",
            ),
            ("  right, from a box", f"{right['last_boxed']:,} of {extracted['last_boxed']:,}"),
            *[("  right, as stated", f"{right['stated_answer']:,} of {extracted['stated_answer']:,}")]
            * bool(extracted["stated_answer"]),
            ("  right, by last number", f"{right['last_number']:,} of {extracted['last_number']:,}"),
            ("boxes found", share(summary["last_boxed_extractions"], problems)),
            ("strict format", share(summary["strict_format_valid"], problems)),
            ("  missed by $...$ or '.'", share(summary["format_statuses"]["wrapped_box"], problems)),
        ],
        _sample_rows(summary),
        _thinking_rows(summary),
        [(category, share(count, problems)) for category, count in categories.items()],
        [
            ("output length", _lengths(summary)),
            ("cut off by token limit", share(summary["truncated"], problems)),
            ("input tokens", number(summary["input_tokens"])),
            ("output tokens", number(summary["output_tokens"])),
            *(
                [("output tokens a second", f"{speed:,.1f} ({summary['generate_seconds']:,.1f} s)")]
                if speed
                else []
            ),
        ],
    ]


def accuracy_label(*summaries: Mapping[str, Any]) -> str:
    """An answer that was chosen among several calls is no pass@1."""
    return "pass@1" if all(summary["strategy"] == "single" for summary in summaries) else "accuracy"


def seal_notes(summary: Mapping[str, Any]) -> list[str]:
    return [
        f"{'Some' if sealed['problems'] is None else number(sealed['problems'])} of these problems are "
        f"of the sealed split {sealed['name']}, which has been opened "
        f"{counted(sealed['openings'], 'time')} in this results folder."
        for sealed in summary["sealed_sets"]
    ]


def copy_notes(figures: Mapping[str, Any]) -> list[str]:
    rows, distinct = figures["problems"], figures["distinct_problems"]
    said = f"these {rows:,} rows are copies of {counted(distinct, 'problem')}. Intervals and tests count each once."
    return [said] if distinct < rows else []


def title(summary: Mapping[str, Any]) -> str:
    done = f"{summary['problems']:,} of {summary['planned_problems']:,} problems are done"
    name: str = summary["contract"]
    return f"{name}\nPARTIAL: {done} (not a random sample)." if summary["partial"] else name


def heading_rows(summary: Mapping[str, Any]) -> list[tuple[str, str]]:
    planned = summary["planned_problems"]
    return [
        ("model", model_name(summary["model_id"], summary["model_revision"])),
        *([] if summary["checkpoint_step"] is None else [("step", f"{summary['checkpoint_step']:,}")]),
        ("data", f"{counted(planned, 'problem')} of {summary['split']}"),
        *([] if summary["strategy"] == "single" else [("method", summary["strategy"])]),
        ("run", summary["run"]),
        *([("repeats", GUARANTEES[summary["determinism"]])] if summary["determinism"] else []),
    ]


def _mean_row(summary: Mapping[str, Any], indent: str = "") -> tuple[str, str]:
    (low, high), (k, uneven) = (
        summary["sample_accuracy_ci95"],
        divmod(summary["samples"], summary["problems"]),
    )
    return (
        f"{indent}avg@{'k' if uneven else k}, of all samples",
        f"{summary['sample_accuracy']:.2%} (95%, by problem: {low:.2%}-{high:.2%})",
    )


def _sample_rows(summary: Mapping[str, Any]) -> list[tuple[str, str]]:
    if "pass_at_k" not in summary:
        is_refined = summary["strategy"] == "self_refine"
        return [("model calls", f"{summary['calls']:,}; token totals count them all")] if is_refined else []
    bounds = summary["pass_at_k"]
    shown = [k for k in map(int, bounds) if k > 1 and (k.bit_count() == 1 or k == len(bounds))]
    which = "first" if summary["strategy"] == "single" else "selected one"
    return [
        ("samples", f"{summary['samples']:,}; other figures count each problem's {which}"),
        *([] if summary["strategy"] == "single" else [_mean_row(summary, "  ")]),
        *((f"  pass@{k} (oracle)", f"{bounds[str(k)]:.2%}") for k in shown),
    ]


def _thinking_rows(summary: Mapping[str, Any]) -> list[tuple[str, str]]:
    statuses, problems = summary["thinking_statuses"], summary["problems"]
    if not statuses or statuses["none"] == problems:
        return []
    thoughts, lost = problems - statuses["none"], (summary.get("diagnostics") or {}).get("right_in_thought")
    return [
        ("thoughts", share(thoughts, problems)),
        ("  never ended", share(statuses["unclosed"], thoughts)),
        *([("  right, and then lost", share(lost["wrong"], thoughts))] if lost else []),
        (
            "tokens thinking; replying",
            f"{number(summary['thinking_tokens'])}; {number(summary['reply_tokens'])}",
        ),
    ]


def _lengths(summary: Mapping[str, Any]) -> str:
    if summary["output_tokens_mean"] is None:
        return "unknown"
    return f"mean {summary['output_tokens_mean']:,.1f}, median {summary['output_tokens_median']:,.1f} tokens"


def notes(summary: Mapping[str, Any]) -> list[str]:
    """What a reader of the headline figure alone would get wrong."""
    said = seal_notes(summary) + copy_notes(summary)
    if summary["dropped_rows"]:
        said.append(
            f"{counted(summary['dropped_rows'], 'bad row')} of the file dropped; run.json lists them."
        )
    if summary["context_full"]:
        said.append(f"{counted(summary['context_full'], 'refinement')} ended early, as the context was full.")
    if "pass_at_k" in summary:
        said.append("pass@k is an oracle's bound: it needs the reference to pick the right sample.")
    guessed, correct = summary["correct_by_extraction"]["last_number"], summary["correct"]
    if guessed * 2 > correct:
        said.append(
            f"the last-number fallback, not a box, gave {guessed:,} of {counted(correct, 'right answer')}."
        )
    if summary["strict_format_valid"] and not summary["error_categories"]["correct_compliant"]:
        said.append("no answer in strict format was right.")
    if (summary["truncated"] or 0) * 2 > summary["problems"]:
        said.append("most outputs hit the token limit, so the score depends on that budget.")
    return said
