"""The keys of a contract. Hashes leave out keys at their default, so only a scoring default may ever change."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    field_validator,
    model_validator,
)

from evaluator.contract.templates import fill, require_placeholders
from evaluator.scoring.rules import Scoring
from evaluator.scoring.selection import METHODS, SELF_REFINE, Method
from evaluator.util.lost_backslashes import swallowed_command
from evaluator.util.section import Section

FORMAT_VERSION = 1
MEAN_LOGPROB = "mean_logprob"
REWARD_MODEL = "reward_model"
IMPORTED = "imported"
SCORER_KEYS = ("scorer", "scorer_revision", "reward_model", "reward_model_revision")
SOURCES = ("benchmark", "split", "file")  # These keys of [data] replace each other.

# These are arguments of transformers' apply_chat_template.
_NOT_FOR_TEMPLATES = frozenset(
    {
        *(
            "conversation",
            "messages",
            "chat_template",
            "add_generation_prompt",
            "continue_final_message",
            "tokenize",
        ),
        *(
            "padding",
            "truncation",
            "max_length",
            "return_tensors",
            "return_dict",
            "return_assistant_tokens_mask",
        ),
        *("tokenizer_kwargs", "strftime_now"),
    }
)

Dtype = Literal["float32", "bfloat16", "float16"]
EngineName = Literal["vllm", "transformers", "openai"]


def _intact(text: str) -> str:
    if command := swallowed_command(text):
        raise ValueError(
            f"the backslash of {command} was read as an escape. Put the text in single quotes: '''...'''"
        )
    return text


def _folder_safe(name: str) -> str:
    if not re.fullmatch(r"\w[\w.+-]{0,99}", name) or len(name.encode()) > 200:
        raise ValueError("it names the run's folder, so use 1 to 100 letters, digits, _, -, + or .")
    return name


def _readable_version(version: int) -> int:
    if version != FORMAT_VERSION:
        raise ValueError(f"this release reads format {FORMAT_VERSION}, not {version}. Fix it, or upgrade")
    return version


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str | int) else value


Text = Annotated[str, Field(min_length=1), AfterValidator(_intact)]
FieldName = Annotated[Text, BeforeValidator(lambda name: str(name) if type(name) is int else name)]
Name = Annotated[str, AfterValidator(_folder_safe)]
FormatVersion = Annotated[int, AfterValidator(_readable_version)]


def _with_defaults(values: Any, switch: str, defaults: Mapping[Any, Mapping[str, object]]) -> Any:
    """Fills in the defaults of keys that apply under one setting only. Elsewhere they stay None."""
    if not isinstance(values, dict):
        return values
    return {**next((keys for on, keys in defaults.items() if values.get(switch) == on), {}), **values}


class Model(Section):
    id: Text
    revision: str | None = None
    dtype: Dtype | None = None  # Only a served model does without.
    adapter: Text | None = None
    adapter_revision: str | None = None
    weights: Text | None = None  # a .pth file, in place of the weights of `id`
    weights_revision: str | None = None

    @model_validator(mode="after")
    def _pins_have_their_files(self) -> Self:
        for key in ("adapter", "weights"):
            if getattr(self, f"{key}_revision") and not getattr(self, key):
                raise ValueError(f"model.{key}_revision pins model.{key}, which is not set. Remove it")
        return self


class FileLayout(Section):
    """How to read a file of problems."""

    problem_field: FieldName | Annotated[list[FieldName], Field(min_length=1)] | None = None
    answer_field: FieldName | None = None
    solution_field: FieldName | None = None
    id_field: FieldName | None = None
    subject_field: FieldName | None = None
    level_field: FieldName | None = None
    rows_field: FieldName | None = None
    answer_list: Literal["all", "any"] | None = None
    choice_answer: Literal["index_from_0", "index_from_1", "value"] | None = None
    bad_rows: Literal["refuse", "drop", "keep"] | None = None


class Data(FileLayout):
    benchmark: Text | None = None
    split: Text | None = None
    file: Text | None = None
    subset: Annotated[int, Field(ge=1)] | None = None
    subjects: Annotated[list[Text], Field(min_length=1), BeforeValidator(_as_list)] | None = None
    levels: Annotated[list[int], Field(min_length=1), BeforeValidator(_as_list)] | None = None
    order: Literal["row_id_ascending", "shuffled"] = "row_id_ascending"

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(getattr(self, source) is not None for source in SOURCES) != 1:
            raise ValueError("set exactly one of data.split and data.file, or data.benchmark")
        if not self.file and (unused := sorted(self.model_fields_set & set(FileLayout.model_fields))):
            raise ValueError(
                f"data.{unused[0]} is for data.file, and a split is read by its recipe. Remove it"
            )
        return self


class Prompt(Section):
    template: Text
    chat_template: bool = False
    system: Text | None = None
    chat_template_kwargs: dict[str, JsonValue] = {}
    prefill: Text | None = None
    shots: Annotated[int, Field(ge=0, le=1000)] = 0
    shots_from: Text | None = None
    shot_template: Text | None = None

    @field_validator("template")
    @classmethod
    def _has_problem(cls, template: str) -> str:
        return require_placeholders(template, "problem")

    @field_validator("shot_template")
    @classmethod
    def _has_problem_and_answer(cls, template: str) -> str:
        return require_placeholders(template, "problem", "solution" if "{solution}" in template else "answer")

    @model_validator(mode="after")
    def _chat_keys_have_a_chat(self) -> Self:
        for key in ("system", "chat_template_kwargs"):
            if getattr(self, key) and not self.chat_template:
                raise ValueError(
                    f"prompt.{key} is for a chat. Set prompt.chat_template to true, or remove it"
                )
        if taken := sorted(_NOT_FOR_TEMPLATES.intersection(self.chat_template_kwargs)):
            raise ValueError(
                f"prompt.chat_template_kwargs.{taken[0]} is no variable of a template. Remove it"
            )
        return self

    @model_validator(mode="after")
    def _shots_are_described(self) -> Self:
        for key in ("shots_from", "shot_template"):
            if self.shots and getattr(self, key) is None:
                raise ValueError(f"prompt.shots needs prompt.{key}. Add it")
        if self.shots and "{examples}" not in self.template:
            raise ValueError(
                "prompt.shots is set, but prompt.template has no {examples}. Put that where they go"
            )
        return self

    def messages(self, text: str) -> list[dict[str, str]]:
        system = [{"role": "system", "content": self.system}] if self.system else []
        return [*system, {"role": "user", "content": text}]

    def render(self, problem: str, examples: str = "") -> str:
        if self.shot_template is None:
            return fill(self.template, problem=problem.strip())
        return fill(self.template, problem=problem.strip(), examples=examples)


_OF_EVERY_REQUEST = frozenset(
    {"model", "prompt", "messages", "stream", "n", "max_tokens", "max_completion_tokens"}
)


class Generation(Section):
    engine: EngineName = "vllm"
    do_sample: bool = False
    # vLLM would raise a lower temperature to 0.01, and takes none above 2.
    temperature: Annotated[float, Field(ge=0.01, le=2)] | None = None
    top_p: Annotated[float, Field(gt=0, le=1)] | None = None
    top_k: Annotated[int, Field(ge=0, lt=2**31)] | None = None
    min_p: float = Field(default=0.0, ge=0, le=1)
    presence_penalty: float = Field(default=0.0, ge=-2, le=2)
    frequency_penalty: float = Field(default=0.0, ge=-2, le=2)
    repetition_penalty: float = Field(default=1.0, gt=0, allow_inf_nan=False)
    samples: int = Field(default=1, ge=1, le=4096)
    seed: int = Field(default=42, ge=0, lt=2**32)
    max_new_tokens: int = Field(ge=1)
    thinking_budget: Annotated[int, Field(ge=1)] | None = None
    batch_size: int = Field(ge=1)
    batching: Literal["fixed", "continuous"] = "fixed"
    stop: list[Text] = []
    stop_after: Annotated[list[Literal["box", "loop"]], AfterValidator(lambda rules: sorted(set(rules)))] = []
    logprobs: bool = False
    batch_invariant: bool = False
    # For a server: keys to add to each request, and keys to leave out of it.
    request: dict[str, JsonValue] = {}
    omit: Annotated[list[Text], BeforeValidator(_as_list)] = []

    @model_validator(mode="before")
    @classmethod
    def _sampling_defaults(cls, values: Any) -> Any:
        values = _with_defaults(values, "engine", {"openai": {"batch_size": 16}})
        return _with_defaults(values, "do_sample", {True: {"temperature": 1.0, "top_p": 1.0, "top_k": 0}})

    @model_validator(mode="after")
    def _settings_agree(self) -> Self:
        if self.batching == "continuous" and self.engine == "transformers":
            raise ValueError('only vLLM batches continuously. Set generation.batching to "fixed"')
        for key in ("thinking_budget", "stop_after"):
            if self.engine == "openai" and getattr(self, key):
                raise ValueError(
                    f"generation.{key} needs a local engine, as a server cannot be stopped so. Remove it"
                    + (", or pass --set 'generation.stop_after=[]'" if key == "stop_after" else "")
                )
        if self.batch_invariant and self.engine != "vllm":
            raise ValueError("generation.batch_invariant is a mode of a local vLLM. Remove it")
        for key in ("request", "omit"):
            if getattr(self, key) and self.engine != "openai":
                raise ValueError(
                    f"generation.{key} is for a server. Set generation.engine to openai, or remove it"
                )
            if taken := sorted(_OF_EVERY_REQUEST.intersection(getattr(self, key))):
                raise ValueError(
                    f"generation.{key} has {taken[0]}, which the contract's other keys decide. Remove it"
                )
        if (self.thinking_budget or 0) >= self.max_new_tokens:
            raise ValueError(
                "generation.thinking_budget leaves no room for a reply within max_new_tokens. Lower it"
            )
        if not self.do_sample:
            remedy = "Remove it, or set generation.do_sample to true"
            for key in ("temperature", "top_p", "top_k", "min_p"):
                if getattr(self, key) != Generation.model_fields[key].default:
                    raise ValueError(f"generation.{key} has no effect on greedy decoding. {remedy}")
            if self.samples > 1:
                raise ValueError(
                    f"generation.samples is {self.samples}, but greedy ones are all alike. {remedy}"
                )
        return self

    @property
    def penalties(self) -> dict[str, float]:
        """Returns those that are on."""
        names = ("presence_penalty", "frequency_penalty", "repetition_penalty")
        return self.model_dump(include=set(names), exclude_defaults=True)


_STRATEGY_KEYS: dict[str, dict[str, object]] = {
    **{
        name: dict.fromkeys(SCORER_KEYS) | {"scorer": MEAN_LOGPROB if method.needs_scorer else None}
        for name, method in METHODS.items()
        if method.needs_samples
    },
    SELF_REFINE.name: {
        "rounds": 1,
        "keep": None,
        "scorer": None,
        "scorer_revision": None,
        "critique_template": None,
        "revise_template": None,
        "critique_max_new_tokens": None,
    },
}


class Strategy(Section):
    kind: Literal["single", "majority_vote", "weighted_vote", "best_of_n", "self_refine"] = "single"
    scorer: Text | None = None
    scorer_revision: str | None = None
    reward_model: Text | None = None
    reward_model_revision: str | None = None
    rounds: Annotated[int, Field(ge=1, le=100)] | None = None
    keep: Literal["always", "if_boxed", "if_likelier"] | None = None
    critique_template: Text | None = None
    revise_template: Text | None = None
    critique_max_new_tokens: Annotated[int, Field(ge=1)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _defaults_of_the_kind(cls, values: Any) -> Any:
        if isinstance(values, dict) and values.get("reward_model"):
            values = {"scorer": REWARD_MODEL, **values}
        if isinstance(values, dict) and values.get("kind") == SELF_REFINE.name and not values.get("scorer"):
            values = {"keep": "if_boxed", **values}
        return _with_defaults(values, "kind", _STRATEGY_KEYS)

    @model_validator(mode="after")
    def _keys_fit_the_kind(self) -> Self:
        for key in Strategy.model_fields:
            kinds = [kind for kind, keys in _STRATEGY_KEYS.items() if key in keys]
            if kinds and self.kind not in kinds and getattr(self, key) is not None:
                raise ValueError(f"strategy.{key} is for {' or '.join(kinds)}, not {self.kind}. Remove it")
        if self.method.refines and self.scorer and (self.keep or self.scorer == REWARD_MODEL):
            raise ValueError(
                "strategy.keep and strategy.scorer both choose the draft. Remove one"
                if self.keep
                else "self_refine cannot wait for a reward model. Give mean_logprob or FILE.py:FUNCTION"
            )
        if self.scorer == REWARD_MODEL and not self.reward_model:
            raise ValueError("strategy.reward_model is missing. Give a hub id or a folder")
        if self.scorer != REWARD_MODEL and (self.reward_model or self.reward_model_revision):
            raise ValueError(
                f"strategy.reward_model is not used, as strategy.scorer is {self.scorer}. Remove one"
            )
        if self.method.refines:
            for key, needed in (("critique_template", "draft"), ("revise_template", "critique")):
                if getattr(self, key) is None:
                    raise ValueError(f"self_refine needs strategy.{key}. Add it")
                require_placeholders(getattr(self, key), "problem", needed, subject=f"strategy.{key}")
            if "{critique}" in str(self.critique_template):
                raise ValueError("strategy.critique_template comes before any {critique}. Remove that")
        return self

    @property
    def method(self) -> Method:
        return METHODS[self.kind]

    @property
    def scores_by_logprob(self) -> bool:
        return self.scorer == MEAN_LOGPROB or self.keep == "if_likelier"

    @property
    def has_python_scorer(self) -> bool:
        return self.scorer not in (None, MEAN_LOGPROB, REWARD_MODEL, IMPORTED)

    @property
    def scoring_model(self) -> Model | None:
        return Model(id=self.reward_model, revision=self.reward_model_revision) if self.reward_model else None


class ScoringContract(Section):
    """The part of a contract that a run needs when its outputs were generated elsewhere."""

    format_version: FormatVersion
    name: Name
    strategy: Strategy = Strategy()
    scoring: Scoring = Scoring()


class Contract(ScoringContract):
    model: Model
    data: Data
    prompt: Prompt
    generation: Generation

    @model_validator(mode="after")
    def _strategy_fits_generation(self) -> Self:
        method = self.strategy.method
        generation = self.generation
        if self.is_served and self.model.adapter:
            raise ValueError(
                "model.adapter needs a local engine. Serve the adapter, and give its name as model.id"
            )
        if self.is_served and self.model.weights:
            raise ValueError(
                "model.weights needs a local engine, as a server has weights of its own. Remove one"
            )
        if not self.is_served and self.model.dtype is None:
            raise ValueError("model.dtype is missing. Add it")
        if method.needs_samples and generation.samples == 1:
            raise ValueError(
                f"strategy.kind is {method.name}, but generation.samples is 1, which leaves no choice. Raise it"
            )
        if self.strategy.scorer == IMPORTED:
            raise ValueError(
                "strategy.scorer is imported, which is for `score --score-field`. Choose another"
            )
        if method.refines and generation.samples > 1:
            raise ValueError("self_refine works on one draft. Set generation.samples to 1")
        return self

    @property
    def is_served(self) -> bool:
        return self.generation.engine == "openai"

    @property
    def has_fixed_batches(self) -> bool:
        return self.generation.batching == "fixed" and not self.is_served

    @property
    def calls_per_problem(self) -> int:
        """Returns the most model calls for a problem: its samples, and a critique and a revision each round."""
        return self.generation.samples + 2 * (self.strategy.rounds or 0)

    def is_independent_of_batches(self, device: str | None) -> bool:
        """Returns whether an output is the same in any batch, as a greedy one in float32 is.

        That holds only on a CPU: from Ampere on, a card runs float32 attention in TF32.
        """
        return self.model.dtype == "float32" and not self.generation.do_sample and device == "cpu"

    @property
    def asks_for_logprobs(self) -> bool:
        return self.generation.logprobs or self.strategy.scores_by_logprob

    @property
    def needs_logprobs(self) -> bool:
        """Whether the engine must give log-probabilities."""
        # A local engine also gives them for several samples, so that a rescore can select by any method.
        return self.asks_for_logprobs or (self.generation.samples > 1 and not self.is_served)
