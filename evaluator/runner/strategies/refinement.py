"""Self-refinement: draft, critique and revise, each step for a whole batch or window."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Literal

from evaluator.contract.schema import Contract
from evaluator.contract.templates import fill
from evaluator.engines.interface import Generate, Request, as_prompt
from evaluator.runner.strategies.calls import Attempt, Attempts, Call, Question, seed_for
from evaluator.runner.strategies.scorers import Scorer, selection_scores
from evaluator.scoring.extraction.boxes import find_boxes


def refine(
    problems: Mapping[int, Question],
    first: Attempts,
    contract: Contract,
    fits: Callable[[Request], bool],
    reply_of: Callable[[str], str],
    generate: Generate,
    scorer: Scorer | None,
) -> Iterator[Attempts]:
    """Yields problems as their last revisions end."""
    strategy = contract.strategy

    def scored(position: int, call: Call) -> Call:
        text = call.completion.text
        logprob = call.completion.mean_logprob
        [score] = selection_scores(strategy, scorer, problems[position].text, [text], [logprob])
        return replace(call, score=score)

    drafts = {at: scored(at, replace(attempt.calls[0], kept=True)) for at, attempt in first.items()}
    calls = {position: [draft] for position, draft in drafts.items()}
    going = sorted(problems)

    def shown(call: Call) -> str:
        """Returns a call's reply as a later prompt gets it: without the thought, unless there is nothing else."""
        return (reply_of(call.completion.text) or call.completion.text).strip()

    def step(template: str | None, role: Literal["critique", "revision"]) -> Iterator[dict[int, Call]]:
        requests = {}
        for position in going:
            values = {"critique": shown(calls[position][-1])} if role == "revision" else {}
            values |= {"problem": problems[position].text, "draft": shown(drafts[position])}
            request = Request(
                as_prompt(fill(str(template), **values), contract),
                seed_for(contract.generation, problems[position], 0, len(calls[position])),
                strategy.critique_max_new_tokens if role == "critique" else None,
            )
            if fits(request):
                requests[position] = request
        going[:] = requests
        if going:
            for finished in generate(list(requests.values())):
                yield {
                    going[index]: Call(completion, call_index=len(calls[going[index]]), role=role)
                    for index, completion in finished
                }

    for rounds_left in reversed(range(strategy.rounds or 0)):
        for critiques in step(strategy.critique_template, "critique"):
            for position, critique in critiques.items():
                calls[position].append(critique)
        for revisions in step(strategy.revise_template, "revision"):
            for position, made in revisions.items():
                revision = scored(position, made)
                is_kept = _keeps(strategy.keep, revision, drafts[position], reply_of)
                calls[position].append(replace(revision, kept=is_kept))
                if is_kept:
                    drafts[position] = revision
            if not rounds_left:
                yield {position: Attempt(calls.pop(position), "rounds_done") for position in revisions}
    yield {position: Attempt(made, "context_full") for position, made in calls.items()}


def _keeps(rule: str | None, revision: Call, draft: Call, reply_of: Callable[[str], str]) -> bool:
    if rule == "if_boxed":
        reply = reply_of(revision.completion.text)
        return any(box.is_usable(reply) for box in find_boxes(reply))
    return rule == "always" or (
        revision.score is not None and (draft.score is None or revision.score >= draft.score)
    )
