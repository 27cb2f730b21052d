"""Streaming the rows of a Parquet file."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from evaluator.data.formats.compression import require_size, seekable
from evaluator.data.formats.row import Row
from evaluator.errors import InputError, first_line


def parquet_rows(path: Path, most_bytes: int) -> Iterator[Row]:
    try:
        with pq.ParquetFile(seekable(path)) as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            require_size(path, sum(group.total_byte_size for group in groups), most_bytes)
            number = size = 0
            for batch in file.iter_batches(batch_size=1024):
                size += batch.nbytes  # Repeated values take more room here than the file declares.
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
