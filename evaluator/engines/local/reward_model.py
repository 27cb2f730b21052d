"""A sequence-classification model that scores outputs: its checks, its inputs and its engine."""

import logging
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from math import isfinite
from pathlib import Path

from jinja2 import TemplateError

from evaluator.contract.model_pin import about_the_reward_model, read_config
from evaluator.contract.schema import FORMAT_VERSION, Contract, Model, ScoringContract
from evaluator.engines.interface import Exchange, OutputTooLong, Rewards
from evaluator.engines.local.backend import Decoding, EngineSettings, Finished, GenerateTokens, TokenRequest
from evaluator.engines.local.host import Host
from evaluator.engines.local.model.facts import ModelFacts
from evaluator.engines.local.model.files import fetch_description
from evaluator.engines.local.model.prompts import Prompts
from evaluator.engines.local.model.tokenizer import Tokenizer, shared_tokenizer
from evaluator.engines.local.model.weights import Weights
from evaluator.engines.local.preparing import engine_settings
from evaluator.engines.local.sizing.machine import Machine
from evaluator.engines.local.sizing.memory import require_memory
from evaluator.errors import EngineError, InputError, first_line

_LARGEST_BATCH = 16
_TOKENS_A_BATCH = 1 << 15

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LocalRewardModel:
    model: Model
    engine: str
    host: Host
    machine: Machine
    tokenizer: Tokenizer
    facts: ModelFacts
    weights: Weights
    padding_token: int | None

    @classmethod
    def prepare(cls, contract: ScoringContract, host: Host) -> "LocalRewardModel":
        """Checks and sizes a reward model. It takes a local run's engine and dtype, which other runs lack."""
        model = contract.strategy.scoring_model
        assert model is not None
        local = contract if isinstance(contract, Contract) and not contract.is_served else None
        has_vllm = host.request.uses_ray or find_spec("vllm")
        engine = local.generation.engine if local else "vllm" if has_vllm else "transformers"
        host.require_installed(engine, has_adapter=False)
        machine = host.machine()
        own = "float32" if machine.device == "cpu" or "bfloat16" in machine.lacking_dtypes else "bfloat16"
        model = model.model_copy(update={"dtype": local.model.dtype if local else own})
        with about_the_reward_model():
            folder = fetch_description(model)
            config = read_config(model)
            kinds = config.get("architectures") or []
            labels = len(config.get("id2label") or range(2))
            if not any(kind.endswith("ForSequenceClassification") for kind in kinds) or labels != 1:
                raise InputError(
                    f"model.id: {model.id} is no sequence-classification model with one label. "
                    "Give one that is, such as Skywork/Skywork-Reward-V2-Qwen3-0.6B."
                )
            described = shared_tokenizer(folder), host.facts(folder), host.weights(model)
        ready = cls(model, engine, host, machine, *described, config.get("pad_token_id"))
        trials = [ready._encoded(Exchange("a trial", *texts)) for texts in ("xy", "zy", "xz")]
        if trials[0] in trials[1:]:
            raise InputError(
                f"strategy.reward_model: the chat template of {model.id} drops the problem or the output. "
                "Give a model whose template takes plain text."
            )
        ready._settings([len(trials[0])])
        return ready

    def score(
        self, exchanges: Iterable[Exchange], log_file: Path, on_tokens: Callable[[int], None], /
    ) -> Rewards:
        requests = [TokenRequest(self._encoded(each)) for each in exchanges]
        lengths = [len(request.token_ids) for request in requests]
        settings = self._settings(lengths)
        scores = [0.0] * len(requests)
        log.info(
            "%s scores the outputs: %s on %s, in %s",
            self.model.id,
            self.engine,
            settings.device,
            settings.dtype,
        )
        effective = self.host.use(settings, Decoding(1, ()), log_file)
        size = settings.tuning.max_num_seqs

        def score_batch(start: int, channel: GenerateTokens) -> Iterator[Finished]:
            for step in channel(requests[start : start + size]):
                yield [] if isinstance(step, int) else [(start + index, output) for index, output in step]

        for finished, _ in self.host.schedule(range(0, len(requests), size), score_batch):
            for index, output in finished:
                if output.score is None or not isfinite(output.score):
                    raise EngineError(
                        f"{self.model.id} gave the score {output.score} in {settings.dtype}. Check it."
                    )
                scores[index] = output.score
                on_tokens(lengths[index])
        environment = self.machine.environment_for(self.engine, has_adapter=False)
        return Rewards(scores, lengths, {"environment": environment, "engine_settings": effective})

    def _encoded(self, exchange: Exchange) -> Sequence[int]:
        try:
            text = self.tokenizer.exchange(exchange.problem, exchange.output)
        except (TemplateError, TypeError, ValueError) as error:
            raise InputError(
                f"strategy.reward_model: {self.model.id} has no chat template that works ({first_line(error)}). "
                "Give a model that has one."
            ) from error
        [ids] = self.tokenizer.encode([text], special_tokens=False)
        while (
            len(ids) > 1 and ids[-1] == self.padding_token
        ):  # It was trained on the last token that is no padding.
            ids.pop()
        if (context := self.facts.context_length) and len(ids) > context:
            raise OutputTooLong(
                f"{exchange.name} has {len(ids):,} tokens with its problem, and {self.model.id} takes {context:,}. "
                "Give a strategy.reward_model with a longer context, or another strategy.scorer."
            )
        return array("i", ids)

    def _settings(self, lengths: list[int]) -> EngineSettings:
        """Sizes the engine as for a run that writes one token after each input."""
        batch = max(1, min(_LARGEST_BATCH, _TOKENS_A_BATCH // max(lengths)))
        contract = Contract.model_validate(
            {
                "format_version": FORMAT_VERSION,
                "name": "reward_model",
                "model": self.model,
                "data": {"file": "outputs"},
                "prompt": {"template": "{problem}"},
                "generation": {
                    "engine": self.engine,
                    "max_new_tokens": 1,
                    "batch_size": batch,
                    "logprobs": True,
                },
            }
        )
        prompts = Prompts(self.tokenizer, self.facts, lengths, [length + 1 for length in lengths], 0, {})
        settings = engine_settings(
            contract, prompts, self.weights, self.machine, self.host.request.gpu_memory
        )
        require_memory(settings, settings.tuning.kv_cache_bytes)
        return replace(
            settings,
            classifies=True,
            architecture=f"{self.model.id}@{self.model.revision}",
            tuning=replace(settings.tuning, shares_prefixes=False, schedules_ahead=False),
        )
