import ast
import itertools
from itertools import count

import polars as pl
import pytest

from evaluator.data.splits.manifest import read_manifest
from evaluator.runner.plan import make_plan
from evaluator.scoring.voting import vote_winner
from tests.support.methods import METHODS, REFINE, SAMPLED
from tests.support.own_splits import POOL, build
from tests.support.paths import ROOT
from tests.support.project import assert_refused, cli, cli_json, set_flags


@pytest.mark.parametrize(
    ("answers", "winner"),
    [
        (["3", "0.5", r"\frac12"], 1),
        ([None, None, "4"], 2),
        ([None, None], 0),
        (["1", "2", "2", "1"], 0),
        (["7", r"50\%", "50", "0.5"], 0),
        (["7", "17_8", "17"], 0),
        (["7", r"\int x", r"\int x"], 1),
        # 5 matches both, and joins the first; the other two do not match each other.
        (["5 cm", "5", "5 mm", "5 mm", "5 mm"], 2),
        (["5", "5 cm", "5 mm", "7", "7"], 0),
    ],
)
def test_voting(answers, winner):
    assert vote_winner(answers) == winner


def test_a_sample_depends_on_seed_problem_and_number_alone(project, script):
    script.draw = lambda prompt, seed: str(seed)
    project.write(generation=SAMPLED)

    def outputs(*settings):
        rows = project.rows(*(f"--set={setting}" for setting in settings))
        return {
            (problem, sample): output
            for problem, sample, output in rows["problem", "sample", "output"].rows()
        }

    first = outputs()
    assert len(set(first.values())) == 40
    assert not set(first.values()) & set(outputs("generation.seed=1").values())
    project.problems([{"id": f"x{9 - n}", "problem": f"Say {n}", "answer": 0} for n in range(10)])
    for setting in ("generation.samples=8", "generation.batch_size=3", "generation.batching=continuous"):
        assert first.items() <= outputs(setting).items()


@pytest.mark.parametrize("method", METHODS)
def test_each_method_selects_once_blind_to_the_reference_and_replays_and_resumes(project, script, method):
    project.write(**METHODS[method])
    rows = project.rows()
    assert rows.filter("selected")["row_id"].to_list() == list(map(str, range(10)))
    assert cli_json("replay", "trial")["differing"] == 0
    report = cli_json("report", "trial", "--html", "page.html")
    assert report["total_tokens"] == rows["input_tokens"].sum() + rows["output_tokens"].sum()
    assert cli_json("rescore", "trial")["changed"] == []
    assert cli("show", "trial", "1").stdout.count("(selected)") == (method != "single")

    project.problems([{"id": n, "problem": f"Say {n}", "answer": (n + 1) % 3} for n in range(10)])
    draw, script.draw = script.draw, lambda prompt, seed: 1 / 0 if "Say 5" in prompt else draw(prompt, seed)
    assert project.run().exit_code == 3
    script.draw = draw
    other = project.rows()
    assert other["output", "selected"].equals(rows["output", "selected"])
    assert not other["correct"].equals(rows["correct"])


def test_no_strategy_can_reach_a_reference():
    for path in (ROOT / "evaluator/runner/strategies").glob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
        assert not [
            m
            for m in modules
            if m.startswith(("evaluator.data", "evaluator.store", "evaluator.scoring.score"))
        ]
        assert all(".strategies" in module for module in modules if module.startswith("evaluator.runner"))
        assert not {"reference", "correct"} & {node.attr for node in nodes if isinstance(node, ast.Attribute)}


def say_in_turn(script, *outputs):
    turn = count()
    script.draw = lambda prompt, seed: outputs[(next(turn) ^ 1) % len(outputs)]


def test_rescore_votes_again(project, script):
    project.write(**METHODS["majority_vote"], data={"subset": 1})
    say_in_turn(script, "so 7", r"\boxed{8}", "so 7", "none")
    assert project.rows()["selected"].to_list() == [True, False, False, False]
    first = cli_json("report", "trial")["run"]
    rescored = cli_json("rescore", first, "--set", "scoring.fallback=none")["run"]
    assert pl.read_parquet(f"{rescored}/answers.parquet")["selected"].to_list() == [False, True, False, False]
    [same] = cli_json("compare", rescored, first, "--rescore")["comparisons"]
    assert same["sides"]["run"]["last_boxed_extractions"] == 1


