"""Everything that `evaluator report` says of one run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from evaluator.analysis import breakdowns
from evaluator.analysis.breakdowns import Breakdown, Lengths, UnjudgedAnswer, VerifyCount
from evaluator.analysis.cost_curves import CostPoint, cost_curve, method_settings
from evaluator.analysis.json_form import inline
from evaluator.analysis.outputs.budget import BudgetPoint, WithinBudgets
from evaluator.analysis.outputs.diagnostics import Diagnostics, SignCount
from evaluator.analysis.outputs.early_stops import EarlyStops, StopEffect
from evaluator.analysis.outputs.other_rules import OtherRules, RuleEffect
from evaluator.analysis.outputs.scan import scan
from evaluator.analysis.statistics.subsets import MOST_SAMPLES
from evaluator.analysis.stored_run import StoredRun
from evaluator.analysis.summary import Summary, summarise
from evaluator.errors import InputError
from evaluator.scoring.selection import MAJORITY_VOTE

# Past this many scored answers, the figures that read every output are given only on request.
MOST_READ_UNASKED = 20_000


@dataclass(frozen=True, kw_only=True)
class Report:
    """docs/analysis.md has each key. `left_out` says why a figure is None."""

    summary: Summary = inline(Summary)
    by: list[Breakdown] | None
    lengths: dict[str, Lengths | None]
    verify_methods: list[VerifyCount]
    unsupported: list[UnjudgedAnswer]
    diagnostics: dict[str, SignCount] | None = None
    tokens_after_last_box: int | None = None
    stop_after: dict[str, StopEffect] | None = None
    other_rules: list[RuleEffect] | None = None
    budget_curve: list[BudgetPoint] | None = None
    cost_curve: list[CostPoint] | None = None
    vote_at_k: dict[int, float] | None = None
    left_out: Sequence[str] = ()


def build_report(
    run: StoredRun, by: Sequence[str] = (), *, full: bool = False, brief: bool = False
) -> Report:
    """Gathers the figures that explain a run's score.

    `brief` leaves out the slow figures that only a long report shows. `full` gives them for a run of any size.
    """
    keys = list(
        dict.fromkeys(key.strip() for each in by for key in each.replace("both", "subject,level").split(","))
    )
    if unknown := set(keys) - {"subject", "level"}:
        raise InputError(f"--by is {min(unknown)!r}. Give subject, level or both.")
    with run.folder.reading():
        report = Report(
            summary=summarise(run),
            by=breakdowns.accuracy_by(run, keys) if keys else None,
            lengths={kind: breakdowns.lengths([run], f"{kind}_tokens") for kind in ("input", "output")},
            verify_methods=breakdowns.verify_methods(run),
            unsupported=breakdowns.unsupported(run),
        )
        score = report.summary.score
        if not score.problems:
            return report
        if not run.has_current_scoring:
            why = "The diagnostics and the curves need this release's scoring: rescore the run."
            return replace(report, left_out=[why])
        if not brief and (full or score.problems <= MOST_READ_UNASKED):
            report = _with_sample_curves(report, run)
        if not brief and (full or score.scored <= MOST_READ_UNASKED):
            return _with_outputs_read(report, run)
        why = "The diagnostics and the budget curve read every output: pass --full for them."
        return replace(report, left_out=[*report.left_out, why])


def _with_sample_curves(report: Report, run: StoredRun) -> Report:
    report = replace(report, cost_curve=cost_curve(run, None))
    if report.summary.pass_at_k is None:
        return report
    votes = {k: vote.scores.accuracy for k, vote in enumerate(method_settings(run, MAJORITY_VOTE), 1)}
    if not votes:
        return replace(
            report, left_out=[f"There is no vote curve past {MOST_SAMPLES:,} samples of a problem."]
        )
    return replace(report, vote_at_k=votes | {1: report.summary.pass_at_k[1]})


def _with_outputs_read(report: Report, run: StoredRun) -> Report:
    signs = Diagnostics(run)
    rules = OtherRules(run)
    # A stop would have changed the later prompts of a refinement.
    stops = EarlyStops(run) if run.token_limit and not run.method.refines else None
    budgets = WithinBudgets.up_to(run, run.token_limit or 0) if run.can_be_cut else None
    scan(run, [signs, rules, *([stops] if stops else []), *([budgets] if budgets else [])])
    report = replace(
        report,
        diagnostics=signs.counts(),
        tokens_after_last_box=signs.tokens_after_last_box,
        other_rules=rules.effects(),
        stop_after=stops.effects if stops else None,
    )
    if budgets:
        curve = budgets.curve()
        return replace(report, budget_curve=curve, cost_curve=cost_curve(run, curve))
    why = (
        "imported and served outputs have no token offsets"
        if run.token_limit is None
        else "shorter outputs could change the selection"
    )
    return replace(report, left_out=[*report.left_out, f"There is no budget curve, as {why}."])
