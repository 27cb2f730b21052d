"""What a rescore changed, and what a review could, as text."""

from collections.abc import Sequence

from evaluator.analysis.comparing.rescore_changes import Change
from evaluator.analysis.doubts import Review
from evaluator.report.document import Block, as_terminal, counted, number
from evaluator.store.folder import RunFolder


def changes_text(changed: Sequence[Change], source: str) -> str:
    if not changed:
        return f"No verdict changed from {source}."
    scores = {change.row_id: (change.before.score, change.after.score) for change in changed}.values()
    rose = sum(now > was for was, now in scores)
    fell = sum(now < was for was, now in scores)
    is_whole = all(score in (0, 1) for pair in scores for score in pair)
    effect = (
        f"{rose:,} now right, {fell:,} no longer"
        if is_whole and len(scores) == len(changed)
        else f"the score rose on {counted(rose, 'problem')}, and fell on {fell:,}"
    )
    said = f"{counted(len(changed), 'verdict')} changed from {source}: {effect}. --json lists them."
    return as_terminal([Block("", notes=[said])])


def review_text(review: Review) -> str:
    rows = [
        (
            each.run.name,
            number(each.listed),
            *(f"{value:.2%}" for value in (each.accuracy, each.lowest, each.highest)),
        )
        for each in review.runs
    ]
    notes = [
        "The score could move down to the lowest if all were wrong, and up to the highest if all were right."
    ]
    if review.judged is not None:
        notes.append(
            f"The judge filled in {counted(review.judged, 'row')}. Judges are often wrong, so read them."
        )
    notes.append("Write right or wrong under verdict, leave the rest empty, and apply the file:")
    commands = [
        each_run.command("rescore", "--verdicts", str(review.file))
        for each_run in (RunFolder(each.run) for each in review.runs)
    ]
    title = f"Wrote {counted(review.rows, 'doubtful answer')} to {review.file}"
    block = Block(title, ("run", "answers", "score", "lowest", "highest"), rows, notes, commands=commands)
    return as_terminal([block if review.rows else Block(title)])
