import csv
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import evaluator
from evaluator import table_runs
from tests.support.paths import lacking
from tests.support.project import assert_refused, cli, cli_json, write_jsonl


def imported(name, topic, marks, *flags):
    """Each mark is a problem's verdict, or a list of its samples' verdicts."""
    rows = [
        {
            "id": n,
            "problem": f"{topic} {n}",
            "answer": 1,
            "sample": sample,
            "output": f"\\boxed{{{mark}}}",
            "output_tokens": 10 + sample,
        }
        for n, samples in enumerate(marks)
        for sample, mark in enumerate(samples if isinstance(samples, list) else [samples])
    ]
    return cli_json("score", write_jsonl(Path(f"{topic}.jsonl"), rows), "--name", name, *flags)


def cells(table):
    return {(cell["row"], cell["column"]): cell for cell in table["cells"]}


@pytest.fixture
def grid():
    imported("m.base.easy", "easy", [0] * 8 + [1] * 2)
    imported("m.base.hard", "hard", [0] * 6)
    imported("m.tuned.easy", "easy", [1] * 10)
    imported("m.tuned.hard", "hard", [1] * 6)
    imported("m.broken.easy", "easy", [0] * 10)


def test_cells_tests_and_averages(grid):
    table = cli_json("table", "m")
    assert (table["rows"], table["columns"]) == (["base", "tuned", "broken"], ["easy", "hard"])
    found = cells(table)
    assert found["base", "easy"]["accuracy_ci95"] == cli_json("report", "m.base.easy")["accuracy_ci95"]
    # Six of six rescued would be enough alone, and is not once Holm counts the other two cells.
    tested = [found[key] for key in (("tuned", "easy"), ("tuned", "hard"), ("broken", "easy"))]
    assert [cell["p_value_holm"] for cell in tested] == pytest.approx([3 / 128, 2 / 32, 0.5])
    assert [cell["verdict"] for cell in tested] == ["better", "not_enough_evidence", "not_enough_evidence"]
    assert (found["broken", "hard"]["status"], found["broken", "hard"]["run"]) == ("missing", None)
    assert [(each["accuracy"], each["columns"]) for each in table["averages"]] == [
        (0.1, 2),
        (1, 2),
        (None, 1),
    ]
    base, tuned, broken = table["averages"]
    assert base["accuracy_ci95"][0] < 0.1 < base["accuracy_ci95"][1] < tuned["accuracy_ci95"][0]
    assert (tuned["difference"], tuned["verdict"], broken["verdict"]) == (pytest.approx(0.9), "better", None)
    assert [key for key, cell in found.items() if cell["best"]] == [("tuned", "easy"), ("tuned", "hard")]
    assert cells(table_runs("m", baseline="tuned"))["base", "easy"]["verdict"] == "worse"
    text = cli("table", "m").stdout
    assert all(said in text for said in ("*100.0% better", "missing", "lacks a column has no average"))
    assert_refused(cli("table", "m", "--baseline", "best"), "base, tuned, broken")
    assert_refused(cli("report", "m"), "evaluator table m")


def test_samples_are_avg_at_k_unless_something_selects():
    marks = [[0, 1, 1, 1], [0, 0, 0, 1], [1, 1, 1, 1]]
    summary = imported("sampled", "sums", marks)
    cli_json("rescore", "sampled", "--set=strategy.kind=majority_vote", "--set=name=voted")
    sampled, voted = table_runs("sampled", "voted")["cells"]
    assert (sampled["measure"], sampled["accuracy"], sampled["output_tokens_mean"]) == (
        "avg@4",
        pytest.approx(8 / 12),
        11.5,
    )
    assert sampled["accuracy_ci95"] == pytest.approx(summary["sample_accuracy_ci95"])
    assert (voted["measure"], voted["accuracy"], voted["output_tokens_mean"]) == ("majority_vote", 2 / 3, 46)
    assert "(avg@4, n = 3)" in cli("table", "sampled").stdout


def test_unlike_problems_or_scoring_never_share_a_column():
    imported("a", "sums", [1] * 4)
    imported("b", "sums", [1] * 3)
    imported("c", "sums", [1] * 4, "--set=scoring.generous=true")
    table = table_runs("a", "b", "c")
    assert len(set(table["columns"])) == 3
    assert [cell["status"] for cell in table["cells"]].count("complete") == 3
    assert not any(cell["verdict"] for cell in table["cells"])


