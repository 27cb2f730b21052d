"""What a user who has read no docs meets at the terminal."""

import shlex
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from evaluator.cli import main
from tests.support.project import assert_refused, cli, cli_json


def commands(command=main, *names):
    yield names, command
    for name, each in getattr(command, "commands", {}).items():
        yield from commands(each, *names, name)


@pytest.mark.parametrize(("names", "command"), list(commands()), ids=str)
def test_every_option_has_help_and_every_command_an_example_that_parses(names, command):
    assert all(each.help for each in command.params if isinstance(each, click.Option))
    examples = cli(*names, "--help").stdout.partition("Example:")[2].strip().splitlines()
    assert examples
    for example in examples:
        words, found = shlex.split(example)[1:], main
        while isinstance(found, click.Group):
            found = found.commands[words.pop(0)]
        found.make_context("example", words)


def test_runs_takes_one_line_each_and_filters(project, script):
    project.summary(), project.summary("--set=name=Other")
    assert [line.split()[1:5] for line in cli("runs").stdout.splitlines()[1:]] == [
        ["100.0%", "pass@1", "10", "of"]
    ] * 2
    assert [
        run["contract"] for run in cli_json("runs", "--name=other", "--data=problems", "--model=byte")
    ] == ["Other"]
    assert cli_json("runs", "--model=qwen") == cli_json("runs", "--data=aime") == []


def test_a_contract_is_found_by_its_name(project, script):
    assert cli_json("run", "trial")["contract"] == "trial"
    Path("contracts/mine").mkdir(parents=True)
    for file in ("contracts/mine/a.toml", "contracts/b.toml"):
        Path(file).write_text(f'extends = "{project.contract}"\nname = "baseline"')
        result = cli("run", "baseline")
        assert "baseline is contracts/mine/a.toml" in result.stderr or "Give one's path" in result.stderr
    assert_refused(result, "are all named baseline")
    assert_refused(cli("run", "nothing"), "cannot read nothing")


@pytest.mark.parametrize(
    ("flag", "key"), [("--model", "model.id"), ("--temperature", "generation.temperature")]
)
def test_a_flag_that_is_a_key_points_to_set(flag, key):
    assert_refused(cli("run", "baseline", flag, "x"), f"--set {key}=")


def test_the_shell_completes_runs_and_keys(project, script):
    folder = Path(project.summary()["run"]).name

    def offered(line):
        variables = {
            "_EVALUATOR_COMPLETE": "bash_complete",
            "COMP_WORDS": line,
            "COMP_CWORD": str(line.count(" ")),
        }
        said = CliRunner().invoke(main, prog_name="evaluator", env=variables).stdout
        return [each.removeprefix("plain,") for each in said.split()]

    assert offered("evaluator compare trial t") == offered("evaluator report t") == ["trial"]
    assert offered("evaluator extend trial-") == [folder]
    assert offered("evaluator run x --set data.subs") == ["data.subset="]
