import datetime
import gzip
import json
import shutil
import zipfile

import openpyxl
import polars as pl
import pytest

from evaluator.data.formats import json_rows, limits
from evaluator.data.problems import problem_file
from evaluator.data.problems.problem import Problem, data_hash, select
from evaluator.errors import InputError
from tests.support.paths import ROOT, real_file
from tests.support.project import assert_refused, cli, cli_json, write_jsonl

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


def read_problems(path):
    file = problem_file.read_problems(path)
    if file.bad_rows:
        raise file.refusal("Fix them")
    return file.problems


def workbook(path, *rows, number_format=None):
    book = openpyxl.Workbook()
    book.active.append(["Notes, on a sheet of their own"])
    sheet = book.create_sheet("Problems")
    for row in rows:
        sheet.append(row)
    if number_format:
        sheet["B2"].number_format = number_format
    book.save(path)
    return path


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.jsonl", JSONL.encode()),
        ("p.jsonl", JSONL.replace("\n", "\r\n\r\n").encode("utf-8-sig")),
        ("p.jsonl", JSONL.encode("utf-16")),
        ("p.jsonl.gz", gzip.compress(JSONL.encode())),
        ("p.json", json.dumps(ROWS, indent=2).encode()),
        ("p.csv", CSV.encode()),
        ("p.csv", ("Question, answer, and notes\nSubject,Level\n" + CSV).encode()),
        ("p.csv", CSV.replace("\nb,", "\n\ufeffID,Problem,Answer,Level,Type\nb,").encode()),
        ("p.csv", CSV.replace(',"1', ', "1').encode()),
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
    (tmp_path / "p.parquet.gz").write_bytes(gzip.compress((tmp_path / "p.parquet").read_bytes()))
    assert read_problems(tmp_path / "p.parquet.gz") == EXPECTED


def test_a_superscript_as_excel_saves_it(tmp_path):
    plain = workbook(tmp_path / "plain.xlsx", ["problem", "answer"], ["p", "POWER"])
    rich = '<r><t>2</t></r><r><rPr><vertAlign val="superscript"/></rPr><t>3</t></r>'
    kind = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
    space = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(tmp_path / "p.xlsx", "w") as target:
        for name in source.namelist():
            part = source.read(name).decode().replace('t="inlineStr"><is><t>POWER</t></is>', 't="s"><v>0</v>')
            target.writestr(
                name,
                part.replace("<Default", f'<Override PartName="/xl/s.xml" ContentType="{kind}"/><Default', 1),
            )
        target.writestr("xl/s.xml", f'<sst xmlns="{space}"><si>{rich}</si></sst>')
    assert read_problems(tmp_path / "p.xlsx")[0].reference == "2^{3}"


def test_floats_in_parquet(tmp_path):
    pl.DataFrame({"problem": "p", "answer": pl.Series([0.1], dtype=pl.Float32)}).write_parquet(
        tmp_path / "p.parquet"
    )
    assert read_problems(tmp_path / "p.parquet")[0].reference == "0.1"
    pl.DataFrame({"problem": "p", "answer": 1.2345e29}).write_parquet(tmp_path / "p.parquet")
    with pytest.raises(InputError, match="rounded"):
        read_problems(tmp_path / "p.parquet")


def test_a_workbook(tmp_path):
    first, second = (list(row.values()) for row in ROWS)
    path = workbook(
        tmp_path / "p.xlsx", ["A title"], [], [f" {name.upper()}" for name in ROWS[0]], first, [], second
    )
    assert read_problems(path) == EXPECTED


@pytest.mark.parametrize(
    ("value", "number_format", "answer"),
    [
        (0, None, "0"),
        (27.0, None, "27"),
        (7, "000", "007"),
        (0.125, "0.0%", "12.5%"),
        (25, r"0\%", "25%"),
        (1e-7, None, "0.0000001"),
    ],
)
def test_a_cell_is_read_as_it_was_typed(tmp_path, value, number_format, answer):
    path = workbook(tmp_path / "p.xlsx", ["problem", "answer"], ["p", value], number_format=number_format)
    assert read_problems(path)[0].reference == answer


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (datetime.date(2025, 1, 2), "date"),
        (datetime.time(1, 2), "ratio"),
        (1 / 3, "rounded"),
        (1e29, "rounded"),
    ],
)
def test_a_cell_that_a_spreadsheet_changed_is_refused_only_where_it_is_used(tmp_path, value, cause):
    with pytest.raises(InputError, match=f"row 2: 'answer' is .*{cause}"):
        read_problems(workbook(tmp_path / "p.xlsx", ["problem", "answer"], ["p", value]))
    assert read_problems(workbook(tmp_path / "p.xlsx", ["problem", "answer", "added"], ["p", 1, value]))


