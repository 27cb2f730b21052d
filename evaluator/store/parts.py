"""The finished batches of a run that is still going.

A part is named `<position of its first problem>-<start of its SHA-256>.parquet`, so the names give
the order and show any damage.
"""

import hashlib
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from evaluator.errors import EngineError
from evaluator.files import atomic_path

_NAME = re.compile(r"[0-9]{9}-([0-9a-f]{16})\.parquet")
_SECONDS = b"generate_seconds"
_POSITION = "_position"


def write_part(folder: Path, table: pa.Table, first_position: int, generate_seconds: float) -> None:
    sink = pa.BufferOutputStream()
    table = table.replace_schema_metadata({_SECONDS: repr(generate_seconds)})
    pq.write_table(table, sink, use_dictionary=False, write_statistics=False)
    content = sink.getvalue()
    with atomic_path(folder / f"{first_position:09d}-{_checksum(content)}.parquet") as scratch:
        scratch.write_bytes(content)


def list_parts(folder: Path) -> list[Path]:
    return sorted(folder.glob("[0-9]*.parquet"))


def is_whole(part: Path) -> bool:
    name = _NAME.fullmatch(part.name)
    return name is not None and name[1] == _checksum(part.read_bytes())


def read_part(part: Path, columns: list[str] | None = None) -> pa.Table:
    with pq.ParquetFile(part) as file:
        return file.read(columns, use_threads=False)


def seconds_of(part: pa.Table) -> float:
    return float(part.schema.metadata[_SECONDS])


class Merge:
    """The rows of all parts in order of problem, sample and call, a bounded amount at a time."""

    def __init__(self, folder: Path, positions: Mapping[str, int], chunk_bytes: int = 16 << 20) -> None:
        self._parts = list_parts(folder)
        self._positions = positions
        self._chunk_bytes = chunk_bytes
        self.generate_seconds = 0.0

    def __iter__(self) -> Iterator[pa.Table]:
        held: list[pa.Table] = []
        new_bytes = 0
        for part, following in zip(self._parts, [*self._parts[1:], None], strict=False):
            if not is_whole(part):
                raise EngineError(f"{part} is damaged. Run the command again, to make its rows anew.")
            table = read_part(part)
            self.generate_seconds += seconds_of(table)
            positions = [self._positions[row_id] for row_id in table["row_id"].to_pylist()]
            held.append(table.append_column(_POSITION, pa.array(positions, pa.int64())))
            new_bytes += table.get_total_buffer_size()
            if following is not None and new_bytes < self._chunk_bytes:
                continue
            rows = pa.concat_tables(held).sort_by(
                [(key, "ascending") for key in (_POSITION, "sample", "call_index")]
            )
            # No later part has a row before its own first problem, so those rows are in their final order.
            limit = len(self._positions) if following is None else int(following.name[:9])
            ready = int((rows[_POSITION].to_numpy() < limit).sum())
            held, new_bytes = [rows.slice(ready)], 0
            if ready:
                yield rows.slice(0, ready).drop_columns(_POSITION).replace_schema_metadata(None)


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
