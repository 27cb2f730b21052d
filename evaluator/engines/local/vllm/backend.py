"""vLLM's offline engine, with its scheduler in the same process."""

import logging
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from itertools import count
from types import ModuleType, SimpleNamespace
from typing import Any

from evaluator.engines.local.backend import (
    Adapter,
    Decoding,
    EngineSettings,
    Finished,
    OnTokens,
    TokenOutput,
    TokenRequest,
    require_placed,
)
from evaluator.engines.local.sizing.memory import require_memory
from evaluator.engines.local.vllm.cache import cache_bytes
from evaluator.engines.local.vllm.settings import engine_arguments
from evaluator.errors import EngineError


class VllmBackend:
    def __init__(self, settings: EngineSettings) -> None:
        import vllm
        import vllm.envs

        require_build(settings.device.partition(":")[0])
        if settings.tuning.batch_invariant and not vllm.envs.VLLM_BATCH_INVARIANT:
            raise EngineError("batch-invariant mode was asked for after vLLM was imported without it")
        # Without a tokenizer, vLLM logs a traceback about a chat warm-up that nothing needs.
        logging.getLogger("vllm.renderers.base").setLevel(logging.ERROR)
        _ease_model_imports()
        config = vllm.EngineArgs(**engine_arguments(settings)).create_engine_config()
        self._engine = vllm.LLMEngine(config, _executor_class(config, settings), log_stats=False)
        self._client = self._engine.engine_core
        self._core = self._client.engine_core
        self._names = map(str, count())
        self._settings = settings
        self._tuning = settings.tuning
        self._adapter_ids: dict[str, int] = {}

    def generate(
        self, requests: Sequence[TokenRequest], decoding: Decoding, on_step: OnTokens
    ) -> Iterator[Finished]:
        """Talks to vLLM's core, as its output processor would spend Python on every token for nothing."""
        # A prefix left by an earlier batch was computed beside other prompts, and can change an output.
        if self._tuning.shares_prefixes and not self._engine.reset_prefix_cache():
            raise RuntimeError("the prefix cache could not be emptied")
        waiting = deque(enumerate(requests))
        running: dict[str, tuple[int, TokenOutput]] = {}
        tokens = 0
        while True:
            # Nothing runs until the next step, so the scheduler always meets a fixed batch whole and in order.
            for _ in range(self._count_to_admit(len(running), len(waiting))):
                index, request = waiting.popleft()
                output = TokenOutput(request.start_of_output, [] if decoding.logprobs else None)
                running[self._submit(request, decoding)] = index, output
            if not running:
                self._drain()
                return
            if not self._core.scheduler.has_unfinished_requests():
                raise RuntimeError("vLLM dropped a request")
            finished = []
            for step in self._client.get_output().outputs:
                tokens += len(step.new_token_ids)
                if self._extend(running[step.request_id][1], step, decoding):
                    index, output = running.pop(step.request_id)
                    del output.token_ids[: requests[index].written]
                    finished.append((index, output))
            on_step(tokens)
            if finished:
                yield finished

    def reload(self, settings: EngineSettings) -> None:
        """Loads other weights in place."""
        # These weights have the names and shapes of the first, which were checked, or the settings would differ.
        self._engine.collective_rpc("reload_weights", kwargs={"weights_path": str(settings.model_folder)})

    def _count_to_admit(self, running: int, waiting: int) -> int:
        """Returns how many prompts to start now: none, until a whole group or the last of them has room."""
        places = self._tuning.max_num_seqs
        group = min(places - running, waiting)
        return group if group >= min(waiting, places * self._tuning.admission_share) else 0

    def _submit(self, request: TokenRequest, decoding: Decoding) -> str:
        adapter = decoding.adapter and self._lora_request(decoding.adapter)
        return self._add(request, _parameters(decoding, request), "generate", adapter)

    def _add(self, request: TokenRequest, parameters: Any, task: str, adapter: Any = None) -> str:
        from vllm.inputs import tokens_input

        name = next(self._names)
        processed = self._engine.input_processor.process_inputs(
            name,
            tokens_input(list(request.token_ids)),
            parameters,
            supported_tasks=(task,),
            lora_request=adapter,
        )
        processed.external_req_id = name
        self._client.add_request(processed)
        return name

    def _extend(self, output: TokenOutput, step: Any, decoding: Decoding) -> bool:
        """Adds a step's tokens to an output, and returns whether it has ended."""
        token_ids, logprobs, _ = output
        if logprobs is not None and step.new_logprobs is not None:
            logprobs += step.new_logprobs.logprobs[:, 0].tolist()
        if step.finish_reason is not None:
            if str(step.finish_reason) not in ("stop", "length"):
                raise RuntimeError(f"a request ended as {str(step.finish_reason)!r}")
            token_ids += step.new_token_ids
            return True
        for token in step.new_token_ids:  # An accepted draft brings several.
            token_ids.append(token)
            if decoding.should_stop and decoding.should_stop(token_ids):
                self._client.abort_requests([step.request_id])
                return True
        return False

    def _drain(self) -> None:
        """Runs the step that was scheduled ahead of a batch's end, so that the next meets an empty engine."""
        while self._core.batch_queue or (
            self._tuning.schedules_ahead and self._core.scheduler.has_requests()
        ):
            self._client.get_output()

    def _lora_request(self, adapter: Adapter) -> Any:
        from vllm.lora.request import LoRARequest

        # vLLM knows an adapter by this number alone.
        number = self._adapter_ids.get(adapter.pin, len(self._adapter_ids) + 1)
        request = LoRARequest(adapter.pin, number, adapter.folder)
        if adapter.pin not in self._adapter_ids:
            self._engine.add_lora(request)
            require_placed(
                adapter.folder, self._engine.collective_rpc(_unplaced_in_worker, args=(number,))[0]
            )
            self._adapter_ids[adapter.pin] = number
        return request

    def effective_settings(self) -> dict[str, object]:
        import vllm.envs

        config = self._engine.vllm_config
        return {
            "engine": "vllm",
            "dtype": str(config.model_config.dtype).removeprefix("torch."),
            "max_model_len": config.model_config.max_model_len,
            "max_num_seqs": config.scheduler_config.max_num_seqs,
            "max_num_batched_tokens": config.scheduler_config.max_num_batched_tokens,
            "block_size": config.cache_config.block_size,
            "kv_cache_memory_bytes": config.cache_config.kv_cache_memory_bytes,
            "enable_prefix_caching": config.cache_config.enable_prefix_caching,
            "enable_chunked_prefill": config.scheduler_config.enable_chunked_prefill,
            "draft_tokens": config.speculative_config.num_speculative_tokens
            if config.speculative_config
            else 0,
            "max_lora_rank": config.lora_config.max_lora_rank if config.lora_config else 0,
            "async_scheduling": config.scheduler_config.async_scheduling,
            "enforce_eager": config.model_config.enforce_eager,
            "tensor_parallel_size": config.parallel_config.tensor_parallel_size,
            "batch_invariant": bool(vllm.envs.VLLM_BATCH_INVARIANT),
            **({} if self._settings.device == "cpu" else self._gpu_settings()),
        }

    def _gpu_settings(self) -> dict[str, object]:
        """Returns what vLLM chose for this card and model, all of which can change how it rounds."""
        from vllm.compilation.breakable_cudagraph import is_breakable_cudagraph_enabled
        from vllm.utils.flashinfer import has_flashinfer

        config = self._engine.vllm_config
        compilation = config.compilation_config
        return {
            **self._engine.collective_rpc(_chosen_in_worker)[0],
            "compilation_mode": compilation.mode.name,
            "cudagraph_capture_sizes": list(compilation.cudagraph_capture_sizes or ()),
            "breakable_cudagraphs": is_breakable_cudagraph_enabled(),
            "model_runner": 2 if config.use_v2_model_runner else 1,
            "quantization": config.model_config.quantization,
            "kv_cache_dtype": config.cache_config.cache_dtype,
            "flashinfer_kernels": has_flashinfer(),
        }

    def close(self) -> None:
        self._client.shutdown()
        del self._engine, self._client, self._core


