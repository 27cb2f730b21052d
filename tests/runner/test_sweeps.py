import json
import shutil
from pathlib import Path

import pytest

import evaluator
from evaluator.contract.document import load_contract, read_cells
from evaluator.contract.hashes import generation_hash
from evaluator.runner.plan import make_plans
from evaluator.store.folder import RunFolder
from tests.support.paths import ROOT
from tests.support.project import assert_refused, cli, cli_json, write_jsonl
from tests.support.scripted import save_byte_model

SWEEP = """
extends = "trial.toml"
name = "grid"

[sweep.data.ten]

[sweep.data.four]
data.file = "four.jsonl"

[sweep.size.small]

[sweep.size."1.5B"]
model.id = "large"
"""
CELLS = ["grid.ten.small", "grid.ten.1.5B", "grid.four.small", "grid.four.1.5B"]


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)
    return Path(name)


@pytest.fixture
def sweep(project, script):
    write_jsonl(Path("four.jsonl"), [{"problem": f"Tell {n}", "answer": n} for n in range(4)])
    save_byte_model(Path("large"), context=2048)
    return write("grid.toml", SWEEP)


def test_paths_stay_with_the_file_that_wrote_them_and_outdated_keys_go(project):
    project.write(
        data={"answer_field": "answer"},
        generation={"do_sample": True, "temperature": 0.5, "samples": 2},
        strategy={"kind": "best_of_n"},
    )
    write("a/middle.toml", 'extends = "../trial.toml"\nname = "middle"\nprompt.template = "Q: {problem}"')
    middle = load_contract(write("b/child.toml", 'extends = "../a/middle.toml"'))
    assert (middle.data.file, middle.prompt.template) == (
        str(Path("problems.jsonl").resolve()),
        "Q: {problem}",
    )
    keys = 'data.benchmark = "aime24"\ngeneration.do_sample = false\nstrategy.kind = "single"'
    child = load_contract(write("b/child.toml", f'extends = "../a/middle.toml"\n{keys}'))
    assert (child.data.file, child.data.answer_field, child.generation.temperature) == (None, None, None)


def test_another_model_does_not_inherit_a_revision(monkeypatch):
    monkeypatch.setattr("evaluator.contract.model_pin.commit_of", lambda *_: "1" * 40)
    child = write("child.toml", f'extends = "{ROOT}/contracts/baseline.toml"\nmodel.id = "other/model"')
    assert_refused(cli("check", child), "model.revision is missing")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('extends = "bad.toml"', "cycle (bad.toml -> bad.toml)"),
        ('extends = "absent.toml"', "no such file"),
        ('extend = "trial.toml"', "Did you mean extends?"),
        (
            "[sweep.a.x]\ngeneration.seed = 1\n[sweep.b.y]\ngeneration.seed = 2",
            "a and b clash, as both set generation.seed",
        ),
        ('[sweep.a.x]\ndata.file = "f"\n[sweep.b.y]\ndata.benchmark = "gsm8k"', "a and b clash"),
        ("".join(f"[sweep.{axis}.v{n}]\n" for axis in "abc" for n in range(9)), "729 cells"),
        ("[sweep.seed]\nvalues = [1, 2]", "[sweep.AXIS.VARIANT]"),
        ("[sweep.a.x]\nsamples = 2", "sweep.a.x sets samples"),
        ("[sweep.a.x]\n[sweep.a.y]\ngeneration.sampels = 2", "cell y: unknown key generation.sampels"),
        ("[sweep.a.x]\n[sweep.a.y]\ngeneration.max_new_tokens = 9999", "context"),
    ],
)
def test_a_bad_sweep_is_refused_before_any_cell_runs(project, script, text, said):
    head = 'extends = "trial.toml"\n' if text.startswith("[") else ""
    assert_refused(cli("run", write("bad.toml", head + text)), said)
    assert (script.starts, Path("results").exists()) == ([], False)


def test_a_sweep_starts_each_engine_once_and_a_second_command_makes_nothing(sweep, script):
    assert [each["contract"] for each in cli_json("check", sweep)] == CELLS
    assert "4 cells" in cli("check", sweep).stdout
    summaries = cli_json("run", sweep)
    assert [(each["contract"], each["problems"]) for each in summaries] == list(
        zip(CELLS, (10, 10, 4, 4), strict=True)
    )
    assert len(script.starts) == 2
    assert not {"sweep", "extends"} & RunFolder(Path(summaries[1]["run"])).read_contract().keys()
    again = cli("run", sweep)
    assert (len(script.starts), "100.0%" in again.stdout) == (2, True)
    table = evaluator.table_runs("grid")
    assert (table["rows"], table["columns"]) == (["small", "1.5B"], ["ten", "four"])
    assert cli_json("run", sweep, "--fresh")[0]["run"] != summaries[0]["run"]
    with pytest.raises(evaluator.InputError, match="is a sweep"):
        evaluator.run(sweep)


