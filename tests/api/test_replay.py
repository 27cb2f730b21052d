import json

import evaluator
from tests.support.paths import ROOT
from tests.support.project import assert_refused, cli, cli_json, write_jsonl


def test_a_run_that_repeats_needs_no_data_and_stores_nothing(project, script):
    project.summary()
    (project.folder / "problems.jsonl").unlink()
    result = cli_json("replay", "trial")
    assert (result["replayed"], result["differing"], result["environment_differences"]) == (10, 0, {})
    assert script.batches[:3] == script.batches[3:]
    assert project.only_run()


def test_differences_are_located(project, script, monkeypatch):
    project.summary()
    changed = {"Say 1": "\\boxed{7}", "Say 2": "\\boxed{2}\x1b"}
    script.reply = lambda prompt: changed.get(prompt, f"\\boxed{{{prompt[-1]}}}")
    monkeypatch.setattr("torch.get_num_threads", lambda: 999)
    result = cli("replay", "trial", "--json")
    replay = json.loads(result.stdout)
    assert (result.exit_code, replay["flipped"], replay["environment_differences"]["threads"][1]) == (
        1,
        1,
        999,
    )
    assert [(row["row_id"], row["first_differing_token"], row["is"]) for row in replay["rows"]] == [
        ("1", 7, "7}"),
        ("2", 9, "\x1b"),
    ]
    text = cli("replay", "trial").stdout
    assert "problem 1: from token 7, now wrong" in text
    assert "\x1b" not in text


def test_another_batch_size_is_replayed_in_whole_batches(project, script):
    project.summary()
    script.batches.clear()
    assert cli_json("replay", "trial", "--batches", "1", "--set", "generation.batch_size=3")["replayed"] == 4
    assert list(map(len, script.batches)) == [3, 3]


def test_a_replay_is_tuned_as_its_run_was(project, script):
    project.summary()
    file = project.only_run() / "run.json"
    record = json.loads(file.read_text())
    record["tuning"]["max_num_batched_tokens"] = 77
    file.write_text(json.dumps(record))
    cli_json("replay", "trial")
    assert script.starts[-1].tuning.max_num_batched_tokens == 77


def test_a_run_of_an_older_version_is_replayed_with_todays_tuning_and_says_so(project, script):
    project.summary()
    file = project.only_run() / "run.json"
    record, released = (json.loads(each.read_text()) for each in (file, ROOT / "tests/format_1/run/run.json"))
    del record["environment"]["versions"]["evaluator"]
    file.write_text(json.dumps(record | {"tuning": released["tuning"]}))
    result = cli_json("replay", "trial")
    assert result["environment_differences"] == {"versions.evaluator": ["0.1.0", evaluator.__version__]}
    assert (result["differing"], script.starts[1].tuning) == (0, script.starts[0].tuning)
    changes = cli_json("gate", project.summary()["run"], "--baseline", file.parent)["changes"]
    assert "versions.evaluator" in changes["environment"]


def test_what_a_replay_refuses(project, script):
    project.summary()
    assert_refused(cli("replay", "trial", "--set", "data.subset=1"), "only model, prompt and generation")
    cli("score", write_jsonl(project.folder / "theirs.jsonl", [{"answer": 1, "output": "1"}]))
    assert_refused(cli("replay", "theirs"), "generated elsewhere")
