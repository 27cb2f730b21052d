"""The arguments and environment variables with which vLLM is started."""

import os
import sys
from typing import Any

from evaluator.engines.local.backend import EngineSettings

IMPORTS = ("vllm.v1.engine.llm_engine",)


def engine_arguments(settings: EngineSettings) -> dict[str, Any]:
    tuning = settings.tuning
    arguments: dict[str, Any] = {
        "model": str(settings.model_folder),
        "dtype": settings.dtype,
        "seed": 0,  # Each request that draws has a seed of its own.
        "skip_tokenizer_init": True,
        "language_model_only": True,  # A vision tower would need the tokenizer, and memory.
        "trust_remote_code": False,
        "load_format": "safetensors",
        "worker_extension_cls": "evaluator.engines.local.vllm.loading.WorkerExtension",
        "generation_config": "vllm",  # not the model's, whose sampling settings would apply
        "max_model_len": tuning.max_model_len,
        "max_num_seqs": tuning.max_num_seqs,
        "max_num_batched_tokens": tuning.max_num_batched_tokens,
        "block_size": tuning.block_size,
        # With a size given, vLLM does not profile, which fails if a neighbour frees memory meanwhile.
        "kv_cache_memory_bytes": max(1, tuning.kv_cache_bytes),
        "enable_chunked_prefill": tuning.chunks_prompts,
        "logprobs_mode": "raw_logprobs",
        "enable_prefix_caching": tuning.shares_prefixes,
        "async_scheduling": tuning.schedules_ahead,
        "tensor_parallel_size": settings.tensor_parallel,
        "distributed_executor_backend": "uni" if settings.tensor_parallel == 1 else "mp",
        "enforce_eager": settings.device == "cpu",  # compiling for a CPU takes minutes
        "disable_log_stats": True,
        "use_tqdm_on_load": False,
    }
    if settings.classifies:
        arguments |= {"runner": "pooling", "convert": "classify"}
    if tuning.draft_tokens:
        arguments["speculative_config"] = {
            "method": "custom_class",
            "model": "evaluator.engines.local.vllm.drafts.RepeatProposer",
            "num_speculative_tokens": tuning.draft_tokens,
        }
    if settings.device == "cpu":
        worker = "WideningWorker" if tuning.widens_linear_layers else "CpuWorker"
        arguments["worker_cls"] = f"evaluator.engines.local.vllm.cpu_workers.{worker}"
    if tuning.max_adapter_rank:
        arguments |= {"enable_lora": True, "max_loras": 1, "max_lora_rank": tuning.max_adapter_rank}
    if settings.device != "cpu":
        # The autotuner and the compiler would pick kernels by timing them, and kernels round differently.
        arguments["kernel_config"] = {"enable_flashinfer_autotune": False}
        arguments["gdn_prefill_backend"] = "triton"  # Qwen3.5's default may need the CUDA toolkit.
        if tuning.compiles:
            arguments["compilation_config"] = {"inductor_compile_config": {"deterministic": True}}
        else:
            arguments["compilation_config"] = {"mode": 0, "cudagraph_mode": "FULL_DECODE_ONLY"}
        # Even with the cache's size given, vLLM refuses to start unless this share is free.
        memory = settings.memory
        arguments["gpu_memory_utilization"] = min(
            1.0, (memory.weights + tuning.kv_cache_bytes) / memory.total
        )
        if index := int(settings.device.partition(":")[2]):
            arguments["device_ids"] = list(range(index, index + settings.tensor_parallel))
    return arguments


def variables(batch_invariant: bool) -> dict[str, str]:
    """Returns the environment variables that a worker must have before it imports vLLM."""
    defaults = {"VLLM_NO_USAGE_STATS": "1", "VLLM_HOST_IP": "127.0.0.1"}
    # DeepGEMM builds its FP8 kernels with the CUDA toolkit, which few machines have.
    defaults["VLLM_USE_DEEP_GEMM"] = "0"
    if sys.platform == "linux":
        defaults["GLOO_SOCKET_IFNAME"] = "lo"
    chosen = {name: os.environ.get(name, value) for name, value in defaults.items()}
    chosen["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"  # A scheduler in another process batches by arrival time.
    # Warm-up would build this sampler with the CUDA toolkit, although no greedy or seeded request uses it.
    chosen["VLLM_USE_FLASHINFER_SAMPLER"] = "0"
    chosen["VLLM_ALLREDUCE_USE_FLASHINFER"] = "0"  # It adds up the cards' parts in no fixed order.
    if batch_invariant:
        chosen["VLLM_BATCH_INVARIANT"] = "1"
    return chosen
