"""Respelling Unicode maths as LaTeX, so that the tokenizer knows one spelling."""

import re
import unicodedata

from evaluator.verifier.lex.vocabulary import GREEK

_COMMANDS = {
    "×": "times", "⋅": "cdot", "·": "cdot", "∙": "cdot", "÷": "div", "±": "pm", "∓": "mp", "√": "sqrt",
    "∛": "sqrt[3]", "∜": "sqrt[4]", "π": "pi", "∞": "infty", "≤": "le", "⩽": "le", "≦": "le", "≥": "ge",
    "⩾": "ge", "≧": "ge", "≠": "ne", "≈": "approx", "∈": "in", "∉": "notin", "∪": "cup", "∩": "cap",
    "∖": "setminus", "∅": "emptyset", "Ø": "emptyset", "ℝ": "mathbb{R}", "ℤ": "mathbb{Z}", "ℕ": "mathbb{N}",
    "ℚ": "mathbb{Q}", "ℂ": "mathbb{C}", "°": "degree", "º": "degree", "˚": "degree", "∘": "circ",
    "℃": "degree\\text{C}", "℉": "degree\\text{F}", "⌊": "lfloor", "⌋": "rfloor", "⌈": "lceil", "⌉": "rceil",
    "⟨": "langle", "⟩": "rangle", "〈": "langle", "〉": "rangle", "∠": "angle", "△": "triangle", "∣": "mid",
    "€": "euro", "£": "pounds", "¥": "yen", "₹": "rupee", "¢": "cent", "∨": "lor", "∧": "land", "…": "dots",
    "≡": "equiv", "ħ": "hbar", "ℏ": "hbar", "∂": "partial", "∑": "sum", "∫": "int", "⋯": "dots",
    "∏": "prod", "∀": "forall", "⊙": "odot",
    "☉": "odot", "⇒": "implies", "⟹": "implies", "∴": "therefore", "→": "to",
}  # fmt: skip
_PLAIN = {
    **dict.fromkeys("−–‐‑‒—", "-"), **dict.fromkeys("⁄∕", "/"),
    **dict.fromkeys("\u200b\u200c\u200d\u2060\u2062\ufeff", ""),
    "∗": "*", "∶": ":", "。": ".", "、": ",", "’": "'", "′": "'", "″": "''", "“": '"', "”": '"',
    "\u2009": "\\,", "\u202f": "\\,",
}  # fmt: skip


def _greek_letters() -> dict[str, str]:
    def letter(name: str) -> str:
        case = "CAPITAL" if name[0].isupper() else "SMALL"
        return unicodedata.lookup(f"GREEK {case} LETTER {name.upper().replace('LAMBDA', 'LAMDA')}")

    return {letter(name): name for name in GREEK}


_TABLE = str.maketrans(
    {**{key: f"\\{name} " for key, name in (_greek_letters() | _COMMANDS).items()}, **_PLAIN}
)
_SCRIPTS = re.compile("([⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁽⁾ⁿⁱˣʸᵏᵐᵗ]+)(?!⁄)|([₀-₉₊₋ₙₖᵢ]+)")
_VULGAR = re.compile("[¼½¾⅐-⅞]|[⁰¹²³⁴⁵⁶⁷⁸⁹]{1,9}⁄[₀-₉]{1,9}")
_CHINESE = re.compile("万亿|[千百]?万|[亿萬億和或]者?")
_CHINESE_WORDS = {"和": "and", "或": "or", "或者": "or", "萬": "万", "億": "亿"}
_OVERLINED = re.compile("(?:[0-9][\u0304\u0305])+")


def as_latex(text: str) -> str:
    if text.isascii():
        return text
    # These come first, because NFKC would flatten 5² to 52 and 8½ to 81⁄2.
    text = _VULGAR.sub(lambda found: "\\frac{" + _flat(found[0]).replace("⁄", "}{") + "}", text)
    text = _SCRIPTS.sub(lambda found: ("^{" if found[1] else "_{") + _flat(found[0]) + "}", text)
    text = _OVERLINED.sub(lambda found: "\\overline{" + found[0][::2] + "}", text)
    text = _CHINESE.sub(lambda found: f" {_CHINESE_WORDS.get(found[0], found[0])} ", text)
    return "".join(map(_flat_unless_raised, text.translate(_TABLE))).translate(_TABLE)


def _flat(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


def _flat_unless_raised(character: str) -> str:
    is_script = unicodedata.decomposition(character).startswith(
        ("<super>", "<sub>", "<circle>", "<fraction>")
    )
    if character.isdecimal():  # in any script
        return str(unicodedata.decimal(character))
    return character if is_script else _flat(character)
