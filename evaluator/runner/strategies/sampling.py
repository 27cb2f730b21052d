"""Asking for each problem's samples."""

from collections.abc import Callable, Iterator, Mapping

from evaluator.contract.schema import Generation
from evaluator.engines.interface import Completion, Generate, Prompt, Request
from evaluator.runner.strategies.calls import Attempt, Attempts, Call, Question, seed_for


def draw_samples(
    problems: Mapping[int, Question],
    prompt_for: Callable[[str], Prompt],
    generation: Generation,
    generate: Generate,
) -> Iterator[Attempts]:
    """Yields problems as their last samples end. A problem's requests are adjacent, to share its prompt."""
    samples, positions = generation.samples, list(problems)
    requests = [
        Request(prompt, seed_for(generation, problem, sample, 0))
        for problem, prompt in ((problem, prompt_for(problem.text)) for problem in problems.values())
        for sample in range(samples)
    ]
    outputs: dict[int, dict[int, Completion]] = {}
    for finished in generate(requests):
        done: Attempts = {}
        for index, output in finished:
            position = positions[index // samples]
            outputs.setdefault(position, {})[index % samples] = output
            if len(outputs[position]) == samples:
                drawn = outputs.pop(position)
                done[position] = Attempt([Call(drawn[sample], sample) for sample in range(samples)])
        if done:
            yield done
