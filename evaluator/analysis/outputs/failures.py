"""The one failure of each wrong output. docs/analysis.md defines them."""

import re
from collections import defaultdict
from collections.abc import Sequence

import polars as pl

from evaluator.analysis.outputs.scan import Row, is_right, scan
from evaluator.analysis.statistics.scores import Scores
from evaluator.analysis.stored_run import StoredRun
from evaluator.scoring.extraction.loops import ends_in_loop
from evaluator.scoring.rules import ScoringRules

FAILURES = ("misread", "looped", "cut_off", "no_answer", "unsupported", "no_working", "mistake")
MOST_EXPLAINED_UNASKED = 100_000  # scored outputs
COLUMNS = ("error_category", "thinking_status")

_LONGEST_PREAMBLE = 200
_CALCULATION = re.compile(
    r"[\d)}] ?(?:[-+*/×÷^x]|\\(?:times|cdot|div)) ?[\d(\\$]|=[^=]*=|\\(?:implies|Rightarrow)"
    r"|\d.*[.:。\n]\s.*\w.*[.:。\n]\s",
    re.DOTALL,
)
_GOES_ON = re.compile(r"[0-9A-Za-z]|[.)] +\w+[*:]")  # a longer number, a term or a numbered heading
_STATES = re.compile(r"(?:boxed\{|answer(?: is)?|####|答案[是为]?)[\s:：*$>(\\]*\Z", re.IGNORECASE)


def failure_of(row: Row, rules: ScoringRules) -> str | None:
    if row["correct"] is not False:
        return None
    if (usual := rules.by_default_extraction) and is_right(row, usual):
        return "misread"
    if row["finish_reason"] == "loop" or ends_in_loop(row["output"], row["finish_reason"]):
        return "looped"
    if row["finish_reason"] == "length":
        return "cut_off"
    if row["error_category"] != "wrong_answer":
        return "no_answer" if row["error_category"] == "no_answer" else "unsupported"
    return "no_working" if _answers_at_once(row, rules) else "mistake"


def _answers_at_once(row: Row, rules: ScoringRules) -> bool:
    """Returns whether no working stands before the place where the output first gives its answer."""
    _, thought, reply = rules.thought.split(row["output"])
    if re.sub(r"<[^<>]*>|\[/?THINK\]|\s", "", thought[:_LONGEST_PREAMBLE]):
        return False
    answer = row["extracted_answer"]
    before, found, after = reply[: 2 * _LONGEST_PREAMBLE + len(answer)].partition(answer)
    if _is_working(before) or not found:
        return not _is_working(reply)
    stands_alone = not any(map(str.isalnum, before)) and len(after.strip(" ").partition("\n")[0].split()) < 3
    is_whole = not _GOES_ON.match(after) and not _CALCULATION.match(answer[-1:] + after[:12])
    return is_whole and (
        stands_alone or bool(_STATES.search(before)) or not _is_working(reply.replace(answer, "0"))
    )


def _is_working(text: str) -> bool:
    return len(text.strip()) > _LONGEST_PREAMBLE or _CALCULATION.search(text.strip() + " ") is not None


class Failures:
    """Counts each failure, for each problem."""

    columns: Sequence[str] = COLUMNS

    def __init__(self, run: StoredRun) -> None:
        self.where, self._run, self._rules = run.is_scored & ~pl.col("correct"), run, run.rules
        self._problems: dict[str, list[str]] = defaultdict(list)

    def add(self, row: Row) -> None:
        self._problems[str(failure_of(row, self._rules))].append(row["row_id"])

    @property
    def counts(self) -> dict[str, int]:
        return {name: len(self._problems[name]) for name in FAILURES}

    def tallies(self, failure: str) -> Scores:
        """Returns the run's scores, with the outputs that have this failure counted as `right`."""
        counts = pl.Series("row_id", self._problems[failure], pl.String).value_counts()
        rows = self._run.scores.problems.join(counts, on="row_id", how="left", maintain_order="left")
        return self._run.scores.with_columns(right=rows["count"].fill_null(0))


def failures_of(run: StoredRun) -> dict[str, Scores]:
    """Returns the tallies of each failure."""
    found = [Failures(member) for member in run.members]
    for member, reader in zip(run.members, found, strict=True):
        with member.folder.reading():
            scan(member, [reader])
    return {
        name: Scores.of_seeds([each.tallies(name) for each in found])
        if len(found) > 1
        else found[0].tallies(name)
        for name in FAILURES
    }


def counts_of(tallies: dict[str, Scores]) -> dict[str, int]:
    return {name: int(each.problems["right"].sum()) for name, each in tallies.items()}