def require_build(kind: str) -> None:
    from vllm.platforms import current_platform

    if current_platform.device_type != kind:
        raise EngineError(
            f"the installed vLLM cannot run on {kind}: its GPU and CPU builds are separate packages. Install the "
            f"other with `make setup ENGINE={'cpu' if kind == 'cpu' else 'gpu'}`, or pass "
            "--set generation.engine=transformers. `evaluator doctor` checks the driver too."
        )


def _ease_model_imports() -> None:
    from vllm.model_executor.models import registry

    # vLLM would import everything again in another process to inspect a new architecture. This is one already.
    registry._run_in_subprocess = lambda inspect: inspect()
    # Models with a vision tower import this for their images, which they never get. The CPU install lacks it.
    if find_spec("torchvision") is None:
        unused = sys.modules["torchvision.transforms.v2"] = ModuleType("torchvision.transforms.v2")
        vars(unused)["functional"] = SimpleNamespace(InterpolationMode=object)


def _executor_class(config: Any, settings: EngineSettings) -> type:
    """Returns vLLM's own executor, made to size the cache once the model's layers are built."""
    from vllm.v1.executor import Executor

    class Sized(Executor.get_class(config)):  # type: ignore[misc]
        def determine_available_memory(self) -> list[int]:
            size = cache_bytes(config, self.get_kv_cache_specs()[0], settings.tuning)
            can_shrink = settings.tuning.max_num_seqs > 1 and not settings.tuning.window_problems
            require_memory(settings, size, ["lower generation.batch_size"] if can_shrink else [])
            config.cache_config.kv_cache_memory_bytes = size
            return [size for _ in super().determine_available_memory()]  # That call also warms the model up.

    return Sized


def _unplaced_in_worker(worker: Any, number: int) -> list[str]:
    """Returns the modules of a loaded adapter that the model does not have, or cannot adapt."""
    manager = worker.model_runner.lora_manager._adapter_manager
    return sorted(manager.get_adapter(number).loras.keys() - manager.modules.keys())


def _chosen_in_worker(worker: Any) -> dict[str, object]:
    """Returns the attention back ends and the graph mode.

    On several cards, only vLLM's own workers have the layers, and the graphs that their attention allows.
    """
    compilation = worker.vllm_config.compilation_config
    layers = [
        layer for layer in compilation.static_forward_context.values() if hasattr(layer, "get_attn_backend")
    ]
    return {
        "attention_backends": sorted({layer.get_attn_backend().get_name() for layer in layers}),
        "cudagraph_mode": compilation.cudagraph_mode.name,
    }


def _parameters(decoding: Decoding, request: TokenRequest) -> Any:
    from vllm.sampling_params import SamplingParams

    temperature, top_p, top_k, min_p = decoding.sampling or (0.0, 1.0, 0, 0.0)
    return SamplingParams(
        n=1,
        temperature=temperature,
        top_p=top_p,
        top_k=top_k,
        seed=request.seed,
        logprobs=0 if decoding.logprobs else None,  # no others beside the chosen token's
        min_p=min_p,
        **decoding.penalties,
        min_tokens=0,
        max_tokens=request.max_tokens or decoding.max_new_tokens,
        ignore_eos=True,  # vLLM's own idea of the end token; ours are the next line
        stop_token_ids=list(decoding.end_token_ids),
        detokenize=False,
        skip_clone=True,
    )
