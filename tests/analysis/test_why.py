"""Why a score is what it is: failures, the parts of a difference, pass@k and training seeds."""

import random
from pathlib import Path

import polars as pl
import pytest

from evaluator import compare_runs, report_run, runs, table_runs
from tests.support.project import assert_refused, checkpoint, cli, cli_json, said, write_jsonl
from tests.support.simulated_runs import false_parts, false_pass_at_k, seed_verdicts

RIGHT, MISTAKE = r"We add 3 + 4 = 7. So \boxed{7}", r"We add 3 + 4 = 8. So \boxed{8}"
LOOP, AT_ONCE, SILENT = "We go on and on. " * 60, r"\boxed{8}", "I cannot tell."


def imported(name, outputs, *flags, **fields):
    rows = [
        {"id": n, "problem": f"Problem {n}", "answer": 7, "output": output, **fields}
        for n, output in enumerate(outputs)
    ]
    return cli_json("score", write_jsonl(Path(f"{name}.jsonl"), rows), *flags)


def parts(*sides):
    [comparison] = compare_runs(*sides)["comparisons"]
    return {part["failure"]: part["difference"] for part in comparison["why"] if part["difference"]}


@pytest.mark.parametrize(
    ("output", "ending", "failure"),
    [
        (LOOP, "length", "looped"),
        ("First we add 3 + 5 = 8, and then", "length", "cut_off"),
        (SILENT, "eos", "no_answer"),
        (r"We add 3 + 4. So \boxed{\foo{7}}", "eos", "unsupported"),
        (AT_ONCE, "eos", "no_working"),
        ("The answer is 8. To see this, add 3 + 5 = 8.", "eos", "no_working"),
        (r"<think></think>\boxed{8}", "eos", "no_working"),
        (r"<think>Eight, surely.</think>\boxed{8}", "eos", "mistake"),
        (MISTAKE, "eos", "mistake"),
        (MISTAKE + "<|endoftext|>" * 9, "stop", "mistake"),
        (MISTAKE + "\n" * 60, "eos", "mistake"),
        ("We add" + "\n" * 60, "length", "looped"),
        ("2x+3=7\n2x=4\nx=2\n\\boxed{2}", "eos", "mistake"),
        ("**1. Setup**\nWe have 5 + 6 = 11 and 11 - 10 = 1, so \\boxed{1}", "eos", "mistake"),
    ],
)
def test_a_wrong_output_has_one_failure(output, ending, failure):
    imported("a", [output, RIGHT], finish_reason=ending)
    assert {name: count for name, count in report_run("a")["failures"].items() if count} == {failure: 1}


def test_a_gain_that_is_only_in_the_reading_is_called_so():
    flag = "--set=scoring.fallback=none"
    imported("prose", ["We add 3 + 4. The answer is 7."] * 30, flag)
    imported("boxed", [RIGHT] * 30, flag)
    assert parts("prose", "boxed") == {"misread": 1}
    assert "All of that (100.0) is where prose was right but misread" in said("compare", "prose", "boxed")


def test_the_verdict_names_the_largest_parts():
    imported("base", [LOOP] * 60 + [MISTAKE] * 20 + [RIGHT] * 20)
    imported("mine", [RIGHT] * 50 + [MISTAKE] * 20 + [RIGHT] * 25 + [SILENT] * 5)
    assert parts("base", "mine") == pytest.approx({"looped": 0.5, "mistake": 0.1, "no_answer": -0.05})
    text = said("compare", "base", "mine")
    assert text.startswith("mine is better than base (+55.0 points")
    assert (
        "Most of that (50.0) is where base looped. Where both worked through to an answer, mine gained 10"
        in text
    )
    assert "Against that, 5.0 is where mine ended without answering." in text
    assert "base gained 0 and lost 10 (-10.0 points)" in said("compare", "mine", "base")


