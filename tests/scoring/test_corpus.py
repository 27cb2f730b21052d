"""Real outputs, model-labelled. No verdict that was right may be lost."""

import gzip
import json
import warnings
from functools import cache

import pytest

from evaluator import score_output
from evaluator.scoring.extraction.extract import extract
from evaluator.scoring.rules import ScoringRules
from evaluator.util.hashing import value_sha256
from tests.support.known import added_since_first_commit, known
from tests.support.paths import ROOT, real_file

KNOWN_ERRORS = ROOT / "tests/scoring/corpus_errors.txt"
UNREAD_ACCEPTS = ROOT / "tests/scoring/corpus_unread_accepts.txt"
SHARDS = 4


@cache
def corpus():
    with gzip.open(real_file("outputs/outputs.jsonl.gz"), "rt", encoding="utf-8") as lines:
        rows = list(map(json.loads, lines))
    return {value_sha256([row["set"], row["problem"], row["output"]])[:12]: row for row in rows}


def scored(row):
    keys = {key: row[key] for key in ("problem", "finish_reason", "prefill") if row[key] is not None}
    return score_output(row["output"], row["reference"], **keys)


def shown(keys):
    return "\n".join(
        f"{key} ({row['set']}): {scored(row).extracted_answer!a} for {row['reference']!a}\n"
        f"  {row['problem']!a}\n  {row['output'][-1500:]!a}"
        for key, row in corpus().items()
        if key in keys
    )


@pytest.mark.slow
@pytest.mark.parametrize("shard", range(SHARDS))
def test_every_right_verdict_is_held(shard):
    rows = dict(list(corpus().items())[shard::SHARDS])
    accepted = {key for key, row in rows.items() if scored(row).correct}
    right = {key for key, row in rows.items() if row["right"]}
    read_as_wrong = {key for key, row in rows.items() if row["right"] is False and row["basis"] == "read"}
    errors = (right - accepted) | (read_as_wrong & accepted)
    listed = known(KNOWN_ERRORS) & rows.keys()

    if unread := accepted - right - read_as_wrong - known(UNREAD_ACCEPTS):
        advice = f"Read these new accepts, and add those that are right to {UNREAD_ACCEPTS.name}:"
        warnings.warn(f"{advice}\n{shown(unread)}", stacklevel=1)
    assert not errors - listed, f"These verdicts were right:\n{shown(errors - listed)}"
    assert not listed - errors, f"Take what is mended out of {KNOWN_ERRORS.name}: {sorted(listed - errors)}"


def test_the_rewards_rule_against_unfinished_work_costs_few_right_boxes():
    rows = [row for row in corpus().values() if row["right"] and "boxed" in row["output"]]
    rules = ScoringRules(fallback="none")
    boxed = [row["output"] for row in rows if extract(row["output"], rules).answer is not None]
    unpaid = [output for output in boxed if extract(output, rules.changed(is_reward=True)).answer is None]
    assert 0 < len(unpaid) < 0.01 * len(boxed)


def test_the_known_errors_are_of_the_corpus_and_have_not_grown():
    assert len(corpus()) == 16_773
    assert known(KNOWN_ERRORS) <= corpus().keys()
    assert added_since_first_commit(KNOWN_ERRORS) == set()