@pytest.mark.parametrize(
    "answer", ["007", "1/2", "1,000", "NA", "9" * 30, "3, 5", "June 20", "1/2/3", "1.5E+20x"]
)
def test_an_answer_is_never_retyped(tmp_path, answer):
    for separator in ",;":
        (tmp_path / "p.csv").write_text(
            pl.DataFrame({"problem": "p", "answer": answer}).write_csv(separator=separator)
        )
        assert read_problems(tmp_path / "p.csv")[0].reference == answer


@pytest.mark.parametrize(
    ("row", "answer"),
    [
        ({"Solution": r"First \boxed{1}, then \boxed{\frac{1}{2}}."}, r"\frac{1}{2}"),
        ({"solution": "9 * 2 = 18\n#### 18"}, "18"),
        ({"answer": "9 * 2 = 18\n#### 1,800"}, "1,800"),
        ({"answer": r"\boxed{1}, \boxed{-1}"}, r"\boxed{1}, \boxed{-1}"),
        (
            {"problem": [{"role": "system", "content": "x"}, {"role": "user", "content": "p"}], "answer": 3},
            "3",
        ),
        ({"answer": "3", "solution": r"\boxed{4}"}, "3"),
    ],
)
def test_the_answer_may_come_from_a_solution(tmp_path, row, answer):
    assert read_problems(write_jsonl(tmp_path / "p.jsonl", [{"problem": "p", **row}]))[0].reference == answer


@pytest.mark.parametrize(
    ("level", "read"), [(3, 3), ("3.0", 3), ("level 3", 3), ("N/A", None), ("easy", None)]
)
def test_levels(tmp_path, level, read):
    path = write_jsonl(tmp_path / "p.jsonl", [{"problem": "p", "answer": 1, "Level": level}])
    assert read_problems(path)[0].level == read


def test_made_ids_hold_when_rows_move(tmp_path):
    rows = [{"problem": text, "answer": 1} for text in "abca"]
    before = read_problems(write_jsonl(tmp_path / "p.jsonl", rows))
    after = read_problems(write_jsonl(tmp_path / "p.jsonl", [{"problem": "new", "answer": 1}, *rows[::-1]]))
    assert len({problem.row_id for problem in before}) == 4
    assert set(before) < set(after)


def test_the_contract_can_name_fields(project):
    project.problems(
        [{"Q": "Say 1", "gold": {"value": "1"}, "answer": "x", "target": "y", "id": "z", "key": "k"}]
    )
    assert_refused(cli("check", "--contract", project.contract), "'answer' and 'target'", "answer_field")
    project.write(data={"problem_field": "q", "answer_field": "gold.value", "id_field": "key"})
    check = cli_json("check", "--contract", project.contract)
    assert (check["row_ids"], check["data_hash"]) == (["k"], data_hash([Problem("k", "Say 1", "1")]))


def test_bad_rows_are_all_named_and_dropped_only_on_request(project, script):
    rows = [(1, "Say 1", 1), (1, "Say 2", 2), (3, "", 3), (4, "Say 4", "")]
    project.problems([dict(zip(("id", "problem", "answer"), row, strict=True)) for row in rows])
    assert_refused(
        project.run(), "line 2: the id '1'", "line 3: the problem", "line 4: the answer", "data.bad_rows"
    )
    summary = project.summary("--set", "data.bad_rows=drop")
    assert (summary["problems"], summary["correct"], summary["dropped_rows"]) == (1, 1, 3)
    dropped = json.loads((project.only_run() / "run.json").read_text())["dropped_rows"]
    assert [row["reason"] for row in dropped] == ["repeated_id", "no_problem", "no_answer"]


def test_check_lists_unreadable_references_and_warns_of_commas(project):
    project.problems(
        [{"id": n, "problem": "p", "answer": a} for n, a in enumerate(["1", r"\int_0^1 x", "3,5"])]
    )
    result = cli("check", "--contract", project.contract, "--json")
    assert [row["row_id"] for row in json.loads(result.stdout)["unreadable_references"]] == ["1"]
    assert "read as a list (rows 2)" in result.stderr
    assert r"\int_0^1 x" in cli("check", "--contract", project.contract).stdout


@pytest.mark.parametrize(
    ("name", "count"),
    [
        *(("aime24.jsonl", 30), ("aime25.jsonl", 30), ("amc23.jsonl", 40)),
        *(("gsm8k_test.jsonl", 1319), ("math500.json", 500), ("math_pool.json", 11_996)),
    ],
)
def test_every_real_set_loads_with_no_settings(project, name, count):
    config = project.model / "config.json"
    model = shutil.copytree(project.model, project.folder / "long")
    (model / "config.json").write_text(config.read_text().replace("4096", "40960"))
    flags = f"--set=data.file={real_file(name)}", f"--set=model.id={model}"
    check = cli_json("check", "--contract", project.contract, *flags)
    assert (check["problems"], check["unreadable_references"]) == (count, [])