def test_best_of_n_takes_the_likeliest_and_counts_no_token_past_a_stop(project, script):
    project.write(generation=SAMPLED | {"stop": ["!"]}, strategy={"kind": "best_of_n"}, data={"subset": 1})
    say_in_turn(script, "zz", "11!zzzz", "11!", "1")
    rows = project.rows()
    assert rows["mean_logprob"].to_list() == pytest.approx([-5 / 3, -1.31 / 3, -1.31 / 3, -3.05 / 2])
    assert rows["selected"].to_list() == [False, True, False, False]


def test_a_scorer_runs_only_when_trusted(project, script):
    scorer = project.folder / "mine.py"
    scorer.write_text(
        "open('ran', 'w'); print('noise')\ndef longest(problem, outputs):\n    return map(len, outputs)"
    )
    project.write(
        generation=SAMPLED, strategy={"kind": "best_of_n", "scorer": "mine.py:longest"}, data={"subset": 1}
    )
    before = cli_json("check", "--contract", project.contract)["generation_hash"]
    assert_refused(project.run(), "--trust-scorer")
    assert not (project.folder / "ran").exists()

    say_in_turn(script, "a", "aa", "aaaa", "aaa")
    rows = project.rows("--trust-scorer")
    assert rows["selection_score", "selected"].rows() == [(1, False), (2, False), (4, True), (3, False)]
    scorer.write_text("def longest(problem, outputs):\n    return [float('nan')] * 4")
    assert cli_json("check", "--contract", project.contract)["generation_hash"] != before
    assert_refused(project.run("--trust-scorer"), "finite number")
    assert cli_json("replay", "trial")["differing"] == 0


@pytest.mark.parametrize(
    ("keep", "selected", "second_draft"), [("always", 4, "lost"), ("if_boxed", 4, r"\boxed{0} {critique}")]
)
def test_refinement_steps_are_batched_and_filled_literally(project, script, keep, selected, second_draft):
    revisions = iter(["lost"] * 2 + [r"\boxed{1}"] * 2)
    script.reply = lambda prompt: (
        {"S": r"\boxed{0} {critique}", "C": "bad {draft}"}.get(prompt[0]) or next(revisions)
    )
    project.problems([{"id": n, "problem": f"Say {n}", "answer": 1} for n in range(2)])
    project.write(strategy=REFINE | {"keep": keep})
    rows = project.rows().filter(row_id="0")
    assert list(map(len, script.batches)) == [2] * 5
    assert script.batches[2][0] == r"R|Say 0|\boxed{0} {critique}|bad {draft}"
    assert script.batches[3][0] == f"C|Say 0|{second_draft}"
    assert rows["role"].to_list() == ["answer", *["critique", "revision"] * 2]
    assert rows["correct"].to_list() == [False, None, False, None, True]
    assert rows.filter("selected")["call_index"].item() == selected
    curve = cli_json("report", "trial")["cost_curve"]
    assert [(point["value"], point["correct"]) for point in curve] == [(0, 0), (1, 0), (2, 2)]


def test_a_scorer_decides_which_draft_is_kept(project, script):
    revisions = itertools.cycle([r"\boxed{1} and more", r"\boxed{2}"])
    script.reply = lambda prompt: {"S": r"\boxed{0}.", "C": "bad"}.get(prompt[0]) or next(revisions)
    project.problems([{"id": 0, "problem": "Say 1", "answer": 1}])
    project.write(strategy=REFINE | {"keep": "always"})
    (project.folder / "mine.py").write_text("def longer(problem, outputs): return map(len, outputs)")
    rows = project.rows("--set=strategy.scorer=mine.py:longer", "--trust-scorer")
    assert rows["selection_score"].to_list() == [10, None, 18, None, 9]
    assert rows.filter("selected")["call_index"].item() == 2
    assert_refused(cli("replay", "trial"), "--trust-scorer")
    assert cli("replay", "trial", "--trust-scorer").exit_code == 0
    assert_refused(cli("rescore", "trial", "--set=strategy.scorer=mean_logprob"), "self_refine")
    assert cli_json("rescore", "trial")["correct"] == 1
    likelier, by_logprob = (
        project.rows(f"--set=strategy.{key}").select("kept", "selection_score")
        for key in ("keep=if_likelier", "scorer=mean_logprob")
    )
    assert likelier.equals(by_logprob)


