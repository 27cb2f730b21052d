"""A problem's text, less what only changes how it looks. Manifests store hashes of this, so it may never change."""

import re
import unicodedata

_TYPESETTING = re.compile(r"\\(?:(?:left|right|displaystyle|q?quad|[bB]igg?[lr]?)(?![a-zA-Z])|[!,;: \[\]()])")
_STYLED = re.compile(r"\\[dt](?=frac|binom)")
_PLAINER = (("$", ""), ("~", ""), ("‘", "'"), ("’", "'"), ("“", '"'), ("”", '"'), ("−", "-"))


def normalise(text: str) -> str:
    """Drops case, spacing, sizing, maths delimiters and the curl of quotes."""
    text = "".join(_TYPESETTING.sub("", unicodedata.normalize("NFKC", text)).split())
    for fancy, plain in _PLAINER:
        text = text.replace(fancy, plain)
    return _STYLED.sub(r"\\", text).casefold()
