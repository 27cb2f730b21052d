from fractions import Fraction

import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.fuzz import PIECES
from evaluator import score_output
from evaluator.verifier import verify

fractions = st.fractions(min_value=-(10**9), max_value=10**9, max_denominator=10**6)
soup = st.lists(st.sampled_from(PIECES), max_size=12).map("".join) | st.text(max_size=20)
atoms = st.sampled_from(["x", "y", "2", "7", "0.25", r"\pi", r"\sqrt{3}", "i", r"\sin(x)", "|y|", r"\ln(5)"])
expressions = st.recursive(
    atoms,
    lambda inner: st.builds(
        str.format, st.sampled_from(["({}+{})", "({}-{})", r"({}\cdot {})"]), inner, inner
    ),
    max_leaves=4,
)


def spellings(value):
    sign, top, bottom = "-" * (value < 0), abs(value.numerator), value.denominator
    return st.sampled_from(
        [
            f"{sign}{top}/{bottom}",
            rf"{sign}\dfrac{{{3 * top}}}{{{3 * bottom}}}",
            rf"\frac{{{sign}{top:,}}}{{{bottom}}} \text{{ cm}}",
            rf"x = {sign}{top // bottom}\frac{{{top % bottom}}}{{{bottom}}}",
            rf"{sign}\sqrt{{{top**2}}} \cdot {bottom}^{{-1}}",
            rf"${sign}\frac{{{top}\pi}}{{{bottom}\pi}}$.",
        ]
    )


@given(st.data(), fractions, st.integers(0, 400))
def test_spellings_of_a_fraction_match_and_a_nudged_one_does_not(data, value, places):
    reference = data.draw(spellings(value))
    assert verify(reference, data.draw(spellings(value))).status == "equivalent"
    assert verify(reference, data.draw(spellings(value + Fraction(1, 10**places)))).status == "different"


@given(expressions, expressions, expressions, st.integers(0, 300))
def test_rewrites_match_and_perturbed_ones_do_not(a, b, c, places):
    factored, expanded = (
        rf"({a}+{b})^2\cdot {c}",
        rf"{c}\cdot({a})^2+2\cdot {a}\cdot {b}\cdot {c}+{c}\cdot({b})^2",
    )
    assert verify(factored, expanded).status == "equivalent"
    assert verify(factored, f"{expanded}+10^{{-{places}}}").status == "different"


@given(st.lists(st.integers(-99, 99), min_size=2, max_size=6, unique=True), st.randoms(use_true_random=False))
def test_order_matters_in_a_tuple_and_not_in_a_list(values, random):
    shuffled = random.sample(values, len(values))
    left, right = (", ".join(map(str, entries)) for entries in (values, shuffled))
    assert verify(left, right).status == "equivalent"
    assert bool(verify(f"({left})", f"({right})")) == (values == shuffled)
    assert verify(left, f"{right}, 100").status == "different"


@given(soup, soup)
def test_nothing_raises_and_the_sides_can_be_swapped(left, right):
    assert verify(left, right).status == verify(right, left).status
    lenient = {"generous": True, "tolerance": 0.01}
    assert verify(left, right, **lenient).status == verify(right, left, **lenient).status
    assert verify(left, right, tolerance="rounded") or not verify(left, right)
    score = score_output(left + right, "1", fallback="stated_answer", box="final_group")
    assert (score.extracted_answer is None) == (score.error_category == "no_answer")


HEDGES = [
    *(r"{0}00\%", r"{0}00.0\%", "{0}.{1}", "{0}e1", "{0}, {1}", "{0},{1}", "{0} or {1}", "{0} ({1})", "{0}_{{{1}}}"),
    *(r"{0} \text{{ m}} = {1} \text{{ cm}}", r"{0} \text{{ km}} = {0}000 \text{{ m}}", r"{0} \approx {1}", "{0}:00"),
    *("x = {0} when n = {1}", "It is {0} for n = {1}", "{0}. So x = {1}", r"{0} \pmod{{{1}}}", "(A) {0}"),
    *(r"x = {0} \implies y = {1}", "There are {0} ways to seat {1}", "f({0}) = {1}", "x + {0} = {1}", r"{0}\% = {1}"),
    "{0} million",
]  # fmt: skip


@settings(max_examples=300)
@given(st.sampled_from(HEDGES), st.integers(1, 60), st.integers(1, 60), st.sampled_from(["none", "rounded"]))
def test_no_answer_matches_two_whole_numbers(form, first, second, tolerance):
    answer = form.format(first, second)
    wholes = {
        n * scale + step for n in (first, second) for scale in (1, 10, 100, 10**3, 10**6) for step in (0, 1)
    }
    assert sum(bool(verify(whole, answer, tolerance, generous=True)) for whole in wholes) <= 1


X = sympy.Symbol("x", real=True)
formulas = st.recursive(
    st.sampled_from(
        [X, X**2, sympy.sin(X), sympy.exp(X), sympy.sqrt(2), sympy.Rational(3, 4), 1 / (X**2 + 1)]
    ),
    lambda inner: st.builds(sympy.Add, inner, inner) | st.builds(sympy.Mul, inner, inner),
    max_leaves=4,
)


@settings(max_examples=40)
@given(formulas, formulas)
def test_sympy_agrees_on_expressions(first, second):
    product = sympy.Mul(first, second + 1)
    assert verify(sympy.latex(product), sympy.latex(sympy.expand(product))).status == "equivalent"
    is_same = sympy.expand(sympy.together(first - second)) == 0
    assert bool(verify(sympy.latex(first), sympy.latex(second))) == is_same


@settings(max_examples=30)
@given(formulas, formulas)
def test_sympy_agrees_on_antiderivatives(first, second):
    first, second = first + X**9, second + X**9
    is_same = sympy.expand(sympy.together(sympy.diff(first - second, X))) == 0
    for other, expected in ((second, is_same), (sympy.expand(first) + 5, True)):
        assert (
            bool(verify(f"{sympy.latex(first)} + C", f"C + {sympy.latex(other)}", generous=True)) == expected
        )


@settings(max_examples=25)
@given(
    st.lists(st.integers(-6, 6), min_size=3, max_size=3, unique=True), st.sampled_from([sympy.Lt, sympy.Ge])
)
def test_sympy_agrees_on_inequalities(roots, relation):
    inequality = relation((X - roots[0]) * (X - roots[1]) / (X - roots[2]), 0)
    solved = sympy.solveset(inequality, X, sympy.S.Reals)
    assert verify(sympy.latex(solved), sympy.latex(inequality)).status == "equivalent"
    assert verify(sympy.latex(sympy.S.Reals - solved), sympy.latex(inequality)).status == "different"
