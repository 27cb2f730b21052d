"""A served run is of one model, under the contract's rules."""

import json
import shlex
from pathlib import Path

import pytest

from evaluator.runner.recorder import Recorder
from tests.support.mock_server import completion, error, mock_server
from tests.support.project import assert_refused, cli, cli_json

SWEEP = {"prompt": {"a": {}, "b": {"prompt": {"template": "Q: {problem}"}}}}


def fails_from(number, marker=""):
    def reply(body):
        is_late = int(body["prompt"].split()[-1]) >= number and marker in body["prompt"]
        return {"choices": []} if is_late else completion(body) | {"model": "first"}

    return reply


def test_a_finished_sweep_is_generated_again_and_a_stopped_one_goes_on(project, server):
    project.write(generation={"engine": "openai"}, sweep=SWEEP)
    asked = []
    for reply, flags in (
        (completion, []),
        (completion, ["--reuse"]),
        (fails_from(0, "Say"), []),
        (completion, []),
    ):
        server.reply, server.bodies[:] = reply, []
        project.run(*flags)
        asked.append(len(server.bodies))
    assert (asked[0], asked[1], asked[3]) == (20, 0, 20)
    server.reply = fails_from(0, "Q:")
    assert project.run().exit_code == 3
    server.reply, server.bodies[:] = completion, []
    assert_refused(project.run(), "--reuse", "--fresh")
    assert project.run("--reuse").exit_code == 0
    assert {body["prompt"][:2] for body in server.bodies} == {"Q:"}


def test_a_stopped_run_goes_on_only_at_its_address_and_with_its_model(project, server):
    server.reply = fails_from(5)
    assert project.run("--concurrency=1").exit_code == 3
    assert server.url.encode() not in (project.only_run() / "run.json").read_bytes()
    server.reply = lambda body: completion(body) | {"model": "second"}
    assert_refused(project.run("--reuse"), "came from first", status=3)
    with mock_server() as other:
        project.summary("--base-url", other.url)
        assert len(other.bodies) == 10


def test_the_replies_name_for_the_model_is_stored_and_may_not_change(project, server):
    server.reply = lambda body: completion(body) | {"model": "tiny.gguf"}
    assert project.summary()["served_model"] == "tiny.gguf"
    server.reply = lambda body: completion(body) | {"model": body["prompt"]}
    assert_refused(project.run("--concurrency=1"), "a run is of one model", status=3)


def test_a_server_that_cuts_outputs_short_or_sends_nothing_stops_the_run(project, server):
    server.reply = lambda body: completion(body, finish_reason="length")
    assert_refused(
        project.run("--set=generation.max_new_tokens=512"), "after 3 tokens, where the contract allows 512"
    )
    server.reply = lambda body: completion(body, text="") | {"usage": {"completion_tokens": 0}}
    assert_refused(project.run(), "empty reply", status=3)


def test_blocked_and_empty_replies_are_no_answer_and_are_counted(project, server):
    def reply(body):
        return {
            "Say 1": completion(body, finish_reason="content_filter"),
            "Say 2": (400, error("The prompt was filtered.", code="content_filter"), {}),
            "Say 3": completion(body, text=None),
        }.get(body["prompt"], completion(body))

    server.reply = reply
    summary = project.summary()
    assert [summary[key] for key in ("correct", "blocked_rows", "empty_outputs")] == [7, ["1", "2"], 1]
    assert "a content filter blocked 2 outputs" in cli("report", "trial").stdout


@pytest.mark.parametrize(
    ("owner", "sent", "not_applied"),
    [
        ("sglang", {"top_k": -1, "min_p": 0, "repetition_penalty": 1}, []),
        ("llamacpp", {"top_k": 0, "min_p": 0, "repeat_penalty": 1}, []),
        ("library", {}, ["min_p", "repetition_penalty", "top_k"]),
    ],
)
def test_each_server_is_told_what_is_off(project, server, owner, sent, not_applied):
    server.owner = owner
    flags = "--set=generation.do_sample=true", "--set=prompt.chat_template=true"
    assert project.summary(*flags)["keys_not_applied"] == not_applied
    assert sent.items() <= server.bodies[0].items()


def test_keys_that_a_hosted_model_refuses(project, server):
    def reply(body):
        unknown = sorted(body.keys() & {"top_k", "min_p", "repetition_penalty", "seed"})
        return (400, error(f"Unknown parameter: {unknown[0]}"), {}) if unknown else completion(body)

    server.reply = reply
    assert_refused(project.run(), "seed", "generation.omit", "generation.request")
    summary = project.summary("--set=generation.omit=seed", "--set=generation.request.reasoning_effort=high")
    assert (summary["correct"], server.bodies[-1]["reasoning_effort"]) == (10, "high")
    assert json.loads(Path(summary["run"], "run.json").read_text())["keys_not_applied"] == [
        "repetition_penalty",
        "seed",
    ]
    assert_refused(project.run("--set=generation.request.max_tokens=9"), "max_tokens")


