"""`evaluator extend`, and other ways in which no token is generated twice."""

import json
import shlex
from pathlib import Path

import polars as pl
import pytest

from evaluator import Session
from tests.support.methods import METHODS
from tests.support.mock_server import completion, mock_server
from tests.support.project import assert_refused, cli, cli_json, set_flags, write_jsonl
from tests.support.scripted import asked

SAMPLED = {"do_sample": True, "samples": 2}


def extend(*flags, **keys):
    return cli(
        "extend", "trial", *set_flags({key.replace("__", "."): value for key, value in keys.items()}), *flags
    )


def extended(*flags, **keys):
    result = extend("--json", *flags, **keys)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def rows_of(summary):
    return pl.read_parquet(f"{summary['run']}/answers.parquet")


def counting(prompt, seed=None):
    """Goes on with "Say 3|aaaa..." from wherever the prompt has got to, and boxes the number after 4 a's a unit."""
    question, _, written = prompt.partition("|")
    number = int(question.split()[-1])
    return ("a" * 4 * number + f"\\boxed{{{number}}}")[len(written) :]


@pytest.fixture
def rounding(project, script):
    """An engine whose outputs depend on what else is in the batch, as a real one's do in 16 bits."""
    project.problems([{"id": n, "problem": f"Say {n}", "answer": n} for n in range(20)])
    script.reply = lambda prompt: f"{sum(map(len, script.batches[-1]))} {script.batches[-1][-1]}"
    return lambda **data: project.write(model={"dtype": "bfloat16"}, data=data)


def test_only_what_is_new_is_generated(project, script):
    project.write(generation=SAMPLED, data={"subset": 4})
    before = project.summary()
    asked(script)
    after = extended(data__subset=8, generation__samples=3)
    assert len(asked(script)) == 8 * 3 - 4 * 2
    assert (after["measure"], after["problems"], after["kept_tokens"]) == (
        "avg@3",
        8,
        before["output_tokens"],
    )
    assert after["extended_from"] == Path(before["run"]).name
    assert after["output_tokens_per_second"] * after["generate_seconds"] == pytest.approx(160)
    cold = project.summary("--set=data.subset=8", "--set=generation.samples=3")
    assert [after[key] for key in ("outputs_digest", "generation_hash", "data_hash")] == [
        cold[key] for key in ("outputs_digest", "generation_hash", "data_hash")
    ]


def test_a_cut_off_output_goes_on_from_its_tokens(project, script):
    project.write(prompt={"template": "{problem}|"}, generation={"max_new_tokens": 20, "logprobs": True})
    script.reply = counting
    assert project.summary()["correct"] == 3
    asked(script)
    after = extended(generation__max_new_tokens=64)
    assert [prompt[:7] for prompt in asked(script)] == [f"Say {n}|a" for n in range(3, 10)]
    cold = rows_of(project.summary("--set=generation.max_new_tokens=64"))
    same = ["output", "output_token_ids", "output_token_ends", "input_tokens", "finish_reason", "correct"]
    assert rows_of(after).select(same).equals(cold.select(same))
    assert rows_of(after)["mean_logprob"].to_list() == pytest.approx(cold["mean_logprob"].to_list())
    assert (after["correct"], after["may_differ_from_cold_run"]) == (10, False)


def test_the_rest_of_a_sample_does_not_repeat_the_random_numbers_of_its_start(project, script):
    project.write(generation=SAMPLED | {"max_new_tokens": 4})
    seeds = []
    script.draw = lambda prompt, seed: seeds.append(seed) or "a" * 99
    project.summary()
    extended(generation__max_new_tokens=8)
    assert extended(generation__max_new_tokens=12)["may_differ_from_cold_run"]
    assert len(set(seeds)) == len(seeds) == 60


def test_a_thought_that_was_closed_by_force_stays_closed(project, script):
    project.write(prompt={"prefill": "<think>"}, generation={"thinking_budget": 12, "max_new_tokens": 30})
    reply = "It is \\boxed{1}, I am all but sure."
    script.reply = lambda prompt: (
        reply[len(prompt.partition("</think>\n\n")[2]) :] if "</" in prompt else "x" * 99
    )
    assert project.summary()["truncated"] == 10
    after, cold = (
        extended(generation__max_new_tokens=99),
        project.summary("--set=generation.max_new_tokens=99"),
    )
    same = ["output", "output_token_ids", "input_tokens", "thinking_tokens"]
    assert rows_of(after).select(same).equals(rows_of(cold).select(same))
    assert after["truncated"] == 0


