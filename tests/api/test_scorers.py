"""Imported scores, the weighted vote and reward models."""

import json
import shutil
from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from evaluator.analysis.statistics.subsets import vote_of_k, weighted_vote_of_k
from evaluator.engines.local.backend import TokenOutput
from evaluator.engines.local.worker import host
from evaluator.scoring.selection import MAJORITY_VOTE, WEIGHTED_VOTE, Candidate
from tests.support.methods import SAMPLED
from tests.support.paths import CHAT_MODEL, real_file, require_vllm
from tests.support.project import Project, assert_refused, cli, cli_json, write_jsonl
from tests.support.scripted import Script


def candidates(answers, scores):
    return [
        Candidate(None if each == "-" else each, score, None)
        for each, score in zip(answers, scores, strict=True)
    ]


@pytest.mark.parametrize(
    ("method", "answers", "scores", "winner"),
    [
        (WEIGHTED_VOTE, "122", [0.9, 0.3, 0.3], 0),
        (WEIGHTED_VOTE, "122", [0.9, 0.5, 0.5], 1),
        (WEIGHTED_VOTE, "122", [-0.9, -1, -1], 1),  # Agreeing must not count against an answer.
        (WEIGHTED_VOTE, "122", [4, -4, -4], 0),
        (WEIGHTED_VOTE, "122", [-2000, -3000, -3000], 1),  # All weights are zero, so the votes decide.
        (WEIGHTED_VOTE, "-2", [9, 0], 1),
        (MAJORITY_VOTE, "12213", [-3, -1, -1, -2, 9], 1),
        (MAJORITY_VOTE, "112", [0, 0, 9], 0),
    ],
)
def test_who_wins_a_vote_with_scores(method, answers, scores, winner):
    assert method.select(candidates(answers, scores)) == winner


@pytest.mark.parametrize(
    ("method", "curve"), [(WEIGHTED_VOTE, weighted_vote_of_k), (MAJORITY_VOTE, vote_of_k)]
)
def test_the_curve_of_a_vote_with_scores_is_near_that_of_every_subset(method, curve):
    samples = candidates("1213-231", np.random.default_rng(0).random(8))
    exact = [
        np.mean([each[method.select(each)].extracted_answer == "1" for each in combinations(samples, k)])
        for k in range(1, 9)
    ]
    assert curve(samples, [each.extracted_answer == "1" for each in samples]) == pytest.approx(
        exact, abs=0.05
    )


def test_real_rewards_choose_better_than_a_vote():
    file = real_file("completions/qwen2.5-1.5b-instruct_math500_n16.jsonl")
    cli_json(
        "score", file, "--name=n16", "--output-field=diverse_response", "--score-field=diverse_last_rewards"
    )

    def right(*flags):
        kinds = "majority_vote", "best_of_n", "weighted_vote"
        return [
            cli_json("rescore", "n16", f"--set=strategy.kind={kind}", *flags)["correct"] for kind in kinds
        ]

    assert right() == [13, 14, 14]  # One problem's samples state the right polynomial without a box.
    assert right("--set=scoring.box=last", "--set=scoring.fallback=last_number") == [12, 13, 14]
    assert cli_json("report", "n16")["cost_curve"][-1]["correct"] == 14


def test_a_score_field_gives_one_number_for_each_output():
    Path("one.csv").write_text("problem,answer,output,r\nP,2,It is 3,-1.5\nP,2,It is 2,2e-1\n")
    cli_json("score", "one.csv", "--score-field=r")
    assert cli_json("rescore", "one", "--set=strategy.scorer=imported")["accuracy"] == 1
    for scores in ([1], [1, None], [1, "nan"], 1, [True, False]):
        file = write_jsonl(Path("bad.jsonl"), [{"answer": 1, "output": ["1", "2"], "r": scores}])
        assert_refused(cli("score", file, "--score-field=r"), "one number for each of 2 outputs")
    cli_json("score", file)
    assert_refused(cli("rescore", "bad", "--set=strategy.scorer=imported"), "--score-field")


class LastDigit(Script):
    """A reward model that scores an output by the digit in its box."""

    def generate(self, requests, decoding, on_step):
        self.batches.append([bytes(list(request.token_ids)).decode() for request in requests])
        yield [(at, TokenOutput([], score=float(text[-3]))) for at, text in enumerate(self.batches[-1])]