def test_a_failed_cell_stops_no_other_and_is_made_by_the_next_command(sweep, script):
    working = script.reply

    def failing(prompt):
        if prompt == "Say 7" and script.starts[-1].model_folder.name != "large":
            raise RuntimeError("the card fell off the bus")
        return working(prompt)

    script.reply = failing
    result = cli("run", sweep, "--json")
    assert (result.exit_code, [each["contract"] for each in json.loads(result.stdout)]) == (3, CELLS[1:])
    assert "grid.ten.small failed" in result.stderr
    table = evaluator.table_runs("grid")
    assert [(cell["status"], cell["accuracy"]) for cell in table["cells"][:2]] == [
        ("partial", None),
        ("complete", 1),
    ]
    script.reply, script.batches = working, []
    assert len(cli_json("run", sweep)) == 4
    assert [prompt for batch in script.batches for prompt in batch] == [f"Say {n}" for n in range(4, 10)]


def test_a_cell_that_fails_under_new_rules_is_partial_in_both_tables(sweep, script):
    assert cli("run", sweep).exit_code == 0
    working = script.reply
    script.reply = lambda prompt: 1 / 0 if script.starts[-1].model_folder.name == "large" else working(prompt)
    result = cli("run", sweep, "--set=generation.max_new_tokens=32")
    statuses = [cell["status"] for cell in evaluator.table_runs("grid")["cells"]]
    assert (result.exit_code, statuses.count("partial")) == (3, 2)
    assert result.stdout.strip() == cli("table", "grid").stdout.strip()
    assert "passed over" in cli("report", CELLS[1]).stderr


def test_the_shipped_contracts_keep_the_hashes_that_they_had_whole():
    released = {
        "baseline": "2dfd4b8b37e6",
        "best_of_n": "10a7a8f95d73",
        "boxed_direct": "fe10083cc1a3",
        "few_shot": "3c800f2399ab",
        "gsm8k": "2dfd4b8b37e6",
        "implicit_direct": "d838c485d0aa",
        "majority_vote": "a89d8578e73a",
        "plan_solution": "af60538488db",
        "quickstart": "80784f768682",
        "qwen3_non_thinking": "766d9452487d",
        "qwen3_thinking": "337ffa446929",
        "sampling": "9690760fd8cf",
        "self_refine": "adf82bb6fa74",
        "train": "2dfd4b8b37e6",
    }
    found = {name: generation_hash(load_contract(ROOT / f"contracts/{name}.toml"))[:12] for name in released}
    assert found == released


def test_the_shipped_sweeps(real_data):
    hashes = [plan.hashes for plan in make_plans(ROOT / "contracts/sweeps/prompts.toml", {})]
    alone = ("boxed_direct", "implicit_direct", "plan_solution", "few_shot")
    assert hashes == [make_plans(ROOT / f"contracts/{name}.toml", {})[0].hashes for name in alone]
    thinking = make_plans(ROOT / "contracts/sweeps/thinking_suite.toml", {})
    assert all((plan.contract.generation.samples == 32) == (len(plan.problems) <= 40) for plan in thinking)
    assert len(read_cells(ROOT / "contracts/sweeps/base_suite.toml")) == len(thinking) - 1 == 8


def test_a_stored_contract_runs_in_a_copy_of_the_project_and_a_moved_run_replays(project, script, tmp_path):
    mine, theirs = tmp_path / "mine", tmp_path / "deep/theirs"
    save_byte_model(mine / "model")
    shutil.copy("problems.jsonl", mine)
    first = evaluator.run(
        project.contract,
        overrides={"model.id": mine / "model", "data.file": mine / "problems.jsonl"},
        out=mine / "results",
    )
    assert str(tmp_path) not in (first.path / "contract.toml").read_text()
    moved = shutil.copytree(first, tmp_path / "elsewhere" / first.path.name)
    assert cli_json("replay", moved)["differing"] == 0
    assert cli_json("replay", cli_json("rescore", moved, "--out", "a/b/c")["run"])["differing"] == 0
    shutil.move(mine, theirs)
    second = evaluator.run(theirs / "results" / first.path.name / "contract.toml")
    assert second.summary["outputs_digest"] == first.summary["outputs_digest"]


def test_a_stored_contract_names_a_shipped_split_by_no_path(project, script, real_data):
    cli("init", "project")
    run = evaluator.run(
        project.contract, overrides={"data.split": "project/splits/validation.json", "data.subset": 2}
    )
    shutil.rmtree("project")
    assert evaluator.run(run.path / "contract.toml").summary["data_hash"] == run.summary["data_hash"]