@pytest.mark.parametrize(("first", "generated"), [(8, 8), (10, 8), (3, 16)])
def test_in_shuffled_order_more_problems_give_the_digest_of_a_cold_run(
    project, script, rounding, first, generated
):
    rounding(subset=first, order="shuffled")
    project.summary()
    asked(script)
    after = extended(data__subset=16)
    assert (len(asked(script)), after["may_differ_from_cold_run"]) == (generated, False)
    assert after["outputs_digest"] == project.summary("--set=data.subset=16")["outputs_digest"]


def test_a_run_that_may_differ_says_so_replays_and_is_never_taken_for_a_cold_one(project, script, rounding):
    rounding(subset=6)
    project.summary()
    extended(data__subset=11)
    asked(script)
    after = extended(data__subset=16, generation__batch_size=3)
    assert [len(prompts) for prompts in script.batches] == [3, 2]
    assert "A cold `run`" in " ".join(cli("report", "trial").stdout.split())
    replayed = cli_json("replay", "trial")
    assert (replayed["replayed"], replayed["differing"]) == (16, 0)
    cold = project.summary("--set=data.subset=16", "--set=generation.batch_size=3", "--reuse")
    assert cold["run"] != after["run"]
    assert cold["outputs_digest"] != after["outputs_digest"]
    checks = cli_json("gate", cold["run"], "--baseline", after["run"])["checks"]
    assert next(check["passed"] for check in checks if check["name"] == "determinism") is None
    script.reply = lambda prompt: "other"
    assert json.loads(cli("replay", after["run"], "--json").stdout)["differing"] == 16


@pytest.mark.parametrize("batching", ["fixed", "continuous"])
def test_a_stopped_extension_resumes_and_run_leaves_it_alone(project, script, batching):
    project.write(generation=SAMPLED | {"batching": batching}, data={"subset": 2})
    project.summary()
    draw = script.draw
    script.draw = lambda prompt, seed: 1 / 0 if prompt == "Say 9" else draw(prompt, seed)
    assert extend(data__subset=10, generation__samples=4).exit_code == 3
    script.draw = draw
    cold = project.run("--set=data.subset=10", "--set=generation.samples=4", "--json")
    assert "Resuming" not in cold.stderr
    asked(script)
    source = min(
        project.out.glob("trial-*"), key=lambda folder: (folder / "contract.toml").stat().st_mtime_ns
    )
    result = cli("extend", source, "--set=data.subset=10", "--set=generation.samples=4", "--json")
    assert "Resuming" in result.stderr
    assert len(asked(script)) < 36 or batching == "continuous"
    assert json.loads(result.stdout)["outputs_digest"] == json.loads(cold.stdout)["outputs_digest"]


@pytest.mark.parametrize("method", METHODS)
def test_every_method_grows_to_more_problems(project, script, method):
    project.write(**METHODS[method], data={"subset": 4, "order": "shuffled"})
    project.summary()
    after, cold = extended(data__subset=10), project.summary("--set=data.subset=10")
    columns = pl.exclude("run_id", "created_at", "source_run_id")
    assert rows_of(after).select(columns).equals(rows_of(cold).select(columns))


@pytest.mark.parametrize(
    ("tables", "keys", "phrase"),
    [
        ({}, {}, "data.subset (up to 10), generation.max_new_tokens"),
        ({}, {"data__subset": 2}, "would lack rows"),
        ({}, {"data__subset": 8, "generation__max_new_tokens": 2}, "generation.max_new_tokens is 4 there"),
        ({}, {"data__subset": 8, "prompt__template": "Q {problem}"}, "another prompt.template"),
        ({}, {"generation__do_sample": "true", "generation__samples": 4}, "another generation.do_sample"),
        ({}, {"data__subset": 8, "generation__logprobs": "true"}, "no log-probabilities"),
        ({"generation": {"presence_penalty": 1.0}}, {"generation__max_new_tokens": 9}, "presence_penalty"),
        ({"strategy": METHODS["self_refine"]["strategy"]}, {"generation__max_new_tokens": 9}, "self_refine"),
    ],
)
def test_what_cannot_grow_is_refused_by_name(project, script, tables, keys, phrase):
    generation = {"max_new_tokens": 4} | tables.get("generation", {})
    project.write(**tables | {"generation": generation}, data={"subset": 4})
    project.summary()
    asked(script)
    assert_refused(extend(**keys), phrase)
    assert (asked(script), len(list(project.out.glob("trial-*")))) == ([], 1)


