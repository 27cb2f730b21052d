"""Reading chat messages, whose content may be text or a list of parts."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeGuard

Message = Mapping[str, Any]

_THOUGHT_KEYS = ("reasoning", "reasoning_content", "thinking")


def content_text(content: Any) -> Any:
    """Returns the text of a list of parts, and any other content as it is."""
    if not is_parts(content):
        return content
    return "".join(
        part.get("text") or ""
        for part in content
        if part.get("type", "text") in ("text", "output_text", "input_text")
    )


def is_parts(content: Any) -> TypeGuard[list[Message]]:
    return isinstance(content, list) and all(isinstance(part, Mapping) for part in content)


def last_reply(messages: Sequence[Message]) -> Message:
    """Returns the model's last message, or an empty one. A tool's reply is not its answer."""
    return next((each for each in reversed(messages) if each.get("role", "assistant") == "assistant"), {})


def thought_of(message: Message) -> str | None:
    """Returns the reasoning that a server or a tool keeps apart from the reply."""
    content = message.get("content")
    parts = [part for part in content if part.get("type") in _THOUGHT_KEYS] if is_parts(content) else []
    texts = (each.get(key) for each in (message, *parts) for key in _THOUGHT_KEYS)
    return "".join(dict.fromkeys(text for text in texts if isinstance(text, str))) or None
