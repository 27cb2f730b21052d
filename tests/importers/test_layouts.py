"""Excerpts of real files of outputs, against their model-labelled manifest."""

import json
import re

import pytest

from tests.support.known import added_since_first_commit, known
from tests.support.paths import DATA, ROOT, real_file
from tests.support.project import answers, cli

KNOWN_ERRORS = ROOT / "tests/importers/layout_errors.txt"
MANIFEST = DATA / "layouts/manifest.jsonl"
FILES = list(map(json.loads, MANIFEST.read_text().splitlines())) if MANIFEST.exists() else []


def score(entry, *flags):
    return cli("score", real_file(f"layouts/{entry['file']}"), *flags, "--json")


def misreading(entry, result):
    """Returns how a result differs from the manifest's, or None."""
    summary = json.loads(result.stdout)
    read = dict(re.findall(r"the (output|reference) from '(.*?)'", result.stderr))
    outputs = entry["output"] if isinstance(entry["output"], list) else [entry["output"]]
    if (read["output"], summary["scored"]) != (outputs[0], entry["rows"]):
        return f"it read {summary['scored']} outputs from {read['output']}"
    if read["reference"] != entry["reference"]:  # A worked solution may have the same answers.
        named = json.loads(score(entry, "--reference-field", entry["reference"]).stdout)
        if not answers(named)["correct"].equals(answers(summary)["correct"]):
            return f"it read the reference from {read['reference']}"
    return f"{summary['correct']} are right" if abs(summary["correct"] - entry["correct"]) > 2 else None


def outcome(entry):
    result = score(entry)
    assert result.exit_code in (0, 2), result.output
    if result.exit_code:
        return ("right" if entry["must"] == "ask" else "stops"), result.stderr
    fault = "it did not stop" if entry["must"] == "ask" else misreading(entry, result)
    return ("misread" if fault else "right"), fault


@pytest.mark.parametrize("entry", FILES, ids=lambda entry: entry["file"])
def test_a_file_is_read_rightly_or_refused(entry):
    found, why = outcome(entry)
    listed = [line.split()[1] for line in known(KNOWN_ERRORS) if line.split()[0] == entry["file"]]
    assert [found] == (listed or ["right"]), why


@pytest.mark.parametrize("entry", [each for each in FILES if each["flags"]], ids=lambda entry: entry["file"])
def test_the_manifests_flags_read_a_file(entry):
    result = score(entry, *entry["flags"])
    assert result.exit_code == 0, result.output
    assert misreading(entry, result) is None


def follow(entry, message):
    """Returns the flags that a refusal advises. Where it leaves a value open, the manifest has it."""
    known = dict(zip(entry["flags"][::2], entry["flags"][1::2], strict=True))
    flags = [f"{flag}={known[flag]}" for flag in ("--output-field", "--reference-field") if flag in message]
    settings = [value for value in entry["flags"] if value.startswith("data.")]
    for key in dict.fromkeys(re.findall(r"data\.\w+", message)):
        given = re.search(rf"{key}=[a-z_]+", message)
        flags += [f"--set={given[0]}"] if given else [f"--set={each}" for each in settings if key in each]
    return flags


@pytest.mark.parametrize("entry", [each for each in FILES if each["flags"]], ids=lambda entry: entry["file"])
def test_following_each_refusal_gives_the_manifests_result(entry):
    flags = []
    while (result := score(entry, *flags)).exit_code:
        advised = [flag for flag in follow(entry, result.stderr) if flag not in flags]
        assert advised, result.stderr
        flags += advised
    assert misreading(entry, result) is None


def test_the_known_errors_have_not_grown():
    real_file("layouts/manifest.jsonl")
    assert len(FILES) == 38
    assert added_since_first_commit(KNOWN_ERRORS) == set()
