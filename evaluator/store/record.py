"""A run's record, which is its run.json. docs/results.md describes each key."""

import json
import secrets
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, field_validator

from evaluator.scoring.selection import METHODS, SINGLE, Method
from evaluator.store.schema import FORMAT_VERSION, SCHEMA
from evaluator.util.differences import differences


class Stage(BaseModel):
    """A smaller run that an extended one grew from, as far as a replay needs it."""

    model_config = ConfigDict(extra="allow", strict=True, frozen=True)

    run_id: str
    generation: dict[str, Any]  # the keys that `extend` may change
    environment: dict[str, Any]
    tuning: dict[str, Any]
    row_ids: list[str]


class Raced(BaseModel):
    """The race that made a run."""

    model_config = ConfigDict(extra="allow", strict=True, frozen=True)

    looks: list[int]  # The last is the number of problems that were planned.
    contestants: int
    stopped_at: int
    baseline: str  # its run's id
    data_hashes: list[str]  # of all the planned problems: shuffled, as they were raced, and then ascending


class OutputFacts(BaseModel):
    """What is true of a run's outputs, and stays true when they are scored again."""

    # A later release may have added keys.
    model_config = ConfigDict(extra="allow", strict=True, frozen=True)

    model_id: str | None
    model_revision: str | None
    split: str | None
    generation_hash: str | None
    data_hash: str
    checkpoint_step: int | None = None
    strategy: str = SINGLE.name
    split_role: str | None = None
    source_problems: int | None = None  # before data.subset, data.subjects and data.levels
    eligible_problems: int | None = None  # before data.subset alone
    sealed_sets: list[dict[str, Any]] = []
    dropped_rows: list[dict[str, str]] = []
    examples: dict[str, Any] = {}
    source_file: dict[str, str] | None = None
    source_is_unfinished: bool = False  # as that file says itself
    encoding: str | None = None  # of the text file that its problems or outputs were read from
    device: str | None = None
    determinism: str | None = None
    environment: dict[str, Any] = {}
    tuning: dict[str, Any] = {}
    engine_settings: dict[str, Any] = {}
    end_token_ids: list[int] = []
    opens_thought: bool | None = None
    prefill: str | None = None
    served_model: str | None = None  # what a server's replies call the model
    keys_not_applied: list[str] = []  # of the contract, by a server
    paths: dict[str, str] = {}  # The contract has them relative to the run, which may be moved.
    sweep: dict[str, Any] | None = None
    scorer_engine: dict[str, Any] | None = None  # where and how a reward model ran
    extended_from: str | None = None
    kept_tokens: int = 0  # the output tokens that came from that run, and took none of this one's time
    may_differ_from_cold_run: bool = False
    stages: list[Stage] = []  # oldest first, and only if it may differ
    raced: Raced | None = None

    @field_validator("environment")
    @classmethod
    def _has_our_version(cls, environment: dict[str, Any]) -> dict[str, Any]:
        """Puts our version into an environment that lacks it."""
        # Only 0.1.0 left its version out.
        if "versions" not in environment:
            return environment
        return environment | {"versions": {"evaluator": "0.1.0"} | environment["versions"]}


class RunRecord(OutputFacts):
    format_version: int
    status: str
    created_at: str
    run_id: str
    contract: str
    origin: str
    problems: int
    scoring_hash: str
    scoring_version: int
    timings: dict[str, float]
    outputs_digest: str | None
    answers_sha256: str | None = None
    finished_at: str | None = None
    source_run_id: str | None = None
    original_run_id: str | None = None
    verdicts: dict[str, str] | None = None  # the stored file of corrections, and their hash
    ends_verdicts: bool = False  # It was rescored with an empty file of corrections.
    unseal_reason: str | None = None
    after_runs: list[str] = []
    versions: dict[str, str] = {}
    host: str | None = None
    git_commit: str | None = None
    replicas: int = 1

    @classmethod
    def begin(cls, contract: str, **facts: Any) -> Self:
        """Returns the record of a run that starts now. A key that is also a column is null unless given."""
        now = datetime.now(UTC)
        return cls.model_validate(
            {
                **dict.fromkeys(name for name in SCHEMA.names if name in cls.model_fields),
                "format_version": FORMAT_VERSION,
                "status": "running",
                "created_at": now.isoformat(timespec="microseconds"),
                "run_id": f"{contract}-{now:%Y%m%dT%H%M%SZ}-{secrets.token_hex(3)}",
                "contract": contract,
                "timings": {},
                "outputs_digest": None,
                "raced": None,
                **facts,
            }
        )

    def rescored(self, contract: str, **changes: Any) -> Self:
        """Returns the record of a new run that has this one's outputs."""
        facts = self.model_dump(
            include={*OutputFacts.model_fields, "problems", "timings"}, exclude_unset=True
        )
        if contract != self.contract:
            facts.pop("sweep", None)
        facts |= {"origin": "rescored", "source_run_id": self.run_id, "original_run_id": self.first_run_id}
        return self.begin(contract, **facts | changes)

    @property
    def method(self) -> Method:
        return METHODS[self.strategy]

    @property
    def hashes(self) -> dict[str, str | None]:
        return self.pick("generation_hash", "data_hash", "scoring_hash")

    @property
    def verdicts_sha256(self) -> str | None:
        return self.verdicts["sha256"] if self.verdicts else None

    @property
    def axis_columns(self) -> dict[str, str]:
        """The variant of each axis of its sweep, as `sweep.AXIS`. Of the axes, 0.3.0 stored only the seed."""
        sweep = self.sweep or {}
        axes = sweep.get("axes") or {"seed": sweep.get("seed")}
        return {f"sweep.{axis}": variant for axis, variant in axes.items() if variant}

    @property
    def planned_hashes(self) -> dict[str, str | None]:
        return self.hashes | ({"data_hash": self.raced.data_hashes[0]} if self.raced else {})

    @property
    def is_stopped(self) -> bool:
        """Whether a race stopped the run before its last problem."""
        return self.raced is not None and self.raced.stopped_at < self.raced.looks[-1]

    @property
    def first_run_id(self) -> str:
        """The id of the run that first had these outputs."""
        return self.original_run_id or self.run_id

    def pick(self, *keys: str) -> dict[str, Any]:
        return {key: getattr(self, key) for key in keys}

    def columns(self) -> dict[str, Any]:
        """Returns the keys that every row repeats."""
        shared = self.pick(*(name for name in SCHEMA.names if name in RunRecord.model_fields))
        return shared | {"created_at": datetime.fromisoformat(self.created_at)}

    def engine_changes(self, effective: Mapping[str, Any]) -> dict[str, list[Any]]:
        """Returns the engine's settings that differ now, of those for which this run recorded a value."""
        recorded = {key: value for key, value in self.engine_settings.items() if value is not None}
        return differences(recorded, {key: effective.get(key) for key in recorded})

    def to_json(self) -> str:
        """Returns the text of run.json."""
        # A key that was never set is left out, so an imported run says nothing of an engine.
        return json.dumps(self.model_dump(exclude_unset=True), indent=2) + "\n"
