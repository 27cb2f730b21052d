import json
from statistics import fmean

import pytest
from scipy import stats

from tests.support.paths import real_file
from tests.support.project import cli, cli_json, said, write_jsonl


def scored(tmp_path, name, samples):
    rows = [
        {"id": n, "reference": 1, "output": [f"\\boxed{{{a}}}" for a in each]}
        for n, each in enumerate(samples)
    ]
    return cli_json("score", write_jsonl(tmp_path / f"{name}.jsonl", rows))


def test_pass_at_k_and_the_vote_are_means_over_the_samples_taken(tmp_path):
    summary = scored(tmp_path, "a", ["2113145678"])
    assert summary["pass_at_k"]["5"] == pytest.approx(0.916667, abs=1e-6)
    assert summary["accuracy"] == summary["pass_at_k"]["1"] == 0.3
    votes = cli_json("report", "a")["vote_at_k"]
    # Of the 120 triples, 22 hold two or three right answers, and 63 one that ties with two others.
    assert (votes["1"], votes["3"], votes["10"]) == (0.3, pytest.approx((22 + 63 / 3) / 120), 1)
    scored(tmp_path, "b", ["8765413112"])
    assert cli_json("report", "b")["vote_at_k"] == votes
    assert "oracle" in cli("report", "a").stdout


def test_a_rescore_to_a_vote_lists_a_changed_problem_once(tmp_path):
    scored(tmp_path, "a", ["211", "111", "122", "233"])
    voted = cli_json("rescore", "a", "--set=strategy.kind=majority_vote", "--set=name=voted")
    assert [(each["row_id"], each["after"]["score"]) for each in voted["changed"]] == [("0", 1), ("2", 0)]
    assert "the score rose on 1 problem, and fell on 1." in said(
        "rescore", "voted", "--set=strategy.kind=single"
    )


def test_compare_pairs_the_means_of_samples(tmp_path):
    before, after = ["1222", "2222", "1122", "2212", "1111"], ["1112", "2122", "1122", "2111", "1121"]
    scored(tmp_path, "a", before)
    scored(tmp_path, "b", after)
    [result] = cli_json("compare", "a", "b")["comparisons"]
    expected = stats.ttest_rel(*([each.count("1") / 4 for each in run] for run in (after, before)))
    assert (result["difference"], result["p_value"]) == pytest.approx((0.2, expected.pvalue))
    assert result["difference_ci95"] == pytest.approx(list(expected.confidence_interval()))
    assert (result["rescued_rows"], result["regressed_rows"], result["both_partly_correct"]) == (
        ["0", "1", "3"],
        ["4"],
        1,
    )
    assert {"from": "wrong_answer", "to": "correct_compliant", "problems": 1.25} in result["category_moves"]


@pytest.mark.parametrize("kind", ["majority_vote", "best_of_n"])
def test_the_cost_curve_runs_from_the_mean_sample_to_the_run_itself(project, script, kind):
    project.problems([{"id": n, "problem": f"Say {n}", "answer": n % 2} for n in range(40)])
    project.write(generation={"do_sample": True, "samples": 6}, strategy={"kind": kind})
    report = cli_json("report", project.summary()["run"])
    first, *_, last = curve = report["cost_curve"]
    assert (first["accuracy"], last["correct"]) == (
        pytest.approx(report["sample_accuracy"]),
        report["correct"],
    )
    assert [point["total_tokens"] for point in curve] == [
        report["total_tokens"] * k // 6 for k in range(1, 7)
    ]
    if kind == "majority_vote":
        assert [point["accuracy"] for point in curve] == pytest.approx(list(report["vote_at_k"].values()))


def test_a_vote_at_an_equal_budget(project, script):
    project.problems([{"id": n, "problem": f"Say {n}", "answer": 1} for n in range(10, 50)])
    script.reply = lambda prompt: "\\boxed{1}"
    brief = project.summary("--set=name=brief")
    script.reply = lambda prompt: "Let me see here. \\boxed{1}"
    wordy = project.summary("--set=name=wordy")
    turns = iter(range(10**6))
    script.draw = lambda prompt, seed: f"\\boxed{{{int((next(turns) ^ 1) % 4 > 0)}}}"
    project.write(generation={"do_sample": True, "samples": 4}, strategy={"kind": "majority_vote"})
    vote = project.summary()
    [result] = cli_json("compare", wordy["run"], vote["run"], "--html", "page.html")["comparisons"]
    equal = result["equal_budget"]
    assert (result["difference"], equal["verdict"], result["things_changed"]) == (0, "worse", ["strategy"])
    assert [equal["sides"]["run"][key] for key in ("key", "value", "accuracy")] == ["samples", 2, 0.75]
    assert "wordy wins" in said("compare", "wordy", "trial")
    assert cli_json("compare", brief["run"], vote["run"])["comparisons"][0]["equal_budget"]["sides"] is None
    assert (
        "costs 4.0 times the tokens. For that it gets 100.0%, against 100.0% for one sample of brief"
        in said("compare", "brief", "trial")
    )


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
    # 16 more differ from the reference only in spacing or case, and 13 have no box.
    assert summary["sample_accuracy"] == pytest.approx(fmean(by_spelling) + (16 + 13) / 320)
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


def test_pass_all_k_and_the_spread_between_samples(tmp_path):
    verdicts = ["111", "110", "100", "000"]
    rows = [
        {"id": n, "answer": 1, "outputs": [f"\\boxed{{{v}}}" for v in each]}
        for n, each in enumerate(verdicts)
    ]
    summary = cli_json("score", write_jsonl(tmp_path / "three.jsonl", rows))
    assert summary["pass_all_k"] == pytest.approx({"1": 0.5, "2": 1 / 3, "3": 0.25})
    assert summary["sample_accuracy_sd"] == pytest.approx(0.25)  # of 75%, 50% and 25%
