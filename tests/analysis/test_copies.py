"""Copies of a problem are one problem's worth of evidence."""

from pathlib import Path

import pytest

from tests.support.project import cli, cli_json, write_jsonl


def scored(name, verdicts, copies):
    rows = [
        {"id": f"{n}-{copy}", "problem": f"Say {n}", "level": 1, "answer": 1, "output": str(int(is_right))}
        for n, is_right in enumerate(verdicts)
        for copy in range(copies)
    ]
    return cli_json("score", write_jsonl(Path(f"{name}.jsonl"), rows))


def test_intervals_and_tests_are_those_of_the_distinct_problems():
    results = []
    for copies in (1, 64):
        summary = scored(f"a{copies}", [n < 10 for n in range(30)], copies)
        scored(f"b{copies}", [n < 11 for n in range(30)], copies)
        [paired] = cli_json("compare", f"a{copies}", f"b{copies}")["comparisons"]
        [group] = cli_json("report", f"a{copies}", "--by=level")["by"]
        assert (summary["distinct_problems"], paired["p_value"]) == (30, 1)
        results.append(
            [
                *summary["accuracy_ci95"],
                *group["accuracy_ci95"],
                *paired["difference_ci95"],
                paired["detectable_difference"],
            ]
        )
    assert results[1] == pytest.approx(results[0])
    assert "1,920 are copies of 30 problems" in cli("compare", "a64", "b64").stdout
    assert cli("gate", "a64", "--baseline=b64").exit_code == 0


def test_each_copy_has_its_own_seed_and_the_first_keeps_the_problems(project, script):
    script.draw = lambda prompt, seed: str(seed)
    outputs = []
    for copies in (1, 4):
        project.problems([{"problem": "Say 1", "answer": 1}] * copies)
        outputs.append(project.rows("--set=generation.do_sample=true")["output"].to_list())
    assert (len(set(outputs[1])), outputs[1][0]) == (4, outputs[0][0])
    assert cli("replay", "trial").exit_code == 0
