"""A run's summary as text."""

import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

from evaluator.analysis.statistics.scores import Estimate
from evaluator.analysis.summary import Summary
from evaluator.errors import listed
from evaluator.report.document import (
    GUARANTEES,
    WIDTH,
    counted,
    interval,
    labelled,
    model_name,
    number,
    share,
)
from evaluator.report.verdict import score_sentences
from evaluator.store.ledger import SealedSet

LabelledLines = list[tuple[str, str]]


def summary_text(summary: Summary) -> str:
    blocks = [
        [title(summary), *labelled(heading_rows(summary), 9)],
        *map(labelled, figure_rows(summary)),
        labelled((("Note:", note) for note in notes(summary)), 6),
        textwrap.wrap(score_sentences(summary), WIDTH, break_on_hyphens=False),
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def score_text(score: Estimate) -> str:
    """Returns a score as text, with its interval."""
    # Problems with unequal numbers of samples weigh the same, so the count then gives another share.
    kind = "Wilson 95%" if score.scored == score.problems else "95%, by problem"
    return f"{fraction(score, 2)} ({kind}: {interval(score.accuracy_ci95, 2)})"


def fraction(score: Estimate, decimals: int = 1) -> str:
    count = "" if score.measure == "avg@k" else f"{score.correct:,}/{score.scored:,} = "
    return f"{count}{score.accuracy:.{decimals}%}"


def unit(score: Estimate) -> str:
    """Names what a run's counts are of."""
    return "problems" if score.scored == score.problems else "samples"


def figure_rows(
    summary: Summary, lost_in_thought: int | None = None, *, with_categories: bool = True
) -> list[LabelledLines]:
    if not (scored := summary.score.scored):
        return []
    extracted = summary.extraction_methods
    right = summary.correct_by_extraction
    speed = summary.output_tokens_per_second
    sources = {"last_boxed": "from a box", "stated_answer": "as stated", "last_number": "by last number"}

    def shares(*counts: tuple[str, int | None]) -> LabelledLines:
        return [(label, share(count, scored)) for label, count in counts if count]

    tokens = {
        "input tokens": summary.input_tokens,
        "output tokens": summary.output_tokens,
        "reward model's tokens": summary.scorer_tokens,
    }
    return [
        [
            (summary.score.measure, score_text(summary.score)),
            *_without_verdicts(summary),
            *(
                (f"  right, {source}", f"{right[name]:,} of {extracted[name]:,}")
                for name, source in sources.items()
                if extracted[name]
            ),
            ("boxes found", share(summary.last_boxed_extractions, scored)),
            ("strict format", share(summary.strict_format_valid, scored)),
            *shares(("nearly strict format", summary.format_statuses["wrapped_box"])),
        ],
        _sample_rows(summary),
        _thinking_rows(summary, lost_in_thought),
        shares(*summary.error_categories.items()) if with_categories else [],
        [
            *_lengths(summary),
            *shares(("reached the token limit", summary.truncated)),
            *((label, number(count)) for label, count in tokens.items() if count),
            *(
                [("output tokens a second", f"{speed:,.1f} ({summary.generate_seconds:,.1f} s)")]
                if speed
                else []
            ),
        ],
    ]


def _without_verdicts(summary: Summary) -> LabelledLines:
    if summary.corrected is None:
        return []
    return [
        (
            "  without the review",
            f"{summary.accuracy_without_verdicts:.2%} ({counted(summary.corrected, 'answer')} corrected)",
        )
    ]


def seal_notes(sets: Iterable[SealedSet]) -> list[str]:
    return [
        f"{'Some' if sealed.problems is None else number(sealed.problems)} of these problems are "
        f"of the sealed split {sealed.name}, which has been opened "
        f"{counted(sealed.openings, 'time')} in this results folder."
        for sealed in sets
    ]


def copy_notes(rows: int, distinct: int) -> list[str]:
    said = (
        f"these {rows:,} are copies of {counted(distinct, 'problem')}. Intervals and tests count each once."
    )
    return [said] if distinct < rows else []


def rules_text(scoring: Mapping[str, Any]) -> str:
    return ", ".join(f"{key} = {str(value).lower()}" for key, value in scoring.items())


def unreadable_text(problems: int) -> str:
    return f"{counted(problems, 'problem')} counted as wrong, as the reference cannot be read"


def title(summary: Summary) -> str:
    done = f"{summary.score.problems:,} of {summary.planned_problems:,} problems are done"
    done = done if summary.score.problems < summary.planned_problems else "it did not finish"
    return (
        f"{summary.contract}\nPARTIAL: {done} (not a random sample)." if summary.partial else summary.contract
    )


def heading_rows(summary: Summary) -> LabelledLines:
    source = summary.extended_from
    return [
        ("model", model_name(summary.model_id, summary.model_revision)),
        *([("weights", summary.weights)] if summary.weights else []),
        *([] if summary.checkpoint_step is None else [("step", f"{summary.checkpoint_step:,}")]),
        ("data", f"{counted(summary.planned_problems, 'problem')} of {summary.split}"),
        *([("scorer", summary.scorer)] if summary.scorer else []),
        *([("scoring", rules_text(summary.scoring))] if summary.scoring else []),
        ("run", str(summary.run)),
        *([("extends", f"{source}, keeping {summary.kept_tokens:,} tokens")] if source else []),
        *([("a rerun", _guarantee(summary))] if summary.determinism else []),
    ]


def _guarantee(summary: Summary) -> str:
    guarantee = GUARANTEES[str(summary.determinism)]
    if summary.may_differ_from_cold_run and summary.determinism != "none":
        return f"{guarantee}, in a replay. A cold `run` of its contract may give other outputs"
    return guarantee


def _sample_rows(summary: Summary) -> LabelledLines:
    if summary.method.refines:
        return [("model calls", f"{summary.calls:,}; token totals count them all")]
    if (bounds := summary.pass_at_k) is None:
        return []
    rows = [("samples", f"{summary.samples:,}; the other figures count them all")]
    if summary.method.selects and summary.sample_accuracy_ci95:
        rows = [
            ("samples", f"{summary.samples:,}; other figures count the selected ones"),
            (
                "  right, of all samples",
                f"{bounds[1]:.2%} (95%, by problem: {interval(summary.sample_accuracy_ci95, 2)})",
            ),
        ]
    shown = [k for k in bounds if k > 1 and (k.bit_count() == 1 or k == len(bounds))]
    if summary.sample_accuracy_sd is not None:
        rows.append(("  SD between samples", f"{100 * summary.sample_accuracy_sd:.2f} points"))
    rows += ((f"  pass@{k} (oracle)", f"{bounds[k]:.2%}") for k in shown)
    always = summary.pass_all_k or {}
    return [*rows, *((f"  pass^{k} (all {k} right)", f"{always[k]:.2%}") for k in shown[-1:])]


def _thinking_rows(summary: Summary, lost: int | None) -> LabelledLines:
    statuses = summary.thinking_statuses
    scored = summary.score.scored
    if not statuses or statuses["none"] == scored:
        return []
    thoughts = scored - statuses["none"]
    return [
        ("thoughts", share(thoughts, scored)),
        ("  never ended", share(statuses["unclosed"], thoughts)),
        *([] if lost is None else [("  right, and then lost", share(lost, thoughts))]),
        ("tokens thinking; replying", f"{number(summary.thinking_tokens)}; {number(summary.reply_tokens)}"),
    ]


def _lengths(summary: Summary) -> LabelledLines:
    mean = summary.output_tokens_mean
    median = summary.output_tokens_median
    return [] if mean is None else [("output length", f"mean {mean:,.1f}, median {median:,.1f} tokens")]


def notes(summary: Summary) -> list[str]:
    """Returns what a reader of the headline figure alone would get wrong."""
    score = summary.score
    said = seal_notes(summary.sealed_sets) + copy_notes(score.problems, score.distinct_problems)
    if summary.stopped_at:
        said.append(
            f"its scores made a race stop it at {summary.stopped_at:,} of {summary.raced_problems:,} problems, "
            "so this figure may be biased. `evaluator extend` finishes it."
        )
    if summary.served_model not in (None, summary.model_id):
        said.append(f"the server's replies call the model {summary.served_model}.")
    if summary.keys_not_applied:
        said.append(
            f"the server was not held to {', '.join(summary.keys_not_applied)}, and may use values of its own."
        )
    if summary.blocked:
        rows = listed(summary.blocked_rows or [])
        said.append(
            f"a content filter blocked {counted(summary.blocked, 'output')}, counted as no answer (problems {rows})."
        )
    if summary.empty_outputs:
        said.append(
            f"the server sent {counted(summary.empty_outputs, 'empty output')}, counted as no answer."
        )
    if summary.unreadable_references:
        said.append(f"{unreadable_text(summary.unreadable_references)}; `report` lists the answers.")
    if summary.dropped_rows:
        said.append(f"{counted(summary.dropped_rows, 'bad row')} of the file dropped; run.json lists them.")
    if summary.context_full:
        said.append(f"{counted(summary.context_full, 'refinement')} ended early, as the context was full.")
    if score.measure == "avg@k":
        said.append("the problems have unequal numbers of samples. In avg@k each problem weighs the same.")
    if summary.pass_at_k:
        said.append("pass@k is an oracle's bound: it needs the reference to pick the right sample.")
    if (stated := summary.correct_by_extraction["stated_answer"]) * 2 > score.correct:
        said.append(
            f"{stated:,} of {counted(score.correct, 'right answer')} came from prose, not from a box."
        )
    if (guessed := summary.correct_by_extraction["last_number"]) * 2 > score.correct:
        said.append(
            f"the last-number fallback, not a box, gave {guessed:,} of {counted(score.correct, 'right answer')}."
        )
    if summary.strict_format_valid and not summary.error_categories["correct_compliant"]:
        said.append("no answer in strict format was right.")
    if summary.loop_tokens and summary.output_tokens:
        said.append(
            f"about {summary.loop_tokens / summary.output_tokens:.0%} of the output tokens went into loops. "
            """--set 'generation.stop_after=["loop"]' would save them."""
        )
    if (summary.truncated or 0) * 2 > score.scored:
        said.append("most outputs hit the token limit, so the score depends on that budget.")
    return said
