import pytest

from evaluator import score_output


@pytest.mark.parametrize(
    ("output", "answer", "status"),
    [
        ("So:\n\\boxed{5}", "5", "valid"),
        ("So:\r\n  \\boxed{ 5 }  \r\n\n", "5", "valid"),
        (r"\boxed{\frac{1}{\sqrt{2}}}", r"\frac{1}{\sqrt{2}}", "valid"),
        (r"\boxed{\{1,2\}}", r"\{1,2\}", "valid"),
        (r"\boxed{\left\{1\right.}", r"\left\{1\right.", "valid"),
        (r"\boxed{1\\{2}}", r"1\\{2}", "valid"),
        (r"\boxed {5}", "5", "valid"),
        (r"\boxed 52", "52", "valid"),
        (r"\boxed\frac12", r"\frac12", "valid"),
        (r"\fbox{5}", "5", "valid"),
        (r"\boxed{3 or \boxed{5}}", r"3 or \boxed{5}", "valid"),
        ("\\boxed{1 + \n\\boxed{5}", "5", "valid"),
        ("\\boxed{ANSWER}\n\\boxed{5}", "5", "valid"),
        (r"$\boxed{5}$", "5", "wrapped_box"),
        (r"\boxed{5}.", "5", "wrapped_box"),
        (r"\(\boxed{5}\).", "5", "wrapped_box"),
        ("So\n\\[\n\\boxed{5}\n\\]", "5", "wrapped_box"),
        ("So\n$$\n\\boxed{5}\n$$\n", "5", "wrapped_box"),
        ("\\boxed{\n5\n}", "5", "wrapped_box"),
        (r"The answer is $\boxed{5}$.", "5", "text_before_box"),
        (r"\boxed{4} \boxed{5}", "5", "text_before_box"),
        (r"\boxed{5} apples", "5", "text_after_box"),
        ("$x = \\boxed{-10}$ so\nx = -49", "-10", "text_after_box"),
        ("\\boxed{5}\n\\boxed{\\frac{1}{2", "5", "unclosed_box"),
        ("\\boxed{5}\n\\boxed", "5", "unclosed_box"),
        ("\\boxed{5}\n\\boxed{}", "5", "empty_box"),
        ("\\boxed{5}\n\\boxed{ANSWER}", "5", "empty_box"),
    ],
)
def test_the_last_usable_box_is_the_answer(output, answer, status):
    score = score_output(output, "5", box="last")
    assert (score.extracted_answer, score.extraction_method, score.format_status) == (
        answer,
        "last_boxed",
        status,
    )
    assert (score.has_box, score.strict_format_valid) == (True, status == "valid")


@pytest.mark.parametrize(
    ("output", "status"),
    [
        ("", "no_box"),
        (r"use \boxed for the result", "no_box"),
        (r"\boxedx", "no_box"),
        (r"\boxed{x", "unclosed_box"),
        (r"\boxed{ }", "empty_box"),
        (r"\boxed{\,}", "empty_box"),
        (r"\boxed{ANSWER}", "empty_box"),
        (r"\boxed{\text{Answer}}", "empty_box"),
    ],
)
def test_no_answer(output, status):
    score = score_output(output, "5")
    assert (score.format_status, score.error_category, score.extraction_method) == (
        status,
        "no_answer",
        "none",
    )
    assert not (score.has_box or score.correct or score.strict_format_valid)


@pytest.mark.parametrize(
    ("output", "number"),
    [
        ("it costs $1,234.50 in all", "1,234.50"),
        ("so it is 7.", "7"),
        ("10-3", "3"),
        ("10 - 3", "3"),
        ("x-3", "3"),
        ("(a+b)-3", "3"),
        ("x = -3", "-3"),
        ("x = - 3", "-3"),
        ("it is −3.", "-3"),
        ("5\n-3", "-3"),
        ("items:\n- 3", "3"),
        ("a loss of -$5", "-5"),
        ("we get -3/4", "-3/4"),
        (r"so $\frac{3}{4}$.", r"\frac{3}{4}"),
        (r"so $-\dfrac{\sqrt{3}}{2}$.", r"-\dfrac{\sqrt{3}}{2}"),
        (r"2\frac{1}{2} hours", r"2\frac{1}{2}"),
        (r"3\sqrt{2}", r"3\sqrt{2}"),
        (r"10,\!000", r"10,\!000"),
        ("1,2,3", "3"),
        ("1,2345", "2345"),
        ("about .5", ".5"),
        ("Done.5 is it", "5"),
        ("1.5e-3", "1.5e-3"),
        (r"4 \times 10^{5}", r"4 \times 10^{5}"),
        ("2^{10}", "2^{10}"),
        ("18 cm^2", "18"),
        ("7 is a_1", "7"),
        ("6\nthen -7\nis a_1", "-7"),
        ("so √2", "√2"),
        ("so sqrt(2)", "sqrt(2)"),
        ("at 3:45", "3:45"),
        ("\\boxed{12", "12"),
        ("9 then \\boxed{ANSWER}", "9"),
        pytest.param("1" * 5000, "1" * 5000, id="long"),
    ],
)
def test_the_last_number_is_taken_whole(output, number):
    score = score_output(output, "5", fallback="last_number")
    assert (score.extracted_answer, score.extraction_method, score.has_box) == (number, "last_number", False)
    assert score_output(output, "5", fallback=False).error_category == "no_answer"


@pytest.mark.parametrize(
    ("output", "category"),
    [
        (r"\boxed{0.5}", "correct_compliant"),
        (r"$\boxed{0.5}$", "correct_noncompliant"),
        ("1/2", "correct_noncompliant"),
        ("\\boxed{2}\nno, 0.5", "wrong_answer"),
        (r"\boxed{\int_0^1 x dx}", "unsupported_expression"),
        ("I do not know.", "no_answer"),
    ],
)
def test_error_categories(output, category):
    assert score_output(output=output, reference=r"\frac12").error_category == category


@pytest.mark.parametrize(
    ("output", "has_text"), [(r"$\boxed{5}$.", False), ("\\boxed{5}\nNext", True), ("5 it is", False)]
)
def test_text_after_box(output, has_text):
    assert score_output(output, "5").text_after_box is has_text


@pytest.mark.parametrize(
    ("output", "right", "wrong"),
    [
        (r"$\boxed 2\sqrt{3}$", r"2\sqrt3", "2"),
        (r"\boxed 2^{10}.", "1024", "2"),
        (r"\boxed 3\pi so", r"3\pi", "3"),
        (r"\boxed x^2 + 1, and then 7", "x^2+1", "x"),
        (r"\boxed 1\frac12", "1.5", "1"),
        (r"\boxed -\frac{\sqrt{3}}{2}", r"-\sqrt3/2", "2"),
        (r"\boxed 12 apples", "12", "12a"),
        ("It is –5.", "-5", "5"),
        ("x = —5", "-5", "5"),
        ("on pages 3–5", "5", "-5"),
        ("It is 1 000 000.", "1000000", "0"),
        ("It is $64\u202f000.", "64000", "0"),
        ("It is 12\u00a0345.5", "12345.5", "345.5"),
        ("The terms are 2 10 100", "100", "10100"),
        ("In 2020 100 came", "100", "2020100"),
    ],
)
def test_an_answer_is_taken_whole(output, right, wrong):
    verdicts = [score_output(output, each, fallback="last_number").correct for each in (right, wrong)]
    assert verdicts == [True, False]
