"""`score` on files that the tools themselves wrote. The README beside the files says how."""

import gzip
import json
from pathlib import Path

import pytest

from tests.support.project import answers, cli_json, score

FILES = Path(__file__).parent / "written_by_tools"
WRITTEN = {
    "reference": ["4", "4", "15", "15", "\\frac{1}{2}", "\\frac{1}{2}"],
    "sample": [0, 1] * 3,
    "correct": [True, True, False, True, True, False],
    "input_tokens": [10, 10, 11, 11, 12, 12],
    "output_tokens": [20, 21, 22, 23, 24, 25],
    "finish_reason": ["stop"] * 5 + ["length"],
}


@pytest.mark.parametrize(
    ("name", "not_recorded"),
    [
        ("inspect.eval", ()),
        ("inspect.json.gz", ()),
        ("evalscope_predictions.jsonl", ()),
        ("evalscope_reviews.jsonl", ("finish_reason",)),
        ("lighteval.parquet", ("finish_reason",)),
        ("verl.jsonl", ("finish_reason", "input_tokens", "output_tokens")),
    ],
)
def test_all_that_a_tool_records_is_kept(name, not_recorded):
    summary = cli_json("score", FILES / name)
    assert (summary["problems"], summary["samples"]) == (3, 6)
    stored = answers(summary).sort("problem", "sample")
    expected = WRITTEN | {part: [None] * 6 for part in not_recorded}
    assert stored.select(*WRITTEN).to_dict(as_series=False) == expected
    assert stored["output"][0] == "<think>Maybe \\boxed{3}. No.</think>\\boxed{4}"
    # A thought that is kept apart is left open only if it is known to be cut off.
    closing = "</think>" if name == "evalscope_reviews.jsonl" else ""
    assert stored["output"][-1] == f"<think>Half of one is{closing}"


@pytest.mark.parametrize(
    "usage",
    [
        {"input_tokens": 0, "input_tokens_cache_read": 11},
        {"input_tokens": 1, "input_tokens_cache_read": 7, "input_tokens_cache_write": 3},
        {"input_tokens": 11, "input_tokens_cache_read": 7},
    ],
)
def test_cached_tokens_count_once(usage):
    sample = json.loads(gzip.decompress((FILES / "inspect.json.gz").read_bytes()))["samples"][0]
    sample["output"]["usage"] = usage | {"output_tokens": 20, "total_tokens": 31}
    assert score([sample])["input_tokens"] == 11
