r"""Spotting LaTeX whose backslash was read as an escape, as "\frac" is in JSON and TOML."""

import re

_LETTERS = {"\b": "b", "\f": "f", "\t": "t", "\r": "r"}
_CERTAIN = re.compile(r"[\x08\f][a-z]+")
# A tab or a carriage return is ordinary text, so those count only before the rest of a known command.
_LIKELY = re.compile(r"\t(?:imes\b|ext(?:bf)?(?=\{)|heta\b|frac)|\r(?:ight|angle|floor)")


def swallowed_command(text: str, *, only_certain: bool = False) -> str | None:
    """A LaTeX command in the text that lost its backslash, spelt as it was meant."""
    found = _CERTAIN.search(text) or (None if only_certain else _LIKELY.search(text))
    return None if found is None else f"\\{_LETTERS[found[0][0]]}{found[0][1:]}"
