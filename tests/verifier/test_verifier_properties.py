from fractions import Fraction

from hypothesis import given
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
    lenient = {"generous": True, "tolerance": "rounded"}
    assert verify(left, right, **lenient).status == verify(right, left, **lenient).status
    score = score_output(left + right, "1", fallback="stated_answer", box="final_group")
    assert (score.extracted_answer is None) == (score.error_category == "no_answer")