def test_runs_of_separate_contracts_share_a_row_and_a_run_stands_for_its_folder(project, script):
    write_jsonl(Path("other.jsonl"), [{"problem": "Say 1", "answer": 1}])
    runs = [
        evaluator.run(
            project.contract,
            overrides={
                "name": f"{name}_{file}",
                "prompt.template": name + " {problem}",
                "data.file": f"{file}.jsonl",
            },
        )
        for name in ("plain", "polite")
        for file in ("problems", "other")
    ]
    table = table_runs(runs)
    assert (table["rows"], table["columns"]) == (["plain", "polite"], ["problems.jsonl", "other.jsonl"])
    assert evaluator.compare_runs(runs[0], runs[2])["comparisons"][0]["both_correct"] == 10
    assert evaluator.load_results(runs[1]).collect().height == evaluator.report_run(runs[1])["problems"] == 1
    assert "10/10 = 100.00%" in runs[0]._repr_html_()
    listed = cli("runs").stdout
    assert {line.split()[0] for line in listed.splitlines()[1:]} == {run.path.name for run in runs}
    assert "1 of other.jsonl" in listed


@pytest.fixture
def hostile():
    for model in ("=1+1", r"[a] 50% $x_1^2$ & #{~}\input <é模>"):
        for topic in ("@sum", "b"):
            imported(f"{topic[-1]}{len(model)}", topic, [1, 0], f"--set=model.id={model}")
    return [run["run"] for run in cli_json("runs")]


@pytest.mark.filterwarnings("error:Glyph")
def test_a_name_stays_text_in_a_spreadsheet_and_a_page(hostile):
    head, first, _ = csv.reader(cli("table", *hostile, "--csv").stdout.splitlines())
    assert (head[1], first[:2]) == ("'@sum.jsonl", ["'=1+1", "0.5"])
    assert "<é" not in cli("table", *hostile, "--markdown", "--html", "t.html").stdout
    page = Path("t.html").read_text("utf-8")
    assert ("<é" in page, page.count("Accuracy against cost: ") >= 3) == (False, True)


def test_the_latex_compiles(hostile, grid):
    if shutil.which("pdflatex") is None:
        lacking("needs pdflatex on the PATH")
    tables = cli("table", *hostile, "--latex").stdout + cli("table", "m", "--latex").stdout
    Path("paper.tex").write_text(
        f"\\documentclass{{article}}\\begin{{document}}\n{tables}\\end{{document}}", "utf-8"
    )
    result = subprocess.run(
        ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper"], capture_output=True
    )
    assert result.returncode == 0, result.stdout[-1500:]


def test_a_comparison_of_three_has_a_ranking(grid):
    lines = cli("compare", "m.base.easy", "m.broken.easy", "m.tuned.easy").stdout.splitlines()
    assert [line.split()[0] for line in lines[lines.index("Ranking") :][:5]] == [
        "Ranking",
        "run",
        "m.tuned.easy",
        "m.base.easy",
        "m.broken.easy",
    ]


def test_a_sweep_keeps_two_columns_that_have_the_same_problems(project, script):
    Path("twice.toml").write_text(
        """
        extends = "trial.toml"
        name = "twice"
        [sweep.draw.usual]
        [sweep.draw.one]
        generation.seed = 1
        [sweep.data.greedy]
        [sweep.data.sampled]
        data.file = "problems.jsonl"
        generation = { do_sample = true, samples = 2 }
        """
    )
    cli_json("run", "twice.toml")
    table = table_runs("twice")
    assert (table["rows"], table["columns"]) == (["usual", "one"], ["greedy", "sampled"])
    assert [cell["measure"] for cell in table["cells"]] == ["pass@1", "avg@2"] * 2


def test_two_models_under_one_name_never_share_a_row():
    runs = [
        imported(f"m.{topic}", topic, [1], f"--set=model.id=Qwen/Qwen2.5-{size}")["run"]
        for topic, size in (("easy", "3B"), ("hard", "7B"))
    ]
    assert table_runs(runs)["rows"] == ["m (Qwen/Qwen2.5-3B)", "m (Qwen/Qwen2.5-7B)"]


def test_the_baseline_may_be_any_path_to_a_run():
    imported("first", "sums", [1])
    folder = Path(imported("second", "sums", [0])["run"])
    for given in (f"{folder}/", folder.resolve()):
        assert table_runs("first", "second", baseline=given)["baseline"] == "second"


