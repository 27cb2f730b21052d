"""The usual study, with a planted truth: a base model and its recipes, over seeds, steps and benchmarks."""

import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import evaluator
from evaluator import compare_runs, load_results, runs, table_runs
from tests.support.paths import ROOT, lacking, require_vllm
from tests.support.project import assert_refused, checkpoint, cli, cli_json, said, write_jsonl
from tests.support.scripted import asked, knowing

RIGHT, WRONG = r"We add 3 + 4 = 7. So \boxed{7}", r"We add 3 + 4 = 8. So \boxed{8}"
AXES = """
sweep.seed = { 1 = {}, 2 = {}, 3 = {} }
sweep.benchmark.math = {}
sweep.benchmark.gsm8k.data.file = "other.jsonl"
"""
FINAL = """
sweep.recipe.base = {}
sweep.recipe.sft.model.id = "job/sft-{seed}/checkpoint-20"
sweep.recipe.rl.model.id = "job/rl-{seed}/checkpoint-20"
"""
JOBS = "sweep.recipe = { sft = {}, rl = {} }"


def write_study(recipes, axes=AXES):
    Path("study.toml").write_text(f'extends = "trial.toml"\nname = "study"\n{recipes}{axes}')


@pytest.fixture
def trained(project, script):
    """The base model knows 20% of the problems. Each 10 steps add 10 points under sft, and 30 under rl."""
    project.problems({"id": n, "problem": f"Say {n}", "answer": n} for n in range(80))
    write_jsonl(Path("other.jsonl"), [{"id": n, "problem": f"Tell {n}", "answer": n} for n in range(60)])
    project.write(generation={"batch_size": 80})
    for recipe in ("sft", "rl"):
        for seed in "123":
            for step in (10, 20):
                checkpoint(project, f"{recipe}-{seed}/checkpoint-{step}")

    def reply(prompt):
        found = re.search(r"(sft|rl)-\d/checkpoint-(\d+)", str(script.model_folder))
        share = 20 + int(found[2]) * {"sft": 1, "rl": 3}[found[1]] if found else 20
        return knowing(f"{share} {prompt}", found and found[0])

    script.reply = reply


def imported(name, right, problems=200, benchmark="math", *flags):
    """`right` is how many of the first problems are right, or the numbers of those that are."""
    right = range(right) if isinstance(right, int) else right
    rows = [
        {"id": n, "problem": f"{benchmark} {n}", "answer": 7, "output": RIGHT if n in right else WRONG}
        for n in range(problems)
    ]
    cli_json("score", write_jsonl(Path(f"{name}.jsonl"), rows), *flags)


def test_a_base_model_beside_seeds_is_generated_once_and_compared_on_the_average(trained, script):
    write_study(FINAL)
    assert cli("check", "study").exit_code == 0
    assert cli("run", "study").exit_code == 0
    assert len(asked(script)) == 7 * (80 + 60)
    table = table_runs("study")
    assert (table["rows"], table["columns"]) == (["base", "sft", "rl"], ["math", "gsm8k"])
    assert [len(cell.get("runs", "1")) for cell in table["cells"]] == [1, 1, 3, 3, 3, 3]

    comparisons = compare_runs("study")["comparisons"]
    for comparison, average in zip(comparisons, table["averages"][1:], strict=True):
        assert comparison["verdict"] == "better"
        assert comparison["p_value_holm"] == pytest.approx(average["p_value_holm"])
        assert [each["column"] for each in comparison["by_column"]] == ["math", "gsm8k"]
    cells = [cell["p_value_holm"] for cell in table["cells"][2:]]
    assert [each["p_value_holm"] for one in comparisons for each in one["by_column"]] == pytest.approx(cells)

    assert "study.base is one model" in said("compare", "study.base", "study.rl")
    assert "study.rl is better than study.sft" in said("compare", "study.sft", "study.rl")
    assert "study.rl.math is better than study.sft.math" in said("compare", "study.sft.math", "study.rl.math")

    rl = load_results("results").filter(pl.col("sweep.recipe") == "rl", pl.col("sweep.benchmark") == "math")
    assert rl.select(pl.col("correct").mean()).collect().item() == pytest.approx(
        table["cells"][4]["accuracy"]
    )
    assert sorted(runs().filter(pl.col("sweep.recipe") == "rl")["sweep.seed"].unique()) == ["1", "2", "3"]
    assert [line.split()[1] for line in table_runs("study", markdown=True).splitlines()[2:5]] == table["rows"]


