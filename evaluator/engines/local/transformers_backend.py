"""transformers' `generate` on left-padded batches: the published recipe, and the cross-check for vLLM."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from evaluator.contract.weight_files import ADAPTER_FILES, read_tensors, require_weights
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
from evaluator.errors import EngineError

_PADDING = 0  # masked out, so any token serves


class TransformersBackend:
    _loader = "AutoModelForCausalLM"

    def __init__(self, settings: EngineSettings) -> None:
        self._load(settings)

    def reload(self, settings: EngineSettings) -> None:
        self.close()
        self._load(settings)

    def _load(self, settings: EngineSettings) -> None:
        import torch
        import transformers

        self._settings = settings
        if settings.memory.share is not None:
            torch.cuda.set_per_process_memory_fraction(settings.memory.share, settings.device)
        model, loading = getattr(transformers, self._loader).from_pretrained(
            settings.model_folder,
            dtype=getattr(torch, settings.dtype),
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
        require_weights(
            settings.model_folder, sorted(loading["missing_keys"]), EngineError
        )  # These would be random.
        # generate() takes every setting that it is not given from here, so the model's own must go.
        model.generation_config = transformers.GenerationConfig()
        self._model = model.to(settings.device).eval()
        self._adapter: Adapter | None = None

    def generate(
        self, requests: Sequence[TokenRequest], decoding: Decoding, on_step: OnTokens
    ) -> Iterator[Finished]:
        import torch

        self._use(decoding.adapter)
        prompts = [request.token_ids for request in requests]
        width = max(map(len, prompts))
        device = self._settings.device
        limits = [request.max_tokens or decoding.max_new_tokens for request in requests]
        lengths: dict[int, int] = {}
        chooser = _Chooser(requests, decoding, device)

        def finished(sequences: Any, _scores: Any, **_: Any) -> Any:
            # A row's length is noted as it ends, since padding can look like any token.
            for row, generated in enumerate(sequences[:, width:].tolist()):
                if row not in lengths and (
                    generated[-1] in decoding.end_token_ids
                    or len(generated) == limits[row]
                    or (
                        decoding.should_stop
                        and decoding.should_stop(requests[row].start_of_output + generated)
                    )
                ):
                    lengths[row] = len(generated)
            on_step(sum(lengths.get(row, sequences.shape[1] - width) for row in range(len(prompts))))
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
                max_new_tokens=max(limits),
                eos_token_id=list(decoding.end_token_ids) or None,
                pad_token_id=_PADDING,
                stopping_criteria=[finished],
                logits_processor=[chooser]
                if decoding.sampling or decoding.logprobs or decoding.penalties
                else [],
            )
        logprobs = torch.stack(chooser.logprobs, dim=1).tolist() if decoding.logprobs else None
        yield [
            (row, TokenOutput(generated[: lengths.get(row)], logprobs and logprobs[row][: lengths.get(row)]))
            for row, generated in enumerate(sequences[:, width:].tolist())
        ]

    def _use(self, adapter: Adapter | None) -> None:
        if adapter == self._adapter:
            return
        from peft import PeftModel, get_peft_model_state_dict

        if self._adapter is not None:
            self._model = self._model.unload()
            self._adapter = None
        if adapter is not None:
            # Never merged, so the next adapter finds the base as it was; and in the model's dtype, as on vLLM.
            self._model = PeftModel.from_pretrained(self._model, adapter.folder, autocast_adapter_dtype=False)
            self._model.eval()
            placed = get_peft_model_state_dict(self._model, save_embedding_layers=False)
            require_placed(
                adapter.folder, read_tensors(Path(adapter.folder, ADAPTER_FILES[1])).keys() - placed.keys()
            )
            self._adapter = adapter

    def effective_settings(self) -> dict[str, object]:
        return {
            "engine": "transformers",
            "dtype": str(self._model.dtype).removeprefix("torch."),
            "attention": self._model.config._attn_implementation,
            "padding_side": "left",
        }

    def close(self) -> None:
        del self._model


class _Chooser:
    """Picks each token itself, since generate() would draw a whole batch from one stream of random numbers."""

    def __init__(self, requests: Sequence[TokenRequest], decoding: Decoding, device: str) -> None:
        import torch
        from transformers import MinPLogitsWarper, TemperatureLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

        self.logprobs: list[Any] = []
        self._prompts = [list(request.token_ids) for request in requests]
        self._penalties = decoding.penalties
        self._generators = []
        self._warpers = []
        if decoding.sampling:
            temperature, top_p, top_k, min_p = decoding.sampling
            self._generators = [torch.Generator(device).manual_seed(request.seed) for request in requests]
            self._warpers.append(TemperatureLogitsWarper(float(temperature)))
            self._warpers += [MinPLogitsWarper(min_p)] if min_p else []
            self._warpers += [TopKLogitsWarper(top_k)] if top_k else []
            self._warpers += [TopPLogitsWarper(top_p)] if top_p < 1 else []

    def __call__(self, sequences: Any, logits: Any) -> Any:
        import torch

        scores = self._penalised(sequences, logits) if self._penalties else logits
        for warper in self._warpers:
            scores = warper(sequences, scores)
        if self._generators:
            rows = zip(scores.softmax(dim=1), self._generators, strict=True)
            chosen = torch.stack([torch.multinomial(row, 1, generator=generator) for row, generator in rows])
        else:
            chosen = scores.argmax(dim=1, keepdim=True)
        self.logprobs.append(logits.log_softmax(dim=1).gather(1, chosen)[:, 0])
        return torch.full_like(logits, -torch.inf).scatter(1, chosen, 0.0)

    def _penalised(self, sequences: Any, logits: Any) -> Any:
        """Applies the penalties.

        As in vLLM, repetition counts the prompt too, and the other two only the output. None counts padding.
        """
        import torch

        written = sequences[:, max(map(len, self._prompts)) :]
        counts = torch.zeros_like(logits).scatter_add(
            1, written, torch.ones_like(written, dtype=logits.dtype)
        )
        is_seen = counts > 0
        for row, prompt in enumerate(self._prompts):
            is_seen[row, prompt] = True
        factor = self._penalties.get("repetition_penalty", 1.0)
        scores = torch.where(is_seen, torch.where(logits > 0, logits / factor, logits * factor), logits)
        scores -= self._penalties.get("frequency_penalty", 0.0) * counts
        return scores - self._penalties.get("presence_penalty", 0.0) * (counts > 0)
