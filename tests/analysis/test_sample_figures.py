import json
import random
from statistics import fmean

import pytest
from scipy import stats

from evaluator.analysis.intervals import clustered_interval, wilson_interval
from tests.support.paths import real_file
from tests.support.project import cli, cli_json, write_jsonl


def scored(tmp_path, name, samples):
    rows = [
        {"id": n, "reference": 1, "output": [f"\\boxed{{{a}}}" for a in each]}
        for n, each in enumerate(samples)
    ]
    return cli_json("score", write_jsonl(tmp_path / f"{name}.jsonl", rows))


def test_pass_at_k_is_apart_from_the_selected_answer(tmp_path):
    summary = scored(tmp_path, "a", ["2113145678"])
    assert summary["pass_at_k"]["5"] == pytest.approx(0.916667, abs=1e-6)
    assert (summary["accuracy"], summary["sample_accuracy"]) == (0, pytest.approx(0.3))
    assert list(cli_json("report", "a")["vote_at_k"].values()) == [0, 0, *[1] * 8]
    assert "oracle" in cli("report", "a").stdout


def test_copies_of_a_sample_do_not_narrow_the_interval():
    assert clustered_interval([1.0] * 5 + [0.0] * 15, 320) == pytest.approx(wilson_interval(5, 20))


def test_the_clustered_interval_covers_the_truth():
    chance, covered = random.Random(0), 0
    for _ in range(1000):
        rates = [chance.betavariate(0.4, 1.2) for _ in range(30)]
        low, high = clustered_interval(
            [fmean(chance.random() < rate for _ in range(8)) for rate in rates], 240
        )
        covered += low <= 0.25 <= high
    assert 930 <= covered <= 975


def test_compare_pairs_the_means_of_samples(tmp_path):
    before, after = ["1222", "2222", "1122", "2212", "1111"], ["1112", "2122", "1122", "2111", "1121"]
    scored(tmp_path, "a", before)
    scored(tmp_path, "b", after)
    [result] = cli_json("compare", "a", "b")["comparisons"]
    expected = stats.ttest_rel(*([each.count("1") / 4 for each in run] for run in (after, before)))
    assert result["difference"] == 0
    assert result["sample_means"] == {
        "difference": pytest.approx(0.2),
        "difference_ci95": pytest.approx(list(expected.confidence_interval())),
        "p_value": pytest.approx(expected.pvalue),
    }


@pytest.mark.parametrize("kind", ["majority_vote", "best_of_n"])
def test_a_point_of_the_cost_curve_is_the_run_with_that_many_samples(project, script, kind):
    project.problems([{"id": n, "problem": f"Say {n}", "answer": n % 2} for n in range(40)])
    project.write(generation={"do_sample": True, "samples": 6}, strategy={"kind": kind})
    curve = cli_json("report", project.summary()["run"])["cost_curve"]
    for samples in (2, 3, 6):
        smaller = cli_json("report", project.summary(f"--set=generation.samples={samples}")["run"])
        assert [curve[samples - 1][key] for key in ("correct", "total_tokens")] == [
            smaller["correct"],
            smaller["total_tokens"],
        ]
    assert len({point["correct"] for point in curve}) > 1


def test_a_vote_that_wins_outright_can_lose_at_an_equal_budget(project, script):
    project.problems([{"id": n, "problem": f"Say {n}", "answer": 1} for n in range(10, 50)])
    script.reply = lambda prompt: f"\\boxed{{{int(prompt[-2:] < '30')}}}"
    greedy = project.summary()
    turns = iter(range(10**6))
    script.draw = lambda prompt, seed: f"\\boxed{{{int((next(turns) ^ 1) % 4 > 0)}}}"
    project.write(generation={"do_sample": True, "samples": 4}, strategy={"kind": "majority_vote"})
    vote = project.summary()
    [result] = cli_json("compare", greedy["run"], vote["run"], "--html", "page.html")["comparisons"]
    equal = result["equal_budget"]
    assert (result["verdict"], equal["verdict"], result["things_changed"]) == (
        "better",
        "worse",
        ["strategy"],
    )
    assert [equal["sides"]["run"][key] for key in ("key", "value", "total_tokens")] == [
        "samples",
        1,
        equal["total_tokens"],
    ]
    assert "the baseline wins" in cli("compare", greedy["run"], vote["run"]).stdout


def test_a_wordy_run_is_cut_to_the_exact_budget(project, script):
    brief = project.summary()
    script.reply = lambda prompt: f"Let me see. \\boxed{{{prompt[-1]}}}"
    [result] = cli_json("compare", brief["run"], project.summary()["run"])["comparisons"]
    cut = result["equal_budget"]["sides"]["run"]
    assert (cut["key"], cut["value"], cut["accuracy"]) == ("max_new_tokens", 10, 0)


def test_real_samples(tmp_path):
    path = real_file("completions/qwen2.5-1.5b-instruct_math500_n16.jsonl")
    summary = cli_json("score", path, "--output-field", "diverse_response", "--name", "n16")
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    by_spelling = [fmean(answer == row["answer"] for answer in row["diverse_result"]) for row in rows]
    assert (summary["problems"], summary["samples"], len(summary["pass_at_k"])) == (20, 320, 16)
    assert summary["pass_at_k"]["1"] == pytest.approx(summary["sample_accuracy"])
    # 16 more differ from the reference only in spacing or case, and 12 have no box.
    assert summary["sample_accuracy"] == pytest.approx(fmean(by_spelling) + (16 + 12) / 320)
    votes = cli_json("report", "n16")["vote_at_k"]
    assert votes["1"] == summary["accuracy"]
    assert all(votes[k] <= summary["pass_at_k"]["16"] for k in votes)


def test_samples_that_choose_nothing_buy_no_budget(project, script):
    project.write(generation={"do_sample": True, "samples": 4})
    script.draw = lambda prompt, seed: r"\boxed{99}"
    brief = project.summary()
    script.draw = lambda prompt, seed: f"Let me see. \\boxed{{{prompt[-1]}}}"
    [result] = cli_json("compare", brief["run"], project.summary()["run"])["comparisons"]
    equal = result["equal_budget"]
    assert (equal["total_tokens"], equal["difference"]) == (10 * (5 + 11), 0)
