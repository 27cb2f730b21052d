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
    stored: Attempts,
    continues: bool,
) -> Iterator[Attempts]:
    """Yields problems as their last samples end. A problem's requests are adjacent, to share its prompt.

    A `stored` sample is kept as it is or, if it was cut off and the run `continues`, taken up where it ended.
    """
    outputs: dict[int, dict[int, Completion]] = {position: {} for position in problems}
    requests: dict[tuple[int, int], Request] = {}
    for position, problem in problems.items():
        prompt = prompt_for(problem.text)
        calls = stored[position].calls if position in stored else ()
        starts = {call.sample: call.completion for call in calls}
        for sample in range(generation.samples):
            if (start := starts.get(sample)) and not (continues and start.finish_reason == "length"):
                outputs[position][sample] = start
            else:
                seed = seed_for(generation, problem, sample, 0, start)
                requests[position, sample] = Request(prompt, seed, start=start)
    order = list(requests)
    for finished in generate(list(requests.values())):
        done: Attempts = {}
        for index, output in finished:
            position, sample = order[index]
            outputs[position][sample] = output
            if len(outputs[position]) == generation.samples:
                drawn = outputs.pop(position)
                done[position] = Attempt([Call(drawn[sample], sample) for sample in sorted(drawn)])
        if done:
            yield done
