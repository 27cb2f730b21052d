import gzip
import json

import openpyxl
import polars as pl
import pytest

from evaluator.data.splits.manifest import make_manifest, read_manifest, source_rows
from tests.support.own_splits import POOL, SEALED, build, made_up, write_recipe
from tests.support.paths import real_file
from tests.support.project import assert_refused, cli, cli_json, write_jsonl


def ids(tmp_path, role):
    return [int(row_id) for row_id in read_manifest(tmp_path / f"splits/{role}.json").row_ids]


def test_a_recipe_sets_sizes_strata_and_seed(tmp_path):
    leak = SEALED[0] | {"id": 99, "problem": wrapped(wrapped(SEALED[0]["problem"].upper())), "answer": 0}
    assert build(tmp_path, [*POOL, leak], train_size=20) == {
        "train": 20,
        "validation": 10,
        "test": 5,
        "excluded": 1,
    }
    first = ids(tmp_path, "validation")
    assert [sum(n % 5 == 0 for n in ids(tmp_path, role)) for role in ("validation", "train")] == [2, 4]
    assert cli_json("splits", "check")["passed"]

    recipe = write_recipe(tmp_path, seed=1)
    assert_refused(cli("splits", "build", "--recipe", recipe), "not made by this recipe", "--replace")
    cli_json("splits", "build", "--recipe", recipe, "--replace")
    assert ids(tmp_path, "validation") != first


def test_where_every_row_has_a_twin_train_loses_those_of_validation(tmp_path):
    doubled = [*POOL, *(row | {"id": row["id"] + 1000, "problem": row["problem"] + "!"} for row in POOL)]
    counts = build(tmp_path, doubled)
    assert (counts["validation"], counts["train"] + counts["excluded"]) == (10, 90)
    assert not {n % 1000 for n in ids(tmp_path, "train")} & {n % 1000 for n in ids(tmp_path, "validation")}
    assert len({n % 1000 for n in ids(tmp_path, "validation")}) == 10
    assert cli_json("splits", "check")["passed"]


def test_an_audit_knows_every_seal_and_needs_a_header(tmp_path):
    build(tmp_path)
    sealed = json.loads(real_file("math500.json").read_text())[0]["problem"]
    result = cli("splits", "check", write_jsonl(tmp_path / "t.jsonl", [{"text": wrapped(sealed)}]), "--json")
    assert [match["split"] for match in json.loads(result.stdout)["matches"]] == ["test"]
    (tmp_path / "t.csv").write_text(f"{SEALED[0]['problem']},1\nother,2\n")
    assert_refused(cli("splits", "check", "t.csv"), "no header")
    (tmp_path / "splits/test.json").unlink()
    assert_refused(cli("splits", "check", "t.jsonl"), "test.json is missing")


@pytest.mark.parametrize(
    ("keys", "phrase"),
    [
        ({"validation_size": 51}, "only 50 rows"),
        ({"train_size": 41}, "40 rows are left"),
        ({"strata": ["topic"]}, "strata"),
        ({"twins": {"similarty": 0.9}}, "Did you mean twins.similarity?"),
        ({"sealed": {"file": "absent.csv"}}, "absent.csv"),
        ({"sealed": {"file": "a.csv", "url": "http://127.0.0.1/a.csv"}}, "Add sha256"),
    ],
)
def test_a_bad_recipe_is_refused(tmp_path, keys, phrase):
    assert_refused(cli("splits", "build", "--recipe", write_recipe(tmp_path, **keys)), phrase)


@pytest.mark.parametrize("fault", ["hashes", "disjointness", "strata"])
def test_check_finds_each_kind_of_fault(tmp_path, fault):
    build(tmp_path)
    path = tmp_path / "splits/validation.json"
    manifest = read_manifest(path)
    pool = source_rows(manifest, path)
    kept = [problem for problem in pool if problem.row_id in manifest.row_ids]
    swapped_in = next(
        p for p in pool if p not in kept and (p.subject == kept[0].subject) == (fault != "strata")
    )
    altered = make_manifest(
        manifest.name, "validation", manifest.source, manifest.recipe, [swapped_in, *kept[1:]]
    )
    path.write_text(json.dumps(altered | ({"content_sha256": "0"} if fault == "hashes" else {})))
    result = cli("splits", "check", "--json")
    assert result.exit_code == 1
    found = [kind for kind, faults in json.loads(result.stdout)["faults"].items() if faults]
    assert found == (["disjointness", "strata"] if fault == "strata" else [fault])


