"""The data behind the problem browser."""

import gzip
import json
from base64 import b64encode
from collections.abc import Mapping, Sequence
from typing import Any

from evaluator.analysis.diagnostics import COLUMNS, DIAGNOSTICS, diagnose
from evaluator.analysis.stored_run import StoredRun
from evaluator.report.web.maths import formula, typeset
from evaluator.scoring.extraction import extract
from evaluator.scoring.rules import ScoringRules

MOST_PROBLEMS = 20_000
_CHUNK = 100
_SHOWN = [
    "row_id",
    "subject",
    "level",
    "problem",
    "extracted_answer",
    "error_category",
    "format_status",
    "verify_method",
    "verify_detail",
    "output_tokens",
]


def browser_data(runs: Sequence[tuple[str, StoredRun]]) -> dict[str, Any]:
    """The first run's problems. Typeset maths is bulky, so it is packed, and opened a chunk at a time."""
    first, *others = (run.selected.select(*COLUMNS, *_SHOWN) for _, run in runs)
    leading = first.head(MOST_PROBLEMS).collect()
    by_id = [
        {
            row["row_id"]: row
            for row in other.join(leading.lazy(), on="row_id", how="semi").collect().iter_rows(named=True)
        }
        for other in others
    ]
    rules = [run.rules for _, run in runs]
    problems, typeset_problems = [], []
    for row in leading.iter_rows(named=True):
        answers = [row, *(rows.get(row["row_id"]) for rows in by_id)]
        text = next((answer["problem"] for answer in answers if answer and answer["problem"]), "")
        problems.append(
            {key: row[key] for key in ("row_id", "subject", "level", "reference")}
            | {
                "problem": text,
                "answers": [
                    answer and _answer(answer, each) for answer, each in zip(answers, rules, strict=True)
                ],
            }
        )
        typeset_problems.append(
            {
                "problem": typeset(text),
                "reference": [formula(row["reference"]) or row["reference"]],
                "outputs": [answer and typeset(answer["output"]) for answer in answers],
            }
        )
    return {
        "runs": [name for name, _ in runs],
        "diagnostics": DIAGNOSTICS,
        "problems": problems,
        "chunk_size": _CHUNK,
        "chunks": [
            _packed(typeset_problems[start : start + _CHUNK]) for start in range(0, len(problems), _CHUNK)
        ],
    }


def _answer(row: Mapping[str, Any], rules: ScoringRules) -> dict[str, Any]:
    output, scored = rules.prefill + row["output"], rules.scored_text(row["output"])
    start, end = (len(output) - len(scored) + at for at in extract(scored, rules).span)
    return {
        **{
            key: row[key]
            for key in (
                "correct",
                "error_category",
                "format_status",
                "verify_method",
                "verify_detail",
                "output_tokens",
            )
        },
        "diagnostics": diagnose(row, rules),
        # Three strings, as JavaScript counts characters differently.
        "output": [output[:start], output[start:end], output[end:]],
    }


def _packed(value: object) -> str:
    return b64encode(gzip.compress(json.dumps(value, separators=(",", ":")).encode(), 6, mtime=0)).decode()
