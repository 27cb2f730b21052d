"""Finding a source file, in $EVALUATOR_DATA_DIR, the cache or on the web, and checking its hash."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from evaluator.contract.schema import FileLayout, Text
from evaluator.data.problems.problem import Problem
from evaluator.errors import InputError, MissingSource
from evaluator.util.hashing import file_sha256

DATA_DIR = "EVALUATOR_DATA_DIR"


class SourceFile(FileLayout):
    """The file that a split's problems come from.

    With a URL, `file` is the name that the download is kept under. Without, it is a path.
    """

    file: Text
    url: str | None = Field(default=None, pattern=r"^https?://")
    sha256: str | None = Field(default=None, pattern=r"^[0-9a-f]{64}$")
    # A manifest sets this if its problems were joined from parts. Without it, only the usual fields are read.
    has_parts: bool | None = None
    instruction: Text | None = None  # It ends each of the file's problems, and is no part of them.

    def trimmed(self, problems: list[Problem]) -> list[Problem]:
        return [
            replace(each, text=each.text.removesuffix(self.instruction or "").strip()) for each in problems
        ]

    @model_validator(mode="after")
    def _download_is_pinned(self) -> Self:
        if self.url and not self.sha256:
            raise ValueError("a download is checked against its hash. Add sha256")
        if self.url and not re.fullmatch(r"\w[\w.-]*", self.file):
            raise ValueError("with a url, file is the download's name. Take the folders out of it")
        return self


def fetch(source: SourceFile, base: Path = Path()) -> Path:
    """Returns the source's file, and downloads it if need be.

    `base` is the folder of the recipe or manifest that names the source.
    """
    places = [] if source.url else [base / Path(source.file).expanduser()]
    if folder := os.environ.get(DATA_DIR):
        if not Path(folder).expanduser().is_dir():
            raise InputError(f"{DATA_DIR} is {folder}, which is not a folder. Correct it, or unset it.")
        if source.sha256:  # Without a hash, another file of that name could pass for it.
            places += (
                Path(folder, inner, Path(source.file).name).expanduser() for inner in ("", "benchmarks")
            )
    for path in filter(Path.is_file, places):
        if source.sha256 and file_sha256(path) != source.sha256:
            remedy = (
                f"Replace it with {source.url}" if source.url else "Restore it, or build the splits again."
            )
            raise InputError(f"{path} has been altered: its SHA-256 should be {source.sha256}. {remedy}")
        return path
    if source.url is None or source.sha256 is None:
        raise MissingSource(f"there is no file {places[0]}. Put it there, or correct the recipe.")
    from evaluator.data.splits.downloads import download

    return download(source.url, source.sha256, source.file, DATA_DIR)
