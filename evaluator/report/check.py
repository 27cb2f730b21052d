"""The result of `evaluator check` as text."""

from collections.abc import Sequence

from evaluator.analysis.checks import ContractCheck, MemoryNeeded
from evaluator.errors import listed, shorten
from evaluator.report.document import Block, as_terminal, counted, labelled, model_name, number

_IDS_SHOWN = 8
_REFERENCES_SHOWN = 20


def check_text(check: ContractCheck) -> str:
    row_ids = check.row_ids
    shown = ", ".join(row_ids[:_IDS_SHOWN]) + (", ..." if len(row_ids) > _IDS_SHOWN else "")
    memory = check.memory
    work = counted(check.batches, "batch", "batches")
    if memory and memory.window_problems:
        work = counted(-(-check.problems // memory.window_problems), "window")
    facts = [
        ("model", model_name(check.model_id, check.model_revision)),
        (
            "problems",
            f"{check.problems:,} of {check.split}, in {work}",
        ),
        ("row ids", shown),
        ("generation_hash", check.generation_hash),
        ("data_hash", check.data_hash),
        ("scoring_hash", check.scoring_hash),
        ("input tokens", number(check.tokens.input_tokens)),
        (
            "longest prompt",
            f"{number(check.tokens.longest_prompt_tokens)} (context: {number(check.tokens.context_length)})",
        ),
        ("output tokens", f"at most {number(check.max_output_tokens)}"),
        (
            "total tokens",
            "unknown"
            if check.tokens.max_total_tokens is None
            else f"at most {check.tokens.max_total_tokens:,}",
        ),
        *(_memory(memory) if memory else [("memory", "unknown")]),
    ]
    parts = [
        "\n".join([f"{check.contract}: the contract is valid", *labelled([*facts, *_asides(check)], 16)])
    ]
    if check.notes:
        parts.append("\n".join(labelled((("Note:", note) for note in check.notes), 6)))
    if unreadable := check.unreadable_references:
        rows = [
            (
                row.row_id,
                "(sealed)" if row.reference is None else shorten(row.reference, 40),
                row.reason or "",
            )
            for row in unreadable[:_REFERENCES_SHOWN]
        ]
        note = (
            f"{len(unreadable):,} in all, which --json lists. Only an answer spelt the same way matches one."
        )
        block = Block(
            "References that the verifier cannot read", ("row", "reference", "reason"), rows, [note], 3
        )
        parts.append(as_terminal([block]))
    if check.prompt is not None:
        parts.append(f"--- prompt of row {check.prompt_row_id} ---\n{check.prompt}--- end ---")
    return "\n\n".join(parts)


def sweep_text(checks: Sequence[ContractCheck]) -> str:
    rows = [
        (each.contract, number(each.problems), number(each.calls), number(each.max_output_tokens))
        for each in checks
    ]
    notes = list(dict.fromkeys(f"Note: {note}" for each in checks for note in each.notes))
    for each in checks:
        if each.sealed:
            notes.append(f"{each.contract} has sealed problems, so `run` needs --unseal.")
        if each.memory and each.memory.refusal:
            notes.append(f"{each.contract} does not fit: {each.memory.refusal}")
    notes.append("--json has each cell's hashes, prompt and memory.")
    title = f"The sweep is valid, and has {counted(len(checks), 'cell')}"
    return as_terminal([Block(title, ("cell", "problems", "calls", "most output tokens"), rows, notes)])


def _memory(memory: MemoryNeeded) -> list[tuple[str, str]]:
    claimed, weights, cache, working, free = (
        f"{size / 2**30:.1f}"
        for size in (
            memory.claimed_bytes,
            memory.weight_bytes,
            memory.cache_bytes,
            memory.working_bytes,
            memory.free_bytes,
        )
    )
    sequences = counted(memory.sequences, "sequence")
    return [
        ("memory", f"about {claimed} GiB on {memory.device}, where {free} are free"),
        (
            "",
            f"{weights} of weights, {working} to work in, {cache} of cache for {sequences}",
        ),
        *([("does not fit", memory.refusal)] if memory.refusal else []),
    ]


def _asides(check: ContractCheck) -> list[tuple[str, str]]:
    sealed = f"{counted(check.sealed_problems, 'problem')}, not shown; `run` needs --unseal"
    asides = {
        "model calls": check.calls > check.problems and f"at most {check.calls:,}",
        "examples": listed(check.example_row_ids, most=_IDS_SHOWN),
        "dropped": listed([f"{row['place']} ({row['reason']})" for row in check.dropped_rows]),
        "sealed": check.sealed and sealed,
    }
    return [(label, text) for label, text in asides.items() if text]
