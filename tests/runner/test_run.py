"""The runner's logic and faults, on a scripted engine."""

import errno
import hashlib
import json
import os
import pty
import select
import sys

import polars as pl
import pyarrow.parquet as pq
import pytest

import evaluator
from evaluator.contract.document import load_contract
from evaluator.engines.local.sizing import hardware
from evaluator.engines.local.worker import host
from evaluator.report.progress import TerminalProgress
from evaluator.store import parts
from evaluator.store.schema import SCHEMA
from tests.support.project import assert_refused, cli, cli_json
from tests.support.scripted import END, END_OF_TURN, encode

REPLIES = {
    "compliant": "So:\n\\boxed{5}",
    "wrapped": "$\\boxed{5}$",
    "guessed": "It is 5.",
    "wrong": "\\boxed{6}",
    "unreadable": "\\boxed{\\oint 5}",
    "silent": "",
    "endless": "la " * 100,
}


def failing_at(prompt, error):
    def reply(asked):
        if asked == prompt:
            raise error
        return "\\boxed{" + asked.split()[-1] + "}"

    return reply


def test_the_summary_counts_what_was_said(project, script):
    project.problems([{"problem": name, "answer": 5} for name in REPLIES])
    script.reply = REPLIES.get
    summary = project.summary()
    lengths = [min(64, len(reply) + 1) for reply in REPLIES.values()]
    assert summary["error_categories"] == {
        "correct_compliant": 1,
        "correct_noncompliant": 2,
        "wrong_answer": 1,
        "unsupported_expression": 1,
        "no_answer": 2,
    }
    expected = {
        "problems": 7,
        "correct": 3,
        "accuracy": 3 / 7,
        "strict_format_valid": 3,
        "last_boxed_extractions": 4,
        "truncated": 1,
        "correct_by_extraction": {"last_boxed": 2, "stated_answer": 1, "last_number": 0, "none": 0},
        "input_tokens": sum(map(len, REPLIES)),
        "output_tokens": sum(lengths),
        "output_tokens_mean": pytest.approx(sum(lengths) / 7),
        "output_tokens_median": sorted(lengths)[3],
    }
    assert {key: summary[key] for key in expected} == expected
    assert project.summary("--set", "scoring.fallback=none")["correct"] == 2


def test_a_complete_run_on_disk(project, script):
    result = project.run()
    folder = project.only_run()
    assert {path.name for path in folder.iterdir()} == {
        "answers.parquet",
        "run.json",
        "contract.toml",
        "engine.log",
    }
    assert pq.read_schema(folder / "answers.parquet").equals(SCHEMA)
    assert load_contract(folder / "contract.toml") == load_contract(project.contract)

    record, rows = json.loads((folder / "run.json").read_text()), pl.read_parquet(folder / "answers.parquet")
    assert (record["status"], record["engine_settings"]) == ("complete", {"engine": "scripted"})
    assert (
        record["outputs_digest"]
        == hashlib.sha256(b"".join(b"9:\\boxed{%d}" % n for n in range(10))).hexdigest()
    )
    assert rows["run_id"].unique().to_list() == [folder.name]
    assert rows["data_hash"].unique().to_list() == [
        cli_json("check", "--contract", project.contract)["data_hash"]
    ]
    assert rows["prompt_sha256"][3] == hashlib.sha256(b"Say 3").hexdigest()

    assert "10/10 rows, 100.0% right" in result.stderr
    assert "10/10 = 100.00% (Wilson 95%: 72.25%-100.00%)" in result.stdout


def test_batches_are_fixed_and_in_row_order(project, script):
    project.problems([{"id": n, "problem": f"Say {n}", "answer": n} for n in (100, 9, 10, 2, 1)])
    assert project.rows()["batch_index"].to_list() == [0, 0, 0, 0, 1]
    assert script.batches == [["Say 1", "Say 2", "Say 9", "Say 10"], ["Say 100"]]


def test_each_batch_is_on_disk_before_the_next_starts(project, script):
    stored = {}

    def reply(prompt):
        stored[prompt] = sum(len(pl.read_parquet(part)) for part in project.out.glob("*/parts/*.parquet"))
        assert evaluator.load_results(project.out).collect().is_empty()
        return "1"

    script.reply = reply
    project.summary()
    assert (stored["Say 0"], stored["Say 4"], stored["Say 8"]) == (0, 4, 8)