def test_checkpoints_add_steps_to_a_sweep(trained, script):
    write_study(JOBS)
    result = cli("run", "study", "--checkpoints", "job/{recipe}-{seed}", "--chart", "curves.svg")
    assert result.exit_code == 0, result.output
    assert len(asked(script)) == 13 * (80 + 60)
    table = table_runs("study")
    assert table["rows"] == ["sft@0", "sft@10", "sft@20", "rl@0", "rl@10", "rl@20"]
    assert [cell["step"] for cell in table["cells"][::2]] == [0, 10, 20] * 2
    assert [each["accuracy"] for each in table["averages"]] == pytest.approx(
        [0.2, 0.3, 0.4, 0.2, 0.5, 0.8], abs=0.08
    )
    assert [cell.get("verdict") for cell in table["cells"][6:8]] == [
        None,
        None,
    ]  # They are the baseline's model.
    drawn = Path("curves.svg").read_text()
    assert all(label in drawn for label in ("math", "gsm8k", "sft", "rl"))
    assert "study.rl@20 is better than study.sft@20" in said("compare", "study")
    assert "study.rl@10 is better than study.sft@10" in said("compare", "study.sft@10", "study.rl@10")
    assert len(evaluator.run("study", checkpoints="job/{recipe}-{seed}", reuse=True)) == 36
    assert asked(script) == []


@pytest.mark.parametrize(
    ("recipes", "axes", "flags", "cause"),
    [
        (JOBS, AXES, ["--checkpoints", "job/sft-1"], "{seed}"),
        (JOBS, AXES, ["--checkpoints", "job/{method}-{seed}"], "method"),
        (FINAL, "sweep.seed = { 1 = {}, 2.generation.max_new_tokens = 9 }", [], "max_new_tokens"),
        (JOBS, 'sweep.seed = { 1 = {}, 2 = {}, 3.model.id = "job/rl-1/checkpoint-10" }', [], "same"),
    ],
)
def test_what_would_spoil_the_table_is_found_before_anything_runs(
    trained, script, recipes, axes, flags, cause
):
    write_study(recipes + "\n", axes)
    assert_refused(cli("run", "study", *flags), cause)
    if not flags:
        assert_refused(cli("check", "study"), cause)
    assert script.starts == []


def test_a_race_and_a_gate_say_at_once_that_they_take_no_seeds(trained, script):
    write_study(FINAL)
    assert_refused(cli("race", "study"), "seed")
    assert script.starts == []
    cli("run", "study")
    assert_refused(cli("gate", "study", "--baseline", "study.base"), "study")


def test_a_second_seed_does_not_take_away_a_clear_verdict():
    draw = random.Random(0)
    imported("base", 200, 500)
    for name, right in (("s1", 275), ("s2", 280)):
        imported(name, set(range(180)) | set(draw.sample(range(180, 500), right - 180)), 500)
    assert compare_runs("base", "s1,s2")["comparisons"][0]["verdict"] == "better"


