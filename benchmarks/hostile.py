"""Inputs made to cost time or memory, for verifier_limits.py and for the tests."""

from collections.abc import Callable
from string import ascii_lowercase

HOSTILE_ANSWERS: dict[str, Callable[[], str]] = {
    "power tower": lambda: "9^{9^{9^{9^{9}}}}",
    "long tower": lambda: "2^" * 900 + "2",
    "large factorial": lambda: "100000!",
    "factorial of a factorial": lambda: "((100!)!)!",
    "many factorial signs": lambda: "9" + "!" * 1900,
    "sum of factorials": lambda: "+".join(f"{9000 + n}!" for n in range(600)),
    "fractional factorials": lambda: "+".join(f"({n}.5)!-({n}.5)!" for n in range(100)),
    "large binomial": lambda: r"\binom{10^{9}}{10^{8}}",
    "high power of a sum": lambda: "(x+1)^{100000}",
    "huge exponent": lambda: "1e999999999999999999999",
    "huge root": lambda: r"\sqrt[10^{30000}]{2}",
    "sine of a huge number": lambda: r"\sin(10^{15000})+" * 100 + "1",
    "nested exponentials": lambda: r"\exp(" * 12 + "9" + ")" * 12,
    "floor of a huge number": lambda: r"\lfloor e^{10^{15}} \rfloor",
    "cancelling logarithms": lambda: r"\ln(3^{900})-900\ln 3+" * 10 + "0",
    "large fractions": lambda: "+".join(
        rf"\frac{{3^{{{40000 + n}}}}}{{7^{{{20000 + n}}}+1}}" for n in range(90)
    ),
    "large product": lambda: r"\cdot".join([r" 9^{30000}"] * 300),
    "nested braces": lambda: "{" * 5000 + "1" + "}" * 5000,
    "nested fractions": lambda: r"\frac{1}{1+" * 300 + "1" + "}" * 300,
    "nested text": lambda: r"\text{" * 1400 + "}" * 1400,
    "minus signs": lambda: "-" * 1900 + "1",
    "multipliers": lambda: "1" + " million" * 1000,
    "plus or minus": lambda: r"\pm 1" * 500,
    "long list": lambda: ",".join(rf"\sqrt{{{n}}}" for n in range(390)),
    "long union": lambda: r"\cup".join(f"({n},{n}.5)" for n in range(300, 0, -1)),
    "many conditions": lambda: ",".join(rf"x^2 \ne {n}" for n in range(2, 300)),
    "hard inequality": lambda: "||x^2-3|-|x^4-5x+1|| < x^8",
    "inequalities for SymPy": lambda: ",".join(
        rf"\sqrt{{x+{n}}}+\sqrt{{x^2-3}} > {n}x" for n in range(2, 90)
    ),
    "nested series": lambda: r"\sum_{n=0}^\infty " * 25 + "x^n",
    "nested integrals": lambda: r"\int_0^1 " * 25 + "x" + " dx" * 25,
    "many series": lambda: "+".join(rf"\sum_{{n={k}}}^\infty \sin(nx)/n!" for k in range(80)),
    "nested binomials": lambda: "C_{" * 30 + "5" + "}" * 30,
    "a huge power's conjugate": lambda: (
        r"(1+\sqrt2)^{19000}(\sqrt2-1)^{19000}+\sin(3^{30000})-\sin(9^{15000})"
    ),
    "many corners": lambda: "+".join(f"|x^2-{n}|" for n in range(200)),
    "many variables": lambda: "+".join(f"|{a}_{{{n}}}|" for n in range(10) for a in ascii_lowercase),
    "many denominators": lambda: "y=" + "+".join(f"1/(x+{n})" for n in range(200)),
    "large matrix": lambda: r"\begin{pmatrix}" + r"\\".join(["&".join("1" * 30)] * 30) + r"\end{pmatrix}",
    "long number": lambda: "9" * 9990,
    "long run of groups": lambda: "1" + ",000" * 2400 + ",1",
    "long word": lambda: "ab" * 4900,
    "spaces": lambda: "1," + " " * 9900 + "x",
    "10 MB of text": lambda: "so x is 1 " * 1_000_000,
}

HOSTILE_OUTPUTS: dict[str, Callable[[int], str]] = {
    "unclosed boxes": lambda size: "\\boxed{" * (size // 7),
    "unclosed boxes, then a brace": lambda size: "\\boxed{" * (size // 7) + "}",
    "nested boxes": lambda size: "\\boxed{" * (size // 8) + "1" + "}" * (size // 8),
    "many boxes": lambda size: "\\boxed{1}" * (size // 9),
    "empty boxes": lambda size: "\\boxed{}" * (size // 8),
    "braces in a box": lambda size: "\\boxed{" + "{}" * (size // 2),
    "digits": lambda size: "1" * size,
    "groups of digits": lambda size: "1" + ",000" * (size // 4),
    "fractions": lambda size: "\\frac{1" * (size // 7),
    "delimiters": lambda size: "\\boxed{1}" + "$ " * (size // 2) + "x",
    "prose": lambda size: "so x is 1 " * (size // 10),
}
