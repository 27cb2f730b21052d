r"""Spotting LaTeX whose backslash was read as an escape, as "\frac" is in JSON and TOML."""

import re

_LETTERS = {"\b": "b", "\f": "f", "\t": "t", "\r": "r", "\n": "n"}
# Tabs and line ends are ordinary text, so those count only before the rest of a known command.
_IN_ANY_TEXT = (
    r"\x08[a-z]+|\f[a-z]+"  # A search is much faster if every branch starts with one plain character.
    r"|\t(?:imes|heta|riangle|frac|herefore)(?![a-z])|\tan(?=[(^\\{]| ?[0-9\\]| [a-zA-Z]\b)"
    r"|\r(?:ight(?:arrow)?|angle|floor|ceil|ho)(?![a-z])|\n(?:eq|abla|otin)(?![a-z.])"
)
# MATH itself has a problem with a \textbf that became a tab, which changes no meaning.
_IN_PROSE = re.compile(_IN_ANY_TEXT)
_IN_MATHS = re.compile(rf"{_IN_ANY_TEXT}|\t(?:ext(?:bf|rm|it)?(?=\{{)|(?:au|o|an)\b)|\A\n(?:u|e|eg)\b")
# At the start of a text, the escape is taken for white space and stripped.
_AFTER_STRIPPING = re.compile(r"(?P<frac>rac(?=[{0-9]))|heta\b|riangle\b|ext\{")


def swallowed_command(text: str, *, is_prose: bool = False) -> str | None:
    """Returns a LaTeX command in the text that lost its backslash, spelt as it was meant."""
    found = (_IN_PROSE if is_prose else _IN_MATHS).search(text)
    return None if found is None else f"\\{_LETTERS[found[0][0]]}{found[0][1:]}"


def with_backslashes(maths: str) -> str:
    if stripped := _AFTER_STRIPPING.match(maths):
        maths = ("\f" if stripped["frac"] else "\t") + maths
    return restored(maths)


def restored(text: str) -> str:
    return _IN_MATHS.sub(lambda found: f"\\{_LETTERS[found[0][0]]}{found[0][1:]}", text)
