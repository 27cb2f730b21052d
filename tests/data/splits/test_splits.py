import json
from collections import Counter
from itertools import permutations

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaluator import reward
from evaluator.data.leakage.normalising import normalise
from evaluator.data.leakage.similarity import Similarity, TwinRule
from evaluator.data.problems.problem import Problem
from evaluator.data.splits.manifest import load_split, read_manifest
from tests.support.paths import ROOT, real_file
from tests.support.project import assert_refused, cli, cli_json

SPLITS = ROOT / "splits"


def split(name):
    return load_split(read_manifest(SPLITS / f"{name}.json"), SPLITS / "any")


def grams(problem):
    text = normalise(problem.text)
    return {text[start : start + 5] for start in range(len(text) - 4)}


def test_building_gives_the_committed_bytes(real_data, tmp_path):
    assert cli_json("splits", "build") == {"train": 10948, "validation": 1000, "test": 500, "excluded": 52}
    for committed in SPLITS.glob("*.json"):
        assert (tmp_path / "splits" / committed.name).read_bytes() == committed.read_bytes()
    real_file("gsm8k_test.jsonl")
    cli_json("splits", "build", "--recipe", SPLITS / "gsm8k/recipe.toml", "--out", "g")
    assert (tmp_path / "g/validation.json").read_bytes() == (SPLITS / "gsm8k/validation.json").read_bytes()


def test_every_pool_row_is_in_exactly_one_place(real_data):
    excluded = json.loads((SPLITS / "excluded.json").read_text())["rows"]
    placed = [p.row_id for p in split("train") + split("validation")] + [row["row_id"] for row in excluded]
    pool = json.loads((real_data / "math_pool.json").read_text())
    assert sorted(placed) == sorted(str(row["unique_id"]) for row in pool)
    assert [row["row_id"] for row in excluded if row["reason"] == "no_answer"] == [
        "888",
        "1011",
        "5341",
        "5343",
    ]


def test_each_cell_of_validation_is_within_one_row_of_its_share(real_data):
    validation = Counter((p.subject, p.level) for p in split("validation"))
    usable = validation + Counter((p.subject, p.level) for p in split("train"))
    assert len(usable) == 36
    for cell, size in usable.items():
        assert abs(validation[cell] - 1000 * size / usable.total()) < 1


@pytest.mark.slow
def test_no_near_copy_crosses_a_boundary(real_data):
    """By plain sets, not by the sparse products that built the splits."""
    train, validation, test = ([grams(p) for p in split(name)] for name in ("train", "validation", "test"))
    for left, right in ((validation, test), (validation[::10], train), (test[::10], train)):
        for a in left:
            assert all(len(a & b) < 0.8 * len(a | b) for b in right if 0.8 * len(a) <= len(b) <= len(a) / 0.8)


def test_the_pools_known_duplicates_stay_together():
    train = set(read_manifest(SPLITS / "train.json").row_ids)
    assert {"2948", "12156", "925", "959", "1168", "1227", "1414", "8538"} <= train


def test_a_restatement_is_a_twin_only_with_the_same_answer():
    sealed = "If $x$ and $y$ are positive with $xy = 24$ and $x/y = 6$, then find the sum $x + y$."
    restated = "If $x$ and $y$ are positive with $xy=24$ and $x/y=6$, what is $x+y$?"
    problems = [
        Problem("sealed", sealed, "14"),
        Problem("typeset", sealed.upper().replace("$", " \\, "), "other"),
        Problem("restated", restated, "14"),
        Problem("variant", restated, "15"),
        Problem("unrelated", "How many days are in two weeks?", "14"),
    ]
    twins = {pair.other: pair.similarity for pair in Similarity(problems, TwinRule()).twins([0])}
    assert (list(twins), twins[1]) == ([1, 2], 1)


@given(
    st.lists(
        st.tuples(st.text("ab", min_size=1, max_size=40), st.sampled_from("12")), min_size=2, max_size=25
    ),
    st.sampled_from([0.3, 0.5, 0.8, 1.0]),
    st.sampled_from([0.3, 0.5, 1.0]),
)
def test_the_index_finds_what_all_pairs_would(rows, threshold, with_same_answer):
    problems = [Problem(str(n), text, answer) for n, (text, answer) in enumerate(rows)]
    sets = [grams(problem) or {problem.text} for problem in problems]
    expected = {
        (a, b)
        for a, b in permutations(range(len(rows)), 2)
        if len(sets[a] & sets[b]) / len(sets[a] | sets[b])
        >= (min(threshold, with_same_answer) if rows[a][1] == rows[b][1] else threshold)
    }
    rule = TwinRule(similarity=threshold, similarity_with_same_answer=with_same_answer)
    assert {pair[:2] for pair in Similarity(problems, rule).twins(range(len(rows)))} == expected


def test_the_shipped_manifests_pass_their_check(real_data):
    real_file("gsm8k_test.jsonl")
    assert cli_json("splits", "check")["rows"] == {"train": 10948, "validation": 1000, "test": 500}
    assert cli_json("splits", "check", "--splits", SPLITS / "gsm8k")["rows"] == {"validation": 1319}


@pytest.mark.slow
def test_the_exported_train_split_is_clean_and_feeds_the_reward(real_data, tmp_path):
    assert (
        cli("splits", "export", "--contract", ROOT / "contracts/train.toml", "--to", "t.parquet").exit_code
        == 0
    )
    rows = pl.read_parquet(tmp_path / "t.parquet")
    assert (rows.columns, rows.height) == (["row_id", "problem", "answer", "prompt"], 10948)
    assert rows["prompt"][0].endswith(f"Question:\n{rows['problem'][0]}\n\nAnswer:\n")
    first = rows.head(2).to_dict(as_series=False)
    assert reward(completions=[f"\\boxed{{{first['answer'][0]}}}", "no"], **first) == [1.0, 0.0]
    assert cli_json("splits", "check", "t.parquet")["matches"] == []


@pytest.mark.parametrize(
    ("alter", "phrase"),
    [
        (lambda m: m["row_ids"].__setitem__(0, "0"), "row 0 does not match"),
        (lambda m: m["row_ids"].append("0"), "content_sha256"),
        (lambda m: (m["row_ids"].pop(), m["row_hashes"].pop()), "content_sha256"),
        (lambda m: m["source"].update(file="../x"), "not a split manifest"),
        (lambda m: m.update(format_version=2), "Upgrade"),
    ],
)
def test_an_altered_manifest_is_refused(project, real_data, tmp_path, alter, phrase):
    manifest = json.loads((SPLITS / "validation.json").read_text())
    alter(manifest)
    (tmp_path / "m.json").write_text(json.dumps(manifest))
    assert_refused(cli("check", "--contract", project.contract, "--set", "data.split=m.json"), phrase)
