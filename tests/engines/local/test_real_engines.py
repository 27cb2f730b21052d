"""Real vLLM and real transformers, on real small models."""

import json
import os
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import evaluator
from evaluator.engines.interface import Message
from evaluator.engines.local.tokenizer import Tokenizer
from tests.support.models import STAND_IN, kill_after_first_part, load_tokenizer
from tests.support.paths import CHAT_MODEL, ROOT, require_vllm
from tests.support.project import Project, assert_refused, cli_json

pytestmark = [pytest.mark.model, pytest.mark.usefixtures("forked_workers")]

QUICKSTART = ROOT / "contracts/quickstart.toml"
COMPARED = [
    "row_id",
    "output",
    "output_token_ids",
    "output_token_ends",
    "finish_reason",
    "input_tokens",
    "output_tokens",
]


def on_both_engines(contract, overrides):
    require_vllm()
    vllm, transformers = (
        evaluator.run(
            contract,
            overrides=overrides | {"generation.engine": engine},
            device="cpu" if engine != "vllm" else "auto",
        )
        for engine in ("vllm", "transformers")
    )
    rows = vllm.answers.collect()
    assert rows.select(COMPARED).to_dicts() == transformers.answers.select(COMPARED).collect().to_dicts()
    return rows


def test_both_engines_give_the_same_tokens_on_math(real_data):
    overrides = STAND_IN | {"data.subset": 6, "generation.batch_size": 4, "generation.max_new_tokens": 32}
    rows = on_both_engines(ROOT / "contracts/boxed_direct.toml", overrides)
    assert rows["input_tokens"].n_unique() > 1  # so there was padding


def test_chat_prompts_and_token_counts_without_padding():
    rows = on_both_engines(
        QUICKSTART, {"data.subset": 8, "generation.max_new_tokens": 40, "prompt.template": "{problem}"}
    )
    assert set(rows["finish_reason"]) == {"eos", "length"}
    tokenizer = load_tokenizer(CHAT_MODEL)
    for row in rows.iter_rows(named=True):
        ids = row["output_token_ids"]
        chat = tokenizer.apply_chat_template(
            [{"role": "user", "content": row["problem"]}], add_generation_prompt=True
        )
        assert row["input_tokens"] == len(chat["input_ids"])
        assert row["output_tokens"] == len(ids)
        assert tokenizer.eos_token_id not in ids[:-1]
        assert (ids[-1] == tokenizer.eos_token_id) == (row["finish_reason"] == "eos")
        assert row["output"] == tokenizer.decode(ids, skip_special_tokens=True)


def test_qwen3_runs_and_stops_as_told(tmp_path, qwen3):
    project = Project(tmp_path, qwen3)
    free = on_both_engines(project.contract, {"generation.max_new_tokens": 24})
    assert free["output_tokens"].to_list() == [24] * 10
    assert free["output_token_ids"].list.min().min() < 30000

    text, ends = free["output"][0], free["output_token_ends"][0]
    stop = text[ends[9] - 1 : ends[10] + 1]  # across three tokens
    stopped = on_both_engines(project.contract, {"generation.max_new_tokens": 24, "generation.stop": [stop]})
    assert stopped.select("output", "finish_reason", "output_tokens").row(0) == (
        text[: ends[9] - 1],
        "stop",
        12,
    )
    assert stopped["output"][1:].to_list() == [output.partition(stop)[0] for output in free["output"][1:]]


def test_missing_weights_are_not_made_up(tmp_path, byte_model):
    result = Project(tmp_path, byte_model).run("--set", "generation.engine=transformers")
    assert_refused(result, "lacks the weight", status=3)


def test_a_prompt_gets_one_start_token(tmp_path, project, script):
    from tokenizers.processors import TemplateProcessing

    tokenizer = load_tokenizer(CHAT_MODEL)
    tokenizer.backend_tokenizer.post_processor = TemplateProcessing(
        "<|im_start|> $A", special_tokens=[("<|im_start|>", 1)]
    )
    tokenizer.chat_template = "<|im_start|>{{ messages[0].content }}{{ strftime_now('%Y') }}"
    tokenizer.save_pretrained(tmp_path / "bos")
    ours = Tokenizer(tmp_path / "bos")
    assert ours.as_sent((Message("user", "x"),)) == "<|im_start|>x2025"
    raw, chat = (
        ours.encode(["x"], special_tokens=True),
        ours.encode([ours.as_sent((Message("user", "x"),))], special_tokens=False),
    )
    assert raw[0].count(1) == chat[0].count(1) == 1