@pytest.mark.parametrize("field", ["content", "reasoning"])
def test_a_finished_reply_is_scored_wherever_the_parser_put_it(project, server, field):
    project.write(generation={"engine": "openai"}, prompt={"chat_template": True, "prefill": "<think>"})

    def reply(body):
        said = "\\boxed{" + body["messages"][0]["content"].split()[-1] + "}"
        return completion(body, message={"content": None, "reasoning": None, field: said})

    server.reply = reply
    assert project.summary()["correct"] == 10


def test_an_interrupted_command_prints_the_one_that_resumes_it(project, server, monkeypatch):
    other = project.write("other", generation={"engine": "openai", "max_new_tokens": 9})
    cli_json("run", project.contract, other)
    add = Recorder.add

    def interrupting(recorder, generated):
        add(recorder, generated)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Recorder, "add", interrupting)
        result = cli("run", project.contract, other, "--fresh", "--concurrency=1")
    command = shlex.split(result.stderr.splitlines()[-1])
    assert (result.exit_code, "--fresh" in command, command[-1]) == (130, False, "--reuse")
    server.bodies[:] = []
    assert cli(*command[1:]).exit_code == 0
    assert len(server.bodies) == 9 + 10  # The older runs may be of other weights, so neither is taken.


def test_a_served_name_is_never_a_path(project, server):
    (project.folder / "served").mkdir()
    assert project.summary()["model_id"] == cli_json("rescore", "trial")["model_id"] == "served"
    assert project.summary("--set=model.id=./served")["model_id"] == "./served"
    assert {body["model"] for body in server.bodies} == {"served", "./served"}


CHAT = "--set=prompt.chat_template=true"


@pytest.mark.parametrize("prefill", [[], ["--set=prompt.prefill=<think>"]])
@pytest.mark.parametrize(
    ("ending", "correct"),
    [
        ({"stop_reason": "Q:"}, 0),
        ({"matched_stop": "Q:"}, 0),
        ({}, 0),
        ({"stop_reason": None}, 10),
        ({"matched_stop": 2}, 10),
    ],
)
def test_a_thought_that_a_stop_string_cut_is_no_reply(project, server, ending, correct, prefill):
    def reply(body):
        thought = f"Perhaps \\boxed{{{body['messages'][0]['content'].split()[-1]}}}"
        return completion(body, message={"content": None, "reasoning": thought}, **ending)

    server.reply = reply
    assert project.summary(CHAT, '--set=generation.stop=["Q:"]', *prefill)["correct"] == correct


def test_a_prompt_that_the_server_cut_stops_the_run(project, server):
    project.write(generation={"engine": "openai"}, prompt={"template": "Add them up. " * 1000 + "{problem}"})
    server.reply = lambda body: completion(body) | {"usage": {"prompt_tokens": 2050}}
    assert_refused(project.run(), "it cut the prompt")
    server.reply = lambda body: completion(body) | {"usage": {"prompt_tokens": 4004}}
    assert project.summary()["correct"] == 10


@pytest.mark.parametrize(
    ("said", "tokens", "stored"), [("repetition", 3, "loop"), (None, 3, "eos"), (None, 64, "length")]
)
def test_unusual_endings(project, server, said, tokens, stored):
    server.reply = lambda body: (
        completion(body, finish_reason=said) | {"usage": {"completion_tokens": tokens}}
    )
    assert set(project.rows()["finish_reason"]) == {stored}


def test_a_stop_string_among_the_requests_own_keys_is_no_end_token(project, server):
    server.reply = lambda body: completion(body, stop_reason="Wait")
    assert set(project.rows('--set=generation.request.stop=["Wait"]')["finish_reason"]) == {"stop"}


def test_ollama_is_known_by_its_fingerprint(project, server):
    server.reply = lambda body: completion(body) | {"system_fingerprint": "fp_ollama"}
    assert_refused(project.run(), "Ollama", "chat_template")
    assert project.summary(CHAT)["keys_not_applied"] == ["repetition_penalty"]
    assert_refused(
        project.run(CHAT, "--set=generation.repetition_penalty=1.1"), "ignores generation.repetition"
    )


def test_another_model_may_not_answer_for_one_that_the_server_lacks(project, server):
    server.reply = lambda body: completion(body) | {"model": "served"}
    assert_refused(project.run("--set=model.id=my-lora"), "has no model my-lora")


@pytest.mark.parametrize(
    ("context", "tokens", "is_refused"),
    [(512, 511, True), (512, 509, False), (8192, 5000, False), (None, 5000, True)],
)
def test_a_reply_that_outgrew_ollamas_context_stops_the_run(project, server, context, tokens, is_refused):
    usage = {"prompt_tokens": 2, "completion_tokens": tokens}
    server.reply = lambda body: completion(body) | {"system_fingerprint": "fp_ollama", "usage": usage}
    server.loaded = [{"name": "served:latest", "context_length": context}] if context else []
    result = project.run("--set=prompt.chat_template=true", "--set=generation.max_new_tokens=6000")
    assert (result.exit_code, "OLLAMA_CONTEXT_LENGTH=6002" in result.stderr) == (2 * is_refused, is_refused)