def test_a_seal_has_a_count_only_if_the_runs_agree_on_it():
    for name, count in (("few", 2), ("many", 3)):
        file = Path(imported(name, name, [1] * count)["run"], "run.json")
        sealed = {"name": "test", "content_sha256": "0", "problems": count}
        file.write_text(json.dumps(json.loads(file.read_text()) | {"sealed_sets": [sealed]}))
    assert [each["problems"] for each in table_runs("many")["sealed_sets"]] == [3]
    assert "Some of these problems" in cli("table", "many", "few").stdout


def test_the_list_of_runs_names_its_measure():
    imported("sampled", "sums", [[0, 1, 1, 1], [0, 0, 0, 1]])
    cli_json("rescore", "sampled", "--set=strategy.kind=majority_vote")
    listed = cli("runs").stdout
    assert "50.0% avg@4" in listed
    assert "50.0% majority_vote" in listed


def test_the_ranking_counts_tokens_as_the_table_does():
    imported("one", "sums", [1, 0])
    imported("sampled", "sums", [[1, 1, 1], [0, 1, 1]])
    cli_json("rescore", "sampled", "--set=strategy.kind=majority_vote", "--set=name=voted")
    lines = cli("compare", "one", "voted", "sampled").stdout.splitlines()
    assert {line.split()[0]: line.split()[4] for line in lines[lines.index("Ranking") :][2:5]} == {
        "one": "10",
        "sampled": "11",
        "voted": "33",
    }


def test_common_counts_the_problems_that_a_columns_runs_share():
    imported("whole", "sums", [1] * 7 + [0] * 5)
    imported("part", "sums", [0] * 7)
    imported("other", "words", [1] * 7)
    assert len(table_runs("whole", "part", "other")["columns"]) == 3
    table = cli_json("table", "whole", "part", "other", "--common")
    whole, part = (cells(table)[row, "sums.jsonl"] for row in ("whole", "part"))
    assert (whole["accuracy"], whole["problems"], whole["subset"], part["verdict"]) == (1, 7, True, "worse")
    assert part["p_value"] == cli_json("compare", "whole", "part", "--common")["comparisons"][0]["p_value"]
    assert table["columns"] == ["sums.jsonl", "words.jsonl"]


@pytest.mark.parametrize("form", [[], ["--markdown"], ["--latex"], ["--csv"], ["--json"], ["--html=t.html"]])
def test_every_form_says_how_its_figures_were_made(project, script, form):
    project.write(data={"subset": 6}, scoring={"generous": True})
    project.summary("--set=name=greedy")
    project.summary("--set=name=warm", "--set=generation.do_sample=true", "--set=generation.temperature=0.6")
    text = cli("table", "greedy", "warm", *form).stdout
    if "--html=t.html" in form:
        text = re.sub(r"<[^>]*>", " ", Path("t.html").read_text("utf-8"))
    printed = " ".join(re.sub(r"(?m)^%.*", "", text).split())
    for said in (
        "problems.jsonl, 6 problems of 10",
        "Token limit: 64",
        "greedy (greedy); temperature 0.6 (warm)",
        "generous = true, which is lenient",
        "against greedy, by the paired test",
    ):
        assert said in printed


def test_a_suite_of_long_names_fits_an_articles_width():
    if shutil.which("pdflatex") is None:
        lacking("needs pdflatex on the PATH")
    runs = []
    for model in ("Qwen/Qwen3-0.6B-Base", "someone/Qwen2.5-Math-1.5B-Instruct-GRPO"):
        for number, name in enumerate(["math_validation", "olympiadbench", "gaokao2023en", *"abcdef"]):
            rows = [
                {"problem": f"{name} {n}", "answer": 1, "output": n % 2, "output_tokens": 1500}
                for n in range(4)
            ]
            file = write_jsonl(Path(f"{name}.jsonl"), rows)
            runs.append(
                cli_json("score", file, f"--name=r{len(runs)}x{number}", f"--set=model.id={model}")["run"]
            )
    table = cli("table", *runs, "--latex").stdout
    assert "Qwen3-0.6B-Base" in table
    Path("paper.tex").write_text(
        f"\\documentclass{{article}}\\begin{{document}}\n{table}\\end{{document}}", "utf-8"
    )
    result = subprocess.run(
        ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper"], capture_output=True
    )
    assert (result.returncode, b"Overfull" in result.stdout) == (0, False)
