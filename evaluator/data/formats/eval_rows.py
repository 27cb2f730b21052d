"""Streaming the samples of an Inspect log in its .eval form, which is a zip file of JSON documents."""

import sys
from collections.abc import Iterator
from io import TextIOWrapper
from pathlib import Path
from typing import Any

from evaluator.data.formats.compression import require_size, seekable
from evaluator.data.formats.json_rows import json_object
from evaluator.data.formats.row import Row
from evaluator.errors import InputError, first_line

if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, zipfile


def eval_rows(path: Path, most_bytes: int, header: dict[str, Any]) -> Iterator[Row]:
    try:
        with zipfile.ZipFile(seekable(path)) as archive:
            require_size(path, sum(part.file_size for part in archive.infolist()), most_bytes)

            def document(name: str) -> Row:
                with TextIOWrapper(archive.open(name), "utf-8") as file:
                    return json_object(path, file, name)

            names = dict.fromkeys(archive.namelist())  # A sample that was tried again stands twice.
            header["status"] = "started"
            for name in filter(names.__contains__, ("_journal/start.json", "header.json")):
                header.update(document(name).fields)
            yield from (
                document(name) for name in names if name.startswith("samples/") and name.endswith(".json")
            )
    except (zipfile.BadZipFile, ZstdError, KeyError, NotImplementedError) as error:
        raise InputError(
            f"{path} is not a whole Inspect log ({first_line(error)}). Copy it again."
        ) from error
