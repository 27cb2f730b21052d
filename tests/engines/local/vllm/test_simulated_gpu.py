"""The GPU path, on the simulated cards of tests/simulation."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import real_shape
from evaluator.contract.files import read_values
from tests.simulation.cards import CARDS, GIB
from tests.simulation.commands import Case, environment, run, run_many
from tests.simulation.models import put_in_cache
from tests.support.models import save_adapter, save_qwen3
from tests.support.paths import CHAT_MODEL, ROOT, real_file, require_vllm
from tests.support.project import set_flags, write_jsonl
from tests.support.tools import put_on_path

pytestmark = [pytest.mark.simulated_gpu, pytest.mark.model, pytest.mark.xdist_group("cards")]

SHIPPED = {path.stem: read_values(path) for path in sorted(ROOT.glob("contracts/*.toml"))}
FIXED = {name: keys for name, keys in SHIPPED.items() if keys["generation"].get("batching") != "continuous"}
REVISION = "0" * 40
SHORT_OUTPUTS = {"SIMULATED_MEAN_LENGTH": "12"}
# The values in each model's published weights, and the cards that can hold it with a batch of 16.
MODELS = {
    "Qwen/Qwen3-0.6B": ({"BF16": 0.75e9}, {"h100", "4090", "3060", "t4"}),
    "Qwen/Qwen3-1.7B": ({"BF16": 2.03e9}, {"h100", "4090", "3060", "t4"}),
    "Qwen/Qwen3-VL-2B-Instruct": ({"BF16": 2.13e9}, {"h100", "4090", "3060", "t4"}),
    "meta-llama/Meta-Llama-3.1-8B": ({"BF16": 8.03e9}, {"h100", "4090"}),
    "openai/gpt-oss-20b": ({"BF16": 1.8e9, "U8": 10.15e9}, {"h100", "4090"}),
    "Qwen/Qwen3-30B-A3B": ({"BF16": 30.53e9}, {"h100"}),
    "Qwen/Qwen3-32B-FP8": ({"BF16": 1.56e9, "F8_E4M3": 31.2e9}, {"h100"}),
    "Qwen/Qwen3.5-27B": ({"BF16": 27.8e9}, {"h100"}),
    "google/gemma-4-26B-A4B": ({"BF16": 25.8e9}, {"h100"}),
}
# Five layers in six look back 512 tokens, as in Gemma-3-1B.
SLIDING = {
    "architectures": ["Gemma3ForCausalLM"],
    "model_type": "gemma3_text",
    "num_hidden_layers": 26,
    "hidden_size": 1152,
    "intermediate_size": 6912,
    "head_dim": 256,
    "num_attention_heads": 4,
    "num_key_value_heads": 1,
    "sliding_window": 512,
    "vocab_size": 262_144,
}


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    require_vllm()
    hub, base = tmp_path_factory.mktemp("hub"), SHIPPED["baseline"]["model"]
    put_in_cache(hub, base["id"], base["revision"], real_shape.CONFIG, {"BF16": real_shape.PARAMETERS})
    put_in_cache(hub, "made/sliding", REVISION, SLIDING, {"BF16": 1e9})
    from huggingface_hub import hf_hub_download

    with open(hf_hub_download(CHAT_MODEL[0], "config.json", revision=CHAT_MODEL[1])) as file:  # noqa: PTH123
        put_in_cache(hub, *CHAT_MODEL, json.load(file), {"BF16": 135e6}, tokenizer=CHAT_MODEL)
    return hub


@pytest.fixture(scope="module")
def real_models(hub):
    for model, (values, _) in MODELS.items():
        config = json.loads(real_file(f"../models/{model.replace('/', '--')}.json").read_text())
        put_in_cache(hub, model, REVISION, config, values)


def command(contract, card="h100", *flags, **settings):
    settings = {key.replace("__", "."): value for key, value in settings.items()}
    if card == "t4" and SHIPPED[contract]["model"]["dtype"] == "bfloat16":
        settings["model.dtype"] = "float16"
    return ["run", f"--contract={ROOT}/contracts/{contract}.toml", *flags, *set_flags(settings)]


def on_model(model, card="h100", **settings):
    settings = {"data__subset": 16, "generation__max_new_tokens": 64} | settings
    return command("boxed_direct", card, model__id=model, model__revision=REVISION, **settings)


def error_of(outcome, status=3):
    assert outcome.status == status, outcome.stderr
    return outcome.stderr.splitlines()[-1]


def assert_whole_batches(outcome):
    record = outcome.record
    assert (record["status"], record["determinism"]) == ("complete", "fixed_batches")
    assert (outcome.card["most_rows"], outcome.card["preempted"]) == (record["tuning"]["max_num_seqs"], 0)


@pytest.mark.parametrize("card", CARDS)
def test_the_main_job_on_each_card(card, hub, tmp_path):
    """It needs no shared file: the problems are made up. On an H100 it has all 1,000."""
    rows = [
        {"problem": f"Add {n} and " * (1 + n % 40), "answer": n}
        for n in range(1000 if card == "h100" else 32)
    ]
    main_job = command("baseline", card, data__file=write_jsonl(tmp_path / "sums.jsonl", rows))
    cases = {"idle": Case(main_job, SHORT_OUTPUTS if card == "h100" else {})}
    if card == "3060":
        cases |= {
            name: Case(main_job, {"SIMULATED_FREE_GIB": f"[{free}]"})
            for name, free in (("crowded", 7), ("full", 3.5))
        }
    outcomes = run_many(card, hub, tmp_path, cases)
    assert_whole_batches(outcomes["idle"])
    record = outcomes["idle"].record
    assert (record["problems"], record["environment"]["device_name"]) == (len(rows), CARDS[card].name)
    expected = {
        "dtype": "float16" if card == "t4" else "bfloat16",
        "attention_backends": ["TRITON_ATTN" if card == "t4" else "FLASH_ATTN"],
        "compilation_mode": "NONE",
        "cudagraph_mode": "FULL_DECODE_ONLY",
        "async_scheduling": True,
    }
    assert {key: record["engine_settings"][key] for key in expected} == expected
    assert 32 in record["engine_settings"]["cudagraph_capture_sizes"]
    if card == "3060":
        assert outcomes["crowded"].record["outputs_digest"] == record["outputs_digest"]
        assert "3.5 GiB free. Free some, or lower generation.batch_size" in error_of(outcomes["full"])


def test_the_smallest_card_holds_a_batch_of_each_shipped_contract(hub, real_data, tmp_path):
    cases = {
        name: Case(command(name, data__subset=keys["generation"]["batch_size"]), SHORT_OUTPUTS)
        for name, keys in FIXED.items()
        if name
        not in ("baseline", "gsm8k", "train", "sampling", "majority_vote")  # Others have their shapes.
    }
    for outcome in run_many("3060", hub, tmp_path, cases).values():
        assert_whole_batches(outcome)


@pytest.mark.parametrize("card", ["h100", "4090"])
def test_real_models_fit_or_are_refused(card, hub, real_models, real_data, tmp_path):
    """The smaller card gets only the models that test its limit."""
    models = [model for model, (_, cards) in MODELS.items() if card == "h100" or "3060" not in cards]
    outcomes = run_many(
        card, hub, tmp_path, {model.replace("/", "--"): Case(on_model(model, card)) for model in models}
    )
    for model, outcome in zip(models, outcomes.values(), strict=True):
        if card in MODELS[model][1]:
            assert_whole_batches(outcome)
        else:
            assert re.search(r"GiB of weights .* GiB in all. Use a larger card", error_of(outcome)), model
            assert not list(outcome.folder.glob("results/*"))


def test_memory_unusual_layers_and_compiling(hub, real_models, real_data, tmp_path):
    long = {"data__subset": 8, "generation__batch_size": 1, "generation__max_new_tokens": 16_384}
    cases = {
        "sliding": Case(on_model("made/sliding", generation__batch_size=1, data__subset=2)),
        "past_the_window": Case(on_model("made/sliding", generation__max_new_tokens=1024)),
        "states_do_not_fit": Case(on_model("Qwen/Qwen3.5-27B"), {"SIMULATED_FREE_GIB": "[55.5]"}),
        "continuous_hybrid": Case(on_model("Qwen/Qwen3.5-27B", generation__batching="continuous")),
        "continuous_mxfp4": Case(on_model("openai/gpt-oss-20b", generation__batching="continuous")),
        "invariant_mxfp4": Case(on_model("openai/gpt-oss-20b", generation__batch_invariant="true")),
        "fp8": Case(on_model("Qwen/Qwen3-32B-FP8"), {"SIMULATED_FREE_GIB": "[38]"}),
        "share": Case(command("boxed_direct", "h100", "--gpu-memory=0.5", data__subset=16)),
        "second_card": Case(
            command("boxed_direct", "h100", "--tensor-parallel=2"), {"SIMULATED_FREE_GIB": "[70, 1]"}
        ),
        "long": Case(command("boxed_direct", **long), SHORT_OUTPUTS),
        "disabled": Case(command("boxed_direct", **long), SHORT_OUTPUTS | {"TORCH_COMPILE_DISABLE": "1"}),
    }
    outcomes = run_many("h100", hub, tmp_path, cases)
    for name in ("sliding", "past_the_window", "fp8", "share"):
        assert_whole_batches(outcomes[name])
    assert 31 * GIB < outcomes["fp8"].card["weight_bytes"] < 33 * GIB
    assert re.search(
        r"and 3\.\d GiB of cache\), and cuda:0 has 55.5", error_of(outcomes["states_do_not_fit"])
    )
    for name in ("continuous_hybrid", "continuous_mxfp4"):
        assert outcomes[name].record["determinism"] == "fixed_schedule"
    assert "no such mode for MXFP4" in error_of(outcomes["invariant_mxfp4"], status=2)
    assert "the fullest of 2 cards has 1.0 GiB free" in error_of(outcomes["second_card"])

    compiled, disabled = (outcomes[name].record for name in ("long", "disabled"))
    assert compiled["engine_settings"]["compilation_mode"] == "VLLM_COMPILE"
    assert disabled["engine_settings"]["compilation_mode"] == "NONE"
    assert disabled["environment"]["variables"]["TORCH_COMPILE_DISABLE"] == "1"


def test_a_batch_that_is_scheduled_ahead_does_not_depend_on_the_one_before(hub, tmp_path):
    """The second batch is generated after a first one, and alone. Outputs end in each of the three ways."""
    import polars as pl

    rows = [{"id": n, "problem": f"Add {n} and " * (n + 1), "answer": n} for n in range(16)]
    cases = {}
    for name, kept in (("after", rows), ("alone", rows[8:])):
        (file := tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, kept)))
        settings = {"data__file": file, "generation__batch_size": 8}
        cases[f"{name}_eos"] = Case(command("boxed_direct", **settings), SHORT_OUTPUTS)
        cases[f"{name}_stop"] = Case(command("boxed_direct", **settings, generation__stop='["ing"]'))
        cases[f"{name}_length"] = Case(command("boxed_direct", **settings, generation__max_new_tokens=9))
    outcomes = run_many("4090", hub, tmp_path, cases)
    for ending in ("eos", "stop", "length"):
        after, alone = (
            pl.read_parquet(outcomes[f"{name}_{ending}"].folder / "results/*/answers.parquet").tail(8)
            for name in ("after", "alone")
        )
        assert not outcomes[f"after_{ending}"].card["met_leftovers"]
        assert set(after["finish_reason"]) == {ending}
        assert after["output_token_ids"].equals(alone["output_token_ids"])


def test_a_continuous_run_that_is_killed_ends_as_an_undisturbed_one(hub, real_data, tmp_path):
    """Only the schedule can make these tokens repeat."""
    settings = {"data__subset": 80, "generation__batch_size": 1, "generation__batching": "continuous"}
    run = command("boxed_direct", "t4", "--gpu-memory=0.26", generation__max_new_tokens=1024, **settings)
    again = [*run, f"--out={tmp_path}/resumed/results"]
    lengths = {"SIMULATED_MEAN_LENGTH": "900", "SIMULATED_OUT": f"{tmp_path}/resumed/results"}
    cases = {
        "undisturbed": Case(run, lengths),
        "more_memory": Case([*run, "--gpu-memory=0.9"], lengths),
        "killed": Case(again, lengths | {"SIMULATED_DEATH": "30"}),
        "killed_later": Case(again, lengths | {"SIMULATED_DEATH": "4000", "SIMULATED_STORED": "33"}),
        "partial": Case(["report", "boxed_direct", again[-1], "--json"]),
        "resumed": Case([*again, "--gpu-memory=0.9"], lengths),
    }
    outcomes = run_many("t4", hub, tmp_path, cases)
    undisturbed, resumed = outcomes["undisturbed"].record, outcomes["resumed"].record
    assert (undisturbed["determinism"], undisturbed["tuning"]["window_problems"]) == ("fixed_schedule", 32)
    assert outcomes["undisturbed"].card["preempted"] > 0
    assert [outcomes[name].status for name in ("killed", "killed_later")] == [-9, -9]
    assert json.loads(outcomes["partial"].stdout)["problems"] in set(range(33, 80)) - {64}
    assert resumed["outputs_digest"] == undisturbed["outputs_digest"]
    assert outcomes["more_memory"].record["outputs_digest"] != undisturbed["outputs_digest"]


def test_few_steps_of_a_continuous_run_admit_a_prompt(hub, real_data, tmp_path):
    case = Case(command("fast", "t4", data__subset=400), {"SIMULATED_MEAN_LENGTH": "250"})
    [outcome] = run_many("t4", hub, tmp_path, {"fast": case}).values()
    assert outcome.record["tuning"]["max_num_seqs"] < 400
    assert 0 < outcome.card["prompt_steps"] <= 0.08 * outcome.card["steps"]


def test_long_outputs_fit_a_24_gib_card_by_the_remedy_that_fixed_batches_name(
    hub, real_models, real_data, tmp_path
):
    aime = {"data__subset": 30, "generation__max_new_tokens": 32_768, "generation__samples": 64}
    run = on_model("Qwen/Qwen3-0.6B", generation__do_sample="true", **aime)
    continuous = ["--set", "generation.batching=continuous"]
    cases = {"fixed": Case(run), "continuous": Case([*run, *continuous], SHORT_OUTPUTS)}
    outcomes = run_many("4090", hub, tmp_path, cases)
    assert " ".join(continuous) in error_of(outcomes["fixed"])
    assert outcomes["continuous"].record["status"] == "complete"
    assert outcomes["continuous"].card["most_rows"] >= 64
    settings = outcomes["continuous"].record["engine_settings"]
    assert (settings["enable_prefix_caching"], settings["batch_invariant"]) == (True, False)
    assert 12 * GIB < outcomes["continuous"].card["cache_bytes"] < 20 * GIB


def test_a_t4_refuses_bfloat16_before_any_download_with_a_remedy_that_works(hub, real_data, tmp_path):
    refused = run("t4", tmp_path / "empty", tmp_path / "first", Case(command("boxed_direct")))
    [remedy] = re.findall(r"Pass (--set \S+)\. ", error_of(refused, status=2))
    assert_whole_batches(
        run("t4", hub, tmp_path / "second", Case([*command("boxed_direct"), *remedy.split()]))
    )


def test_doctor_proves_a_card_in_the_16_bits_that_it_has(hub, tmp_path, monkeypatch):
    put_on_path(monkeypatch, tmp_path / "bin", "nvidia-smi", "echo 580.65.06")
    monkeypatch.setenv("CC", "true")
    outcome = run("t4", hub, tmp_path, Case(["doctor", "--json"]))
    report = json.loads(outcome.stdout)
    assert (outcome.status, report["not_checked"]) == (0, []), report["checks"]
    assert (report["environment"]["device_name"], report["engine_settings"]["dtype"]) == (
        "Tesla T4",
        "float16",
    )


def test_batch_invariant_mode_is_set_before_vllm_is_imported_and_not_left_behind(hub, real_data, tmp_path):
    text = (ROOT / "contracts/boxed_direct.toml").read_text().replace("..", str(ROOT))
    (tmp_path / "flowing.toml").write_text(
        text.replace('"fixed"', '"continuous"\nbatch_invariant = true').replace("boxed_direct", "flowing")
    )
    arguments = ["run", "--contract=flowing.toml", *command("boxed_direct")[1:]]
    outcome = run("h100", hub, tmp_path, Case(arguments, SHORT_OUTPUTS))
    assert outcome.status == 0, outcome.stderr
    fixed, flowing = (json.loads(file.read_text()) for file in sorted(tmp_path.glob("results/*/run.json")))
    assert [each["engine_settings"]["batch_invariant"] for each in (flowing, fixed)] == [True, False]
    assert (flowing["determinism"], fixed["environment"]["variables"]) == ("batch_invariant", {})


def small(model, *flags):
    rows = write_jsonl(
        Path("sums.jsonl").absolute(), [{"problem": f"Add {n}", "answer": n} for n in range(4)]
    )
    return command(
        "boxed_direct", "h100", *flags, model__id=model, data__file=rows, generation__max_new_tokens=8
    )


def test_checkpoints_are_reloaded_and_an_adapter_gets_batch_invariant_mode(hub, qwen3, tmp_path):
    save_qwen3(tmp_path / "job/checkpoint-5", seed=1)
    save_adapter(qwen3, tmp_path / "job/checkpoint-9", seed=2)
    outcome = run("h100", hub, tmp_path / "a", Case(small(qwen3, "--json", f"--checkpoints={tmp_path}/job")))
    assert outcome.status == 0, outcome.stderr
    runs = json.loads(outcome.stdout)
    assert len({each["outputs_digest"] for each in runs}) == 3
    records = [json.loads((outcome.folder / each["run"] / "run.json").read_text()) for each in runs]
    assert [each["engine_settings"]["batch_invariant"] for each in records] == [False, False, True]
    assert "shares the engine" in (outcome.folder / runs[1]["run"] / "engine.log").read_text()
    assert outcome.card["adapter_rank"] == 4


def test_it_generates_on_two_cards(hub, qwen3, tmp_path):
    outcome = run("h100", hub, tmp_path, Case(small(qwen3, "--tensor-parallel=2")))
    assert (outcome.record["status"], outcome.record["engine_settings"]["tensor_parallel_size"]) == (
        "complete",
        2,
    )


TRAINER = """
import sys, psutil, shutil, types
from evaluator import callback
args = types.SimpleNamespace(output_dir="job", save_strategy="steps")
state = types.SimpleNamespace(global_step=0, is_world_process_zero=True, max_steps=2, save_steps=2)
save = lambda folder, **_: shutil.copytree(sys.argv[1], folder)
callback._calling_trainer = lambda: types.SimpleNamespace(model=None, save_model=save, args=args, state=state)
callback._log = lambda *_: None
keys = {"model.id": sys.argv[1], "data.file": "sums.jsonl", "generation.batching": "continuous"}
watcher = callback.EvaluatorCallback(sys.argv[2], overrides=keys | {"generation.max_new_tokens": 8})
watcher.on_train_begin(args, state, None)
print(list(watcher.runs), psutil.Process().children())
"""


def test_the_callback_holds_nothing_on_the_trainers_card_between_evaluations(hub, qwen3, tmp_path):
    small(qwen3)
    variables = environment("4090", hub) | {"SIMULATED_FREE_GIB": "[6]"}
    command = [sys.executable, "-c", TRAINER, qwen3, ROOT / "contracts/boxed_direct.toml"]
    assert subprocess.check_output(command, env=variables, text=True).strip() == "[0] []"
    assert json.loads(Path("card.json").read_text())["cache_bytes"] < 6 * GIB
