"""Cutting an answer into tokens, and dropping what is only styling."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from evaluator.verifier.lex import vocabulary
from evaluator.verifier.lex.characters import as_latex
from evaluator.verifier.limits import MAX_CHARACTERS, MAX_TOKENS, OverLimit

Kind = Literal["number", "letters", "symbol", "word", "function", "op", "end"]


class Token(NamedTuple):
    kind: Kind
    text: str
    spaced: bool = False  # a space stands before it
    in_text: bool = False  # it is inside \text{...}
    set_off: bool = False  # the space before it is typeset, as \, is


_SCAN = re.compile(
    r"(?P<space>(?:[\s~]|\\[,;:>\s]|\\(?:hspace\*?|phantom) ?(?:\{[^{}]*\}|[-+0-9]))+)"
    r"|(?P<nothing>\\[!()\[\]/]|\\(?:text)?color(?:\[\w+\])?\{[^{}]*\}|\\(?:left|right)\s*\.|[\"`]"
    r"|(?:np|numpy|math|sympy|sp)\.(?=[a-z]))"
    r"|(?P<primes>\^\s*(?:\{(?:\s*\\prime)+\s*\}|\\prime))"
    r"|(?P<angstrom>\\AA\b|Å|\\(?:mathring|r|(?:overset|stackrel)\{\\circ\}) ?\{(?:A|\\(?:text|mathrm)\{A\})\})"
    r"|(?P<number>[0-9]|\.(?=[0-9]|\\(?:overline|bar|dot)))"
    r"|(?P<meridiem>[aApP]\.\s?[mM]\b\.?)"
    r"|(?P<letters>log(?:10|2)(?=\()|[^\W\d_]+)"
    r"|(?P<side>\\(?:left|right)\s*(?:\||\\vert))"
    r"|(?P<row>(?:\\\\\s*(?:\[[0-9.]+[a-z]{2}\])?|\\(?:newline|par|cr)\b\s*)++)"
    r"|\\(?P<environment>begin|end)\s*\{(?P<name>[a-zA-Z]+)\*?\}(?:(?<=array\})\s*\{[lcr| ]*\})?"
    r"|\\mathbb\s*(?:\{\s*(?P<set>[A-Z])\s*\}|(?P<bare_set>[A-Z]))"
    r"|\\(?P<command>[a-zA-Z]+|[$%&])"
    r"|(?P<op>\\[{}]|\*\*|<=|>=|!=(?!\s)|(?<=\s)!=|==|\+/-|\.\.\.|\{:\}|.)",
    re.DOTALL,
)
_RESPELT = {"**": "^", "==": "=", "+/-": "pm", "...": "dots", "{:}": ":"}

_TYPESET_COMMA = r"(?:,\s*\\!\s*|\{,\}|\\text\{,\}|\\[,;: ]|[ ~'])"
_END = r"(?:\.[0-9]+(?:\\,[0-9]+)*|\.(?=\\(?:overline|bar|dot)|\([0-9]+\)))?"
_PLAIN = re.compile(rf"[0-9]*{_END}")
# A bare comma groups digits only outside brackets, and only if the whole run of commas can.
_IN_BRACKETS = re.compile(rf"(?:[1-9][0-9]{{0,2}}(?:{_TYPESET_COMMA}[0-9]{{3}}(?![0-9]))+|[0-9]*){_END}")
_OUTSIDE = re.compile(
    rf"(?<![0-9],)[1-9][0-9]{{0,2}}(?:(?:{_TYPESET_COMMA}|,)[0-9]{{3}})++(?![0-9]|,[0-9]){_END}"
    rf"|(?<![0-9],)[1-9][0-9]?(?:,[0-9]{{2}}(?=,))++,000(?![0-9]|,[0-9]){_END}"  # in lakhs
)
_DECIMAL_COMMA = re.compile(
    r"(?<=[0-9])\{,\}(?=(?:[0-9]{1,2}+|[0-9]{4,}+)(?![0-9]|\{,))|(?<=\b0)\{,\}(?=[0-9])"
)
_EXPONENT = re.compile(r"[eE][-+]?[0-9]+(?![0-9]*[.a-zA-Z_][0-9a-zA-Z{])")
# With a whole number before it and the sign after it, a typeset e is the constant.
_TYPESET_EXPONENT = re.compile(
    r"(?:(?<=[0-9])\\(?:text|mathrm)\{(?:E|e(?=[-+0-9]))|(?P<point>\.[0-9]{1,20}+)\\(?:text|mathrm)\{e)"
    r"(?:(?P<inside>[-+]?[0-9]{1,3})\}|(?P<sign>[-+]?)\}(?P<brace>\{)?(?P<after>[-+]?[0-9]{1,3})(?(brace)\}))"
)
_ORDINAL = re.compile(r"(?:\^\{?)?(?:\\(?:text|mathrm|textrm|mbox)\{ ?)?(?:st|nd|rd|th)\b")
_ONE_QUOTED = re.compile(r"""\[\s*(['"])((?:(?!\1).)+)\1\s*\]""", re.DOTALL)
_PYTHON_POINT = re.compile(r"\.(?=[-+*/)]|[eE][-+]?[0-9])")
_PYTHON_LOG = re.compile(r"\b(?:np|numpy|math|sympy|sp)\.log(?=\()")
_OLD_ROMAN = re.compile(r"(?:(?<=\\[,;: ])|(?<=~)|(?<=[0-9] ))\{\\rm\b ?")
_SINGLE_BACKSLASH = re.compile(r"(?<!\\)\\(?:\\\\)*+(?!\\)")
_DOUBLED = re.compile(r"(?<!\\)\\\\(?=[a-zA-Z]{2}|[%${}(),!])")
_TRAILING = frozenset((".", ",", "quad", "row", "square", "blacksquare", "qed"))
_TAKES_ARGUMENT = ("^", "_", "frac", "binom", "sqrt")
_OPENING = ("(", "[", "\\{", "langle")
_CLOSING = (")", "]", "\\}", "rangle")


def tokenize(answer: str) -> list[Token]:
    """Cuts an answer into tokens.

    Runs of letters come out whole, as `letters`; `words.classify` tells what they are.
    """
    if len(answer) > MAX_CHARACTERS:
        raise OverLimit(f"more than {MAX_CHARACTERS:,} characters")
    text = as_latex(answer).strip()
    if listed := _ONE_QUOTED.fullmatch(text):  # A list of one, as Python or JSON prints it.
        text = listed[2].replace("\\\\", "\\")
    if "\\\\" in text:
        text = _undoubled(text)
    if "{,}" in text:
        text = _DECIMAL_COMMA.sub(".", text)
    if "{\\rm" in text:
        text = _OLD_ROMAN.sub(r"\\mathrm{", text)
    if "{e" in text or "{E" in text:
        text = _TYPESET_EXPONENT.sub(r"\g<point>E\g<inside>\g<sign>\g<after>", text)
    if ".log(" in text:
        text = _PYTHON_LOG.sub("ln", text)
    if text.startswith("**") and (bold := re.fullmatch(r"\*\*(.+)\*\*\.?", text, re.DOTALL)):
        text = bold[1]
    if text.startswith("<") and (vector := re.fullmatch(r"<([^<>=]+,[^<>=]+)>", text)):
        text = f"\\langle {vector[1]}\\rangle"
    tokens = _Tokenizer(text).run()
    while tokens and tokens[-1].kind == "op" and tokens[-1].text in _TRAILING:
        tokens.pop()
    return tokens[1:] if tokens and tokens[0][:2] == ("op", "row") else tokens


def _undoubled(text: str) -> str:
    """Undoes the escaping of a model that was writing JSON. In an environment, two backslashes end a row."""
    if not _SINGLE_BACKSLASH.search(text) and _DOUBLED.search(text):
        return text.replace("\\\\", "\\")
    return text if "\\begin" in text else _DOUBLED.sub(r"\\", text)


def top_level(tokens: Sequence[Token]) -> Iterator[tuple[int, Token]]:
    """Yields the tokens that stand in no bracket, and each outermost opening bracket, with their places."""
    depth = 0
    for index, token in enumerate(tokens):
        if depth == 0:
            yield index, token
        if token.kind == "op":
            if token.text in (*_OPENING, "{") or token.text.startswith("begin "):
                depth += 1
            elif token.text in (*_CLOSING, "}") or token.text.startswith("end "):
                depth = max(0, depth - 1)


class _Tokenizer:
    def __init__(self, text: str) -> None:
        self._text = text
        self._position = 0
        self._tokens: list[Token] = []
        self._spaced = self._in_text = self._set_off = False
        self._bracket_depth = 0
        self._pending_mode: bool | None = None  # set between \text or \mathbf and its brace
        self._braces: list[tuple[bool, bool]] = []  # is it kept, and was it text around it

    def run(self) -> list[Token]:
        while found := _SCAN.match(self._text, self._position):
            self._position = found.end()
            match found.lastgroup:
                case "space":
                    self._spaced = True
                    self._set_off = self._in_text or not found[0].isspace()
                case "number":
                    self._number(found.start())
                case "letters":
                    self._emit("letters", found[0])
                case "op":
                    self._operator(_RESPELT.get(found[0], found[0]))
                case "command":
                    self._command(found["command"])
                case "primes":
                    for _ in range(found[0].count("prime")):
                        self._emit("op", "'")
                case "angstrom":
                    self._emit("word", "angstrom")
                case "meridiem":
                    self._emit("word", found[0][0].lower() + "m")
                case "side":
                    self._emit("op", "lvert" if found[0].startswith("\\left") else "rvert")
                case "row":
                    self._emit("op", "row")
                case "name":
                    self._emit("op", f"{found['environment']} {found['name']}")
                case "set" | "bare_set":
                    self._emit("op", f"set {found['set'] or found['bare_set']}")
        if self._braces:
            self._emit("op", "{")  # An unclosed \text{ must not read as a closed one.
        return self._tokens

    def _emit(self, kind: Kind, text: str) -> None:
        if len(self._tokens) >= MAX_TOKENS:
            raise OverLimit(f"more than {MAX_TOKENS:,} tokens")
        self._tokens.append(Token(kind, text, self._spaced, self._in_text, self._set_off))
        self._spaced = False
        self._set_off = False
        self._pending_mode = None

    def _is_argument(self) -> bool:
        return bool(self._tokens) and self._tokens[-1].text in _TAKES_ARGUMENT

    def _number(self, start: int) -> None:
        if self._is_argument():  # In \log_2 100 the space groups nothing.
            found = _PLAIN.match(self._text, start)
        else:
            found = None if self._bracket_depth else _OUTSIDE.match(self._text, start)
            found = found or _IN_BRACKETS.match(self._text, start)
        assert found is not None
        self._position = max(found.end(), start + 1)
        digits = self._text[start : self._position]
        if not digits.isdecimal():
            digits = re.sub(r"[^0-9.]", "", digits)
        elif _PYTHON_POINT.match(self._text, self._position):  # as in -3./2
            self._position += 1
        exponent = None if self._is_argument() else _EXPONENT.match(self._text, self._position)
        if exponent and not self._is_euler(digits, exponent[0]):
            digits = digits + exponent[0].lower()
            self._position = exponent.end()
        elif ordinal := _ORDINAL.match(self._text, self._position):
            closing = "}" * ordinal[0].count("{")
            if self._text.startswith(closing, ordinal.end()):
                self._position = ordinal.end() + len(closing)
        self._emit("number", digits)

    def _is_euler(self, digits: str, exponent: str) -> bool:
        """Returns whether 2e-1 means twice e less one, as it does in typeset maths or with a plus."""
        could_be = digits.isdigit() and digits != "1" and re.fullmatch("e[-+][0-9]", exponent) is not None
        return could_be and (bool(self._braces) or "+" in exponent)

    def _operator(self, op: str) -> None:
        if op == "$":  # A delimiter; the currency is \$.
            return
        if op == "{":
            is_kept = self._pending_mode is None or self._is_argument()
            self._braces.append((is_kept, self._in_text))
            self._in_text = self._in_text or bool(self._pending_mode)
            self._pending_mode = None
            if not is_kept:
                return
        elif op == "}" and self._braces:
            is_kept, self._in_text = self._braces.pop()
            if not is_kept:
                return
        elif op in _OPENING:
            self._bracket_depth += 1
        elif op in _CLOSING:
            self._bracket_depth = max(0, self._bracket_depth - 1)
        self._emit("op", op)

    def _command(self, name: str) -> None:
        if name in vocabulary.TEXT_COMMANDS or name in vocabulary.STYLE_COMMANDS:
            self._pending_mode = name in vocabulary.TEXT_COMMANDS
        elif name in vocabulary.FUNCTIONS:
            self._emit("function", vocabulary.FUNCTIONS[name])
        elif name.removeprefix("var") in vocabulary.GREEK or name in ("ell", "hbar"):
            self._emit("symbol", name.removeprefix("var"))
        elif name in ("$", "textdollar", "dollar"):
            self._emit("op", "$")
        elif name in ("quad", "qquad"):
            self._emit("op", "quad")
            self._spaced = True
        elif name not in vocabulary.IGNORED_COMMANDS and name not in ("left", "right"):
            self._operator(vocabulary.OPERATORS.get(name, name))