def test_the_pair_in_a_real_process_shares_one_quiet_engine(real_data):
    require_vllm()
    settings = STAND_IN | {"data.subset": 4, "generation.max_new_tokens": 8}
    command = [sys.executable, "-m", "evaluator", "run", "--json"]
    command += [f"--contract={ROOT}/contracts/{name}_direct.toml" for name in ("boxed", "implicit")]
    command += [f"--set={key}={value}" for key, value in settings.items()]
    result = subprocess.run(command, capture_output=True, text=True, check=True)

    boxed, implicit = (Path(summary["run"]) for summary in json.loads(result.stdout))
    assert all(
        line.startswith(("boxed_direct: ", "implicit_direct: ")) for line in result.stderr.splitlines()
    )
    assert "Loading weights" in (boxed / "engine.log").read_text()
    assert "Loading weights" not in (implicit / "engine.log").read_text()
    record = json.loads((implicit / "run.json").read_text())
    assert record["environment"]["versions"]["vllm"].startswith("0.32.0")
    assert record["engine_settings"]["max_num_seqs"] == 4
    assert pl.read_parquet(implicit / "answers.parquet")["split"].to_list() == ["validation"] * 4


def test_continuous_batching_refills_a_full_engine(tmp_path, qwen3, monkeypatch):
    require_vllm()
    monkeypatch.setattr("evaluator.engines.local.tuning._MOST_CONTINUOUS", 3)
    project = Project(tmp_path, qwen3)
    project.write(generation={"batch_size": 3, "stop": ["e "], "max_new_tokens": 16})
    fixed, continuous = project.rows(), project.rows("--set", "generation.batching=continuous")
    assert fixed["output_tokens"].n_unique() > 2
    assert continuous.select(COMPARED).equals(fixed.select(COMPARED))
    assert cli_json("replay", "trial", "--batches", "2")["differing"] == 0


def test_a_bfloat16_batch_depends_on_nothing_that_ran_before_it(tmp_path, real_data):
    """Once after another contract on a shared engine, and once in two processes with a kill between."""
    require_vllm()
    settings = STAND_IN | {"model.dtype": "bfloat16", "data.subset": 9}
    settings |= {"generation.batch_size": 3, "generation.max_new_tokens": 12}
    flags = [f"--set={key}={value}" for key, value in settings.items()]
    boxed, other = ROOT / "contracts/boxed_direct.toml", tmp_path / "other.toml"
    # The same instruction, so a prefix cache that was not emptied would be hit.
    other.write_text(boxed.read_text().replace("Answer:", "Result:").replace("..", str(ROOT)))
    _, undisturbed = cli_json("run", "--contract", other, "--contract", boxed, "--out", "shared", *flags)

    command = ["run", "--contract", boxed, *flags]
    session = kill_after_first_part(command, tmp_path / "results")
    with pytest.raises(ProcessLookupError):  # No engine process is left.
        os.killpg(session, 0)
    assert 0 < cli_json("report", "boxed_direct")["problems"] < 9
    assert cli_json(*command)["outputs_digest"] == undisturbed["outputs_digest"]
    assert len(list((tmp_path / "results").iterdir())) == 1


def test_the_budget_curve_is_what_a_real_smaller_run_gets():
    require_vllm()
    overrides = {"prompt.template": "{problem}"}
    full, short = (
        evaluator.run(QUICKSTART, overrides=overrides | {"generation.max_new_tokens": n}) for n in (24, 16)
    )
    point = evaluator.report_run(full.path)["budget_curve"][0]
    assert (point["correct"], point["output_tokens"]) == (
        short.summary["correct"],
        short.summary["output_tokens"],
    )
    assert point["correct"] > 0
    assert short.summary["truncated"] > 0
    cut = pl.col("output").str.slice(0, pl.col("output_token_ends").list.head(16).list.last())
    assert full.answers.select(cut).collect().equals(short.answers.select("output").collect())
