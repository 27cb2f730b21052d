"""Self-refinement: draft, critique and revise, each step for a whole batch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from evaluator.contract.schema import Generation, Strategy
from evaluator.contract.templates import fill
from evaluator.engines.completion import CompletionReader
from evaluator.engines.protocol import Generate
from evaluator.runner.strategies.calls import (
    Attempt,
    Attempts,
    Call,
    EncodedPrompt,
    Question,
    mean_logprob,
    request_for,
)
from evaluator.scoring.boxes import find_boxes


@dataclass(frozen=True)
class Refiner:
    strategy: Strategy
    generation: Generation
    encode: Callable[[list[str]], list[EncodedPrompt]]
    reader: CompletionReader
    context_length: int

    def refine(self, questions: Mapping[int, Question], first: Attempts, generate: Generate) -> Attempts:
        drafts = {position: replace(attempt.calls[0], kept=True) for position, attempt in first.items()}
        calls = {position: [draft] for position, draft in drafts.items()}
        going = sorted(questions)

        def step(template: str | None, role: Literal["critique", "revision"]) -> dict[int, Call]:
            texts = []
            for position in going:
                values = {"critique": self._text(calls[position][-1])} if role == "revision" else {}
                values |= {"problem": questions[position].text, "draft": self._text(drafts[position])}
                texts.append(fill(str(template), **values))
            asked = [
                (position, prompt)
                for position, prompt in zip(going, self.encode(texts), strict=True)
                if len(prompt.token_ids) + self.generation.max_new_tokens <= self.context_length
            ]
            going[:] = [position for position, _ in asked]
            seed = self.generation.seed if self.generation.do_sample else None
            requests = [request_for(questions[p], prompt, seed, 0, len(calls[p])) for p, prompt in asked]
            outputs = dict(each for finished in generate(requests) for each in finished) if asked else {}
            return {
                position: Call(prompt, outputs[index], call_index=len(calls[position]), role=role)
                for index, (position, prompt) in enumerate(asked)
            }

        for _ in range(self.strategy.rounds or 0):
            for position, critique in step(self.strategy.critique_template, "critique").items():
                calls[position].append(critique)
            for position, revision in step(self.strategy.revise_template, "revision").items():
                is_kept = self._keeps(revision, drafts[position])
                calls[position].append(replace(revision, kept=is_kept))
                if is_kept:
                    drafts[position] = revision
        return {
            position: Attempt(made, "rounds_done" if position in going else "context_full")
            for position, made in calls.items()
        }

    def _keeps(self, revision: Call, draft: Call) -> bool:
        if self.strategy.keep == "if_boxed":
            text = self._text(revision)
            return any(box.is_usable(text) for box in find_boxes(text))
        if self.strategy.keep == "if_likelier":
            new, old = (
                mean_logprob(c.output, self.reader.read(c.output.token_ids)) for c in (revision, draft)
            )
            assert new is not None and old is not None
            return new > old
        return True

    def _text(self, call: Call) -> str:
        return self.reader.read(call.output.token_ids).text.strip()
