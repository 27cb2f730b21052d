"""Streaming the rows of a Parquet file."""

from collections.abc import Iterator
from io import BytesIO
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from evaluator.data.formats.compression import require_size, seekable
from evaluator.data.formats.row import Row
from evaluator.errors import InputError, first_line

_MOST_ROWS_AT_ONCE = 1024
_BYTES_AT_ONCE = 8 << 20
_LEAST_VALUE_BYTES = 4


def parquet_rows(path: Path, most_bytes: int) -> Iterator[Row]:
    try:
        source = seekable(path)
        size = _unpacked_size(path, source, most_bytes)
        with pq.ParquetFile(source, page_checksum_verification=True) as file:
            rows_at_once = max(
                1, min(_MOST_ROWS_AT_ONCE, _BYTES_AT_ONCE * file.metadata.num_rows // (size + 1))
            )
            number = size = 0
            for batch in file.iter_batches(batch_size=rows_at_once):
                size += batch.nbytes  # Text that is stored by its differences shows its size only now.
                require_size(path, size, most_bytes)
                for index, column in enumerate(batch.columns):
                    if pa.types.is_float32(column.type):  # By its shortest spelling, so that 0.1 stays 0.1.
                        batch = batch.set_column(
                            index, batch.schema[index].name, column.cast("string").cast("float64")
                        )
                for fields in batch.to_pylist():
                    number += 1
                    yield Row(path, f"row {number}", fields)
    except pa.ArrowException as error:
        raise InputError(
            f"{path} is not a whole Parquet file ({first_line(error)}). Write it again."
        ) from error


def _unpacked_size(path: Path, source: Path | BytesIO, most_bytes: int) -> int:
    """Refuses a file that is past the limit. A text in a dictionary is stored once, but counts for each use."""
    metadata = pq.read_metadata(source)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
    texts = {c.path_in_schema for c in chunks if c.physical_type == "BYTE_ARRAY" and c.has_dictionary_page}
    declared = [max(c.total_uncompressed_size, _LEAST_VALUE_BYTES * c.num_values) for c in chunks]
    require_size(path, sum(declared), most_bytes)
    size = sum(
        size for size, chunk in zip(declared, chunks, strict=True) if chunk.path_in_schema not in texts
    )
    with pq.ParquetFile(source, read_dictionary=list(texts)) as file:
        if texts:
            for group in range(metadata.num_row_groups):
                for name in texts:  # A nested dictionary can be read only alone, and within one row group.
                    for batch in file.iter_batches(row_groups=[group], columns=[name]):
                        size += _text_bytes(batch.column(0))
                        require_size(path, size, most_bytes)
    return size


def _text_bytes(values: pa.Array) -> int:
    if pa.types.is_dictionary(values.type):
        return int(pc.sum(pc.binary_length(values.dictionary).take(values.indices)).as_py() or 0)
    if pa.types.is_struct(values.type):
        return sum(map(_text_bytes, values.flatten()))
    return _text_bytes(values.values) if pa.types.is_nested(values.type) else int(values.nbytes)
