"""The keys of a contract. Hashes leave out keys at their default, so a default may never change."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator, model_validator

from evaluator.damage import swallowed_command

FORMAT_VERSION = 1
PLACEHOLDER = "{problem}"

Dtype = Literal["float32", "bfloat16", "float16"]
EngineName = Literal["vllm", "transformers"]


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


Text = Annotated[str, Field(min_length=1), AfterValidator(_intact)]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


class Model(Table):
    id: Text
    revision: str | None = None
    dtype: Dtype


class Data(Table):
    split: Text | None = None
    file: Text | None = None
    subset: Annotated[int, Field(ge=1)] | None = None
    order: Literal["row_id_ascending"] = "row_id_ascending"

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.split is None) == (self.file is None):
            raise ValueError("set exactly one of data.split and data.file")
        return self


class Prompt(Table):
    template: Text
    chat_template: bool = False

    @field_validator("template")
    @classmethod
    def _has_placeholder(cls, template: str) -> str:
        if PLACEHOLDER not in template:
            raise ValueError(f"it has no {PLACEHOLDER}. Put that where the problem's text belongs")
        return template

    def render(self, problem: str) -> str:
        return self.template.replace(PLACEHOLDER, problem.strip())


class Generation(Table):
    engine: EngineName = "vllm"
    do_sample: bool = False
    seed: int = Field(default=42, ge=0, lt=2**32)
    max_new_tokens: int = Field(ge=1)
    batch_size: int = Field(ge=1)
    batching: Literal["fixed", "continuous"] = "fixed"
    stop: list[Text] = []

    @field_validator("do_sample")
    @classmethod
    def _greedy(cls, do_sample: bool) -> bool:
        if do_sample:
            raise ValueError("this release decodes greedily only. Set it to false")
        return do_sample

    @model_validator(mode="after")
    def _engine_can_batch(self) -> Self:
        if self.batching == "continuous" and self.engine != "vllm":
            raise ValueError('only vLLM batches continuously. Set generation.batching to "fixed"')
        return self


class Strategy(Table):
    kind: Literal["single"] = "single"


class Scoring(Table):
    fallback: Literal["last_number", "none"] = "last_number"


class Rules(Table):
    """The part of a contract that a run needs when its outputs were generated elsewhere."""

    format_version: Annotated[int, AfterValidator(_readable_version)]
    name: Annotated[str, AfterValidator(_folder_safe)]
    scoring: Scoring = Scoring()


class Contract(Rules):
    model: Model
    data: Data
    prompt: Prompt
    generation: Generation
    strategy: Strategy = Strategy()