@pytest.mark.parametrize("samples", [(1, 1), (1, 4), (3, 8)])
def test_the_parts_add_up_to_the_difference(samples):
    draw = random.Random(0)
    for name, count in zip("ab", samples, strict=True):
        imported(name, [draw.choices([RIGHT, MISTAKE, LOOP, AT_ONCE, SILENT], k=count) for _ in range(40)])
    [comparison] = compare_runs("a", "b")["comparisons"]
    assert sum(part["difference"] for part in comparison["why"]) == pytest.approx(comparison["difference"])
    for part in comparison["why"]:
        assert part["difference_ci95"][0] <= part["difference"] <= part["difference_ci95"][1]
    assert bool(comparison.get("pass_at_k")) == (min(samples) > 1)


def test_a_sharper_model_is_better_at_one_sample_and_worse_at_many():
    imported("base", [[RIGHT] * 2 + [MISTAKE] * 6] * 200)
    imported("rl", [[RIGHT] * 8] * 130 + [[MISTAKE] * 8] * 70)
    [comparison] = compare_runs("base", "rl", html="page.html")["comparisons"]
    curve = comparison["pass_at_k"]
    assert [each["k"] for each in curve] == [1, 2, 4, 8]
    assert [each["baseline"] for each in curve] == pytest.approx([1 / 4, 13 / 28, 11 / 14, 1])
    assert "rl is better at k = 1 to 2, worse at 4 to 8." in said("compare", "base", "rl")
    assert 'alt="pass@k' in Path("page.html").read_text()


def test_seeds_that_overlap_get_no_verdict_though_their_pooled_samples_would():
    rights = {"a1": 100, "a2": 160, "a3": 130, "b1": 190, "b2": 120, "b3": 170}
    for name, right in rights.items():
        imported(name, [RIGHT] * right + [MISTAKE] * (400 - right))
    for side in "ab":
        own = [right for name, right in rights.items() if side in name]
        imported(side, [[RIGHT if n < right else MISTAKE for right in own] for n in range(400)])
    assert compare_runs("a", "b")["comparisons"][0]["verdict"] == "better"
    [groups] = cli_json("compare", "a1,a2,a3", "b1,b2,b3")["comparisons"]
    assert (groups["test"], groups["verdict"]) == ("seeds", "not_enough_evidence")
    assert groups["sides"]["baseline"]["accuracies"] == [0.25, 0.4, 0.325]
    assert groups["difference"] == pytest.approx(0.075)
    assert compare_runs("a1", ["b1", "b2"])["comparisons"][0]["test"] == "seeds"
    assert_refused(cli("compare", "a1,a1,a2", "b1,b2"), "twice")


def test_groups_are_named_drawn_and_taken_as_lists():
    for number, name in enumerate(["m-s1-sft", "m-s2-sft", "m-s1-rl", "m-s2-rl"]):
        imported(name, [RIGHT] * number + [MISTAKE] * (9 - number), subject="Algebra", level=1)
    sft, rl = (runs().filter(pl.col("contract").str.ends_with(way))["run"] for way in ("sft", "rl"))
    assert table_runs(sft, rl)["rows"] == table_runs([sft, rl])["rows"] == ["m-sft", "m-rl"]
    assert len(table_runs(sft)["rows"]) == 2
    compare_runs(sft, rl, html="page.html")
    assert "m-rl against m-sft" in Path("page.html").read_text()


def test_copies_and_steps_are_no_seeds():
    for name, right in (("a", 1), ("copy", 1), ("b", 4), ("job-step1", 2), ("job-step2", 3)):
        imported(name, [RIGHT] * right + [MISTAKE] * (9 - right))
    assert compare_runs("a,copy", "job")["comparisons"][0]["test"] != "seeds"
    assert_refused(cli("compare", "a,copy,b", "job"), "same outputs twice")
    assert_refused(cli("compare", "a", "job@1,job@2"), "several steps of one job")