def wrapped(text):
    return f"You are a careful mathematician, and you always show your working.\n\n{text}\n\nPut it in a box."


def test_an_audit_finds_problems_however_they_are_wrapped(tmp_path):
    build(tmp_path)
    text, held_out = SEALED[0]["problem"], made_up(ids(tmp_path, "validation")[0])["problem"]
    cases = [
        ({"problem": made_up(ids(tmp_path, "train")[0])["problem"]}, None),
        ({"problem": held_out}, "exact"),
        ({"question": text.upper().replace(" ", "  $")}, "normalised"),
        ({"text": wrapped(text)}, "exact"),
        (
            {"messages": [{"role": "user", "content": [{"type": "text", "text": wrapped(text.title())}]}]},
            "normalised",
        ),
        ({"problem": text.replace("100", "200")}, "near"),
        ({"prompt": wrapped(text[:60] + " really " + text[60:])}, "near"),
        ({"messages": json.dumps([{"content": wrapped(text.replace(" ", "\n"))}])}, "exact"),
        ({"instruction": text[:70], "input": text[70:]}, "normalised"),
        ({"problem": text[:100], "answer": 100}, "near"),
        ({"problem": text[:100], "answer": 7}, None),
    ]
    result = cli("splits", "check", write_jsonl(tmp_path / "t.jsonl", [row for row, _ in cases]), "--json")
    matches = json.loads(result.stdout)["matches"]
    assert result.exit_code == 1
    assert {m["index"]: m["kind"] for m in matches} == {n: kind for n, (_, kind) in enumerate(cases) if kind}
    assert [(m["place"], m["split"]) for m in matches[:2]] == [
        ("line 2", "own-validation"),
        ("line 3", "own-test"),
    ]
    assert text[:20] not in cli("splits", "check", "t.jsonl").output


@pytest.mark.parametrize("kind", ["jsonl", "jsonl.gz", "json", "csv", "parquet", "xlsx"])
def test_a_cleaned_copy_keeps_the_other_rows_as_they_were(tmp_path, kind):
    build(tmp_path)
    rows = pl.DataFrame(
        {"problem": ["Café,\n1", SEALED[1]["problem"], "2"], "answer": ["007", "x", "1/2"], "n": [1, 2, 3]}
    )

    def save(frame, path):
        if kind == "xlsx":
            book = openpyxl.Workbook()
            for row in (frame.columns, *frame.rows()):
                book.active.append(row)
            book.save(path)
        elif kind == "jsonl.gz":
            path.write_bytes(gzip.compress(frame.write_ndjson().encode()))
        else:
            getattr(frame, f"write_{kind.replace('jsonl', 'ndjson')}")(path)

    def load(path):
        if kind == "xlsx":
            return list(openpyxl.load_workbook(path).active.values)
        return getattr(pl, f"read_{'ndjson' if 'jsonl' in kind else kind}")(path).to_dicts()

    save(rows, tmp_path / f"t.{kind}")
    save(rows[[0, 2]], tmp_path / f"expected.{kind}")
    assert cli("splits", "check", f"t.{kind}", "--clean", f"c.{kind}").exit_code == 1
    assert load(tmp_path / f"c.{kind}") == load(tmp_path / f"expected.{kind}")
    assert cli("splits", "check", f"c.{kind}").exit_code == 0
    assert_refused(cli("splits", "check", f"t.{kind}", "--clean", f"t.{kind}"), "not overwritten")


def test_a_damaged_seal_stops_a_command_until_it_is_built_again(tmp_path):
    build(tmp_path, POOL)
    seal = tmp_path / "splits/test.json"
    seal.write_text("<<<<<<< HEAD\n" + seal.read_text())
    outputs = write_jsonl(tmp_path / "outputs.jsonl", [each | {"output": "It is 1."} for each in SEALED])
    assert_refused(cli("score", outputs), "test.json is damaged")
    cli_json("splits", "build", "--recipe", write_recipe(tmp_path), "--replace")
    assert "problems of the sealed split" in cli("score", outputs).stderr
