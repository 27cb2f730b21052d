"""What has been released must keep working. Take from released_interface.json only with a step in CHANGELOG.md.

`make kept` pins new names, and takes none out.
"""

import json
import re
from pathlib import Path

import pytest

from evaluator.contract.keys import KEYS
from evaluator.store.schema import SCHEMA
from tests.support.interface import commands, documented_names, keys_in, python_names, words_in_source
from tests.support.mock_server import mock_server
from tests.support.paths import ROOT
from tests.support.project import checkpoint, cli, cli_json, write_jsonl

PINNED = ROOT / "tests/released_interface.json"


@pytest.fixture
def released():
    return json.loads(PINNED.read_text())


@pytest.fixture
def pin(released, pytestconfig):
    """Returns a function that requires all of a section's names to be pinned. Under --rewrite it pins them first."""

    def require_pinned(section, present):
        pinned = released.setdefault(section, {})
        if pytestconfig.getoption("rewrite"):
            for name, items in present.items():
                pinned[name] = (
                    items if section == "python" else list(dict.fromkeys([*pinned.get(name, ()), *items]))
                )
            PINNED.write_text(as_text(released))
        assert (present.keys() - pinned.keys(), missing(present, pinned)) == (set(), {}), "Run `make kept`."

    return require_pinned


def as_text(released):
    def lines(section):
        return ",\n".join(f"    {json.dumps(name)}: {json.dumps(items)}" for name, items in section.items())

    return (
        "{\n"
        + ",\n".join(f'  "{name}": {{\n{lines(each)}\n  }}' for name, each in released.items())
        + "\n}\n"
    )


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
    found |= later_documents(project)
    found["run.json"] = [json.loads(file.read_text()) for file in project.out.glob("*/run.json")]
    return {name: sorted(keys_in(document)) for name, document in found.items()}


def later_documents(project):
    for name in ("a-1", "a-2", "b-1", "b-2", "steps/checkpoint-5"):
        checkpoint(project, name)
    recipes = {name: {"model": {"id": f"job/{name}-{{seed}}"}} for name in "ab"}
    study = project.write("study", sweep={"recipe": recipes, "seed": {"1": {}, "2": {}}})
    sampling = {"do_sample": True, "samples": 2}
    other = project.write("other", prompt={"template": "{problem} 0"}, generation=sampling)
    vote = project.write("vote", generation=sampling, strategy={"kind": "best_of_n"})
    write_jsonl(Path("odd.jsonl"), [{"problem": "Two?", "answer": 2, "output": r"\boxed{\odd}"}])
    cli_json("score", "odd.jsonl")
    found = {
        "run of a sweep": cli_json("run", study),
        "run --checkpoints": cli_json("run", project.contract, "--checkpoints=job/steps", "--set=name=job"),
        "run of a method": cli_json("run", other, vote),
        "compare of samples": cli_json("compare", "sampled", "other"),
        "compare of seeds": cli_json("compare", "study"),
        "table": [cli_json("table", *names) for names in (["study"], ["job"], ["trial", "other"])],
        "race": cli_json("race", project.contract, other),
        "extend": cli_json("extend", "sampled", "--set=generation.samples=3"),
        "review": cli_json("review", "odd", "--to=review.csv"),
        "benchmarks": cli_json("benchmarks"),
        "doctor": json.loads(cli("doctor", "--contract", project.contract, "--json").stdout),
    }
    Path("review.csv").write_text(Path("review.csv").read_text().replace('"","",""', "right,,"))
    found["rescore --verdicts"] = cli_json("rescore", "odd", "--verdicts=review.csv")
    with mock_server() as server:
        served = "--set=generation.engine=openai", "--set=model.id=served", f"--base-url={server.url}"
        found["run of a server"] = project.summary("--set=name=served", *served)
    return found


def hashes(name):
    check = cli_json("check", "--contract", ROOT / f"contracts/{name}.toml")
    return [check["generation_hash"], check["data_hash"]]


def missing(released, present):
    return {
        name: lost for name, items in released.items() if (lost := set(items) - set(present.get(name, ())))
    }


def test_commands_flags_contract_keys_and_columns(released, pin):
    names = {"contract keys": list(KEYS), "columns": SCHEMA.names}
    assert set(released["commands"]) <= set(commands())
    assert missing(released["commands"], commands()) == {}
    assert missing(released["stored"], names) == {}
    pin("commands", commands())
    pin("stored", names)


def _as_released(parameter, released):
    bare = "VAR_KEYWORD **_" if "**" in parameter else parameter.partition("=")[0]
    return bare if bare in released else parameter


def test_python_names_and_signatures(released, pin):
    names = python_names()
    assert set(released["python"]) <= set(names)
    for name, parameters in released["python"].items():
        # A parameter may gain a default, and no caller sees the name of **keywords.
        present = [_as_released(each, parameters) for each in names[name]]
        assert [each for each in present if each in parameters] == parameters, name
        added = [each for each in present if each not in parameters and "**" not in each]
        assert all(
            each.startswith("KEYWORD_ONLY") or present.index(each) >= len(parameters) for each in added
        ), name
        assert all("=" in each for each in added), name
    pin("python", names)


def test_json_keys(released, pin, project, script, real_data):
    present = documents(project)
    assert missing(released["json"], present) == {}
    pin("json", present)


def test_every_documented_name_is_pinned(released, pin):
    """What no other section holds, such as a column's values, is held as a word that the package spells."""
    others = {name: section for name, section in released.items() if name != "words"}
    held, spelt = set(re.findall(r"\w+", json.dumps(others))), words_in_source()
    assert missing(released.get("words", {}), {"documented": spelt}) == {}
    pin("words", {"documented": sorted((documented_names() - held) & spelt)})


def test_the_hashes_of_the_shipped_contracts(released, pin, real_data, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert {name: hashes(name) for name in released["hashes"]} == released["hashes"]
    new = {path.stem for path in ROOT.glob("contracts/*.toml")} - released["hashes"].keys()
    pin("hashes", {name: hashes(name) for name in sorted(new)})
