"""What has been released must keep working. Take from released_interface.json only with a step in CHANGELOG.md."""

import dataclasses
import inspect
import json

import click
import pytest

import evaluator
from evaluator.cli import main
from evaluator.contract.keys import KEYS
from tests.support.paths import ROOT
from tests.support.project import cli, cli_json, write_jsonl


@pytest.fixture(scope="module")
def released():
    return json.loads((ROOT / "tests/released_interface.json").read_text())


def commands(command=main, name="evaluator"):
    found = {name: [spelling for parameter in command.params for spelling in parameter.opts]}
    if isinstance(command, click.Group):
        for each in command.commands.values():
            found |= commands(each, f"{name} {each.name}")
    return found


def signature(name):
    """Returns each parameter of a public function or dataclass, without its annotation."""
    value = getattr(evaluator, name)
    if not (inspect.isfunction(value) or dataclasses.is_dataclass(value)):
        return []
    parameters = inspect.signature(value).parameters.values()
    return [f"{each.kind.name} {each.replace(annotation=each.empty)}" for each in parameters]


def keys_in(value, prefix=""):
    """Returns every dotted key of a JSON document, but not those that are figures or that name this machine's parts."""
    if isinstance(value, list):
        return {key for each in value for key in keys_in(each, prefix)}
    if not isinstance(value, dict) or prefix.endswith(("versions.", "variables.", "engine_settings.")):
        return set()
    return {
        key for name, each in value.items() for key in (prefix + name, *keys_in(each, f"{prefix}{name}."))
    }


def documents(project):
    sampled = project.write("sampled", generation={"do_sample": True, "samples": 2})
    outputs = write_jsonl(project.folder / "theirs.jsonl", [{"problem": "One?", "answer": 1, "output": "1"}])
    found = {
        "check": cli_json("check", "--contract", project.contract),
        "run": [project.summary(), cli_json("run", "--contract", sampled)],
        "replay": cli_json("replay", "trial"),
        "report": [cli_json("report", name, "--by=both") for name in ("trial", "sampled")],
        "compare": cli_json("compare", "trial", "sampled"),
        "gate": json.loads(cli("gate", "sampled", "--baseline=trial", "--json").stdout),
        "show": cli_json("show", "trial", "1"),
        "score": cli_json("score", outputs),
        "rescore": cli_json("rescore", "theirs", "--set=scoring.fallback=none"),
        "runs": cli_json("runs"),
        "verify": cli_json("verify", "1", "1"),
        "splits check": cli_json("splits", "check"),
        "splits check FILE": cli_json("splits", "check", outputs),
    }
    for file in sorted(project.out.glob("*/run.json")):
        record = json.loads(file.read_text())
        found[f"run.json, {record['origin']}"] = record
    return {name: sorted(keys_in(document)) for name, document in found.items()}


def hashes(name):
    check = cli_json("check", "--contract", ROOT / f"contracts/{name}.toml")
    return [check["generation_hash"], check["data_hash"]]


def missing(released, present):
    return {
        name: lost for name, items in released.items() if (lost := set(items) - set(present.get(name, ())))
    }


def test_commands_flags_and_contract_keys(released):
    assert set(released["commands"]) <= set(commands())
    assert missing(released["commands"], commands()) == {}
    assert set(released["contract_keys"]) <= set(KEYS)


def _as_released(parameter, released):
    bare = "VAR_KEYWORD **_" if "**" in parameter else parameter.partition("=")[0]
    return bare if bare in released else parameter


def test_python_names_and_signatures(released):
    assert set(released["python"]) <= set(evaluator.__all__)
    for name, parameters in released["python"].items():
        # A parameter may gain a default, and no caller sees the name of **keywords.
        present = [_as_released(each, parameters) for each in signature(name)]
        assert [each for each in present if each in parameters] == parameters, name
        added = [each for each in present if each not in parameters and "**" not in each]
        assert all(
            each.startswith("KEYWORD_ONLY") or present.index(each) >= len(parameters) for each in added
        ), name
        assert all("=" in each for each in added), name


def test_json_keys(released, project, script, real_data):
    assert missing(released["json"], documents(project)) == {}


def test_the_hashes_of_the_shipped_contracts(released, real_data, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert {name: hashes(name) for name in released["hashes"]} == released["hashes"]