def test_seeds_are_matched_across_benchmarks_by_name():
    for recipe, lead in (("a", 0), ("b", 25)):
        for seed, luck in enumerate((0, 20, 40), 1):
            for benchmark in ("math", "gsm8k"):
                imported(f"{recipe}-s{seed}.{benchmark}", 60 + lead + luck, 200, benchmark)

    def groups(order):
        on_math = [",".join(f"{recipe}-s{seed}.math" for seed in "123") for recipe in "ab"]
        return on_math + [",".join(f"{recipe}-s{seed}.gsm8k" for seed in order) for recipe in "ab"]

    straight, shuffled = (cli_json("table", *groups(order)) for order in ("123", "132"))
    assert straight["averages"] == shuffled["averages"]
    assert straight["averages"][1]["accuracies"] == pytest.approx([0.425, 0.525, 0.625])
    [comparison] = cli_json("compare", *groups("312"))["comparisons"]
    assert comparison["p_value"] == pytest.approx(straight["averages"][1]["p_value"])


def test_imported_steps_of_groups_make_the_same_table():
    for recipe, pace in (("sft", 1), ("rl", 4)):
        for seed in (1, 2, 3):
            for step in (0, 10, 20):
                imported(f"{recipe}{seed}-step{step}", 40 + pace * step + seed * min(step, 1))
    table = cli_json("table", "sft1,sft2,sft3", "rl1,rl2,rl3", "--chart", "curves.svg")
    assert table["rows"] == ["sft@0", "sft@10", "sft@20", "rl@0", "rl@10", "rl@20"]
    assert [cell["accuracy"] for cell in table["cells"]] == pytest.approx([0.2, 0.26, 0.31, 0.2, 0.41, 0.61])
    assert "rl@20 is better than sft@20" in said("compare", "sft1,sft2,sft3", "rl1,rl2,rl3")


def test_a_step_from_the_middle_is_tested_as_its_table_tests_it():
    for step, right in ((0, 100), (10, 101), (20, 107), (30, 102), (40, 103)):
        imported(f"job-step{step}", right)
    in_table = {cell["step"]: cell for cell in cli_json("table", "job")["cells"]}
    [middle] = compare_runs("job@0", "job@20")["comparisons"]
    assert middle["p_value"] < 0.05 < middle["p_value_holm"] == in_table[20]["p_value_holm"]
    [last] = compare_runs("job@0", "job@40")["comparisons"]
    assert last["p_value_holm"] == last["p_value"]


@pytest.mark.slow
def test_six_benchmarks_and_their_average_fit_an_article():
    if not shutil.which("pdflatex"):
        lacking("needs pdflatex on the PATH")
    benchmarks = ["math500", "gsm8k", "aime24", "amc23", "minerva", "olympiad"]
    names = []
    for benchmark in benchmarks:
        imported(f"base.{benchmark}", 11, 40, benchmark)
        for seed in (1, 2):
            imported(f"grpo_kl-s{seed}.{benchmark}", 30 + seed, 40, benchmark)
        names += [f"base.{benchmark}", f"grpo_kl-s1.{benchmark},grpo_kl-s2.{benchmark}"]
    latex = table_runs(*names, latex=True)
    assert latex.count(r"\begin{tabular}{l") == 1
    Path("paper.tex").write_text(rf"\documentclass{{article}}\begin{{document}}{latex}\end{{document}}")
    log = subprocess.run(
        ["pdflatex", "-interaction=nonstopmode", "paper.tex"], capture_output=True, text=True
    )
    assert (log.returncode, "Overfull" in log.stdout) == (0, False), log.stdout[-2000:]


@pytest.mark.model
def test_the_example_finds_what_it_planted():
    require_vllm()
    result = subprocess.run([sys.executable, ROOT / "examples/study.py"], capture_output=True, text=True)
    assert "study.clean@250 is better than study.noisy@250" in result.stdout, result.stdout + result.stderr
    scores = {each["row"]: each["accuracy"] for each in table_runs("study", out="study/results")["averages"]}
    assert scores["clean@0"] < 0.1 < 0.3 < scores["noisy@250"] < 0.6 < 0.8 < scores["clean@250"]
    assert all(Path("study", name).stat().st_size for name in ("curves.pdf", "table.tex", "study.html"))
