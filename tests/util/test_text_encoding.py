import json
import random

import pytest

from evaluator.data.formats import limits
from evaluator.data.problems.problem_file import read_problems
from evaluator.util.text_encoding import encoding_of
from tests.support.paths import real_file

ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
SYMBOLS = (
    "",
    "é",
    "½ × 3°",
    "−√2 ≤ π",
    "It costs €5, the “café” says – or less.",
    "求 x 的值。",
    "😀",
    "\xa0",
)
NOISE = r"Compute $i^{-100}+i^{-99}+i^{-98}+\cdots+i^{-1}+i^0+i^1+\cdots+i^{99}+i^{100}$."


def test_latex_with_a_few_symbols_is_decoded_as_it_was_saved(tmp_path):
    problems = [row["problem"] for row in json.loads(real_file("math_pool.json").read_bytes())]
    for problem in (NOISE, NOISE + " ", *random.Random(0).sample(problems, 40)):
        for symbols in SYMBOLS:
            text = f"problem,answer\r\n{problem}{symbols},1\r\n"
            for encoding in ENCODINGS:
                if (content := text.encode(encoding, "ignore")).decode(encoding) == text:
                    assert content.decode(encoding_of(content, tmp_path)) == text, encoding


@pytest.mark.parametrize("encoding", ENCODINGS[:-1])
@pytest.mark.parametrize("sample", range(60, 92, 4))
def test_the_start_of_a_large_file_is_not_cut_inside_a_character(tmp_path, monkeypatch, encoding, sample):
    monkeypatch.setattr(limits, "ENCODING_SAMPLE_BYTES", sample)
    problem = "Add " + "√😀é" * 20
    (tmp_path / "p.csv").write_bytes(f"problem,answer\n{problem},1\n".encode(encoding))
    assert read_problems(tmp_path / "p.csv").problems[0].text == problem


@pytest.mark.parametrize(
    ("encoding", "problem"),
    [
        ("cp1252", "Un café coûte $2^3$ €. Combien coûtent trois cafés?"),
        ("cp1251", r"Найдите значение выражения $\frac{1}{2}+x$, если $x=3$."),
        ("gb18030", r"已知函数 $f(x)=x^2$，求这个函数的最小值。"),
        ("big5hkscs", r"已知函數 $f(x)=x^2$，求這個函數的最小值。"),
        ("cp932", r"関数 $f(x)=x^2$ の最小値を求めなさい。"),
        ("cp949", r"함수 $f(x)=x^2$ 의 최솟값을 구하시오."),
    ],
)
def test_another_encoding_is_read_and_named_in_a_warning(tmp_path, caplog, encoding, problem):
    (tmp_path / "p.csv").write_bytes(f'problem,answer\n"{problem}",1\n'.encode(encoding))
    assert read_problems(tmp_path / "p.csv").problems[-1].text == problem
    assert f"read as {encoding}" in caplog.text


def test_utf_8_is_found_far_into_a_file(tmp_path):
    text = f"{NOISE}\n" * 4000 + "≤"
    assert encoding_of(text.encode(), tmp_path) == "utf-8"
    assert encoding_of(text[:-1].encode() + b"caf\xe9", tmp_path) == "cp1252"
