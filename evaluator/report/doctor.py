"""The result of `evaluator doctor` as text."""

from evaluator.analysis.checks import DoctorReport
from evaluator.report.document import labelled


def doctor_text(report: DoctorReport) -> str:
    rows = [(f"{'ok' if check.ok else 'FAILED':<7}{check.name}", check.detail) for check in report.checks]
    if report.not_checked:
        rows.append(("not checked", ", ".join(report.not_checked)))
    verdict = "This machine can run it." if report.ok else "Fix what failed, and run this command again."
    return "\n".join([*labelled(rows, 17), "", verdict])
