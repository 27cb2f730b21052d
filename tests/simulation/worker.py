"""vLLM's worker on the simulated card. It builds the real layers without their values, and invents tokens."""

import json
import os
import signal
import zlib
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pyarrow.parquet as pq
import torch
from vllm import envs
from vllm.config import CompilationMode, set_current_vllm_config
from vllm.distributed import parallel_state
from vllm.lora.ops.triton_ops import utils as lora_kernels
from vllm.model_executor.model_loader.utils import initialize_model
from vllm.platforms import current_platform
from vllm.utils.torch_utils import set_default_torch_dtype
from vllm.v1.outputs import EMPTY_MODEL_RUNNER_OUTPUT, LogprobsLists, ModelRunnerOutput
from vllm.v1.sample.ops.topk_topp_sampler import flashinfer_sampler_supported
from vllm.v1.worker.gpu.attn_utils import get_kv_cache_spec
from vllm.v1.worker.lora_model_runner_mixin import LoRAModelRunnerMixin
from vllm.v1.worker.utils import request_memory
from vllm.v1.worker.worker_base import CompilationTimes, WorkerBase

from tests.simulation.cards import free_and_total
from tests.support.waiting import wait_until


class _NoValues(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if "cpu" not in str(kwargs.get("device", "cpu")):
            kwargs["device"] = "meta"
        return function(*args, **kwargs)


class SimulatedWorker(WorkerBase):
    """A token depends on the weights, its prompt, its position and the shape of its step, as it may in 16 bits.

    An output ends after SIMULATED_MEAN_LENGTH tokens on average, or never without that variable.
    The process is killed at the step SIMULATED_DEATH, once SIMULATED_OUT has SIMULATED_STORED problems.
    """

    def init_device(self):
        current_platform.check_if_supports_dtype(self.model_config.dtype)
        assert lora_kernels.is_batch_invariant == envs.VLLM_BATCH_INVARIANT, "the mode is half applied"
        self.free, total = free_and_total()
        request_memory(
            SimpleNamespace(free_memory=self.free, total_memory=total, device_="cuda:0"), self.cache_config
        )
        make_group = parallel_state.init_model_parallel_group
        with patch.object(
            parallel_state,
            "init_model_parallel_group",
            lambda *args, **kwargs: make_group(*args, **kwargs | {"use_device_communicator": False}),
        ):
            cards = self.parallel_config.world_size
            parallel_state.init_distributed_environment(
                cards, self.rank, self.distributed_init_method, 0, "gloo"
            )
            parallel_state.initialize_model_parallel(cards, 1, backend="gloo")
        self.sequences, self.weights = {}, self.model_config.model
        self.seen = {"most_rows": 0, "preempted": 0, "met_leftovers": False}
        self.steps = self.prompt_steps = 0

    def load_model(self, **_):
        config = self.vllm_config
        with (
            patch.object(config.compilation_config, "mode", CompilationMode.NONE),
            set_current_vllm_config(config),
            set_default_torch_dtype(self.model_config.dtype),
            torch.device("meta"),
            _NoValues(),
        ):
            self.model = initialize_model(config)
        self._allocate("weight_bytes", sum(weight.nbytes for weight in self.model.parameters()))
        if self.lora_config:
            self.model_runner = LoRAModelRunnerMixin()
            with set_current_vllm_config(config):
                self.model_runner.load_lora_model(self.model, config, torch.device("meta"))

    def _allocate(self, purpose, size):
        if size > self.free:
            raise torch.OutOfMemoryError(f"CUDA out of memory: the simulated card has no room for {purpose}")
        self.free -= size
        self.seen[purpose] = size

    def reload_weights(self, weights_path):
        assert any(Path(weights_path).glob("*.safetensors"))
        self.weights = weights_path
        self._note(reloads=self.seen.get("reloads", 0) + 1)

    def add_lora(self, request):
        """Loads an adapter onto the real layers with vLLM's own manager."""
        manager = self.model_runner.lora_manager
        added = manager.add_adapter(request)
        self._note(adapter_rank=manager._adapter_manager.get_adapter(request.lora_int_id).rank)
        return added

    def get_model(self):
        return self.model

    def get_supported_tasks(self):
        return ("generate",)

    def reset_mm_cache(self):
        pass

    def get_kv_cache_spec(self):
        with set_current_vllm_config(self.vllm_config):
            return get_kv_cache_spec(self.vllm_config)

    def get_supported_kv_cache_layouts(self):
        with set_current_vllm_config(self.vllm_config):
            return super().get_supported_kv_cache_layouts()

    def determine_available_memory(self):
        if not self.cache_config.kv_cache_memory_bytes:
            raise AssertionError("Error in memory profiling: a neighbour freed memory meanwhile")
        return self.cache_config.kv_cache_memory_bytes

    def initialize_from_config(self, cache):
        self._allocate("cache_bytes", cache.kv_cache_tensors[0].size)

    def compile_or_warm_up_model(self):
        if flashinfer_sampler_supported():
            raise RuntimeError("Could not find nvcc: this machine has only a driver")
        return CompilationTimes(0.0, 0.0)

    def execute_model(self, step):
        if self.sequences and step.scheduled_new_reqs and not step.scheduled_cached_reqs.req_ids:
            self._note(met_leftovers=True)
        for name in step.finished_req_ids:
            self.sequences.pop(name, None)
        for request in step.scheduled_new_reqs:
            prompt, seed = list(request.prompt_token_ids), request.sampling_params.seed
            adapter = request.lora_request and request.lora_request.lora_name
            self.sequences[request.req_id] = SimpleNamespace(
                computed=request.num_computed_tokens,
                length=len(request.prefill_token_ids or prompt),
                identity=zlib.crc32(repr((prompt, seed, Path(self.weights).name, adapter)).encode()),
                parameters=request.sampling_params,
            )
        if not step.total_num_scheduled_tokens:
            self._note(steps=self.steps, prompt_steps=self.prompt_steps)
            return EMPTY_MODEL_RUNNER_OUTPUT
        self.steps += 1
        if self.steps == int(os.environ.get("SIMULATED_DEATH", 0)):
            wait_until(
                lambda: _stored_problems() >= int(os.environ.get("SIMULATED_STORED", 0)), "the recorder"
            )
            os.kill(os.getpid(), signal.SIGKILL)
        counts = step.num_scheduled_tokens
        self.prompt_steps += max(counts.values()) > 1
        preempted = self.seen["preempted"] + len(step.preempted_req_ids or ())
        self._note(most_rows=max(len(counts), self.seen["most_rows"]), preempted=preempted)
        shape = zlib.crc32(repr(list(counts.values())).encode())
        tokens = [self._advance(self.sequences[name], count, shape) for name, count in counts.items()]
        self.output = ModelRunnerOutput(list(counts), {name: row for row, name in enumerate(counts)}, tokens)
        if any(self.sequences[name].parameters.logprobs is not None for name in counts):
            self.output.logprobs = _logprobs(tokens)
        return None

    def sample_tokens(self, _):
        return self.output

    def _advance(self, sequence, count, shape):
        sequence.computed += count
        if sequence.computed < sequence.length:
            return []
        drawn = zlib.crc32(b"%d %d %d" % (sequence.computed, sequence.identity, shape))
        mean = int(os.environ.get("SIMULATED_MEAN_LENGTH", 0))
        return [sequence.parameters.stop_token_ids[0] if mean and drawn % mean == 0 else 100 + drawn % 20_000]

    def _note(self, **news):
        if not news.items() <= self.seen.items():
            self.seen |= news
            Path("card.json" if self.rank == 0 else f"card{self.rank}.json").write_text(json.dumps(self.seen))


def _logprobs(tokens):
    ids = np.array([row or [0] for row in tokens])
    return LogprobsLists(ids, -(ids % 7 + 1.0), np.ones(len(ids), int))


def _stored_problems():
    parts = Path(os.environ["SIMULATED_OUT"]).glob("[!.]*/parts/[0-9]*.parquet")
    return sum(pq.read_metadata(part).num_rows for part in parts)
