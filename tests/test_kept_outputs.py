"""What the main commands print, kept in tests/kept/. `make kept` rewrites it, and the diff shows what users see."""

import json
import re
import shlex
from pathlib import Path

import pytest

from evaluator.util.hashing import text_sha256
from tests.support.paths import ROOT
from tests.support.project import checkpoint, cli

KEPT = ROOT / "tests/kept"
STUDY = """
extends = "base.toml"
name = "study"
sweep.recipe.sft.model.id = "job/sft-{seed}"
sweep.recipe.rl.model.id = "job/rl-{seed}"
sweep.seed = { 1 = {}, 2 = {}, 3 = {} }
"""
GRID = """
extends = "base.toml"
name = "grid"
sweep.prompt = { plain = {}, careful.prompt.template = "80 {problem}" }
sweep.data = { all = {}, few.data.subset = 24 }
"""
SCENES = {
    "two_prompts": ["run base", "run mine", "report base", "compare base mine", "table base mine"],
    "no_verdict": [
        "run base close",
        "compare base close",
        "report close --full",
        "compare base close --full",
    ],
    "samples": ["run sampled sharper", "report sampled", "compare sampled sharper"],
    "race": ["race base mine close"],
    "sweep": ["run grid", "table grid", "table grid --markdown", "table grid --latex"],
    "seeds": ["run study", "compare study", "table study"],
    "steps": ["run base --checkpoints job/steps", "table base", "compare base@0 base@10"],
}
# How much more often each model is right than its prompt alone makes it.
SKILL = {"sft-1": 10, "sft-2": 14, "sft-3": 12, "rl-1": 40, "rl-2": 44, "rl-3": 39}
SKILL |= {"steps/checkpoint-10": 15, "steps/checkpoint-20": 35}
WRONG = [r"So 2 + 2 = 5, and it is \boxed{-1}", "It goes on. " * 20, r"\boxed{-2}", "I cannot tell."]


def answer(prompt, seed, model):
    share, *_, number = prompt.split()
    skill = next((points for name, points in SKILL.items() if model.endswith(name)), 0)
    hardness = int(text_sha256(number), 16) % 100
    luck = int(text_sha256(f"{prompt}{seed}{skill}"), 16)
    if hardness + luck % 41 - 20 < int(share) + skill:
        return f"We add 0 + {number}.\n\\boxed{{{number}}}"
    return WRONG[luck % len(WRONG)]


@pytest.fixture
def scripted(project, script):
    project.problems(
        {"id": n, "problem": f"Say {n}", "answer": n, "subject": "AB"[n % 2], "level": n % 3 + 1}
        for n in range(96)
    )
    for name, share in {"base": 30, "mine": 70, "close": 32}.items():
        project.write(name, prompt={"template": f"{share} {{problem}}"}, generation={"max_new_tokens": 96})
    for name, share in {"sampled": 30, "sharper": 45}.items():
        sampling = {"do_sample": True, "samples": 4, "max_new_tokens": 96}
        project.write(name, prompt={"template": f"{share} {{problem}}"}, generation=sampling)
    for name in SKILL:
        checkpoint(project, name)
    Path("study.toml").write_text(STUDY)
    Path("grid.toml").write_text(GRID)
    script.draw = lambda prompt, seed: answer(prompt, seed, str(script.model_folder))
    script.reply = lambda prompt: script.draw(prompt, None)


def steady(text):
    """Masks what changes from one run of the tests to the next: times, suffixes and folders."""
    text = re.sub(r"\d{8}T\d{6}Z-[0-9a-f]{6}", "20000101T000000Z-000000", text)
    text = re.sub(r"(?m)^( *output tokens a second +).*", r"\1...", text)
    return re.sub(r"(?m)^( *model +)/[^@]*@\s+", r"\1FOLDER @ ", text)


def steady_json(value, key=""):
    if isinstance(value, dict):
        return {name: steady_json(each, name) for name, each in value.items()}
    if isinstance(value, list):
        return [steady_json(each, key) for each in value]
    if isinstance(value, float):
        return (
            0 if "second" in key else float(f"{value:.6g}") if abs(value) > 1e-14 or "p_value" in key else 0.0
        )
    if isinstance(value, str):
        return Path(value).name if value.startswith("/") else steady(value)
    return value


def as_lines(value, indent=""):
    """Returns JSON with a line for each key, and whatever is short on one line."""
    whole = json.dumps(value)
    if isinstance(value, dict) and len(whole) > 160:
        items = [f"{json.dumps(name)}: {as_lines(each, indent + ' ')}" for name, each in value.items()]
    elif isinstance(value, list) and len(whole) > 160 and isinstance(value[0], dict):
        items = [as_lines(each, indent + " ") for each in value]
    else:
        return whole
    return whole[0] + ",".join(f"\n{indent} {item}" for item in items) + f"\n{indent}{whole[-1]}"


def printed(command, *flags):
    result = cli(*shlex.split(command), *flags)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize("scene", SCENES)
def test_what_is_printed_is_what_was_kept(scene, scripted, pytestconfig):
    texts, documents = [], {}
    for command in SCENES[scene]:
        texts.append(f"$ evaluator {command}\n{steady(printed(command))}")
        if not re.search("--(latex|markdown|full)", command):
            flags = ["--reuse"] if command.startswith("run") else []
            documents[command] = steady_json(json.loads(printed(command, "--json", *flags)))
    for name, text in ((f"{scene}.txt", "\n".join(texts)), (f"{scene}.json", as_lines(documents) + "\n")):
        if pytestconfig.getoption("rewrite"):
            (KEPT / name).write_text(text, "utf-8")
        assert text == (KEPT / name).read_text("utf-8"), "If users should see this change, run `make kept`."