def test_a_changed_problem_and_imported_outputs_are_refused(project, script):
    project.summary()
    project.problems([{"id": n, "problem": f"Say {n}", "answer": n + (n == 3)} for n in range(12)])
    assert_refused(extend(), "rows 3,")
    cli("score", write_jsonl(Path("other.jsonl"), [{"output": "1", "answer": "1"}]))
    assert_refused(cli("extend", "other", "--set=data.subset=2"), "generated elsewhere")


def test_a_served_run_grows_only_on_its_server_and_never_past_a_cut(project, server):
    project.write(generation=SAMPLED | {"engine": "openai"}, data={"subset": 4})
    server.reply = lambda body: completion(body, finish_reason="length") | {"model": "first"}
    project.summary()
    assert_refused(extend(generation__max_new_tokens=99), "a server gives no tokens")
    assert_refused(extend(data__subset=6), "--reuse", "--fresh")
    with mock_server() as other:
        assert_refused(extend("--reuse", "--base-url", other.url, data__subset=6), "another address")
    assert extended("--reuse", data__subset=6, generation__samples=3)["scored"] == len(server.bodies) == 18
    server.reply = lambda body: completion(body) | {"model": "second"}
    assert_refused(extend("--reuse", data__subset=8), "came from first", status=3)
    server.bodies[:] = []
    assert extended("--fresh", data__subset=8)["scored"] == len(server.bodies) == 24


def test_run_names_the_command_that_would_have_kept_the_outputs(project, script):
    project.write(generation=SAMPLED, data={"subset": 4})
    assert "evaluator extend" not in project.run().stderr
    assert "evaluator extend" not in project.run("--set=generation.seed=1", "--set=data.subset=6").stderr
    project.contract = project.write("wider", generation=SAMPLED | {"samples": 5}, scoring={"generous": True})
    result = project.run("--json")
    [command] = [line for line in result.stderr.splitlines() if "evaluator extend" in line]
    after, cold = cli_json(*shlex.split(command)[1:]), json.loads(result.stdout)
    for key in ("contract", "generation_hash", "data_hash", "scoring_hash"):
        assert after[key] == cold[key]


def test_contracts_that_differ_in_name_scoring_or_selection_are_generated_once(project, script):
    tables = {
        "plain": {},
        "vote": {"strategy": {"kind": "majority_vote"}},
        "best": {"strategy": {"kind": "best_of_n"}, "scoring": {"fallback": "none"}},
    }
    paths = [
        project.write(name, generation=SAMPLED | {"samples": 3}, **keys) for name, keys in tables.items()
    ]
    together = cli_json("run", *paths)
    assert len(asked(script)) == 30
    columns = pl.exclude("run_id", "created_at", "source_run_id")
    for path, summary in zip(paths, together, strict=True):
        assert rows_of(summary).select(columns).equals(rows_of(cli_json("run", path)).select(columns))
        assert summary["generate_seconds"] == pytest.approx(together[0]["generate_seconds"], abs=1e-5)
        assert cli_json("replay", summary["run"])["differing"] == 0


def test_a_session_extends_on_its_warm_engine(project, script):
    with Session() as session:
        small = session.run(project.contract, overrides={"data.subset": 4})
        larger = session.extend(small, overrides={"data.subset": 8})
    assert (larger.summary["problems"], len(asked(script)), len(script.starts)) == (8, 8, 1)


def test_outputs_without_log_probabilities_are_never_ranked_by_them(project, script):
    project.write(generation={"do_sample": True})
    project.summary()
    extended(generation__samples=2)
    assert_refused(extend(generation__samples=4, strategy__kind="best_of_n"), "no log-probabilities")


def test_a_run_rescored_under_other_tags_than_it_stopped_by_is_refused(project, script):
    project.write(generation={"stop_after": ["box"]}, data={"subset": 4})
    project.summary()
    cli_json("rescore", "trial", '--set=scoring.thinking_tags=["[T]", "[/T]"]')
    assert_refused(extend(data__subset=8), "other scoring.thinking_tags")


def test_the_table_of_a_sweep_shows_its_extended_cells(project, script):
    project.write(
        data={"subset": 4}, sweep={"prompt": {"a": {}, "b": {"prompt": {"template": "Q {problem}"}}}}
    )
    project.summary()
    for cell in ("trial.a", "trial.b"):
        cli_json("extend", cell, "--set=data.subset=8")
    assert [cell["problems"] for cell in cli_json("table", "trial")["cells"]] == [8, 8]
