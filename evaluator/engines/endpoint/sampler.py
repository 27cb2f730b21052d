"""A workload on a server: the body of each request, and the completion in each reply."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

from evaluator.engines.endpoint.client import RUN_AGAIN, Blocked, Client, Refused
from evaluator.engines.endpoint.request_keys import OLLAMA, RequestKeys
from evaluator.engines.endpoint.threads import RequestThreads
from evaluator.engines.interface import (
    Completion,
    Conditions,
    EngineKey,
    FinishReason,
    Generate,
    Prompt,
    Request,
    Sampler,
    Workload,
    thinking_after,
)
from evaluator.errors import EngineError, InputError, shorten
from evaluator.scoring.thinking import Thinking
from evaluator.util.chats import content_text, thought_of
from evaluator.util.hashing import text_sha256, value_sha256
from evaluator.util.installed import installed_versions

_DESCRIBING = ("id", "root", "parent", "owned_by", "max_model_len")
_ENDINGS: dict[str, FinishReason] = {
    "length": "length",
    "stop": "stop",
    "stop_sequence": "stop",
    "eos": "eos",
    "eos_token": "eos",
    "end_turn": "eos",
    "content_filter": "content_filter",
    "repetition": "loop",
}
# A server may not count every token, so a count may fall short by the larger of these.
_SHORTFALL_TOKENS = 64
_SHORTFALL_SHARE = 0.1
# No usual tokenizer has a token that spans two of these, so they count a prompt's tokens from below.
_PIECE = re.compile(r"[A-Za-z]+|[0-9]{1,3}|[^\W\d_A-Za-z]{1,8}")
_OLLAMAS_USUAL_CONTEXT = 4096
_LEAST_SECONDS = 120
_SECONDS_A_TOKEN = 0.5

log = logging.getLogger(__name__)


def server_environment(url: str, description: Mapping[str, Any]) -> dict[str, Any]:
    said = {key: description[key] for key in _DESCRIBING if description.get(key) is not None}
    said["address_sha256"] = text_sha256(url)[:16]
    return {"versions": installed_versions("openai"), "device": "server", "server": said}


def _falls_short(counted: int, expected: int) -> bool:
    return expected - counted > max(_SHORTFALL_TOKENS, _SHORTFALL_SHARE * expected)


@dataclass(frozen=True)
class ServedSampler:
    workload: Workload
    client: Client
    description: Mapping[str, Any]  # what the server says of the model
    concurrency: int
    other_models: Sequence[str] = ()  # those that the server lists, if it does not list this one
    window: int = 1
    _heard: dict[str, str] = field(default_factory=dict)  # the first reply's name for the model

    @property
    def conditions(self) -> Conditions:
        return Conditions(
            "server",
            1,
            "none",
            server_environment(self.client.url, self.description),
            {},
            [],
            self._thinking.is_opened if self._sent else None,
        )

    @property
    def engine_key(self) -> EngineKey:
        return EngineKey("openai")

    @property
    def observed(self) -> dict[str, Any]:
        return self._heard | ({"keys_not_applied": keys} if (keys := self._keys.not_applied) else {})

    def tuned(self, tuning: Mapping[str, Any]) -> "ServedSampler":
        return self

    def has_same_numerics(self, tuning: Mapping[str, Any]) -> bool:
        return False

    def sized_for_looks(self, others: Sequence[Sampler], window: int) -> "ServedSampler":
        return self

    def start(self, log_file: Path, /) -> dict[str, object]:
        log_file.touch()
        if self._keys.owner == OLLAMA:
            self._require_fit_for_ollama()
        if self._beyond_protocol and not self._is_vllm:
            log.warning(
                "%s: sent as vLLM names them. Check that this server does not ignore them.",
                ", ".join(self._beyond_protocol),
            )
        return {"engine": "openai", **self._keys.sampling}

    def fits(self, request: Request) -> bool:
        """Returns whether a prompt fits the context.

        Only vLLM can say beforehand. Another server refuses the request.
        """
        tokens = self._tokens(request.prompt)
        context = self.description.get("max_model_len")
        return not (tokens and context) or len(tokens) + self._limit(request) <= context

    @property
    def scheduler(self) -> RequestThreads:
        return RequestThreads(self._complete, self.concurrency, self.client.close)

    def complete(
        self, channel: Generate, on_tokens: Callable[[int], None], requests: Sequence[Request]
    ) -> Iterator[list[tuple[int, Completion]]]:
        return channel(requests)

    def _complete(self, request: Request) -> Completion:
        is_chat = not isinstance(request.prompt, str)
        limit = self._limit(request)
        asked = self._asked(request.prompt)
        seed = self.workload.contract.generation.seed if request.seed is None else request.seed
        prompt_sha256 = value_sha256(asked) if is_chat else text_sha256(str(request.prompt))
        while True:
            body = asked | self._keys.for_request(seed, limit, is_chat=is_chat)
            try:
                path = "/chat/completions" if is_chat else "/completions"
                reply = self.client.post(path, body, _LEAST_SECONDS + limit * _SECONDS_A_TOKEN)
                break
            except Blocked:
                return Completion("", "content_filter", prompt_sha256, None, None)
            except Refused as refusal:
                if not self._keys.leave_out_refused(body, refusal.said):
                    raise
        try:
            self._require_one_model(reply.get("model"))
            completion = self._completion(reply, prompt_sha256, limit)
            cached = ((reply.get("usage") or {}).get("prompt_tokens_details") or {}).get("cached_tokens") or 0
        except (KeyError, IndexError, TypeError, AttributeError, ValueError):
            raise EngineError(f"{self.client.url} sent a reply with no whole output. {RUN_AGAIN}") from None
        if reply.get("system_fingerprint") == "fp_ollama":  # Its list of models names only their namespaces.
            self._keys.owner = OLLAMA
            self._require_fit_for_ollama()
        if self._keys.owner == OLLAMA:
            self._require_within_ollamas_context(completion)
        self._require_whole(request, completion, cached)
        return completion

    def _require_whole(self, request: Request, completion: Completion, cached: int) -> None:
        """Stops if the server has cut the prompt or the output."""
        prompt = request.prompt
        limit = self._limit(request)
        spent = completion.input_tokens or 0
        text = prompt if isinstance(prompt, str) else " ".join(each["content"] for each in prompt.messages)
        # Some servers leave cached tokens out of their count.
        if spent and _falls_short(spent + cached, len(_PIECE.findall(text))):
            raise InputError(
                f"{self.client.url} counted only {spent:,} tokens in a prompt of {len(text):,} characters, so it cut "
                "the prompt. Raise the server's context (Ollama: OLLAMA_CONTEXT_LENGTH), or shorten the prompt."
            )
        context = self.description.get("max_model_len")
        if isinstance(context, int) and spent + limit > context:  # vLLM lowers the limit without a word.
            raise InputError(
                f"a prompt is too long: its {spent:,} tokens and {limit:,} new ones pass the server's context of "
                f"{context:,}. Lower generation.max_new_tokens, or serve a longer context."
            )
        if completion.finish_reason == "length" and _falls_short(completion.output_tokens or limit, limit):
            raise InputError(
                f"{self.client.url} cut an output off after {completion.output_tokens:,} tokens, where the contract "
                f"allows {limit:,}. Raise the server's own limit or context, or lower generation.max_new_tokens."
            )

    def _require_fit_for_ollama(self) -> None:
        if not self.workload.contract.prompt.chat_template:
            raise InputError(
                f"{self.client.url} is Ollama, which wraps even a plain prompt in the chat template. "
                "Pass --set prompt.chat_template=true, or serve the model with llama.cpp or vLLM."
            )
        if keys := self._beyond_protocol:
            raise InputError(
                f"{self.client.url} is Ollama, which ignores {', '.join(keys)}. Take them out, or set them in the "
                "model's Modelfile and list the sampling keys in generation.omit."
            )

    def _require_within_ollamas_context(self, completion: Completion) -> None:
        """Refuses an output that outgrew Ollama's context."""
        # Ollama drops the start of a context that is full, and ends the output as if nothing had happened.
        tokens = (completion.input_tokens or 0) + (completion.output_tokens or 0)
        context = self._ollamas_context or _OLLAMAS_USUAL_CONTEXT
        if tokens > context:
            whose = "its context" if self._ollamas_context else "its usual context (/api/ps names no other)"
            needed = (completion.input_tokens or 0) + self.workload.contract.generation.max_new_tokens
            raise InputError(
                f"{self.client.url} is Ollama, and a prompt and its reply took {tokens:,} tokens, where {whose} is "
                f"{context:,}. The model lost the start. Serve it with OLLAMA_CONTEXT_LENGTH={needed} or more."
            )

    @cached_property
    def _ollamas_context(self) -> int | None:
        """The context that Ollama reports for the model."""
        # Ollama lists only the models that are loaded, so this is asked after the first reply.
        return self.client.loaded_context(self.workload.contract.model.id)

    def _require_one_model(self, name: object) -> None:
        if name in self.other_models:
            raise InputError(
                f"{self.client.url} has no model {self.workload.contract.model.id}, and replied as {name}. "
                f"Serve the model, or pass --set model.id={name} if that is the one."
            )
        if isinstance(name, str) and name and (first := self._heard.setdefault("served_model", name)) != name:
            raise EngineError(
                f"{self.client.url} replied as {shorten(first)}, and now as {shorten(name)}, "
                "but a run is of one model. Serve the first again and run the command again, or pass --fresh."
            )

    def _completion(self, reply: Mapping[str, Any], prompt_sha256: str, limit: int) -> Completion:
        choice = reply["choices"][0]
        usage = reply.get("usage") or {}
        message = choice["message"] if "message" in choice else {"content": choice["text"]}
        content = content_text(message.get("content"))
        thought = thought_of(message)
        if not isinstance(content, str | None):
            raise TypeError
        counts = usage.get("prompt_tokens"), usage.get("completion_tokens")
        spent, made, thinking = (
            count if type(count) is int and count > 0 else None
            for count in (*counts, (usage.get("completion_tokens_details") or {}).get("reasoning_tokens"))
        )
        reason = self._finish_reason(choice, has_reached_limit=(made or 0) >= limit)
        if reason == "content_filter":
            return Completion("", reason, prompt_sha256, spent, made)
        if not (content or thought or spent or made):
            raise EngineError(
                f"{self.client.url} sent an empty reply and counted no tokens, so no model may have seen the prompt. "
                f"Check the server. {RUN_AGAIN}"
            )
        if thinking and not thought and not self._thinking.opens(content or ""):
            thought = "\n"  # The server counts a thought that it does not show.
        # Only the model's own end token shows that a text in the place of the thought is its reply.
        is_cut = reason != "eos"
        text = self._thinking.joined(thought, content or "", "length" if is_cut else reason)
        # vLLM's parser drops an empty thought with its closing tag.
        has_parser = not message.keys().isdisjoint(("reasoning", "reasoning_content"))
        if (
            has_parser
            and reason != "length"
            and (content or not is_cut)
            and self._thinking.split("")[0] == "unclosed"
            and not self._thinking.has_tag(text)
        ):
            text = self._thinking.open_tags("").closing + text
        text = text.encode(errors="replace").decode()  # JSON can spell half of a surrogate pair.
        mean_logprob = self._mean_logprob(choice) if content or thought or choice.get("logprobs") else None
        return Completion(text, reason, prompt_sha256, spent, made, mean_logprob, thinking_tokens=thinking)

    def _finish_reason(self, choice: Mapping[str, Any], *, has_reached_limit: bool) -> FinishReason:
        reason = choice["finish_reason"] or ("length" if has_reached_limit else "stop")
        if reason not in _ENDINGS:
            raise EngineError(
                f"{self.client.url} ended an output as {shorten(repr(reason))}, which is no answer. {RUN_AGAIN}"
            )
        if reason != "stop":
            return _ENDINGS[reason]
        # vLLM and SGLang name the stop string, and other servers do not say whether there was one.
        named = choice.get("stop_reason", choice.get("matched_stop", ""))
        generation = self.workload.contract.generation
        has_strings = generation.stop or (generation.request or {}).get("stop")
        return "stop" if isinstance(named, str) and has_strings else "eos"

    def _mean_logprob(self, choice: Mapping[str, Any]) -> float | None:
        if not self.workload.contract.needs_logprobs:
            return None
        given = choice.get("logprobs") or {}
        if not (
            values := given.get("token_logprobs") or [each["logprob"] for each in given.get("content") or ()]
        ):
            raise InputError(
                f"{self.client.url} gives no log-probabilities, which generation.logprobs, mean_logprob and "
                "if_likelier need. Choose another strategy.scorer or strategy.keep."
            )
        return fmean(values)

    def _asked(self, prompt: Prompt) -> dict[str, Any]:
        body: dict[str, Any] = {"model": self.workload.contract.model.id}
        if isinstance(prompt, str):
            return body | {"prompt": prompt}
        body |= {"messages": prompt.messages} | (
            {"chat_template_kwargs": prompt.variables} if prompt.variables else {}
        )
        if prompt.prefill:
            body["messages"] = [*prompt.messages, {"role": "assistant", "content": prompt.prefill}]
            body |= {"continue_final_message": True, "add_generation_prompt": False}
        return body

    def _tokens(self, prompt: Prompt) -> list[int]:
        with suppress(InputError, KeyError, TypeError):  # A proxy may not pass this route on.
            return (
                self.client.post(self.client.beside("/tokenize"), self._asked(prompt))["tokens"]
                if self._is_vllm
                else []
            )
        return []

    def _limit(self, request: Request) -> int:
        return request.max_tokens or self.workload.contract.generation.max_new_tokens

    @property
    def _beyond_protocol(self) -> list[str]:
        """The contract's keys that OpenAI's protocol lacks."""
        prompt = self.workload.contract.prompt
        of_chat = [
            key
            for key in ("chat_template_kwargs", "prefill")
            if prompt.chat_template and getattr(prompt, key)
        ]
        return [
            *(f"generation.{key}" for key in self._keys.own_extensions),
            *(f"prompt.{key}" for key in of_chat),
        ]

    @property
    def _is_vllm(self) -> bool:
        return self.description.get("owned_by") == "vllm"

    @cached_property
    def _keys(self) -> RequestKeys:
        return RequestKeys(self.workload.contract, self.description.get("owned_by"))

    @cached_property
    def _thinking(self) -> Thinking:
        return thinking_after(self._sent, self.workload.contract)

    @cached_property
    def _sent(self) -> str:
        """A prompt as the model gets it, or "" for a chat on a server that is not vLLM."""
        prompt = self.workload.prompt_for("x")
        contract = self.workload.contract
        sent = prompt if isinstance(prompt, str) else ""
        if not sent and (tokens := self._tokens(prompt)):
            sent = self.client.post(
                self.client.beside("/detokenize"), {"model": contract.model.id, "tokens": tokens}
            )["prompt"]
        return sent
