"""Asking for each problem's samples."""

from collections.abc import Iterator, Mapping

from evaluator.contract.schema import Generation
from evaluator.engines.protocol import Generate, Output
from evaluator.runner.strategies.calls import Attempt, Attempts, Call, Question, request_for


def draw_samples(
    questions: Mapping[int, Question], generation: Generation, generate: Generate
) -> Iterator[Attempts]:
    """Yields problems as their last samples end. A problem's requests are adjacent, to share its prompt."""
    samples, seed = generation.samples, generation.seed if generation.do_sample else None
    positions = list(questions)
    requests = [
        request_for(question, question.prompt, seed, sample, 0)
        for question in questions.values()
        for sample in range(samples)
    ]
    outputs: dict[int, dict[int, Output]] = {}
    for finished in generate(requests):
        done: Attempts = {}
        for index, output in finished:
            position = positions[index // samples]
            outputs.setdefault(position, {})[index % samples] = output
            if len(outputs[position]) == samples:
                prompt, drawn = questions[position].prompt, outputs.pop(position)
                done[position] = Attempt([Call(prompt, drawn[sample], sample) for sample in range(samples)])
        if done:
            yield done
