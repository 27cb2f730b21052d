"""Where other tools keep each part of an output. docs/scoring.md lists the tools."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from evaluator.data.formats.row import Row
from evaluator.data.rows import fields, names
from evaluator.data.rows.field_paths import MISSING, value_at
from evaluator.data.rows.problem_parts import BODY

_DESCRIBING = (fields.ROW_ID, fields.PROBLEM, fields.SUBJECT, fields.LEVEL, BODY, (("options", "choices"),))


class Layout(NamedTuple):
    """Where a tool keeps each part.

    Each text is field paths with spaces between them. Of a part's paths, the first that has a value counts.
    """

    marks: str  # A row is of this layout if it has all of them.
    parts: Mapping[str, str]
    described_in: str = ""  # Fields in there are found by their usual names.


def _response(at: str) -> dict[str, str]:
    """Returns the paths in a reply of OpenAI's form, which Inspect and evalscope follow but for a few names."""
    parts = {
        "output": "@choices.*.message @choices.*.text @output.-1.content",
        "finish_reason": "@choices.*.finish_reason @choices.*.stop_reason @incomplete_details.reason",
        "input_tokens": "@usage.prompt_tokens @usage.input_tokens",
        "output_tokens": "@usage.completion_tokens @usage.output_tokens",
        "cache_read_tokens": "@usage.input_tokens_cache_read",
        "cache_write_tokens": "@usage.input_tokens_cache_write",
        "total_tokens": "@usage.total_tokens",
        "error": "error.message error @error.message @error",
    }
    return {part: paths.replace("@", at) for part, paths in parts.items()}


_BATCH = _response("response.body.") | {"id": "custom_id"}
TOOLS = {
    "lm-eval": Layout(
        "doc resps.0",
        {
            "output": "resps.0",
            "second_request": "resps.1",
            "prompt": "arguments.gen_args_0.arg_0",
        },
        "doc",
    ),
    "Inspect": Layout(
        "epoch target output.choices",
        _response("output.") | {"id": "id", "repeat": "epoch", "problem": "input", "reference": "target"},
        "metadata",
    ),
    "lighteval": Layout(
        "doc.choices model_response.text",
        {
            "id": "doc.id",
            "problem": "doc.query",
            "reference": "doc.choices.{doc.gold_index}",
            "output": "model_response.text",
            "thought": "model_response.reasonings",
            "input_tokens": "model_response.input_tokens.#",
            "output_tokens": "model_response.output_tokens.*.#",
        },
    ),
    "lighteval before 0.11": Layout(
        "full_prompt predictions gold cont_tokens",
        {
            "problem": "example full_prompt",
            "output": "predictions",
            "input_tokens": "input_tokens.0.# input_tokens.#",
            "output_tokens": "cont_tokens.0.*.# cont_tokens.*.#",
        },
    ),
    "OpenAI and vLLM batches": Layout("custom_id response.body", _BATCH),
    "their failed requests": Layout("custom_id response.status_code error", _BATCH),
    "their expired requests": Layout("custom_id error.message", _BATCH),
    "evalscope's reviews": Layout(
        "sample_score.score.prediction",
        {
            "id": "sample_score.group_id index",
            "repeat": "sample_score.generation_index sample_score.sample_id index",
            "problem": "input messages",
            "reference": "target",
            "output": "sample_score.score.prediction",
            "thought": "messages.-1.content.0.reasoning",
            "input_tokens": "messages.-1.perf_metrics.input_tokens",
            "output_tokens": "messages.-1.perf_metrics.output_tokens",
        },
        "sample_score.sample_metadata",
    ),
    "evalscope's predictions": Layout(
        "index model_output.choices",
        _response("model_output.")
        | {"id": "", "problem": "messages", "reference": "metadata.answer", "solution": "metadata.solution"},
        "metadata",
    ),
    "OpenCompass": Layout(
        "origin_prompt prediction",
        {"problem": "origin_prompt.-1.prompt origin_prompt", "output": "prediction"},
    ),
    "verl": Layout(
        "input output gts", {"problem": "input", "reference": "gts", "output": "output", "step": "step"}
    ),
    "TRL": Layout("step prompt completion", {"step": "step"}),
    "Qwen2.5-Math": Layout(
        "gt code", {"reference": "gt", "unstripped_reference": "answer", "output": "code"}
    ),
    "vLLM's own outputs": Layout(
        "outputs.0.text",
        {
            "output": "outputs.*.text",
            "finish_reason": "outputs.*.finish_reason",
            "input_tokens": "prompt_token_ids.#",
            "output_tokens": "outputs.*.token_ids.#",
        },
    ),
    "a saved reply": Layout("response.choices.0", _response("response.")),
    "one of the Responses API": Layout("response.output.0.type", _response("response.")),
    "the same, as the row": Layout("object output.0.type", _response("")),
}
# These are tried only where no field has an output's name.
_SHAPES = (
    Layout("choices.0.finish_reason", _response("")),
    Layout("choices.0.message", _response("")),
    Layout(
        "messages.-1.role",
        {
            "problem": "messages",
            "output": "messages",
            "reference": "metadata.answer",
            "solution": "metadata.solution",
        },
        "metadata",
    ),
)
_PLAIN = Layout(
    "",
    {
        "input_tokens": "usage.prompt_tokens usage.input_tokens",
        "output_tokens": "usage.completion_tokens usage.output_tokens",
    },
)
_MARKED = [(layout.marks.split(".")[0].split()[0], layout) for layout in TOOLS.values()]


def laid_out(row: Row) -> Row:
    """Marks where a row's parts are, if a known tool wrote it."""
    layout = _layout_of(row.fields)
    row.placed = layout.parts
    if layout.described_in and isinstance(inner := value_at(row.fields, layout.described_in), dict):
        row.fields = {k: v for k, v in inner.items() if fields.is_among(k, *_DESCRIBING)} | row.fields
    return row


def is_plain(row: Row) -> bool:
    return row.placed is _PLAIN.parts


def _layout_of(row: dict[str, Any]) -> Layout:
    for first, layout in _MARKED:
        if first in row and _has_marks(row, layout):
            return layout
    shape = next((layout for layout in _SHAPES if _has_marks(row, layout)), _PLAIN)
    return shape if shape is _PLAIN or not any(map(names.is_output, row)) else _PLAIN


def _has_marks(row: dict[str, Any], layout: Layout) -> bool:
    return all(value_at(row, mark) is not MISSING for mark in layout.marks.split())
