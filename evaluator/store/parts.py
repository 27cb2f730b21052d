"""The finished batches of a run that is still going.

A part is named `<position of its first problem>-<start of its SHA-256>.parquet`, so the names give
the order and show any damage.
"""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from evaluator.errors import EngineError
from evaluator.util.files import atomic_path

_NAME = re.compile(r"[0-9]{9}-([0-9a-f]{16})\.parquet")
_SECONDS = b"generate_seconds"
_POSITION = "_position"
_READ_AHEAD = 4
_SECONDS_WORTH_A_SYNC = 0.1


def write_part(folder: Path, table: pa.Table, first_position: int, generate_seconds: float) -> None:
    sink = pa.BufferOutputStream()
    table = table.replace_schema_metadata({_SECONDS: repr(generate_seconds)})
    pq.write_table(table, sink, compression="lz4", use_dictionary=False, write_statistics=False)
    content = sink.getvalue()
    target = folder / f"{first_position:09d}-{_checksum(content)}.parquet"
    # After a power cut the checksum shows a part that never reached the disk, and a cheap one is soon made again.
    with atomic_path(target, sync=generate_seconds >= _SECONDS_WORTH_A_SYNC) as scratch:
        scratch.write_bytes(content)


def list_parts(folder: Path) -> list[Path]:
    return sorted(folder.glob("[0-9]*.parquet"))


def read_part(part: Path, columns: list[str] | None = None) -> pa.Table | None:
    """Returns a part's rows, or None if it is damaged."""
    name = _NAME.fullmatch(part.name)
    content = part.read_bytes()
    if name is None or name[1] != _checksum(content):
        return None
    return pq.ParquetFile(pa.BufferReader(content), pre_buffer=False).read(columns, use_threads=False)


def whole_parts(folder: Path) -> Iterator[pa.Table]:
    """Yields each sample once, though merged copies of a run hold some twice."""
    seen: set[tuple[str, int]] = set()
    for part in list_parts(folder):
        with suppress(FileNotFoundError):  # The run may finish meanwhile.
            if (table := read_part(part)) is not None:
                keys = list(zip(table["row_id"].to_pylist(), table["sample"].to_pylist(), strict=True))
                yield table.filter([key not in seen for key in keys]).replace_schema_metadata(None)
                seen.update(keys)


def _read_ahead(parts: Sequence[Path]) -> Iterator[pa.Table | None]:
    with ThreadPoolExecutor(2) as threads:
        for start in range(0, len(parts), _READ_AHEAD):
            yield from threads.map(read_part, parts[start : start + _READ_AHEAD])


def seconds_of(part: pa.Table) -> float:
    return float(part.schema.metadata[_SECONDS])


class Merge:
    """The rows of all parts in order of problem, sample and call, a bounded amount at a time."""

    def __init__(self, folder: Path, positions: Mapping[str, int], chunk_bytes: int = 8 << 20) -> None:
        self._parts = list_parts(folder)
        self._positions = positions
        self._chunk_bytes = chunk_bytes
        self.generate_seconds = 0.0

    def __iter__(self) -> Iterator[pa.Table]:
        held: list[pa.Table] = []
        new_bytes = 0
        for part, following, table in zip(
            self._parts, [*self._parts[1:], None], _read_ahead(self._parts), strict=False
        ):
            if table is None:
                raise EngineError(f"{part} is damaged. Run the command again, to make its rows anew.")
            self.generate_seconds += seconds_of(table)
            positions = [self._positions[row_id] for row_id in table["row_id"].to_pylist()]
            held.append(table.append_column(_POSITION, pa.array(positions, pa.int64())))
            new_bytes += table.get_total_buffer_size()
            if following is not None and new_bytes < self._chunk_bytes:
                continue
            rows = pa.concat_tables(held)
            order = np.lexsort([rows[key].to_numpy() for key in ("call_index", "sample", _POSITION)])
            rows = rows.take(order) if (np.diff(order) < 0).any() else rows
            # No later part has a row before its own first problem, so those rows are in their final order.
            limit = len(self._positions) if following is None else int(following.name[:9])
            ready = int((rows[_POSITION].to_numpy() < limit).sum())
            held = [rows.slice(ready)]
            new_bytes = 0
            if ready:
                yield rows.slice(0, ready).drop_columns(_POSITION).replace_schema_metadata(None)


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
