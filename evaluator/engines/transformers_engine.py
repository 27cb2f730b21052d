"""transformers' `generate` on left-padded batches: the published recipe, and the cross-check for vLLM."""

from collections.abc import Iterator, Sequence
from typing import Any

from evaluator.engines.protocol import Decoding, EngineSettings, Finished
from evaluator.errors import EngineError

_PADDING = 0  # masked out, so any token serves


class TransformersEngine:
    def __init__(self, settings: EngineSettings) -> None:
        import torch
        from transformers import AutoModelForCausalLM, GenerationConfig

        self._settings = settings
        if settings.gpu_memory is not None:
            torch.cuda.set_per_process_memory_fraction(settings.gpu_memory, settings.device)
        model, loading = AutoModelForCausalLM.from_pretrained(
            settings.model_folder,
            dtype=getattr(torch, settings.dtype),
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
        if missing := loading["missing_keys"]:  # transformers would fill them at random
            raise EngineError(
                f"{settings.model_folder} lacks the weight {min(missing)}. Save the model again."
            )
        # generate() takes every setting that it is not given from here, so the model's own must go.
        model.generation_config = GenerationConfig()
        self._model = model.to(settings.device).eval()

    def generate(self, prompts: Sequence[Sequence[int]], decoding: Decoding) -> Iterator[Finished]:
        import torch

        width = max(map(len, prompts))
        device = self._settings.device
        lengths: dict[int, int] = {}

        def finished(sequences: Any, _scores: Any, **_: Any) -> Any:
            # A row's length is noted as it ends, since padding can look like any token.
            for row, generated in enumerate(sequences[:, width:].tolist()):
                if row not in lengths and (
                    generated[-1] in decoding.end_token_ids
                    or (decoding.should_stop and decoding.should_stop(generated))
                ):
                    lengths[row] = len(generated)
            return torch.tensor([row in lengths for row in range(len(prompts))], device=device)

        with torch.inference_mode():
            sequences = self._model.generate(
                input_ids=torch.tensor(
                    [[_PADDING] * (width - len(p)) + list(p) for p in prompts], device=device
                ),
                attention_mask=torch.tensor(
                    [[0] * (width - len(p)) + [1] * len(p) for p in prompts], device=device
                ),
                do_sample=False,
                num_beams=1,
                repetition_penalty=1.0,
                use_cache=True,
                max_new_tokens=decoding.max_new_tokens,
                eos_token_id=list(decoding.end_token_ids) or None,
                pad_token_id=_PADDING,
                stopping_criteria=[finished],
            )
        yield [
            (row, generated[: lengths.get(row)])
            for row, generated in enumerate(sequences[:, width:].tolist())
        ]

    def effective_settings(self) -> dict[str, object]:
        return {
            "engine": "transformers",
            "dtype": str(self._model.dtype).removeprefix("torch."),
            "attention": self._model.config._attn_implementation,
            "padding_side": "left",
        }

    def close(self) -> None:
        import torch

        del self._model
        if self._settings.device != "cpu":
            torch.cuda.empty_cache()
