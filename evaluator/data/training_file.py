"""Writing rows for a trainer."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from evaluator.contract.schema import Prompt
from evaluator.errors import InputError
from evaluator.util.files import new_file, require_new


def require_training_file(target: Path | None) -> None:
    if target is not None:
        if target.suffix.lower() not in (".jsonl", ".parquet"):
            raise InputError(f"--to is {target}. Give a name that ends in .jsonl or .parquet.")
        require_new(target)


def trainer_prompt(prompt: Prompt, text: str, prefill: str = "") -> dict[str, Any]:
    """Returns a row's columns. TRL applies the model's chat template to a list of messages, and none to plain text."""
    if not prompt.chat_template:
        return {"prompt": text + prefill}
    begun = [{"role": "assistant", "content": prefill}] if prefill else []
    variables = {"chat_template_kwargs": prompt.chat_template_kwargs} if prompt.chat_template_kwargs else {}
    return {"prompt": prompt.messages(text) + begun, **variables}


def trainer_reply(prompt: Prompt, text: str) -> str | list[dict[str, str]]:
    return [{"role": "assistant", "content": text}] if prompt.chat_template else text


def write_training_file(rows: Sequence[dict[str, Any]], target: Path | None) -> None:
    """Writes rows as JSONL or Parquet. With no target, JSONL goes to standard output."""
    lines = (json.dumps(row) + "\n" for row in rows)  # ASCII, so it is harmless in a terminal too
    if target is None:
        sys.stdout.writelines(lines)
        return
    with new_file(target) as file:
        if target.suffix.lower() == ".parquet":
            pq.write_table(pa.Table.from_pylist(rows), file)
        else:
            file.writelines(line.encode() for line in lines)
