"""Everything that `evaluator report` says of one run."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from evaluator.analysis import tables
from evaluator.analysis.budget import budget_curve, budgets_up_to
from evaluator.analysis.cost_curves import cost_curve, method_settings
from evaluator.analysis.diagnostics import count_diagnostics, tokens_after_last_box
from evaluator.analysis.early_stops import early_stops
from evaluator.analysis.other_rules import other_rules
from evaluator.analysis.stored_run import StoredRun
from evaluator.analysis.summary import summarise_run
from evaluator.errors import InputError

# Past this many problems, the figures that read every output are given only on request.
MOST_READ_UNASKED = 20_000


def build_report(run: StoredRun, by: Sequence[str] = (), *, full: bool = False) -> dict[str, Any]:
    keys = list(
        dict.fromkeys(key.strip() for each in by for key in each.replace("both", "subject,level").split(","))
    )
    if unknown := set(keys) - {"subject", "level"}:
        raise InputError(f"--by is {min(unknown)!r}. Give subject, level or both.")
    summary, selected = summarise_run(run.folder, run.rows), run.selected
    with run.folder.reading():
        report = summary | tables.cost(summary)
        report |= {
            "by": tables.accuracy_by(selected, keys) if keys else None,
            "lengths": {kind: tables.lengths(selected, f"{kind}_tokens") for kind in ("input", "output")},
            "verify_methods": tables.verify_methods(selected),
            "unsupported": tables.unsupported(selected),
            **dict.fromkeys(
                (
                    "diagnostics",
                    "tokens_after_last_box",
                    "stop_after",
                    "other_rules",
                    "budget_curve",
                    "cost_curve",
                    "vote_at_k",
                )
            ),
            "left_out": [],
        }
        if summary["problems"] > MOST_READ_UNASKED and not full:
            report["left_out"].append(
                "The diagnostics and the budget curve read every output: pass --full for them."
            )
        elif not run.has_current_scoring:
            report["left_out"].append(
                "The diagnostics and the budget curve need this release's scoring: rescore the run."
            )
        else:
            report["diagnostics"] = count_diagnostics(selected, run.rules)
            report["tokens_after_last_box"] = tokens_after_last_box(selected, run.rules.prefill)
            report["other_rules"] = other_rules(selected, run.rules)
            report["stop_after"] = early_stops(run)
            if run.can_be_cut:
                budgets = budgets_up_to(run.token_limit or 0)
                report["budget_curve"] = budget_curve(run, budgets)
            elif run.token_limit is None:
                report["left_out"].append(
                    "There is no budget curve, as imported and served outputs have no token offsets."
                )
            else:
                report["left_out"].append(
                    "There is no budget curve, as shorter outputs could change the selection."
                )
            report["cost_curve"] = cost_curve(run, report["budget_curve"])
            if "pass_at_k" in summary:
                votes = method_settings(run.rows, "majority_vote")
                report["vote_at_k"] = {str(vote.value): fmean(vote.verdicts.values()) for vote in votes}
    return report
