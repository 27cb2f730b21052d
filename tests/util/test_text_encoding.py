import json
import random

import pytest

from evaluator.data.formats import limits
from evaluator.data.problems.problem_file import read_problems
from evaluator.errors import InputError
from evaluator.util.text_encoding import encoding_of
from tests.support.paths import real_file

ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
SYMBOLS = ("", "é", "½ × 3°", "−√2 ≤ π", "€5 “x” – y", "求 x 的值。", "😀", "\xa0")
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


def test_utf_8_with_a_stray_byte_is_refused(tmp_path):
    with pytest.raises(InputError, match="line 3: not UTF-8"):
        encoding_of("problem,answer\nIs 1 ≤ 2?,1\n".encode() + b"Caf\xe9,2\n", tmp_path)


def test_windows_1252_is_named_in_a_warning(tmp_path, caplog):
    assert encoding_of("problem,answer\nCafé?,1\n".encode("cp1252"), tmp_path) == "cp1252"
    assert "read as Windows-1252" in caplog.text