@pytest.mark.parametrize(
    ("limit", "name", "content", "message"),
    [
        ("PROBLEM_FILE_BYTES", "p.jsonl", b" " * 2000, "more than the limit"),
        ("PROBLEM_FILE_BYTES", "p.jsonl.gz", gzip.compress(b" " * 2000, mtime=0), "more than the limit"),
        ("FIELD_CHARACTERS", "p.csv", b"problem,answer\np," + b"1" * 2000, "line 2: a field is over"),
        ("ROW_CHARACTERS", "p.csv", b"problem,answer\np," + b"1" * 2000, "line 2: over the limit"),
        ("ROW_CHARACTERS", "p.jsonl", b'{"problem": "' + b"1" * (3 << 20), "a row is over the limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_limits(tmp_path, monkeypatch, limit, name, content, message):
    monkeypatch.setattr(limits, limit, 1000)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_problems(tmp_path / name)


@pytest.mark.parametrize("chunk", [1, 7, 50])
def test_rows_may_straddle_the_chunks_of_a_read(tmp_path, monkeypatch, chunk):
    monkeypatch.setattr(json_rows, "_CHUNK", chunk)
    (tmp_path / "p.json").write_text(json.dumps([row | {"x": [True, None, 1.5]} for row in ROWS], indent=1))
    assert read_problems(tmp_path / "p.json") == EXPECTED


@pytest.mark.parametrize("spelt", ["0", "27.0", "0.10", "1" * 30, "0.1234567890123456789012"])
def test_a_json_number_stays_as_it_was_spelt(tmp_path, spelt):
    (tmp_path / "p.jsonl").write_text(f'{{"question": "q", "answer": {spelt}}}')
    assert read_problems(tmp_path / "p.jsonl")[0].reference == spelt


GOOD = '{"id": 1, "problem": "p", "answer": "1"}\n'


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.jsonl", "", "no rows"),
        ("p.jsonl", GOOD + GOOD, "line 2: the id '1' is also that of line 1"),
        ("p.jsonl", GOOD + '{"id": 2, "problem": " ", "answer": "1"}', "line 2: the problem is empty"),
        ("p.jsonl", GOOD + '{"id": 2, "problem": "p", "answer": null}', "line 2: the answer is empty"),
        ("p.jsonl", GOOD + '{"id": 2, "problem": "p', "line 2: not valid JSON"),
        ("p.jsonl", GOOD + "5", "line 2: expected a JSON object"),
        ("p.jsonl", r'{"problem": "p", "answer": "\frac12"}', r"backslash of \\frac"),
        ("p.jsonl", r'{"problem": "p", "answer": "\sqrt2"}', "backslash twice"),
        ("p.jsonl", '{"problem": "p", "answer": ["1", "2"]}', "is a list"),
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
        ("p.jsonl", r'{"problem": "3 \times4?", "answer": 12}', r"backslash of \\times"),
        ("p.jsonl", r'{"problem": "x \neq 4?", "answer": 12}', r"backslash of \\neq"),
        ("p.jsonl", r'{"problem": "p", "answer": "\nu"}', r"backslash of \\nu"),
        ("p.jsonl", r'{"problem": "p", "answer": "\tan 1"}', r"backslash of \\tan"),
        ("p.jsonl", '{"problem": "p", "solution": "#### Step 2\\nIt is 4."}', "the solution has no box"),
        ("p.csv", "problem,answer,,\np,1,000\n", "line 2: 3 cells under 2 headings"),
        ("p.csv", "Question,Text,Answer\n1,p,2\n", "just the number 1"),
        ("p.csv", "problem;answer\np;3,5 cm\n", "decimal comma"),
        ("p.xlsx", "no", "not a whole xlsx file"),
        ("p.jsonl", '{"problem": "p", "answer": 1, "x": ' + "[" * 101 + "]" * 101 + "}", "100 levels"),
        ("p.jsonl", '{"problem": "p", "solution": "It is 4."}', "line 1: the solution has no box"),
        ("p.jsonl", r'{"problem": "p", "solution": "\boxed{4}"}', r"backslash of \\boxed"),
        ("p.csv", "problem;answer\np;3,5\n", "line 2: .*decimal comma"),
        ("p.csv", "problem;answer\np;0,125\n", "line 2: .*decimal comma"),
        ("p.csv", "problem,answer\np,1.23457E+29\n", "line 2: .*rounded"),
        ("p.csv", "problem,answer\np,#NAME?\n", "line 2: .*spreadsheet's error"),
        *(
            ("p.csv", f"problem,answer\np,{date}\n", "line 2: .*a date")
            for date in (
                "2-Jan",
                "Mar-04",
                "01. Feb",
                "1/2/2025",
                "2025-01-02 00:00:00",
                "02.01.2025",
                "3:04:00 AM",
            )
        ),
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