@pytest.mark.parametrize(
    ("tokens", "stop", "output", "reason", "ends"),
    [
        ([*b"ab", END], [], "ab", "eos", [1, 2, 2]),
        ([*b"ab", END_OF_TURN, *b"c"], [], "ab", "eos", [1, 2, 2]),
        ([END], [], "", "eos", [0]),
        ([*b"abcde", END], [], "abcde", "eos", [1, 2, 3, 4, 5, 5]),
        (encode("abcdefgh"), [], "abcdef", "length", [1, 2, 3, 4, 5, 6]),
        (encode("abQ:cd"), ["cd", "Q:"], "ab", "stop", [1, 2, 2, 2]),
        (encode("a√bcd"), ["√"], "a", "stop", [1, 1, 1, 1]),
        ([*encode("a√b"), END], [], "a√b", "eos", [1, 1, 1, 2, 3, 3]),
        (encode("abcd√"), [], "abcd\ufffd", "length", [1, 2, 3, 4, 4, 5]),
    ],
)
def test_how_an_output_ends(project, script, tokens, stop, output, reason, ends):
    script.reply = lambda prompt: tokens
    project.write(generation={"max_new_tokens": 6, "stop": stop})
    row = project.rows().row(0, named=True)
    assert (row["output"], row["finish_reason"], row["output_token_ends"]) == (output, reason, ends)
    assert (row["output_token_ids"], row["output_tokens"]) == (tokens[: len(ends)], len(ends))


def test_contracts_share_an_engine_only_where_settings_are_equal(project, script):
    prompted = project.write("prompted", prompt={"template": "Think it through, then answer. {problem}"})
    halved = project.write("halved", generation={"batch_size": 2})
    summaries = project.summary("--contract", prompted, "--contract", halved)
    assert [summary["contract"] for summary in summaries] == ["trial", "prompted", "halved"]
    assert [settings.tuning.max_num_seqs for settings in script.starts] == [4, 2]
    assert script.closed == 1  # The second ends with its process.


def test_a_bad_second_contract_stops_the_first_from_running(project, script):
    too_long = project.write("long", generation={"max_new_tokens": 4092})
    assert_refused(
        project.run("--contract", too_long), "long.toml: row 0", "context of 4096", "max_new_tokens to 4091"
    )
    assert not script.starts
    assert not project.out.exists()
    assert project.run("--set", "generation.max_new_tokens=4091").exit_code == 0


@pytest.mark.parametrize(
    ("error", "status", "recorded"),
    [(KeyboardInterrupt(), 130, "interrupted"), (RuntimeError("bang"), 3, "failed")],
)
def test_a_stopped_run_resumes(project, script, error, status, recorded):
    script.reply = failing_at("Say 8", error)
    assert_refused(project.run(), status=status)
    assert json.loads((project.only_run() / "run.json").read_text())["status"] == recorded
    script.__init__()
    resumed = project.summary()
    assert script.batches == [["Say 8", "Say 9"]]
    assert resumed["run"] == str(project.only_run())
    again = project.summary()
    assert again["run"] != resumed["run"]
    assert again["outputs_digest"] == resumed["outputs_digest"]


def test_a_damaged_part_is_made_again(project, script):
    script.reply = failing_at("Say 8", RuntimeError())
    project.run()
    first = min(project.out.glob("*/parts/*.parquet"))
    content = bytearray(first.read_bytes())
    content[100] ^= 1
    first.write_bytes(content)
    script.__init__()
    assert project.summary()["correct"] == 10
    assert [batch[0] for batch in script.batches] == ["Say 0", "Say 8"]


def test_a_run_is_not_resumed_under_other_rules(project, script):
    script.reply = failing_at("Say 8", RuntimeError())
    project.run()
    script.__init__()
    assert "has another generation_hash" in project.run("--set", "generation.seed=1").stderr
    assert len(script.batches) == 3


