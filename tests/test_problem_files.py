import gzip
import json

import polars as pl
import pytest

from evaluator.data import json_records
from evaluator.data.problem_file import read_problems
from evaluator.data.problems import Problem, data_hash, select
from evaluator.errors import InputError
from tests.support.paths import ROOT

ROWS = [
    {"id": "a", "problem": "Café, “x”\nor; y?", "answer": "007", "level": "Level 3", "type": "Algebra"},
    {"id": "b", "problem": "Half?", "answer": "1,000", "level": "Level ?", "type": "NA"},
]
EXPECTED = [
    Problem("a", "Café, “x”\nor; y?", "007", "Algebra", 3),
    Problem("b", "Half?", "1,000", "NA", None),
]
JSONL = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
CSV = pl.DataFrame(ROWS).write_csv()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.jsonl", JSONL.encode()),
        ("p.jsonl", JSONL.replace("\n", "\r\n\r\n").encode("utf-8-sig")),
        ("p.jsonl", JSONL.encode("utf-16")),
        ("p.jsonl.gz", gzip.compress(JSONL.encode())),
        ("p.json", json.dumps(ROWS, indent=2).encode()),
        ("p.csv", CSV.encode()),
        ("p.CSV", CSV.replace("\n", "\r\n").encode("cp1252")),
        (
            "p.csv",
            ("My problems\n\n" + CSV.replace("problem,answer", " Problem , ANSWER ") + ",,,,\n").encode(),
        ),
        ("p.csv", pl.DataFrame(ROWS).write_csv(separator=";").encode()),
        ("p.tsv", pl.DataFrame(ROWS).write_csv(separator="\t").encode("utf-16")),
    ],
)
def test_every_way_of_saving_gives_the_same_problems(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert read_problems(tmp_path / name) == EXPECTED


def test_parquet(tmp_path):
    pl.DataFrame(ROWS).write_parquet(tmp_path / "p.parquet")
    assert read_problems(tmp_path / "p.parquet") == EXPECTED


@pytest.mark.parametrize("chunk", [1, 7, 50])
def test_rows_may_straddle_the_chunks_of_a_read(tmp_path, monkeypatch, chunk):
    monkeypatch.setattr(json_records, "_CHUNK", chunk)
    (tmp_path / "p.json").write_text(json.dumps([row | {"x": [True, None, 1.5]} for row in ROWS], indent=1))
    assert read_problems(tmp_path / "p.json") == EXPECTED


@pytest.mark.parametrize("spelt", ["0", "27.0", "0.10", "1" * 30, "0.1234567890123456789012"])
def test_a_json_number_stays_as_it_was_spelt(tmp_path, spelt):
    (tmp_path / "p.jsonl").write_text(f'{{"question": "q", "answer": {spelt}}}')
    assert read_problems(tmp_path / "p.jsonl") == [Problem("0", "q", spelt)]


GOOD = '{"id": 1, "problem": "p", "answer": "1"}\n'


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.jsonl", "", "no rows"),
        ("p.jsonl", GOOD + GOOD, "line 2: the id '1' is also that of line 1"),
        ("p.jsonl", GOOD + '{"problem": "p", "answer": "1"}', "line 2: some rows have an id"),
        ("p.jsonl", GOOD + '{"id": 2, "problem": " ", "answer": "1"}', "line 2: the problem is empty"),
        ("p.jsonl", GOOD + '{"id": 2, "problem": "p", "answer": null}', "line 2: the answer is empty"),
        ("p.jsonl", GOOD + '{"id": 2, "problem": "p', "line 2: not valid JSON"),
        ("p.jsonl", GOOD + "5", "line 2: expected a JSON object"),
        ("p.jsonl", r'{"problem": "p", "answer": "\frac12"}', r"backslash of \\frac"),
        ("p.jsonl", r'{"problem": "p", "answer": "\sqrt2"}', "backslash twice"),
        ("p.jsonl", '{"problem": "p", "answer": ["1"]}', "holds a list"),
        ("p.jsonl", '{"problem": "p", "answer": 1, "answer": 2}', "stands twice"),
        ("p.jsonl", '{"problem": "p", "answer": 1, "target": 2}', "'answer' and 'target' differ"),
        ("p.jsonl", '{"problem": "p", "result": 1}', "Fields found: problem, result"),
        ("p.jsonl", '{"problem": ' + "[" * 100_000, "nested too deeply"),
        ("p.json", "[" + GOOD, "closing bracket"),
        ("p.csv", "problem,answer\np,1,000\n", "line 2: 3 cells under 2 headings"),
        ("p.csv", 'problem,answer\np,"1\n', "line 2: not valid CSV"),
        ("p.parquet", "no", "not a whole Parquet file"),
        ("p.jsonl.gz", "no", "cannot read"),
        ("p.docx", "no", "unknown kind"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_is_refused_with_its_row(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        read_problems(tmp_path / name)


def problems(*ids):
    return [Problem(row_id, f"problem {row_id}", "1") for row_id in ids]


def test_ids_sort_as_numbers_only_if_all_are():
    assert [p.row_id for p in select(problems("10", "9", "-1"))] == ["-1", "9", "10"]
    assert [p.row_id for p in select(problems("10", "9", "x"))] == ["10", "9", "x"]


def test_a_subset_is_the_first_by_hash_in_order_of_id():
    everything = problems(*map(str, range(20)))
    chosen = select(everything[::-1], 5)
    assert {p.sha256 for p in chosen} == set(sorted(p.sha256 for p in everything)[:5])
    assert chosen == [p for p in everything if p in chosen]
    assert select(everything, 99) == everything


def test_the_data_hash_sees_boundaries_and_order():
    assert data_hash([Problem("1", "ab", "c")]) != data_hash([Problem("1", "a", "bc")])
    assert data_hash(problems("1", "2")) != data_hash(problems("2", "1"))


def test_the_quickstart_answers_are_right():
    from fractions import Fraction

    from evaluator import verify

    worked = [
        *(7 + 5, 15 - 6, 6 * 7, 36 // 4, 23 + 19, 100 - 37, 12 * 12, 2**5, 81**0.5, 3 - 10),
        *(18 / 2, 1 / 4 + 1 / 2, Fraction(6, 9), 250 / 10, 0.5 * 0.4),
        *(11 - 4, 24 / 3, (13 - 3) / 2, 5 * 4 - 2, 12 + 3),
        *(5 * 5, 8 * 3, 2 * (6 + 4), 180 - 50 - 60, 3**3),
        *(8 + 6, 20 - 7, 4 * 5, 3 * 7, 60 * 2, 30 / 5, (4 + 8 + 12) / 3),
    ]
    for problem, value in zip(read_problems(ROOT / "contracts/quickstart.jsonl"), worked, strict=True):
        assert verify(problem.reference, value).status == "equivalent", problem
