"""Talking to the server through the official client, and putting its failures in a user's words."""

import os
import re
import threading
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

from evaluator.errors import EngineError, EvaluatorError, InputError, first_line, listed, shorten
from evaluator.util.redaction import redacted

RETRIES = 5
_SECONDS_TO_DESCRIBE = 30.0
_TOO_LONG = re.compile(
    r"context.(?:length|size|window)|maximum (?:model |input )?length|too (?:long|large)|max_model_len", re.I
)
_FILTERED = re.compile(r"content.(?:filter|policy|management)|invalid_prompt", re.I)
RUN_AGAIN = "Finished rows are kept, so run the command again, with --reuse."


class Refused(InputError):
    """The server refused a request for what it held. `said` is the server's own message."""

    def __init__(self, message: str, said: str) -> None:
        super().__init__(message)
        self.said = said


class Blocked(Refused):
    """A content filter refused the prompt."""


@dataclass(frozen=True)
class ServerRequest:
    base_url: str | None = None
    concurrency: int = 16

    def __post_init__(self) -> None:
        if not 1 <= self.concurrency <= 1024:
            raise InputError(f"--concurrency is {self.concurrency}. Give 1 to 1,024.")


def _is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return bool(parts.hostname) and parts.port != 0 and not re.search(r"[\s#]", url)
    except ValueError:
        return False


class Client:
    """An OpenAI client with a connection for each thread, as one shared pool is slow."""

    def __init__(self, request: ServerRequest) -> None:
        url = (request.base_url or os.environ.get("OPENAI_BASE_URL") or "").strip().rstrip("/")
        if not re.match(r"https?://[^/\s]", url):
            raise InputError(
                "the openai engine needs the server's address, and has no default. "
                "Pass --base-url http://HOST:PORT/v1, or set OPENAI_BASE_URL."
            )
        if re.search("[@?]", url):
            raise InputError(
                "the server's address has a user or a query. Put the key in OPENAI_API_KEY instead."
            )
        if not _is_address(url):
            raise InputError("the server's address is not well formed. Write it as http://127.0.0.1:8000/v1.")
        if find_spec("openai") is None:
            raise EngineError("openai is not installed. Install the openai extra.")
        self.url = url
        self._key = os.environ.get("OPENAI_API_KEY", "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError("OPENAI_API_KEY has a character that no key has. Copy it again.")
        self._local = threading.local()
        self._opened = list[Any]()
        self._names: list[str] = []

    def models(self) -> dict[str, dict[str, Any]]:
        """Returns what the server says of its models, by name. It need not say anything."""
        import openai

        try:
            client = self._client().with_options(max_retries=2, timeout=_SECONDS_TO_DESCRIBE)
            entries = client.get("/models", cast_to=object)
        except openai.APIError as error:
            if isinstance(error, openai.APIStatusError) and error.status_code != 401:
                return {}
            raise self._explained(error, "") from None
        except ValueError:  # The reply is not JSON.
            return {}
        found = entries.get("data") if isinstance(entries, dict) else None
        models = {str(each.get("id")): each for each in found or () if isinstance(each, dict)}
        self._names = list(models)
        return models

    def post(self, path: str, body: dict[str, Any], seconds: float = _SECONDS_TO_DESCRIBE) -> Any:
        """Sends one request.

        The library tries again after a 429, a 5xx or a time-out, with back-off or as Retry-After says.
        """
        import openai

        url = self.url + path if path.startswith("/") else path  # The library is slow to join them.
        try:
            reply = self._client().post(url, body=body, cast_to=object, options={"timeout": seconds})
        except openai.APIError as error:
            raise self._explained(error, body["model"]) from None
        except ValueError:
            raise EngineError(f"{self.url} replied with something other than JSON. {RUN_AGAIN}") from None
        if isinstance(reply, dict) and reply.get("error"):  # Some gateways send a failure with status 200.
            raise EngineError(
                f"{self.url} replied with an error ({self._quoted(reply['error'])}). {RUN_AGAIN}"
            )
        return reply

    def loaded_context(self, model: str) -> int | None:
        """Returns the context with which Ollama has loaded a model, or None if it does not say."""
        import openai

        with suppress(openai.APIError, ValueError, KeyError, TypeError):
            client = self._client().with_options(max_retries=2, timeout=_SECONDS_TO_DESCRIBE)
            for entry in client.get(self.beside("/api/ps"), cast_to=object)["models"]:
                if entry["name"].lower() in (model.lower(), f"{model.lower()}:latest"):
                    return int(entry["context_length"])
        return None

    def beside(self, path: str) -> str:
        """Returns the address of one of a server's own routes, which are not under /v1."""
        return self.url.removesuffix("/v1") + path

    def close(self) -> None:
        opened = self._opened
        self._opened = []
        self._local = threading.local()
        for client in opened:
            client.close()

    def _client(self) -> Any:
        import openai

        if not hasattr(self._local, "client"):
            # Loading certificates is slow, and a redirect would take the problems to another address.
            http = openai.DefaultHttpxClient(
                follow_redirects=False, verify=urlsplit(self.url).scheme == "https"
            )
            self._local.client = openai.OpenAI(
                base_url=self.url, api_key=self._key or "none", max_retries=RETRIES, http_client=http
            )
            self._opened.append(self._local.client)
        return self._local.client

    def _quoted(self, body: Any) -> str:
        """Returns the server's message, short and without the key."""
        said = str(body.get("message", body) if isinstance(body, dict) else body)
        return shorten(
            redacted(" ".join((said.replace(self._key, "***") if self._key else said).split())), 300
        ).rstrip(".")

    def _explained(self, error: Any, model: str) -> EvaluatorError:
        status = getattr(error, "status_code", None)
        said = self._quoted(error.body or first_line(error))
        if status in (401, 403):
            fault = "refused the key" if self._key else "wants a key"
            return InputError(
                f"{self.url} {fault} (status {status}). Set OPENAI_API_KEY to one that it takes."
            )
        if status == 404 or (error.code == "model_not_found"):
            known = f"one of {listed(self._names)}" if self._names else "its name there"
            return InputError(
                f"{self.url} does not know the model {model!r}, or this route ({said}). "
                f"Set model.id to {known}, and check that the address ends as in /v1."
            )
        if status in (400, 413, 422) and _TOO_LONG.search(f"{error.code} {said}"):
            return InputError(
                f"a prompt is too long for the server's context ({said}). "
                "Lower generation.max_new_tokens, or shorten the prompt."
            )
        if status is not None and status < 400:
            return InputError(
                f"{self.url} redirects (status {status}), which is not followed. Give the address that it leads to."
            )
        if status is not None and status < 500 and status not in (408, 409, 429):
            is_filtered = _FILTERED.search(f"{error.code} {said}")
            return (Blocked if is_filtered else Refused)(
                f"{self.url} refused the request (status {status}: {said}). Change what it names: "
                "generation.omit lists keys to leave out, and generation.request adds others.",
                said,
            )
        cause = f"status {status}: {said}" if status else said
        remedy = "Lower --concurrency" if status == 429 else "Check the server and its address"
        return EngineError(f"{self.url} still failed after retries ({cause}). {remedy}. {RUN_AGAIN}")