def test_a_full_disk_is_reported(project, script, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(parts, "write_part", full)
    assert_refused(project.run(), "No space left", "run the command again", status=3)


def test_an_unwritable_results_folder_is_refused(project, script):
    project.out.write_text("a file")
    assert_refused(project.run(), "cannot write to", "results")
    assert not script.starts


def test_a_missing_problem_file_is_refused(project, script):
    assert_refused(project.run("--set", "data.file=gone.jsonl"), "gone.jsonl", "No such file")


def test_a_missing_chat_template_is_refused(project, script):
    assert_refused(project.run("--set", "prompt.chat_template=true"), "prompt.chat_template")


@pytest.mark.parametrize("flags", [("--device", "tpu"), ("--gpu-memory", "1.5"), ("--gpu-memory", "nan")])
def test_a_bad_flag_is_refused(project, script, flags):
    assert_refused(project.run(*flags), flags[0])


def test_an_absent_gpu_is_not_replaced_by_the_cpu(project, script):
    assert_refused(project.run("--device", "cuda:99"), "--device cpu", status=3)


def test_absent_vllm_is_not_replaced_by_transformers(project, monkeypatch):
    monkeypatch.setattr(host, "find_spec", lambda name: None)
    assert_refused(project.run(), "vLLM is not installed", "generation.engine=transformers", status=3)


def test_too_little_memory_is_refused_before_loading(project, script, monkeypatch):
    monkeypatch.setattr(hardware, "free_and_total_memory", lambda device: (1 << 20, 1 << 30))
    assert_refused(project.run(), "too little memory", "Free some", status=3)
    assert not script.starts


def test_check_shows_the_memory_that_a_run_claims(project, script):
    memory = cli_json("check", "--contract", project.contract)["memory"]
    project.summary()
    [settings] = script.starts
    assert (memory["cache_bytes"], memory["weight_bytes"]) == (settings.tuning.kv_cache_bytes, 4)
    assert "about 0.5 GiB on cpu" in cli("check", "--contract", project.contract, "--device=cpu").stdout


@pytest.mark.parametrize(
    ("generation", "free_mib", "remedies"),
    [
        ({}, 0.5, ["batch_size", "max_new_tokens", "batching"]),
        ({"do_sample": True, "samples": 8}, 1, ["max_new_tokens", "batching"]),
        ({"batching": "continuous"}, 0.12, ["max_new_tokens"]),
        ({}, 0, []),
    ],
)
def test_a_refusal_names_the_remedies_that_work(project, script, monkeypatch, generation, free_mib, remedies):
    monkeypatch.setattr(
        hardware, "free_and_total_memory", lambda device: (int((512 + free_mib) * 2**20), 1 << 32)
    )
    project.write(generation=generation | {"max_new_tokens": 3000, "logprobs": True})
    refusal = project.run("--device=cpu").stderr
    assert cli_json("check", "--contract", project.contract, "--device=cpu")["memory"]["refusal"] in refusal
    for key, value in {"batch_size": 1, "max_new_tokens": 1, "batching": "continuous"}.items():
        works = project.run("--device=cpu", f"--set=generation.{key}={value}").exit_code == 0
        assert works == (f"generation.{key}" in refusal) == (key in remedies)


def test_running_out_of_memory_has_a_remedy(project, script):
    import torch

    script.reply = failing_at("Say 0", torch.OutOfMemoryError("Tried to allocate 2 GiB"))
    assert_refused(project.run(), "too little memory", "engine.log", status=3)


@pytest.mark.parametrize(
    ("flags", "engine", "is_widened", "is_warned"),
    [
        ("avx2 fma", "vllm", True, False),
        ("avx2 fma", "transformers", False, True),
        ("avx512f avx512_bf16", "vllm", False, False),
    ],
)
def test_a_cpu_without_bfloat16_widens_or_warns(
    project, script, monkeypatch, flags, engine, is_widened, is_warned
):
    monkeypatch.setattr(hardware, "_cpu_info", lambda: f"flags : {flags}")
    monkeypatch.setitem(host.BACKENDS, "transformers", script)
    result = project.run("--set=model.dtype=bfloat16", "--device=cpu", f"--set=generation.engine={engine}")
    assert ("will be slow" in result.stderr) == is_warned
    assert script.starts[0].dtype == "bfloat16"
    assert (
        json.loads((project.only_run() / "run.json").read_text())["tuning"]["widens_linear_layers"]
        == is_widened
    )


def test_a_model_that_cannot_be_had(project, script, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    project.write(model={"id": "nobody/nothing", "revision": "0" * 40})
    assert_refused(project.run(), "cannot download nobody/nothing", "local folder", status=3)
    result = cli("check", "--contract", project.contract, "--json")
    check = json.loads(result.stdout)
    assert (result.exit_code, check["problems"], check["input_tokens"]) == (0, 10, None)
    assert "No tokenizer" in result.stderr
    sweep = project.folder / "grid.toml"
    sweep.write_text('extends = "trial.toml"\n[sweep.seed.a]\n[sweep.seed.b]\ngeneration.seed = 1')
    assert cli("check", sweep).stderr.count("No tokenizer") == 1


def test_check_shows_cost_and_escapes_the_prompt(project):
    project.problems([{"id": 0, "problem": "\x1b[2J[bold]", "answer": 1}])
    check = cli_json("check", "--contract", project.contract)
    assert (check["input_tokens"], check["max_total_tokens"], check["row_ids"]) == (10, 74, ["0"])
    assert "\\x1b[2J[bold]" in cli("check", "--contract", project.contract).stdout


def test_the_python_interface(project, script):
    first = evaluator.run(project.contract, out=project.out, overrides={"data.subset": 3})
    evaluator.run(str(project.contract))
    assert (first.summary["correct"], first.answers.collect().height) == (3, 3)
    # An older run lacks a later column, and a newer one has more.
    answers = first.path / "answers.parquet"
    pl.read_parquet(answers).drop("mean_logprob").with_columns(later=1).write_parquet(answers)
    record = json.loads((first.path / "run.json").read_text())
    del record["answers_sha256"]
    (first.path / "run.json").write_text(json.dumps(record))
    everything = evaluator.load_results().collect()
    assert (everything.height, everything["later"].sum()) == (13, 3)


def test_a_terminal_gets_a_bar(monkeypatch):
    screen, terminal = pty.openpty()
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "80")
    with os.fdopen(terminal, "w", encoding="utf-8") as stream:
        monkeypatch.setattr(sys, "stderr", stream)
        progress = TerminalProgress()
        progress.begin("trial", 8, 0, 0)
        progress.advance(4, 1, 100)
        progress.end()
        shown = b""
        while b"tokens/s" not in shown:
            assert select.select([screen], [], [], 60)[0], shown
            shown += os.read(screen, 1 << 16)
    os.close(screen)
    assert "━" in shown.decode(errors="ignore")
    assert b"4/8 rows, 25.0% right" in shown
