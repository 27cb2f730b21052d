"""The manual's commands work, and its links lead somewhere."""

import csv
import json
import re
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest
import tomli_w

from evaluator.api.nightly import night
from tests.support.mock_server import mock_server
from tests.support.paths import ROOT
from tests.support.project import cli, write_jsonl


def test_every_link_has_its_page_and_heading():
    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md")]:
        for name, anchor in re.findall(r"\]\(([\w/.]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page, name)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-").lower() for each in headings], (
                page,
                anchor,
            )


def shrink(file, **tables):
    values = tomllib.loads(Path(file).read_text())
    Path(file).write_text(
        tomli_w.dumps(values | {name: values.get(name, {}) | keys for name, keys in tables.items()})
    )


def fill_in_the_review():
    with Path("review.csv").open(encoding="utf-8-sig", newline="") as file:
        header, first, *_ = csv.reader(file)
    first[header.index("verdict")] = "right"
    with Path("review.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, first])


@pytest.mark.slow
def test_the_recipes_run_in_order_at_a_tiny_size(byte_model, script, real_data, monkeypatch):
    assert cli("init").exit_code == 0
    for file in map(
        Path("contracts").joinpath, ("baseline.toml", "boxed_direct.toml", "implicit_direct.toml")
    ):
        text = re.sub(r"(?m)^id = .*\nrevision = .*", f'id = "{byte_model}"', file.read_text())
        file.write_text(text.replace("bfloat16", "float32"))
        shrink(file, data={"subset": 16}, generation={"batch_size": 4})
    jobs = [f"outputs/{way}-{seed}/checkpoint-10" for way in ("sft", "rl") for seed in "123"]
    for folder in ("outputs/final", *jobs):
        shutil.copytree(byte_model, folder)
        Path(folder, "generation_config.json").write_text(json.dumps({"saved": folder}))
    write_jsonl(Path("outputs.jsonl"), [{"answer": 4, "output": "It is 4."}])
    script.reply, script.draw = (
        lambda prompt: r"\boxed{\unread}",
        lambda prompt, seed: f"\\boxed{{{seed % 2 + 2}}}",
    )
    monkeypatch.setattr(night, "_machine_faults", lambda *_: [])
    page, ran = (ROOT / "docs/recipes.md").read_text(), set()
    for name, content in re.findall(r"```toml\n# (\S+)\n(.*?)```", page, re.DOTALL):
        Path(name).write_text(content)
    with mock_server() as server:
        for line in "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).splitlines():
            if "spreadsheet" in line:
                fill_in_the_review()
            if words := shlex.split(line.replace("http://127.0.0.1:8000/v1", server.url), comments=True):
                result = cli(*words[1:])
                assert result.exit_code == 0, (line, result.output)
                ran.add(words[1])
    assert ran >= {"race", "extend", "review", "table", "splits", "score", "nightly", "replay"}
    assert all(Path(name).stat().st_size for name in ("curves.pdf", "why.pdf", "study.html"))
