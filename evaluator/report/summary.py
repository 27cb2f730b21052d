"""A run's summary as text."""

from collections.abc import Mapping
from typing import Any

from evaluator.report.layout import GUARANTEES, counted, labelled, model_name, number, share


def summary_text(summary: Mapping[str, Any]) -> str:
    problems = summary["problems"]
    if not problems:
        return "\n".join(_heading(summary))
    low, high = summary["accuracy_ci95"]
    extracted, right = summary["extraction_methods"], summary["correct_by_extraction"]
    categories = summary["error_categories"]
    speed = summary["output_tokens_per_second"]
    sections = [
        [
            (
                "pass@1",
                f"{summary['correct']:,}/{problems:,} = {summary['accuracy']:.2%} (Wilson 95%: {low:.2%}-{high:.2%})",
            ),
            ("  right, from a box", f"{right['last_boxed']:,} of {extracted['last_boxed']:,}"),
            ("  right, by last number", f"{right['last_number']:,} of {extracted['last_number']:,}"),
            ("boxes found", share(summary["last_boxed_extractions"], problems)),
            ("strict format", share(summary["strict_format_valid"], problems)),
            ("  missed by $...$ or '.'", share(summary["format_statuses"]["wrapped_box"], problems)),
        ],
        _sample_rows(summary),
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
    blocks = [
        _heading(summary),
        *map(labelled, sections),
        labelled((("Note:", note) for note in _notes(summary)), 6),
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _heading(summary: Mapping[str, Any]) -> list[str]:
    title, planned = summary["contract"], summary["planned_problems"]
    if summary["partial"]:
        title += f"\nPARTIAL: {summary['problems']:,} of {planned:,} problems are done (not a random sample)."
    facts = [
        ("model", model_name(summary["model_id"], summary["model_revision"])),
        ("data", f"{counted(planned, 'problem')} of {summary['split']}"),
        ("run", summary["run"]),
        *([("repeats", GUARANTEES[summary["determinism"]])] if summary["determinism"] else []),
    ]
    return [title, *labelled(facts, 9)]


def _sample_rows(summary: Mapping[str, Any]) -> list[tuple[str, str]]:
    if "pass_at_k" not in summary:
        return []
    bounds = summary["pass_at_k"]
    shown = [k for k in map(int, bounds) if k.bit_count() == 1 or k == len(bounds)]
    return [
        ("samples", f"{summary['samples']:,}; other figures count each problem's first"),
        *(
            (f"  pass@{k} (oracle)" if k > 1 else "  mean of all samples", f"{bounds[str(k)]:.2%}")
            for k in shown
        ),
    ]


def _lengths(summary: Mapping[str, Any]) -> str:
    if summary["output_tokens_mean"] is None:
        return "unknown"
    return f"mean {summary['output_tokens_mean']:,.1f}, median {summary['output_tokens_median']:,.1f} tokens"


def _notes(summary: Mapping[str, Any]) -> list[str]:
    """What a reader of the headline figure alone would get wrong."""
    notes = []
    guessed, correct = summary["correct_by_extraction"]["last_number"], summary["correct"]
    if guessed * 2 > correct:
        notes.append(
            f"the last-number fallback, not a box, gave {guessed:,} of {counted(correct, 'right answer')}."
        )
    if summary["strict_format_valid"] and not summary["error_categories"]["correct_compliant"]:
        notes.append("no answer in strict format was right.")
    if (summary["truncated"] or 0) * 2 > summary["problems"]:
        notes.append("most outputs hit the token limit, so the score depends on that budget.")
    return notes
