"""A call's verdict and a problem's vote in plain words, for the terminal and the page alike."""

from collections import defaultdict
from collections.abc import Sequence

from evaluator.analysis.outputs.scan import CallRow
from evaluator.errors import shorten
from evaluator.report.document import counted
from evaluator.scoring.rules import ScoringRules
from evaluator.scoring.score import OVERRIDE
from evaluator.scoring.selection import WEIGHTED_VOTE, Candidate, Method, scores_of
from evaluator.scoring.voting import vote_groups, vote_weights
from evaluator.verifier.compare.outcome import LENIENT_METHODS
from evaluator.verifier.lenient.generous import GENEROUS_METHODS

_VOTES_SHOWN = 5  # and the right answer, wherever it comes
_LONGEST_ANSWER = 400  # characters
_BOXES = {"last": "the last box", "first": "the first box", "final_group": "its final box"}
_BY_THE_PROBLEM = {
    "restates_problem": "That only copies what the problem asks to work out.",
    "option_value": "They are the letter and the value of one option.",
}
_SOURCES = {
    "last_number": "the last number, as there is no box",
    "stated_answer": "what it stated, as there is no box",
}


def call_name(call: CallRow, method: Method) -> str:
    if call["refinement_end"] is None:
        name = f"Sample {call['sample']}"
    elif call["call_index"] == 0:
        name = "Draft"
    else:
        name = f"{call['role'].capitalize()} {(call['call_index'] + 1) // 2}" + (
            ", not kept" if call["kept"] is False else ""
        )
    return f"{name} (selected)" if call["selected"] and method.selects else name


def verdict_sentence(call: CallRow, rules: ScoringRules) -> str:
    if call["role"] == "critique":
        return ""
    reference = f"the reference is {shorten(call['reference'])}"
    if call["extracted_answer"] is None:
        if call["thinking_status"] == "unclosed":
            return f"Gave no answer, as its thought never ended; {reference}."
        return f"Gave no answer{' before the token limit' if call['finish_reason'] == 'length' else ''}; {reference}."
    source = _SOURCES.get(call["extraction_method"], _BOXES[rules.box])
    if call["thinking_status"] == "unclosed":
        source += ", inside a thought that it never closed"
    said = f"Answered {shorten(call['extracted_answer'])}, from {source}; {reference}."
    if call["verify_method"] == OVERRIDE:
        return f"{said} Marked {'right' if call['correct'] else 'wrong'} {call['verify_detail']}"
    if call["verify_method"] in _BY_THE_PROBLEM:
        return f"{said} {_BY_THE_PROBLEM[call['verify_method']]}"
    if call["verify_detail"]:
        return f"{said} They could not be compared ({call['verify_detail']})."
    if call["verify_method"] in (*LENIENT_METHODS, *GENEROUS_METHODS) and call["correct"]:
        return f"{said} They match by the rule {call['verify_method']}."
    return f"{said} The units differ." if call["verify_method"] == "unit" else said


def vote_sentence(calls: Sequence[CallRow], method: Method, form: str = "{}") -> str:
    """Returns how the samples vote, whether or not the run selects by it. Each answer is put into the `form`."""
    samples = [call for call in calls if call["role"] == "answer"]
    if len(samples) < 2:
        return ""
    candidates = [Candidate(*map(call.__getitem__, Candidate._fields)) for call in samples]
    is_weighted = method == WEIGHTED_VOTE
    weights = vote_weights(scores_of(candidates)) if is_weighted else [1] * len(samples)
    groups = defaultdict(list)
    for index, first in enumerate(vote_groups(each.extracted_answer for each in candidates)):
        if first is not None:
            groups[first].append(weights[index])
    ranked = sorted(groups, key=lambda first: (-sum(groups[first]), not samples[first]["selected"]))
    shown = [first for place, first in enumerate(ranked) if place < _VOTES_SHOWN or samples[first]["correct"]]
    tallies = []
    for first in shown:
        answer = samples[first]["extracted_answer"]
        votes = groups[first]
        weight = f"weight {sum(votes):.3g} from " if is_weighted else ""
        said = form.format(answer) if len(answer) <= _LONGEST_ANSWER else shorten(answer)
        tallies.append(
            f"{said} ({weight}{counted(len(votes), 'vote')}{', right' if samples[first]['correct'] else ''})"
        )
    if len(shown) < len(ranked):
        tallies.append(f"and {len(ranked) - len(shown):,} more")
    right = sum(call["correct"] for call in samples)
    kind = "weighted vote" if is_weighted else "vote"
    return f"{right} of {len(samples)} samples are right. The {kind}: {'; '.join(tallies) or 'none has an answer'}."


def thought_label(call: CallRow, thought: str) -> str:
    size = (
        f"{call['thinking_tokens']:,} tokens" if call["thinking_tokens"] else f"{len(thought):,} characters"
    )
    return f"Thought, {size}" + (", never ended" if call["thinking_status"] == "unclosed" else "")
