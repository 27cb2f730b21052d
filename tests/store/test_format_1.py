"""What was stored in format 1 must open whole in every release. Never regenerate `format_1/`."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from evaluator import load_results
from evaluator.runner.plan import make_plan
from tests.support.paths import ROOT
from tests.support.project import cli, cli_json

STORED = ROOT / "tests/format_1"
RUN = STORED / "run"
HASHES = {
    "generation_hash": "d951f590c35b960760d8f42411515dd5ebb22ed32637406af689b4814d2ed529",
    "data_hash": "547009c15e87e70f246d6bfdd340ae5ac37e873c5729f359b255f046550119a3",
}
FIGURES = HASHES | {
    "outputs_digest": "338e3d5045bc74e683eebd28c5a8771dcc17877c2fd16d1ba402f75abc304e7e",
    "strategy": "majority_vote",
    "problems": 3,
    "calls": 9,
    "correct": 1,
    "input_tokens": 357,
    "output_tokens": 117,
}


def test_every_stored_value_is_loaded():
    stored = pl.read_parquet(RUN / "answers.parquet")
    assert stored.height == 9
    assert_frame_equal(load_results(RUN).select(stored.columns).collect(), stored)


def test_the_run_is_listed_reported_and_shown(tmp_path):
    assert "33.3% majority_vote" in cli("runs", "--out", STORED).stdout
    report = cli_json("report", RUN, "--html", tmp_path / "report.html")
    assert {key: report[key] for key in FIGURES} == FIGURES
    row = pl.read_parquet(RUN / "answers.parquet").row(0, named=True)
    assert row["problem"] in cli("show", RUN, row["row_id"]).stdout
    assert row["problem"] in (tmp_path / "report.html").read_text()


def test_the_run_is_rescored_and_serves_as_a_baseline():
    rescored = cli_json("rescore", RUN)
    assert {key: rescored[key] for key in FIGURES} == FIGURES
    assert cli("compare", RUN, rescored["run"], "--rescore").exit_code == 0
    assert cli("gate", rescored["run"], "--baseline", RUN).exit_code == 0


def test_the_contract_keeps_its_hashes():
    hashes = make_plan(STORED / "contract.toml", {}).hashes
    assert {key: hashes[key] for key in HASHES} == HASHES


def test_the_manifests_pass_their_check():
    result = cli("splits", "check", "--splits", STORED)
    assert result.exit_code == 0
    assert "1 train, 3 validation, 1 test" in result.stdout


@pytest.mark.parametrize(("pool", "status"), [("sealed.csv", 1), ("unrelated.csv", 0)])
def test_the_seal_still_knows_its_problems(tmp_path, pool, status):
    (tmp_path / "sealed.csv").write_bytes((STORED / "sealed.csv").read_bytes())
    (tmp_path / "unrelated.csv").write_text("problem,answer\nName the least odd prime.,3\n")
    assert cli("splits", "check", pool, "--splits", STORED).exit_code == status
