"""`run --watch`. Each time that it begins to wait, the test does the user's next deed."""

import json

import pytest

from evaluator.api import watching
from tests.support.project import checkpoint


@pytest.fixture
def watch(project, script, monkeypatch):
    def run(deeds, *flags):
        deeds, polls = list(deeds), []

        def on_waiting(*_):
            polls.clear()
            if not deeds:
                raise KeyboardInterrupt
            deeds.pop(0)()

        def sleep(seconds):
            polls.append(seconds)
            if len(polls) > 5:  # Nothing has set it off.
                on_waiting()

        monkeypatch.setattr(watching.log, "info", on_waiting)
        monkeypatch.setattr(watching, "sleep", sleep)
        result = project.run("--watch", *flags)
        assert result.exit_code == 130, result.output
        return result

    return run


def test_a_save_shows_the_difference_and_a_mistake_does_not_end_it(project, script, watch):
    result = watch(
        [
            lambda: project.contract.write_text("name = "),
            lambda: project.write(generation={"max_new_tokenz": 3}),
            project.contract.unlink,
            lambda: project.write(prompt={"template": "{problem} or 3"}),
            lambda: None,
        ]
    )
    for error in ("not valid TOML", "Did you mean generation.max_new_tokens", "cannot read"):
        assert result.stderr.count(error) == 1
    assert result.stdout.count("\npass@1") == 2
    assert "the run is worse than the baseline (-90.0 points" in result.stdout
    assert len(script.starts) == 1


def test_json_is_a_line_a_run_and_only_the_saved_contract_runs(project, script, watch):
    other = project.write("other")
    script.reply = lambda prompt: prompt[-1]
    deeds = [lambda: project.write("other", scoring={"fallback": "none"})]
    lines = list(map(json.loads, watch(deeds, other, "--json").stdout.splitlines()))
    assert [line["contract"] for line in lines] == ["trial", "other", "other"]
    assert [line["comparison"] and line["comparison"]["regressed"] for line in lines] == [None, None, 10]


def test_it_goes_on_after_the_engine_fails(project, script, watch):
    reply, script.reply = script.reply, lambda prompt: 1 / 0
    result = watch([lambda: (setattr(script, "reply", reply), project.contract.touch())])
    assert "ZeroDivisionError" in result.stderr
    assert "10/10 = 100.00%" in result.stdout


def test_checkpoints_are_run_as_they_come(project, script, watch):
    result = watch(
        [
            lambda: checkpoint(project, "checkpoint-1"),
            lambda: (project.folder / "job/checkpoint-1/optimizer.pt").touch(),
            lambda: checkpoint(project, "checkpoint-2"),
        ],
        *("--checkpoints=job", "--json", "--fresh"),
    )
    assert "there is no folder job" in result.stderr
    assert [json.loads(line)["checkpoint_step"] for line in result.stdout.splitlines()] == [0, 1, 2]
    assert (len(script.starts), len(script.reloads), len(script.batches)) == (1, 2, 9)