def test_seeds_have_the_same_rules(project, script):
    project.summary()
    project.summary("--set=name=long", "--set=generation.max_new_tokens=99")
    assert_refused(cli("table", "trial,long"), "another generation.max_new_tokens")


def test_each_job_in_a_table_gets_a_curve():
    for number, name in enumerate(["a-step10", "a-step20", "b-step10", "b-step20"]):
        imported(name, [RIGHT] * number + [MISTAKE] * (9 - number))
    table_runs("a", "b", chart="curves.svg")
    drawn = Path("curves.svg").read_text()
    assert ("step" in drawn, "a@10" in drawn) == (True, False)


def test_a_seed_axis_makes_one_row_for_each_recipe(project, script):
    for name in ("sft-1", "sft-2", "rl-1", "rl-2"):
        checkpoint(project, name)
    Path("grid.toml").write_text(
        """
        extends = "trial.toml"
        name = "grid"
        [sweep.recipe.sft]
        model.id = "job/sft-{seed}"
        [sweep.recipe.rl]
        model.id = "job/rl-{seed}"
        [sweep.seed.1]
        [sweep.seed.2]
        """
    )
    models = [Path(run["model_id"]).name for run in cli_json("run", "grid.toml")]
    assert models == ["sft-1", "sft-2", "rl-1", "rl-2"]
    table = table_runs("grid")
    assert table["rows"] == ["sft", "rl"]
    assert [(cell["accuracies"], cell["accuracy_sd"]) for cell in table["cells"]] == [([1, 1], 0)] * 2
    [comparison] = compare_runs("grid")["comparisons"]
    assert [len(side["runs"]) for side in comparison["sides"].values()] == [2, 2]
    assert "about these two models" not in said("compare", "grid")
    assert "about these two models" in said("compare", "grid.sft.1", "grid.rl.1")


@pytest.mark.parametrize("seeds", [(2, 2), (1, 4), (6, 3)])
@pytest.mark.slow
def test_equal_recipes_seldom_get_a_verdict(seeds):
    assert seed_verdicts(200, seeds, 0.03, 8, 0, 100) <= 0.08


def test_a_better_recipe_is_found():
    assert seed_verdicts(500, (5, 5), 0.01, 1, 0.1, 30) > 0.9


@pytest.mark.slow
def test_equal_models_seldom_differ_in_a_part_or_at_some_k():
    assert false_parts(100, (1, 4), 0.3, 0.5, 200) <= 0.08
    assert false_pass_at_k(100, (8, 8), 0.3, "skewed", 100) <= 0.08


def test_the_answer_fits_a_screen():
    draw = random.Random(1)
    kinds = [RIGHT, MISTAKE, LOOP, AT_ONCE, SILENT, r"3 + 4 = \boxed{\foo{7}}"]
    for name, weight in (("a", 1), ("b", 4), ("c", 9)):
        outputs = [draw.choices(kinds, [weight, 1, 1, 1, 1, 1], k=8) for _ in range(60)]
        imported(name, outputs, output_tokens=[9] * 8, input_tokens=5)
    for command, most in (("report a", 50), ("compare a b", 30), ("compare a b c", 30)):
        short, full = (cli(*command.split(), *flag).stdout.count("\n") for flag in ((), ("--full",)))
        assert short <= most < full, command


def test_a_race_of_three_prompts_fits_a_screen(project, script):
    project.problems([{"id": n, "problem": f"x{n}", "answer": 7} for n in range(200)])
    script.reply = lambda prompt: (
        RIGHT if int(prompt[2:]) % 10 < int(prompt[0]) else [MISTAKE, AT_ONCE][len(prompt) % 2]
    )
    contracts = [project.write(f"prompt{n}", prompt={"template": f"{n}{{problem}}"}) for n in (4, 9, 5)]
    text = cli("race", *contracts).stdout.strip()
    assert text.startswith("prompt9 is better than prompt4")
    assert text.count("\n") < 30
