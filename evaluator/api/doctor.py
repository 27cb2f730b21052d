"""`evaluator doctor`: whether this machine can run a contract, proved by a short run that stores nothing."""

import logging
import platform
import shutil
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from time import perf_counter
from typing import Any

from evaluator.analysis.checks import DoctorReport, MachineCheck
from evaluator.engines.interface import Completion, Request
from evaluator.engines.local.model.prompts import Prompts
from evaluator.engines.local.preparing import make_sampler, prepare_models, require_dtype
from evaluator.engines.local.sampler import LocalSampler
from evaluator.engines.local.sizing.machine import Machine
from evaluator.engines.local.sizing.memory import GIB, claimed_bytes
from evaluator.engines.local.sizing.prerequisites import glibc_fault, require_compiler, require_driver
from evaluator.engines.local.worker.host import LocalHost
from evaluator.errors import EngineError, EvaluatorError, first_line
from evaluator.runner.plan import Plan, make_plans
from evaluator.runner.strategies.calls import Question, seed_for
from evaluator.util.files import require_writable, temporary_log
from evaluator.util.redaction import redacted
from evaluator.util.shipped import QUICKSTART
from evaluator.version import __version__

_PROBLEMS = 8
_NEW_TOKENS = 32
_STORED_BYTES_A_TOKEN = 20  # ids, offsets and text, in the parts and again in the merged file
_SPARE_BYTES = 100 << 20

log = logging.getLogger(__name__)


def examine(path: Path | None, overrides: Mapping[str, object], out: Path, host: LocalHost) -> DoctorReport:
    """Runs each check whose prerequisites passed, and returns a report with no secret in it."""
    doctor = _Doctor(path, overrides, out, host)
    checks: dict[str, MachineCheck] = {}
    for name, (check, needs) in _CHECKS.items():
        if not all(need in checks and checks[need].ok for need in needs):
            continue
        try:
            checks[name] = MachineCheck(name, True, redacted(check(doctor)))
        except EvaluatorError as error:
            checks[name] = MachineCheck(name, False, redacted(str(error)))
        except Exception as error:  # noqa: BLE001 - A broken machine is what this command is for.
            detail = f"{type(error).__name__}: {first_line(error)}. Fix that, and try again."
            checks[name] = MachineCheck(name, False, redacted(detail))
    return DoctorReport(
        ok=len(checks) == len(_CHECKS) and all(check.ok for check in checks.values()),
        checks=list(checks.values()),
        not_checked=[name for name in _CHECKS if name not in checks],
        evaluator=__version__,
        system=redacted(platform.platform()),
        **redacted(doctor.figures),
    )


