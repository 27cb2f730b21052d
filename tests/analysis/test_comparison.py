import json
from pathlib import Path

import pytest

from evaluator import compare_runs
from tests.support.project import assert_refused, cli, cli_json, said, write_jsonl


def imported(name, verdicts, *flags, problem="p", first_id=0):
    rows = [
        {"id": index, "problem": f"{problem}{index}", "answer": 1, "output": f"\\boxed{{{int(is_right)}}}"}
        for index, is_right in enumerate(verdicts, first_id)
    ]
    return cli_json("score", write_jsonl(Path(f"{name}.jsonl"), rows), *flags)["run"]


def two_runs(both_right, both_wrong, rescued, regressed):
    imported("old", [1] * both_right + [0] * both_wrong + [0] * rescued + [1] * regressed)
    imported("new", [1] * both_right + [0] * both_wrong + [1] * rescued + [0] * regressed)
    return cli_json("compare", "old", "new")["comparisons"][0]


def test_the_prompt_pairs_table():
    result = two_runs(3, 51, 3, 7)
    assert [result[key] for key in ("both_correct", "both_wrong", "rescued", "regressed")] == [3, 51, 3, 7]
    assert (result["difference"], result["p_value"]) == (-0.0625, pytest.approx(0.34375))
    assert result["rescued_rows"] == ["54", "55", "56"]
    assert {"from": "wrong_answer", "to": "correct_compliant", "problems": 3} in result["category_moves"]
    text = cli("compare", "old", "new", "--rows").stdout
    assert "not enough evidence" in text
    assert "54, 55, 56" in text
    assert max(map(len, text.splitlines())) <= 80


def test_the_exact_test_decides_where_the_interval_disagrees():
    result = two_runs(59, 80, 6, 16)
    assert result["difference_ci95"] == pytest.approx([-0.1240, -0.0054], abs=5e-5)
    assert (result["p_value"], result["verdict"]) == (pytest.approx(0.0525, abs=5e-5), "not_enough_evidence")
    assert "The test decides" in cli("compare", "old", "new", "--markdown").stdout


def test_better_worse_and_holm():
    imported("old", [0] * 6)
    imported("new", [1] * 6)
    assert "new is better than old" in cli("compare", "old", "new").stdout
    assert "old is worse than new" in cli("compare", "new", "old").stdout
    imported("same", [0] * 6)
    first, second = compare_runs("old", "new", "same")["comparisons"]
    assert (first["p_value"], first["p_value_holm"], first["verdict"]) == (
        1 / 32,
        1 / 16,
        "not_enough_evidence",
    )
    assert second["p_value_holm"] == 1


def test_other_problems_are_refused_unless_asked():
    imported("old", [1] * 6)
    imported("shifted", [0] * 6, first_id=2)
    imported("namesake", [1] * 6, problem="another")
    assert_refused(cli("compare", "old", "shifted"), "different problems", "4 in common", "--common")
    assert_refused(cli("compare", "old", "namesake", "--common"), "0 in common")
    [result] = cli_json("compare", "old", "shifted", "--common")["comparisons"]
    assert (result["regressed"], result["sides"]["baseline"]["correct"]) == (4, 4)
    assert "Only the 4 problems in common" in cli("compare", "old", "shifted", "--common").stdout


def test_other_scoring_is_refused_unless_asked(project, script):
    script.reply = lambda prompt: prompt
    project.summary()
    project.summary("--set", "name=strict", "--set", "scoring.fallback=none")
    assert_refused(cli("compare", "trial", "strict"), "other rules", "--rescore")
    assert cli_json("compare", "trial", "strict", "--rescore")["comparisons"][0]["both_correct"] == 10
    assert cli_json("compare", "strict", "trial", "--rescore")["comparisons"][0]["both_wrong"] == 10
    assert len(list(project.out.iterdir())) == 2


def test_what_differs_and_an_equal_budget(project, script):
    script.reply = lambda prompt: "." * 30 + prompt
    project.summary()
    project.summary("--set", "name=short", "--set", "generation.max_new_tokens=20")
    project.summary(
        "--set", "name=both", "--set", "generation.seed=1", "--set", "prompt.template=Now {problem}"
    )
    short, both = json.loads(cli("compare", "trial", "short", "both", "--json").stdout)["comparisons"]
    assert (short["changes"], short["verdict"]) == ({"generation.max_new_tokens": [64, 20]}, "worse")
    assert [
        (side["budget_curve"][-1]["budget"], side["budget_curve"][-1]["correct"])
        for side in short["sides"].values()
    ] == [(20, 0)] * 2
    assert both["things_changed"] == ["prompt.template", "generation.seed"]
    assert "more than one thing" in said("compare", "trial", "both")
    assert "more than one thing" not in said("compare", "trial", "short")
