"""What the fork server imports, as a worker would."""

import gc
import os
from importlib import import_module
from importlib.util import find_spec

from evaluator.engines.local.vllm import settings as vllm_settings
from evaluator.engines.local.worker import main as worker
from tests.support.forked import WITH_MODELS

worker._tune_process()
modules = [
    "evaluator.runner.execute",
    "tests.support.victim",
    "transformers.models.llama.configuration_llama",
    "torch",
]
if WITH_MODELS in os.environ and find_spec("vllm"):
    modules += [
        "transformers.models.llama.modeling_llama",
        *vllm_settings.IMPORTS,
        "vllm.v1.worker.gpu_worker",
        "vllm.model_executor.models.qwen3",
    ]
for module in modules:
    import_module(module)
gc.freeze()