def test_a_prompt_that_outgrows_the_context_ends_that_refinement(project, script):
    project.problems(
        [{"id": 0, "problem": "x" * 4020 + " 0", "answer": 0}, {"id": 1, "problem": "Say 1", "answer": 1}]
    )
    project.write(strategy=REFINE)
    rows = project.rows()
    ends = rows.group_by("row_id", "refinement_end", maintain_order=True).len().rows()
    assert ends == [("0", "context_full", 1), ("1", "rounds_done", 5)]
    assert rows.filter("selected")["correct"][0]
    assert "1 refinement ended early" in cli("report", "trial").stdout


def test_examples_follow_the_seed_and_are_never_evaluated_problems(project, script):
    build(project.folder)
    train = read_manifest(project.folder / "splits/train.json").row_ids
    shots = {"shots": 3, "shots_from": "splits/train.json", "shot_template": "{problem}={solution}|"}
    project.write(prompt={"template": "{examples}{problem}", **shots})

    def check(*flags):
        return cli_json("check", "--contract", project.contract, *flags)

    first = check()
    drawn = [POOL[int(row_id)] for row_id in first["example_row_ids"]]
    assert set(first["example_row_ids"]) < set(train)
    assert first["prompt"] == "".join(f"{row['problem']}={row['solution']}|" for row in drawn) + "Say 0"
    assert check("--set", "generation.seed=1")["example_row_ids"] != first["example_row_ids"]

    project.problems([drawn[0], drawn[1] | {"problem": drawn[1]["problem"] + " again"}])
    second = check()
    assert set(second["example_row_ids"]) & set(first["example_row_ids"]) == {first["example_row_ids"][2]}
    assert second["generation_hash"] != first["generation_hash"]
    assert_refused(project.run("--set", "data.split=splits/train.json"), "0 usable problems")
    assert_refused(project.run("--set", "prompt.shots_from=splits/test.json"), "Give a train split")

    project.summary()
    (project.folder / "pool.jsonl").unlink()
    assert cli_json("replay", "trial")["differing"] == 0


@pytest.mark.parametrize(
    ("settings", "phrases"),
    [
        ({"generation.samples": 4}, ["generation.samples", "do_sample"]),
        ({"generation.temperature": 1.0}, ["generation.temperature", "do_sample"]),
        ({"generation.top_k": 5}, ["generation.top_k", "do_sample"]),
        ({"generation.do_sample": "true", "generation.temperature": 0}, ["generation.temperature"]),
        ({"generation.do_sample": "true", "generation.top_p": "nan"}, ["generation.top_p"]),
        (
            {"generation.do_sample": "true", "strategy.kind": "majority_vote"},
            ["majority_vote", "generation.samples"],
        ),
        ({"strategy.kind": "best_of_n"}, ["best_of_n", "generation.samples"]),
        ({"strategy.rounds": 2}, ["strategy.rounds", "self_refine"]),
        ({"strategy.kind": "self_refine"}, ["strategy.critique_template"]),
        ({"prompt.shots": 2}, ["prompt.shots_from"]),
    ],
)
def test_settings_that_contradict_are_refused_by_name(project, settings, phrases):
    assert_refused(project.run(*set_flags(settings)), *phrases)


@pytest.mark.parametrize("name", ["sampling", "majority_vote", "best_of_n", "self_refine", "few_shot"])
def test_each_shipped_method_is_on_the_pairs_problems(real_data, name):
    pair, method = (make_plan(ROOT / f"contracts/{each}.toml", {}) for each in ("boxed_direct", name))
    assert method.hashes["data_hash"] == pair.hashes["data_hash"]
    assert method.hashes["generation_hash"] != pair.hashes["generation_hash"]
