"""Templates, in which a few names in braces are replaced and nothing else has a meaning."""

import re

_PLACEHOLDER = re.compile(r"\{([\w-]+)\}")


def fill(template: str, /, **values: str) -> str:
    """Fills placeholders in one pass, so that a placeholder inside a value stays as it is."""
    return _PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), template)


def require_placeholders(template: str, *names: str, subject: str = "it") -> str:
    for name in names:
        if f"{{{name}}}" not in template:
            raise ValueError(f"{subject} has no {{{name}}}. Put that where the {name}'s text belongs")
    return template
