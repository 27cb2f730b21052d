"""Prompts in the real chat templates that trl ships."""

import json
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support.paths import ROOT, lacking
from tests.support.project import assert_refused, cli, cli_json

pytestmark = pytest.mark.model


@pytest.fixture
def with_template(project, script):
    def use(name, **prompt):
        if (trl := find_spec("trl")) is None:
            lacking("needs trl")
        project.model = shutil.copytree(project.model, project.folder / "chat")
        shutil.copy(
            Path(trl.origin).parent / f"chat_templates/{name}.jinja", project.model / "chat_template.jinja"
        )
        return project.write(prompt={"chat_template": True, **prompt}, data={"subset": 10})

    return use


@pytest.mark.parametrize(
    ("contract", "ending"), [("qwen3_thinking", ""), ("qwen3_non_thinking", "<think>\n\n</think>\n\n")]
)
def test_the_shipped_qwen3_contracts(project, with_template, contract, ending):
    with_template("qwen3")
    flags = [
        f"--set=model.id={project.model}",
        "--set=data.file=problems.jsonl",
        "--set=generation.max_new_tokens=9",
    ]
    assert cli_json("check", "--contract", ROOT / f"contracts/{contract}.toml", *flags)["prompt"] == (
        "<|im_start|>user\nSay 0\nPlease reason step by step, and put your final answer within \\boxed{}.<|im_end|>\n"
        f"<|im_start|>assistant\n{ending}"
    )


def test_a_variable_is_set_on_the_command_line_and_an_unread_one_is_refused(with_template):
    contract = with_template("qwen3", system="Be brief.", prefill="So")
    with Path("chat/chat_template.jinja").open("a") as template:
        template.write("{# effort is not read #}")
    check = ["check", "--contract", contract, "--set=prompt.chat_template_kwargs.enable_thinking=False"]
    prompt = cli_json(*check)["prompt"]
    assert prompt.startswith("<|im_start|>system\nBe brief.<|im_end|>")
    assert prompt.endswith("</think>\n\nSo")
    assert_refused(
        cli(*check, "--set=prompt.chat_template_kwargs.effort=1"),
        "never reads prompt.chat_template_kwargs.effort",
    )


def test_deepseeks_template_opens_the_thought(project, script, with_template):
    with_template("deepseek_r1_distill")
    script.reply = lambda prompt: "\\boxed{1}"
    assert set(project.rows()["thinking_status"]) == {"unclosed"}


def test_llamas_template_and_the_export_have_the_system_message(with_template, real_data):
    contract = with_template("llama3_2", system="Be brief.")
    assert (
        "Today Date: 01 Jan 2025\n\nBe brief.<|eot_id|>"
        in cli_json("check", "--contract", contract)["prompt"]
    )
    exported = json.loads(cli("splits", "export", "--contract", contract).stdout.splitlines()[0])
    assert [message["content"] for message in exported["prompt"]] == ["Be brief.", "Say 0"]


def test_a_template_that_takes_no_system_message_is_refused(with_template):
    assert_refused(
        cli("run", with_template("gemma", system="Be brief.")), "System role not supported", "prompt.system"
    )