@pytest.fixture
def rewarder(project, script, monkeypatch):
    monkeypatch.setitem(host.CLASSIFIERS, "vllm", rewarder := LastDigit())
    monkeypatch.setattr("evaluator.engines.local.reward_model.find_spec", lambda name: True)
    folder = Path(shutil.copytree(project.model, "reward"))
    (folder / "chat_template.jinja").write_text("{% for each in messages %}<{{ each.content }}>{% endfor %}")

    def configure(**keys):
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(config | keys))

    configure(architectures=["LlamaForSequenceClassification"], id2label={"0": "reward"})
    project.write(generation=SAMPLED, strategy={"kind": "best_of_n", "reward_model": "reward"})
    rewarder.configure = configure
    return rewarder


def test_a_reward_model_scores_after_generating_and_its_tokens_count(project, script, rewarder):
    summary = project.summary()
    rows = pl.read_parquet(f"{summary['run']}/answers.parquet")
    assert (script.closed, rewarder.batches[0][0]) == (1, f"<Say 0><{rows['output'][0]}>")
    assert rows.filter("selected")["selection_score"].equals(
        rows.group_by("row_id", maintain_order=True).max()["selection_score"]
    )
    read = sum(len(text) for batch in rewarder.batches for text in batch)
    assert summary["total_tokens"] - summary["input_tokens"] - summary["output_tokens"] == read
    assert cli_json("report", "trial")["cost_curve"][-1]["total_tokens"] == summary["total_tokens"]
    weighted = cli_json("rescore", "trial", "--set=strategy.kind=weighted_vote", "--set=name=weighted")
    vote = cli_json("rescore", "trial", "--set=strategy.kind=majority_vote", "--set=name=vote")
    assert (weighted["scorer_tokens"], len(rewarder.starts), "scorer_tokens" in vote) == (read, 1, False)
    budget = cli_json("compare", "vote", "trial")["comparisons"][0]["equal_budget"]
    assert (budget["dearer"], budget["total_tokens"]) == ("run", vote["total_tokens"])
    again = cli_json("rescore", "vote", "--set=strategy.kind=best_of_n", "--set=strategy.reward_model=reward")
    assert [again[key] for key in ("generation_hash", "correct")] == [
        summary["generation_hash"],
        summary["correct"],
    ]


def test_an_output_that_is_too_long_is_refused_by_name_and_the_samples_are_kept(project, rewarder):
    rewarder.configure(max_position_embeddings=12)
    assert_refused(project.run(), "sample 0 of row 0 has 18 tokens", "The samples are kept as")
    assert (cli_json("report", "trial")["strategy"], rewarder.batches) == ("single", [])


def test_what_is_no_reward_model_is_refused_before_any_model_loads(project, script, rewarder):
    assert_refused(project.run("--set=strategy.scorer=mean_logprob"), "strategy.reward_model is not used")
    assert_refused(
        project.run(f"--set=strategy.reward_model={project.model}"), "strategy.reward_model: ", "one label"
    )
    Path("reward/chat_template.jinja").unlink()
    assert_refused(project.run(), "no chat template")
    assert script.starts == []


@pytest.mark.model
@pytest.mark.usefixtures("forked_workers")
def test_on_real_engines_the_scores_are_those_of_a_plain_forward_pass(tmp_path, qwen3):
    import torch
    from transformers import AutoModelForSequenceClassification, TokenizersBackend

    require_vllm()
    torch.manual_seed(0)
    name, revision = CHAT_MODEL
    model = AutoModelForSequenceClassification.from_pretrained(
        name, revision=revision, num_labels=1, dtype="float32"
    )
    tokenizer = TokenizersBackend.from_pretrained(name, revision=revision)
    for part in (model, tokenizer):
        part.save_pretrained("reward")
    project = Project(tmp_path, qwen3)
    generation = {"do_sample": True, "samples": 3, "max_new_tokens": 8}
    project.write(
        generation=generation, data={"subset": 6}, strategy={"kind": "best_of_n", "reward_model": "reward"}
    )
    for engine in ("vllm", "transformers"):
        rows = project.rows(f"--set=generation.engine={engine}")
        for problem, output, score, tokens in rows.select(
            "problem", "output", "selection_score", "scorer_tokens"
        ).rows():
            chat = [{"role": "user", "content": problem}, {"role": "assistant", "content": output}]
            inputs = tokenizer.apply_chat_template(chat, return_tensors="pt")
            assert score == pytest.approx(model(**inputs).logits.item(), abs=1e-3)
            assert tokens == inputs["input_ids"].shape[1]
        assert rows["selection_score"].n_unique() == 18
