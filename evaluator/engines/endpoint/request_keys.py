"""The sampling keys of a request, as each kind of server names them."""

from dataclasses import dataclass, field
from typing import Any

from evaluator.contract.schema import Contract

# OpenAI's protocol lacks these keys. Each is given with the value that turns it off.
_EXTENSIONS = {"top_k": 0, "min_p": 0.0, "repetition_penalty": 1.0}
_OFF = _EXTENSIONS | {"presence_penalty": 0.0, "frequency_penalty": 0.0}
_OPENAI = ("openai", "system")
OLLAMA = "library"  # It has its own values for the extensions, and no field for them.


@dataclass
class RequestKeys:
    """A server may fill in a key that it is not sent, so these keys are sent even when they are off."""

    contract: Contract
    owner: str | None  # `owned_by` in the server's list of models, which tells its kind
    refused: set[str] = field(default_factory=set)

    def for_request(self, seed: int, limit: int, *, is_chat: bool) -> dict[str, Any]:
        limit_key = "max_completion_tokens" if is_chat and self.owner in _OPENAI else "max_tokens"
        return self._chosen({"seed": seed}) | {limit_key: limit}

    @property
    def sampling(self) -> dict[str, Any]:
        return self._chosen({})

    @property
    def own_extensions(self) -> list[str]:
        """The keys beyond OpenAI's protocol that the contract turns on."""
        return [key for key in _EXTENSIONS if self._is_on(key) and key not in self.contract.generation.omit]

    @property
    def not_applied(self) -> list[str]:
        generation = self.contract.generation
        lacking = {*self.refused, *generation.omit, *(_EXTENSIONS if self.owner == OLLAMA else ())}
        return sorted(lacking - (set() if generation.do_sample else {"top_k", "min_p"}))

    def leave_out_refused(self, body: dict[str, Any], said: str) -> bool:
        """Leaves out the keys that were sent only to turn them off, and returns whether the body had any."""
        optional = {key for key in body.keys() & _OFF.keys() if not self._is_on(key)}
        optional -= self.contract.generation.request.keys()
        named = {key for key in optional if key in said}
        names_another = any(
            key in said for key in {*body, *_EXTENSIONS} - optional - {"model", "prompt", "messages"}
        )
        # The penalties are in the protocol, so a refusal that names no key is first put down to the extensions.
        self.refused |= named or (set() if names_another else optional & _EXTENSIONS.keys() or optional)
        return bool(optional & self.refused)

    def _is_on(self, key: str) -> bool:
        return bool((getattr(self.contract.generation, key) or _OFF[key]) != _OFF[key])

    def _chosen(self, more: dict[str, Any]) -> dict[str, Any]:
        generation = self.contract.generation
        keys: dict[str, Any] = {
            "temperature": generation.temperature or 0.0,
            "top_p": generation.top_p or 1.0,
        }
        for key, off in _OFF.items():
            if self._is_on(key) or self.owner not in _OPENAI:
                keys[key] = getattr(generation, key) or off
        if self.owner == "sglang":
            keys["top_k"] = keys["top_k"] or -1
        if self.owner == "llamacpp":
            keys["repeat_penalty"] = keys["repetition_penalty"]
        if self.owner == "vllm":
            keys["skip_special_tokens"] = False
        if generation.stop:
            keys["stop"] = generation.stop
        if self.contract.needs_logprobs:
            keys["logprobs"] = True if self.contract.prompt.chat_template else 1
        left_out = {*self.refused, *generation.omit}
        return {
            key: value for key, value in (keys | more).items() if key not in left_out
        } | generation.request
