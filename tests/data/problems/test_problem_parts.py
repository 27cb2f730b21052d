"""Problem files whose rows are not just a problem and an answer."""

from pathlib import Path

import pytest

from evaluator.contract.schema import FileLayout
from evaluator.data.problems.problem_file import read_problems
from evaluator.errors import InputError
from tests.support.paths import real_file
from tests.support.project import write_jsonl


def read(path, **keys):
    file = read_problems(Path(path), FileLayout(**keys))
    file.raise_if_bad_rows(keys.get("bad_rows"))
    return [(problem.text, problem.reference) for problem in file.problems]


def read_rows(*rows, **keys):
    return read(write_jsonl(Path("p.txt"), rows), **keys)


CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Q?"}]


@pytest.mark.parametrize(
    ("row", "keys", "expected"),
    [
        ({"Body": "Ann has 2.", "Question": "How many?", "Answer": 2}, {}, ("Ann has 2.\nHow many?", "2")),
        ({"question": "Q?", "options": "A) 1 B) 2", "answer": "B"}, {}, ("Q?\nA) 1 B) 2", "B")),
        ({"question": "Q? A) 1 B) 2", "options": ["1", "2"], "answer": "B"}, {}, ("Q? A) 1 B) 2", "B")),
        ({"question": "Q?", "A": 7, "B": 9, "answer": "B"}, {}, ("Q?\n(A) 7\n(B) 9", "B")),
        (
            {"question": "Q?", "choices": [7, 9], "answer": 1},
            {"choice_answer": "index_from_0"},
            ("Q?\n(A) 7\n(B) 9", "B"),
        ),
        ({"question": "Q?", "choices": [7, 9], "answer": 9}, {}, ("Q?\n• 7\n• 9", "9")),
        (
            {"context": "C.", "question": "Q?", "answer": 1},
            {"problem_field": ["context", "question"]},
            ("C.\nQ?", "1"),
        ),
        ({"prompt": CHAT, "reward_model": {"ground_truth": "3"}}, {}, ("Be brief.\n\nQ?", "3")),
        ({"prompt": CHAT, "answer": 3}, {"problem_field": ["prompt"]}, ("Q?", "3")),
        ({"question": "Q?", "solution": ["Try."], "final_answer": ["29"]}, {}, ("Q?", "29")),
    ],
)
def test_all_that_belongs_to_a_problem_is_kept(row, keys, expected):
    assert read_rows(row, **keys) == [expected]


@pytest.mark.parametrize(
    ("row", "phrase"),
    [
        ({"question": "Q?", "choices": [7, 9], "answer": 1}, "index into 'choices'.*choice_answer"),
        (
            {"context": "C.", "question": "Q?", "answer": 1},
            "'context' may be part of the problem.*problem_field",
        ),
        ({"question": "Q?", "answer": [1, 2]}, "is a list.*answer_list"),
    ],
)
def test_what_is_ambiguous_names_the_field_and_the_key(row, phrase):
    with pytest.raises(InputError, match=phrase):
        read_rows(row)


def test_a_damaged_row_is_dropped_or_kept_as_asked():
    rows = {"q": "A?", "answer": "1"}, {"q": "B?", "answer": "\frac12"}, {"answer": "3"}
    with pytest.raises(InputError, match=r"backslash of \\frac.*\"keep\""):
        read_rows(*rows, problem_field="q")
    assert read_rows(*rows, problem_field="q", bad_rows="drop") == [("A?", "1")]
    assert [text for text, _ in read_rows(*rows, problem_field="q", bad_rows="keep")] == ["A?", "B?"]


def test_a_table_without_a_header_is_read_by_position():
    Path("p.tsv").write_text('A "big" sum?\t1\n"Half\t2\n')
    assert read("p.tsv", problem_field=0, answer_field=1) == [('A "big" sum?', "1"), ('"Half', "2")]


@pytest.mark.parametrize(
    ("name", "keys", "count"),
    [
        ("benchmarks/aime24_nemo.txt", {}, 30),
        ("benchmarks/gaokao2023en.jsonl", {"bad_rows": "drop"}, 383),
        ("benchmarks/imo_answerbench_v2.csv", {"bad_rows": "keep"}, 400),
        ("benchmarks/olympiadbench.jsonl", {}, 675),
        ("benchmarks/svamp.jsonl", {}, 1000),
        ("other_layouts/hmmt25_vibethinker.parquet", {}, 30),
        ("other_layouts/mgsm_en.tsv", {"problem_field": 0, "answer_field": 1}, 250),
        ("other_layouts/sat_math.jsonl", {}, 32),
        ("../cases/some_ids.jsonl", {}, 2),
        ("../cases/verl_one_damaged_row.parquet", {"bad_rows": "drop"}, 1),
    ],
)
def test_published_files_load(name, keys, count):
    assert len(read(real_file(name), **keys)) == count


def test_a_dictionary_that_expands_past_the_limit_is_refused():
    with pytest.raises(InputError, match="limit of 1 GiB"):
        read(real_file("../cases/expands_past_limit.parquet"))


@pytest.mark.parametrize(
    ("row", "options"),
    [
        ({"question": "If f(A) = 1, f(B) = 2 and f(C) = 3, which?", "options": [1, 2, 3]}, "123"),
        ({"question": "It starts at A. It meets B. It ends at C. Which?", "options": [7, 8, 9]}, "789"),
        ({"question": "Which?", "choice_list": [7, 8]}, "78"),
        ({"question": "Which?", "choices": "[7, 8, 9]"}, "789"),
        ({"question": "Which?", "A": 6, "B": 7, "C": 8, "D": 9}, "6789"),
    ],
)
def test_options_are_kept_in_other_shapes(tmp_path, row, options):
    file = write_jsonl(tmp_path / "p.jsonl", [row | {"answer": 1}])
    [problem] = read_problems(file, FileLayout(choice_answer="index_from_0")).problems
    lines = [f"({label}) {option}" for label, option in zip("ABCD", options, strict=False)]
    assert (problem.text, problem.reference) == ("\n".join([row["question"], *lines]), "B")


@pytest.mark.parametrize(
    "row",
    [
        {"system_prompt": "Use base 7.", "question": "1+6?"},
        {"prompt": "[{'role': 'system', 'content': 'Use base 7.'}, {'role': 'user', 'content': '1+6?'}]"},
    ],
)
def test_a_system_message_is_kept_from_a_column_or_a_cell(tmp_path, row):
    [problem] = read_problems(write_jsonl(tmp_path / "p.jsonl", [row | {"answer": 10}])).problems
    assert problem.text == "Use base 7.\n\n1+6?"