class _Doctor:
    """Each check returns what it found, or raises an error that names the remedy."""

    machine: Machine
    plan: Plan
    prompts: Prompts
    sampler: LocalSampler

    def __init__(
        self, path: Path | None, overrides: Mapping[str, object], out: Path, host: LocalHost
    ) -> None:
        self._path = path
        self._overrides = overrides
        self._out = out
        self._host = host
        self._has_driver = host.request.device != "cpu" and shutil.which("nvidia-smi") is not None
        self.figures: dict[str, Any] = dict.fromkeys(
            ("environment", "tuning", "engine_settings", "start_seconds", "output_tokens_per_second")
        )

    def driver(self) -> str:
        if self._has_driver or self._host.request.device.startswith("cuda"):
            return f"NVIDIA {require_driver()}"
        return (
            "not needed on the CPU"
            if self._host.request.device == "cpu"
            else "no NVIDIA driver, so runs use the CPU"
        )

    def torch(self) -> str:
        self._host.require_installed("transformers", has_adapter=False)
        self.machine = self._host.machine()
        environment = self.figures["environment"] = self.machine.environment
        version = environment["versions"]["torch"]
        if self._has_driver and self.machine.device == "cpu":
            raise EngineError(
                f"this machine has an NVIDIA driver, but torch {version} sees no GPU. Check CUDA_VISIBLE_DEVICES, "
                "install the CUDA build with `make setup ENGINE=gpu`, or pass --device cpu."
            )
        return f"{version} on {self.machine.device}: {environment['device_name']}"

    def data(self) -> str:
        overrides = dict(self._overrides)
        machine: Machine | None = getattr(self, "machine", None)
        if self._path is None and machine is not None and machine.device != "cpu":
            # Real runs on a card are in 16 bits, which have kernels of their own.
            overrides.setdefault("model.dtype", "float16" if machine.lacking_dtypes else "bfloat16")
        self.plan = make_plans(self._path or QUICKSTART, overrides)[0]
        if self.plan.contract.is_served:
            raise EngineError(
                "doctor checks local engines. Try a server with `evaluator run --set data.subset=1`."
            )
        return f"{self.plan.contract.name}: {len(self.plan.problems):,} problems of {self.plan.split}"

    def vllm(self) -> str:
        contract = self.plan.contract
        old_glibc = glibc_fault()
        if old_glibc and contract.generation.engine == "vllm" and find_spec("vllm") is None:
            raise EngineError(old_glibc)
        self._host.require_installed(
            contract.generation.engine, has_adapter=contract.model.adapter is not None
        )
        if contract.generation.engine != "vllm":
            return f"not needed: the engine is {contract.generation.engine}"
        versions = self.machine.environment["versions"]
        kind = self.machine.kind
        self._host.require_vllm_build(self.machine)
        return f"{versions.get('vllm')}, built for {kind}" + (f", though {old_glibc}" if old_glibc else "")

    def compiler(self) -> str:
        if self.machine.kind == "cuda" and self.plan.contract.generation.engine == "vllm":
            return require_compiler()
        return "not needed without vLLM on a GPU"

    def dtype(self) -> str:
        require_dtype(self.plan.contract, self.machine)
        dtype = str(self.plan.contract.model.dtype)
        return (
            f"{dtype}, in software: this device has no instructions for it"
            if dtype in self.machine.lacking_dtypes
            else dtype
        )

    def disk(self) -> str:
        require_writable(self._out)
        needed = (
            _SPARE_BYTES
            + self.plan.calls * self.plan.contract.generation.max_new_tokens * _STORED_BYTES_A_TOKEN
        )
        folder = next(each for each in (self._out, *self._out.resolve().parents) if each.exists())
        free = shutil.disk_usage(folder).free
        found = f"{self._out} has {free / GIB:.1f} GiB free, and the run may take {needed / GIB:.1f} GiB"
        if free < needed:
            raise EngineError(f"{found}. Free some, or pass another --out.")
        return found

    def model(self) -> str:
        model = self.plan.contract.model
        log.info("Fetching and reading %s", model.id)
        [self.prompts] = prepare_models([self.plan.workload], self._host, self.machine)
        self.weights = self._host.weights(model)
        return f"{model.id} is here, and its tokenizer spells every prompt"

    def memory(self) -> str:
        self.sampler = make_sampler(self.plan.workload, self.prompts, self.weights, self.machine, self._host)
        memory = self.sampler.settings.memory
        tuning = self.sampler.settings.tuning
        self.figures["tuning"] = vars(tuning)
        needed = claimed_bytes(self.sampler.settings)
        return f"the run needs about {needed / GIB:.1f} GiB, and {memory.free / GIB:.1f} GiB are free"

    def generate(self) -> str:
        log.info("Starting the engine")
        self._outputs = self._short_run(self._host)
        tokens = sum(output.output_tokens or 0 for output in self._outputs)
        return f"{len(self._outputs)} outputs, of {tokens} tokens in all"

    def repeat(self) -> str:
        log.info("Starting it again, in a new worker")
        self._host.close()
        with closing(LocalHost(self._host.request)) as host:
            again = self._short_run(host)
        if differing := sum(
            (old.text, old.output_tokens) != (new.text, new.output_tokens)
            for old, new in zip(self._outputs, again, strict=True)
        ):
            found = f"{differing} of {len(again)} outputs differed in a new worker"
            if self.sampler.conditions.determinism == "none":
                return f"{found}, and this contract promises no repeat"
            raise EngineError(
                f"{found}, so runs will not repeat on this machine. Try --set model.dtype=float32 or "
                "--set generation.engine=transformers, and report this with `evaluator doctor --json`."
            )
        return "a new worker gave the same tokens"

    def speed(self) -> str:
        return (
            f"{self.figures['output_tokens_per_second']:,.0f} tokens a second for this small batch, "
            f"after {self.figures['start_seconds']:.0f} s to start a worker and its engine"
        )

    def _short_run(self, host: LocalHost) -> list[Completion]:
        """Starts the engine as the whole contract would, and notes the figures of its latest start."""
        generation = self.plan.contract.generation
        sealed = self.plan.sealed_row_ids
        problems = self.plan.problems[: min(_PROBLEMS, generation.batch_size)]
        texts = ["1+1" if problem.row_id in sealed else problem.text for problem in problems]
        requests = [
            Request(self.plan.prompt_for(text), seed_for(generation, Question(text), 0, 0)) for text in texts
        ]
        short = generation.model_copy(update={"max_new_tokens": min(_NEW_TOKENS, generation.max_new_tokens)})
        workload = replace(
            self.sampler.workload, contract=self.plan.contract.model_copy(update={"generation": short})
        )
        sampler = replace(self.sampler, workload=workload, host=host)

        with temporary_log("doctor") as log_file:
            began = perf_counter()
            self.figures["engine_settings"] = sampler.start(log_file)
            started = perf_counter()
            results = sampler.complete(host.stream_tokens, lambda count: None, requests)
            outputs = dict(each for finished in results for each in finished)
        tokens = sum(output.output_tokens or 0 for output in outputs.values())
        self.figures["start_seconds"] = round(started - began, 1)
        self.figures["output_tokens_per_second"] = round(tokens / (perf_counter() - started), 1)
        return [outputs[index] for index in range(len(requests))]


# In their order, each with the checks that must have passed before it.
_CHECKS: dict[str, tuple[Callable[[_Doctor], str], tuple[str, ...]]] = {
    "driver": (_Doctor.driver, ()),
    "torch": (_Doctor.torch, ()),
    "data": (_Doctor.data, ()),
    "vllm": (_Doctor.vllm, ("torch", "data")),
    "compiler": (_Doctor.compiler, ("torch", "data")),
    "dtype": (_Doctor.dtype, ("torch", "data")),
    "disk": (_Doctor.disk, ("data",)),
    "model": (_Doctor.model, ("dtype",)),
    "memory": (_Doctor.memory, ("model",)),
    "generate": (_Doctor.generate, ("vllm", "memory")),
    "repeat": (_Doctor.repeat, ("generate",)),
    "speed": (_Doctor.speed, ("generate",)),
}
