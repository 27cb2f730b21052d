"""Real vLLM and real transformers, on real small models."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from huggingface_hub import snapshot_download

import evaluator
from evaluator.engines.interface import Chat
from evaluator.engines.local.model.tokenizer import Tokenizer
from evaluator.engines.local.sizing import cache_size as sizing
from tests.support.models import STAND_IN, kill_once_stored, load_tokenizer
from tests.support.paths import CHAT_MODEL, ROOT, require_vllm
from tests.support.project import Project, assert_refused, cli_json, write_jsonl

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
    assert ours.as_sent(Chat([{"role": "user", "content": "x"}])) == "<|im_start|>x2025"
    raw, chat = (
        ours.encode(["x"], special_tokens=True),
        ours.encode([ours.as_sent(Chat([{"role": "user", "content": "x"}]))], special_tokens=False),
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
    monkeypatch.setitem(sizing._MOST_SEQUENCES, "cpu", 3)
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
    session = kill_once_stored(1, command, tmp_path / "results")
    with pytest.raises(ProcessLookupError):  # No engine process is left.
        os.killpg(session, 0)
    assert 0 < cli_json("report", "boxed_direct")["problems"] < 9
    assert cli_json(*command)["outputs_digest"] == undisturbed["outputs_digest"]
    assert len([path for path in (tmp_path / "results").iterdir() if path.is_dir()]) == 1


def test_a_continuous_bfloat16_run_that_is_killed_twice_ends_as_an_undisturbed_one(tmp_path, qwen3):
    """Each window has twice the sequences that the engine holds. Log-probabilities show any other rounding."""
    require_vllm()
    project = Project(tmp_path, qwen3)
    project.problems([{"id": n, "problem": f"Say {n} " * (1 + n % 7), "answer": n} for n in range(80)])
    generation = {"batching": "continuous", "do_sample": True, "samples": 8, "stop": ["e "]}
    project.write(model={"dtype": "bfloat16"}, generation=generation | {"max_new_tokens": 6})
    command = ["run", project.contract]
    undisturbed = cli_json(*command, "--out=alone")
    assert undisturbed["determinism"] == "fixed_schedule"

    for stored in (1, 33):
        kill_once_stored(stored, command, project.out)
        assert stored <= cli_json("report", "trial")["problems"] < stored + 31
    resumed = cli_json(*command)
    assert (resumed["outputs_digest"], Path(resumed["run"]).name) == (
        undisturbed["outputs_digest"],
        project.only_run().name,
    )
    first, second = (pl.read_parquet(f"{run['run']}/answers.parquet") for run in (undisturbed, resumed))
    assert first["mean_logprob"].equals(second["mean_logprob"])


def test_a_real_model_stops_at_its_box_and_at_a_loop():
    require_vllm()
    texts = r"\boxed{1} \boxed{2} \boxed{3}", "a b c " * 6
    rows = [{"id": number, "problem": text, "answer": 3} for number, text in enumerate(texts)]
    file = write_jsonl(Path("problems.jsonl"), rows)
    overrides = STAND_IN | {"data.file": file, "prompt.template": "{problem}", "prompt.chat_template": False}
    overrides |= {"generation.max_new_tokens": 96, "generation.stop_after": ["box", "loop"]}
    stopped = on_both_engines(QUICKSTART, overrides)
    assert stopped["finish_reason"].to_list() == ["box", "loop"]
    assert stopped["output"][0] == r" \boxed{4}"
    assert stopped["output_tokens"][1] == 64


def test_the_budget_curve_is_what_a_real_smaller_run_gets():
    require_vllm()
    full, short = (evaluator.run(QUICKSTART, overrides={"generation.max_new_tokens": n}) for n in (24, 16))
    point = evaluator.report_run(full.path)["budget_curve"][0]
    assert (point["correct"], point["output_tokens"]) == (
        short.summary["correct"],
        short.summary["output_tokens"],
    )
    assert point["correct"] > 0
    assert short.summary["truncated"] > 0
    cut = pl.col("output").str.slice(0, pl.col("output_token_ends").list.head(16).list.last())
    assert full.answers.select(cut).collect().equals(short.answers.select("output").collect())


def test_a_chat_ends_with_its_turn_whatever_the_end_token(tmp_path):
    """Fine-tuning often leaves the base model's end token in place."""
    require_vllm()
    files = ["config.json", "generation_config.json", "*token*.json", "model.safetensors"]
    source = snapshot_download(CHAT_MODEL[0], revision=CHAT_MODEL[1], allow_patterns=files)
    tuned = shutil.copytree(source, tmp_path / "tuned", copy_function=shutil.copyfile)
    for name in ("config", "generation_config", "tokenizer_config", "special_tokens_map"):
        change = {"eos_token": "<|endoftext|>"} if "token" in name else {"eos_token_id": 0}
        file = tuned / f"{name}.json"
        file.write_text(json.dumps(json.loads(file.read_text()) | change))
    project = Project(tmp_path, tuned)
    project.problems([{"id": n, "problem": text, "answer": 1} for n, text in enumerate(["Hi!", "Thanks."])])
    project.write(prompt={"template": "{problem}", "chat_template": True}, generation={"max_new_tokens": 64})
    rows = project.rows("--set", "generation.engine=vllm")
    assert rows["finish_reason"].to_list() == ["eos"] * 2
    assert not any("<|im_" in output for output in rows["output"])
