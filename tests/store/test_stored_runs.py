"""Runs that were damaged, copied or merged."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from evaluator import InputError, load_results
from tests.support.paths import ROOT
from tests.support.project import assert_refused, cli, cli_json


def flip(run, position):
    content = bytearray((run / "answers.parquet").read_bytes())
    content[position] ^= 1
    (run / "answers.parquet").write_bytes(content)


def test_every_command_that_gives_a_figure_notices_a_flipped_byte(project, script):
    sound, run = (Path(project.summary()["run"]) for _ in range(2))
    flip(run, (run / "answers.parquet").stat().st_size // 3)
    commands = [("report",), ("rescore",), ("export",), ("compare", sound), ("gate", "--baseline", sound)]
    for command in (
        *((*each, run) for each in commands),
        ("show", run, 1),
    ):
        assert_refused(cli(*command), "answers.parquet is damaged")
    assert [each["status"] for each in cli_json("runs")] == ["complete", "unreadable"]
    assert sound.samefile(cli_json("run", "--reuse", project.contract)["run"])
    with pytest.raises(InputError, match="is damaged"):
        load_results()


def test_a_run_of_the_first_release_is_checked_by_its_pages():
    [stored] = (ROOT / "tests/format_1").rglob("answers.parquet")
    run = shutil.copytree(stored.parent, Path("old"))
    flip(run, 60)
    assert_refused(cli("report", run), "is damaged")


def test_a_copied_run_counts_once(project, script):
    shutil.copytree(project.summary()["run"], project.out / "backup")
    assert load_results().collect().height == load_results(partial=True).collect().height == 10


def test_merged_copies_of_an_unfinished_run_report_and_resume(project, script):
    expected, reply = project.summary()["outputs_digest"], script.reply
    shutil.rmtree(project.out)

    def stop_at(last):
        script.reply = lambda prompt: 1 / 0 if prompt == last else reply(prompt)
        assert project.run().exit_code == 3

    stop_at("Say 0")
    run = project.only_run()
    stop_at("Say 4")
    (run / "parts").rename("other copy")
    stop_at("Say 8")
    shutil.copytree("other copy", run / "parts", dirs_exist_ok=True)
    assert len(list((run / "parts").iterdir())) == 3
    assert cli_json("report", run)["problems"] == 8
    script.reply = reply
    assert (project.summary()["outputs_digest"], project.only_run()) == (expected, run)


def test_many_runs_load_with_few_open_files(project, script):
    first = Path(project.summary()["run"])
    record = json.loads((first / "run.json").read_text())
    for number in range(299):
        copy = shutil.copytree(first, project.out / str(number))
        (copy / "run.json").write_text(json.dumps(record | {"run_id": str(number)}))
    code = "import resource, evaluator; resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128));"
    code += "print(evaluator.load_results().collect().height)"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"3000"
