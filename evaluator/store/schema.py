"""Every column of `answers.parquet`. A later release may only add nullable columns."""

import pyarrow as pa

FORMAT_VERSION = 1


def _required(name: str, kind: pa.DataType) -> pa.Field:
    return pa.field(name, kind, nullable=False)


SCHEMA = pa.schema(
    [
        # The run. Imported outputs come with no model, and sometimes no problem text or token counts.
        _required("run_id", pa.string()),
        _required("contract", pa.string()),
        _required("created_at", pa.timestamp("us", tz="UTC")),
        ("model_id", pa.string()),
        ("model_revision", pa.string()),
        ("checkpoint_step", pa.int64()),
        ("split", pa.string()),
        ("generation_hash", pa.string()),
        _required("data_hash", pa.string()),
        _required("scoring_hash", pa.string()),
        _required("origin", pa.string()),
        ("source_run_id", pa.string()),
        # The problem.
        _required("row_id", pa.string()),
        ("subject", pa.string()),
        ("level", pa.int64()),
        ("problem", pa.string()),
        _required("reference", pa.string()),
        ("problem_sha256", pa.string()),
        ("prompt_sha256", pa.string()),
        # The model call.
        _required("sample", pa.int64()),
        _required("call_index", pa.int64()),
        _required("role", pa.string()),
        ("batch_index", pa.int64()),
        _required("selected", pa.bool_()),
        ("selection_score", pa.float64()),
        ("kept", pa.bool_()),
        ("refinement_end", pa.string()),
        _required("output", pa.string()),
        ("finish_reason", pa.string()),
        ("output_token_ids", pa.list_(pa.int32())),
        ("output_token_ends", pa.list_(pa.int32())),
        ("mean_logprob", pa.float64()),
        ("input_tokens", pa.int64()),
        ("output_tokens", pa.int64()),
        # The score, which is null on a critique.
        ("extracted_answer", pa.string()),
        ("extraction_method", pa.string()),
        ("strict_format_valid", pa.bool_()),
        ("format_status", pa.string()),
        ("has_box", pa.bool_()),
        ("text_after_box", pa.bool_()),
        ("correct", pa.bool_()),
        ("verifier_supported", pa.bool_()),
        ("verify_method", pa.string()),
        ("verify_detail", pa.string()),
        ("error_category", pa.string()),
        ("thinking_status", pa.string()),
        ("thinking_tokens", pa.int64()),
        # What a reward model read for the call, and the score that came with an imported output.
        ("scorer_tokens", pa.int64()),
        ("imported_score", pa.float64()),
        # Why a wrong answer is wrong.
        ("failure", pa.string()),
    ]
)
